"""The manual's examples run, on smaller budgets, and its links lead somewhere."""

import io
import re
import shlex
import sys
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
from lightning import Trainer, seed_everything
from lightning.pytorch.callbacks import LambdaCallback

import lit_rl
from lit_rl.cli import main
from lit_rl.envs.examples.rule_logs import write_log
from tests.experiments.exported import assert_export_matches
from tests.support import same_weights
from tests.tiny_runs import final_model, resume, run_folders, summary

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
SHORT = "--trainer.accelerator cpu --model.eval_every 0 --model.eval_episodes 1"
SHORT += " --model.hidden_sizes [32]"
TINY_ROLLOUT = ["--model.batch_size=64", "--model.compile=false"]


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)
    return [text for marked, text in found if marked == language]


def commands(page):
    lines = "".join(blocks(page, "")).replace("\\\n", "").splitlines()
    return [
        shlex.split(line, comments=True)[2:] for line in lines if line.startswith("python cli.py")
    ]


@pytest.mark.parametrize(
    "page",
    ["README.md", *(f"docs/{n}.md" for n in ("getting-started", "from-sb3", "maddpg", "teams"))],
)
def test_a_python_example_runs(page):
    (example,) = blocks(page, "python")
    exec(example.replace("20_000", "1_010, eval_every=0, eval_episodes=1"), names := {})
    assert isinstance(names["model"], lit_rl.OffPolicy | lit_rl.MAPPO)
    assert ("Trainer" in example) == bool(run_folders())


@pytest.mark.slow
def test_the_readmes_commands_train_evaluate_and_compare():
    short = {"fit": "--model.total_steps 20", "sweep": "--model.total_steps 20 --seeds 1 --jobs 1"}
    Path("configs").symlink_to(ROOT / "configs")
    for command in commands("README.md"):
        extra = f"{short[command[0]]} {SHORT}" if command[0] in short else ""
        main([*command, *extra.split()])
    assert (
        len(run_folders()) > 1 and list(Path().rglob("index.html")) and list(Path().rglob("*.gif"))
    )


@pytest.fixture
def own_modules(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    names = ("soft_q", "small_cnn")
    for name, code in zip(names, blocks("docs/own-algorithm.md", "python"), strict=True):
        Path(f"{name}.py").write_text(code)
    yield
    for name in names:
        sys.modules.pop(name, None)


@pytest.mark.slow
def test_the_own_algorithm_is_short_and_public_and_learns_resumes_and_exports(own_modules):
    code = Path("soft_q.py").read_text()
    (imported,) = re.findall(r"from lit_rl\S* import (.*)", code)
    assert len(code.splitlines()) < 80 and set(imported.split(", ")) <= set(lit_rl.__all__)
    command = [*commands("docs/own-algorithm.md")[0], *SHORT.split(), "--seed_everything=0"]
    command += ["--model.env=lit_rl/DeepSea-v0", "--model.env_kwargs={size: 3}", "--model.lr=0.01"]
    command += ["--model.total_steps=400", "--model.learning_starts=150", "--model.tau=0.2"]
    main([*command, "--model.prioritized=true"])
    main([*command, "--model.prioritized=true", "--trainer.max_steps=200"])
    straight, stopped = run_folders()
    assert summary(straight)["eval_return"] == pytest.approx(0.99)
    resume(stopped)
    assert same_weights(final_model(stopped), final_model(straight))
    assert_export_matches(straight / "checkpoints" / "best.ckpt")


def test_the_own_encoder_trains(own_modules):
    short = ["--model.total_steps=32", "--model.batch_size=32", *SHORT.split()]
    main([*commands("docs/own-algorithm.md")[1], *short])
    assert final_model(run_folders()[0]).obs_size == 16 * 4 * 4


@pytest.fixture
def reacher(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("reacher.py").write_text(blocks("docs/own-environment.md", "python")[0])
    yield
    sys.modules.pop("reacher", None)
    gymnasium.registry.pop("Reacher-own-v0", None)


@pytest.mark.slow
def test_the_robot_is_checked_learns_and_exports(reacher, capsys):
    check, fit, export = commands("docs/own-environment.md")
    main(check)
    assert re.search(r"Independent +no.*\nExact resume +yes", capsys.readouterr().out)
    main([*fit, "--seed_everything=0", "--trainer.accelerator=cpu", "--model.eval_episodes=20"])
    assert summary(run_folders()[0])["evaluation"]["eval/is_success"] > 0.7
    main(export)
    assert Path("arm.onnx").exists()


@pytest.mark.slow
def test_the_five_jobs_run_and_the_curriculum_climbs_and_resumes_exactly(reacher):
    _, start, curriculum, *others = blocks("docs/own-environment.md", "python")
    exec(start + curriculum, names := {})
    straight, reach = names["model"], []
    look = LambdaCallback(on_train_end=lambda _, m: reach.append(m.train_envs.get_attr("reach")))
    seed_everything(straight.seed)
    exec(curriculum.replace("Trainer(", "Trainer(max_steps=4000, "), names)
    stopped = names["model"]
    Trainer(callbacks=[names["Curriculum"](), look]).fit(stopped, ckpt_path="last")
    assert same_weights(stopped, straight) and min(reach[0]) > 0.2
    exec("".join(others).replace("n_trials=10", "n_trials=2"), names)
    assert len(names["study"].trials) == 2 and len(run_folders()) == 7


@pytest.mark.slow
def test_a_log_becomes_an_exported_policy_that_is_estimated_to_be_better(capsys, monkeypatch):
    monkeypatch.setattr("lit_rl.experiments.estimate.verdict.SEEDS", 1)
    write_log("battery", Path("battery.csv"))
    Path("battery.yaml").write_text(*blocks("docs/logs.md", "yaml"))
    check, fit, estimate, export = commands("docs/logs.md")
    main(check)
    main([*fit, "--model.total_updates=2500", "--seed_everything=0", "--trainer.accelerator=cpu"])
    main(estimate)
    assert "The policy is better than what made the log" in capsys.readouterr().out
    main(export)
    exec(*blocks("docs/logs.md", "python"), names := {})
    row = {"observation": np.array([[20, 35, 3]], np.float32)}
    (exported,) = onnxruntime.InferenceSession("battery.onnx").run(None, row)
    assert exported[0] == pytest.approx(names["power"], rel=1e-5)


@pytest.mark.slow
def test_the_simulator_learns_to_fly_and_its_export_needs_only_the_policys_group():
    check, fit, export = commands("docs/simulators.md")
    small = ["--model.env_kwargs={num_envs: 256}"]
    main([*check, *small])
    main([*fit, *small, "--model.total_steps=200000", "--seed_everything=0"])
    assert summary(run_folders()[0])["eval_return"] > 100
    main(export)
    inputs = onnxruntime.InferenceSession("fly.onnx").get_inputs()
    assert [(one.name, one.shape[1]) for one in inputs] == [("observation.policy", 11)]


@pytest.mark.slow
def test_a_team_trains_and_exports_one_agent_and_a_game_trains_and_is_played(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{move}\n" for move in range(9))))
    for fit, use in map(commands, ("docs/teams.md", "docs/games.md")):
        main([*fit, *SHORT.split(), "--model.total_steps=64", "--model.num_envs=2", *TINY_ROLLOUT])
        main(use)
    assert Path("forager.onnx").exists()
    assert re.search(r"You (win|lose)\.|A draw\.", capsys.readouterr().out)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_headings(page):
    for target, heading in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()
    ):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
