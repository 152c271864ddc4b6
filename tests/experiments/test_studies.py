"""A study's table, which benchmarks/keep_curves.py writes and draw_curves.py reports on."""

import runpy
import shutil
import sys
from pathlib import Path

import pytest

from tests.experiments.test_report import (
    no_pictures,  # noqa: F401
    report,
    table,
    write_run,
    write_seeds,
)

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
pytestmark = pytest.mark.usefixtures("no_pictures")


@pytest.fixture
def script(monkeypatch):
    def run(name, *args):
        monkeypatch.setattr(sys, "argv", [name, *map(str, args)])
        runpy.run_path(str(BENCHMARKS / name), run_name="__main__")

    monkeypatch.syspath_prepend(BENCHMARKS)
    return run


def test_a_table_gives_the_figures_and_verdicts_of_its_runs(script):
    write_seeds([1.25, 2, 3, 4, 5], prioritized={"alpha": 0.3})
    write_seeds([6, 7, 8, 9, 1e-7 + 10], prioritized=True, hidden_sizes=[4, 4])
    write_run((0, 1, 2), env_kwargs={"size": 'a "b", c'})
    report()
    script("keep_curves.py", "logs", "study.csv")
    shutil.rmtree("logs")
    script("draw_curves.py", "study.csv", "--out", "drawn")
    for name in ("scores.csv", "comparisons.csv", "curves.csv"):
        assert Path("drawn", name).read_text() == Path("out", name).read_text()
    assert ("better",) in table("comparisons", "verdict")


def test_later_runs_join_a_table_and_unfinished_ones_on_request(script):
    write_run((0, 1), seed=0)
    script("keep_curves.py", "logs", "study.csv")
    under_way = write_run((0, 2), seed=1, summary={"finished": False})
    shutil.rmtree("logs/run_00")
    with pytest.raises(SystemExit, match="2"):
        script("keep_curves.py", "logs", "study.csv")
    script("keep_curves.py", "logs", "study.csv", "--unfinished")
    (under_way / "metrics.csv").write_text("step,eval/return,time/seconds\n100,3,1\n")
    script("keep_curves.py", "logs", "study.csv", "--unfinished")
    script("draw_curves.py", "study.csv", "--out", "out")
    assert table("runs", "seed", "score") == [("0", "1"), ("1", "3")]


def test_the_stored_studies_give_the_verdicts_that_the_manual_states(script):
    better = set()
    for study in sorted(BENCHMARKS.glob("studies/*.csv")):
        if study.read_text().startswith("run,"):
            script("draw_curves.py", study, "--out", "out")
            rows = table("comparisons", "env", "variant", "verdict")
            better |= {(env, label) for env, label, verdict in rows if verdict == "better"}
    assert ("MinAtar/Breakout-v1", "BootstrappedDQN + ebu") in better
    assert ("lit_rl/Navigation-v0", "DDPG + noise_std=0.3") in better
    assert ("lit_rl/DeepSea-v0 (size=14)", "BootstrappedDQN + ebu") in better
    assert {label for env, label in better if env == "HopperBulletEnv-v0"} == {"SAC + d2rl"}
    tasks = {"MinAtar/Breakout-v1", "lit_rl/Navigation-v0", "HopperBulletEnv-v0"}
    tasks |= {f"lit_rl/DeepSea-v0 (size={size})" for size in (14, 20)}
    assert {env for env, _ in better} == tasks
