"""What Windows does differently, as far as another system can stand in."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import psutil
import pytest

from lit_rl.experiments.sweep.run import describe_exit
from lit_rl.storage.folder import folder_name
from lit_rl.storage.launch import command
from lit_rl.storage.loggers import MetricsLogger
from lit_rl.support import files

WORDS = {
    r"logs\SAC\version_0": r"logs\SAC\version_0",
    "my lögs": '"my lögs"',
    "SAC,n_step=1": '"SAC,n_step=1"',
    "R&D(1)": '"R&D(1)"',
    "it's": '"it\'s"',
    '{"a": 1}': '"{""a"": 1}"',
    "my logs\\": '"my logs\\\\"',
    "": '""',
}


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(files, "PAUSE_SECONDS", 0)


def test_a_printed_command_is_quoted_for_the_system_s_shell(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name, path=None: name)
    monkeypatch.setattr(sys, "platform", "darwin")
    assert shlex.split(command(*WORDS)) == ["lit-rl", *WORDS]
    monkeypatch.setattr(sys, "platform", "win32")
    assert command(*WORDS) == " ".join(["lit-rl", *WORDS.values()])


def test_no_folder_gets_a_name_that_windows_refuses_or_changes(windows):
    names = ["aux", "NUL.v0", "com1", "trial.", "auxiliary"]
    assert list(map(folder_name, names)) == ["_aux", "_NUL.v0", "_com1", "trial_", "auxiliary"]


@pytest.mark.parametrize(("refusals", "expected"), [(3, "new"), (10**6, "old")])
def test_a_save_waits_a_while_for_a_reader_to_close_the_file(
    windows, monkeypatch, refusals, expected
):
    path, replace, attempts = Path("summary.json"), os.replace, []
    path.write_text("old")

    def replace_unless_open(*paths):
        attempts.append(paths)
        if len(attempts) <= refusals:
            raise PermissionError
        replace(*paths)

    monkeypatch.setattr(os, "replace", replace_unless_open)
    try:
        files.write_text(path, "new")
    except PermissionError:
        assert expected == "old"
    assert path.read_text() == expected and os.listdir() == [path.name]


def test_metrics_are_closed_before_they_are_replaced(monkeypatch):
    path, replace, held = Path("metrics.csv"), os.replace, []

    def watch(*paths):
        held.append([one.path for one in psutil.Process().open_files() if path.name in one.path])
        replace(*paths)

    path.write_text("step,a\n1,1\n2,2\n3,3\n")
    monkeypatch.setattr(os, "replace", watch)
    logger = MetricsLogger()
    logger.open(path, step=1)
    logger.log_metrics({"b": 1}, step=2)
    assert held == [[], []]


def test_the_status_of_a_crash_on_windows_is_not_taken_for_a_signal():
    assert "status 3221225477" in describe_exit(0xC0000005)
