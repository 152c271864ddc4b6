"""The manual's examples run, on smaller budgets, and its links lead somewhere."""

import re
import shlex
import sys
from pathlib import Path

import pytest

import lit_rl
from lit_rl.cli import main
from tests.experiments.exported import assert_export_matches
from tests.support import same_weights
from tests.tiny_runs import final_model, resume, run_folders, summary

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
SHORT = "--trainer.accelerator cpu --model.eval_every 0 --model.eval_episodes 1"
SHORT += " --model.hidden_sizes [32]"


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)
    return [text for marked, text in found if marked == language]


def commands(page):
    lines = "".join(blocks(page, "")).replace("\\\n", "").splitlines()
    return [
        shlex.split(line, comments=True)[2:] for line in lines if line.startswith("python cli.py")
    ]


@pytest.mark.parametrize(
    "page", ["README.md", "docs/getting-started.md", "docs/from-sb3.md", "docs/maddpg.md"]
)
def test_a_python_example_runs(page):
    (example,) = blocks(page, "python")
    exec(example.replace("20_000", "1_010, eval_every=0, eval_episodes=1"), names := {})
    assert isinstance(names["model"], lit_rl.OffPolicy)
    assert ("Trainer" in example) == bool(run_folders())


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
