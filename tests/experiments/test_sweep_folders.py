"""Finding the folders of a large sweep, with variants that are never built."""

from pathlib import Path

from lit_rl.cli.sweep_runs import _folders_of
from lit_rl.experiments.sweep import folders
from lit_rl.experiments.sweep.plan import Variant


def variant(name, **arguments):
    model = {"class_path": "lit_rl.SAC", "init_args": {"total_steps": 10, **arguments}}
    return Variant([], {"model": model}, {"n_step": 1}, Path("logs/Task-v0", str(name)), 0)


def test_twins_are_equal_in_their_settings_and_budget_however_they_are_written():
    variants = [
        variant("plain"),
        variant("default", n_step=1.0),
        variant("longer", total_steps=20),
        variant("mapping", env_kwargs={"a": [1], "b": float("nan")}),
        variant("turned", env_kwargs={"b": float("nan"), "a": [1]}),
        variant("text", env_kwargs={"a": ["1"], "b": float("nan")}),
    ]
    twins = [twin.folder.name for twin in folders.twins_of(variants)]
    assert twins == ["plain", "plain", "longer", "mapping", "mapping", "text"]


def test_finding_twins_and_stored_runs_looks_at_each_a_fixed_number_of_times(monkeypatch):
    variants, looks, identity = [variant(n, n_step=n) for n in range(40)], [], folders.identity
    first = folders.claim_runs(variants[::2], [0])
    monkeypatch.setattr(folders, "identity", lambda *args: looks.append(1) or identity(*args))
    folders.twins_of(variants)
    assert folders.claim_runs(variants, [0])[::2] == first
    assert 40 <= len(looks) <= 4 * 40


def test_the_printed_report_names_one_folder_for_many_variants_unless_it_holds_others():
    runs = folders.claim_runs([variant(n, n_step=n) for n in range(20)], [0])
    assert _folders_of(runs) == [Path("logs/Task-v0")]
    assert set(_folders_of(runs[1:])) == {run.path.parent for run in runs[1:]}
