"""Runs that the release, or a stranger, left in the log folder."""

import json
import os
import shutil
from pathlib import Path

import pytest
import yaml

from lit_rl.experiments.report.runs import find_runs
from lit_rl.support.files import write_text
from tests.cli.test_limits import FILES
from tests.experiments.test_report import no_pictures, report, table, variants  # noqa: F401
from tests.experiments.test_sweep import (
    Command,
    contents,
    nothing_left_running,  # noqa: F401
    printed,
)
from tests.tiny_runs import run_folders, summary

RELEASED = Path(__file__).parents[1] / "fixtures" / "released_logs"
FIRST = Path("logs/Pendulum-v1/TD3-sweep,n_step=1/version_0")
MARKER = Path("marker")


@pytest.fixture(autouse=True)
def released_sweep(seeded_in_a_scratch_folder):
    shutil.copytree(RELEASED, "logs")


def sweep(seeds="1", *more):
    flags = f"--config logs/sweep.yaml --seeds {seeds} --grid model.n_step=1,2 --jobs 1"
    return Command("sweep", *flags.split(), *more).wait()


def copy_of_first(name):
    return shutil.copytree(FIRST, FIRST.parents[1] / name / FIRST.name)


def test_a_sweep_that_the_release_finished_trains_nothing():
    before = contents(run_folders())
    assert "2 finished before, 0 to train" in sweep()
    assert contents(run_folders()) == before


@pytest.fixture
def sweep_with_a_target():
    """In format 2. Seed 1 spent its 24 steps, and seed 2 met EarlyStopping's target at 12."""
    shutil.rmtree("logs")
    shutil.copytree(RELEASED.with_name("released_logs_format_2"), "logs")


@pytest.mark.usefixtures("no_pictures", "sweep_with_a_target")
def test_a_finished_sweep_of_format_2_trains_nothing_and_reports_every_seed():
    before, output = contents(run_folders()), sweep("1-2")
    assert "4 finished before, 0 to train" in output and contents(run_folders()) == before
    report(*printed(output, "Compare with: ")[1:-2])
    assert [seeds for (seeds,) in table("scores", "seeds")] == ["2", "2"]
    assert table("runs", "seed", "steps") == [("1", "24"), ("2", "12")] * 2
    scores = [float(score) for (score,) in table("runs", "score")]
    assert scores == pytest.approx([summary(one)["eval_return"] for one in run_folders()])


@pytest.mark.usefixtures("sweep_with_a_target")
def test_a_run_at_its_target_is_not_trained_on_for_a_larger_budget_and_stays_among_its_seeds():
    checkpoints = [folder / "checkpoints" for folder in run_folders()[1::2]]
    before = contents(checkpoints)
    assert "2 finished before, 2 to train" in sweep("1-2", "--model.total_steps=28")
    assert [summary(folder)["steps"] for folder in run_folders()] == [28, 12] * 2
    assert contents(checkpoints) == before
    assert [[*section.values()] for section in variants().values()] == [[2, 2]]


@pytest.mark.usefixtures("sweep_with_a_target")
def test_nor_where_the_sweep_never_marked_it_as_complete():
    (run_folders()[1] / "sweep.json").write_text('{"format": 1, "completed": null}')
    assert "4 finished before, 0 to train" in sweep("1-2")


@pytest.mark.usefixtures("no_pictures")
def test_the_release_s_runs_and_today_s_are_seeds_of_one_variant():
    assert "2 finished before, 2 to train" in sweep("1-2")
    configs = [path.read_text() for path in sorted(FIRST.parent.glob("*/config.yaml"))]
    assert ["layer_norm" in config for config in configs] == [False, True]
    report()
    assert table("scores", "variant", "seeds") == [("TD3 + n_step=1", "2"), ("TD3 + n_step=2", "2")]
    assert ("1", "-25.2714549") in table("runs", "seed", "score")


def test_so_are_those_of_a_user_s_own_subclass():
    sweep("1-2")
    for path in Path("logs").rglob("config.yaml"):
        text = path.read_text().replace("lit_rl.TD3", "mine.Mine")
        path.write_text(text.replace("init_args:\n", "init_args:\n    own: 1\n"))
    assert [*variants().values()] == [{"Mine + n_step=1": 2, "Mine + n_step=2": 2}]


@pytest.mark.usefixtures("no_pictures")
def test_nothing_that_a_stored_file_names_is_imported_or_called(monkeypatch):
    Path("planted.py").write_text(f"open({MARKER.name!r}, 'w').close()")
    monkeypatch.syspath_prepend(Path.cwd())
    named = {"class_path": "planted.Thing", "init_args": {"path": MARKER.name}}
    for number, class_path in enumerate(("planted.Thing", "lit_rl.TD3", "lit_rl.load")):
        path = copy_of_first(f"named{number}") / "config.yaml"
        config = yaml.safe_load(path.read_text())
        config["model"]["class_path"], config["trainer"]["callbacks"] = class_path, [named]
        config["model"]["init_args"] |= dict.fromkeys(("encoder", "optimizer"), named)
        config["model"]["init_args"] |= {"env": "planted:Env-v0", "env_wrappers": [named]}
        path.write_text(yaml.safe_dump(config | {"name": "{{ 7 * 7 }}"}))
    tagged = copy_of_first("tagged") / "config.yaml"
    tagged.write_text(f"{tagged.read_text()}name: !!python/object/apply:os.mkdir [{MARKER}]")
    page = report()
    assert "0 to train" in sweep()
    assert "planted:Env-v0" in page.text and "{{ 7 * 7 }}" in page.text and not MARKER.exists()


def test_files_that_are_made_to_hurt_are_left_out_and_left_alone():
    config, summary = (FIRST / "config.yaml").read_text(), (FIRST / "summary.json").read_text()
    damaged = [("config.yaml", text) for text, _ in FILES.values()] + [
        ("config.yaml", config.replace("seed_everything: 1", "seed_everything: .inf")),
        ("config.yaml", config.replace("total_episodes: null", "total_episodes: many")),
        ("config.yaml", config + "name: !!timestamp never"),
        ("summary.json", "[" * 10**5),
        ("summary.json", json.dumps(json.loads(summary) | {"steps": float("inf")})),
        ("metrics.csv", "step,eval/return,time/seconds\n24,1,1e300\n"),
    ]
    folders = [copy_of_first(f"damaged{number}") for number in range(len(damaged))]
    for folder, (name, text) in zip(folders, damaged, strict=True):
        (folder / name).write_text(text)
    if hasattr(os, "mkfifo"):
        folders.append(copy_of_first("pipe"))
        (folders[-1] / "config.yaml").unlink()
        os.mkfifo(folders[-1] / "config.yaml")
    before = contents(folders)
    assert [run.status for run in find_runs(folders)] == ["unreadable"] * len(folders)
    assert "0 to train" in sweep() and contents(folders) == before


def test_a_link_in_a_run_s_folder_leads_no_write_elsewhere():
    MARKER.write_text("mine")
    (FIRST / "summary.json.partial").symlink_to(MARKER.resolve())
    write_text(FIRST / "summary.json", "{}")
    assert MARKER.read_text() == "mine"
