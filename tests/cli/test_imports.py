"""What need not wait for torch does not import it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import lit_rl
from lit_rl.cli import main
from lit_rl.cli.help import OPTIONS

ROOT = Path(__file__).parents[2]
PROGRAM = """
import atexit, json, pathlib, sys
atexit.register(lambda: pathlib.Path("modules.json").write_text(json.dumps([*sys.modules])))
"""


def run_without_torch(code, *args):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM + code, *map(str, args)],
        capture_output=True,
        text=True,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        timeout=180,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert not {"torch", "lightning"} & set(json.loads(Path("modules.json").read_text()))
    return done.stdout + done.stderr


def command(*args, prepare=""):
    return run_without_torch(f"{prepare}\nfrom lit_rl.cli import main; main()", *args)


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ("--help", "validate"),
        ("fit --help", "--model.ere.eta"),
        ("validate -h", "--trainer.precision"),
        ("test --help", "third set"),
        ("fit --model.help PPO", "--model.clip_range"),
        ("sweep --help", "--grid"),
        ("report --help", "--out"),
        ("export --help", "--ckpt_path"),
        ("fti", "Did you mean fit"),
        ("fit --confg sac/pendulum", "Did you mean config"),
        ("fit --config sac/pendulum --model.gama 1", "Did you mean gamma"),
        ("fit --model lit_rl.SAC --model.ere.etta 1", "Did you mean eta"),
        ("fit --model MADDPG --model.edge_cost 1", "Did you mean relational.edge_cost"),
        ('fit --config {"extend":"sac/pendulum"}', "Did you mean extends"),
        ("fit --model SAC --trainer.max_stpes 1", "Did you mean max_steps"),
        ("sweep --config sac/pendulum --seeds 1 --grid model.n_stpe=1,2", "Did you mean n_step"),
    ],
)
def test_help_and_a_misspelling_need_no_torch(args, expected):
    assert expected in command(*args.split())


def test_a_report_needs_no_torch():
    shutil.copytree(ROOT / "tests/fixtures/released_logs", "logs")
    assert "TD3 + n_step=2" in command("report", "logs", "--out", "out")


def test_importing_the_package_registers_its_environment():
    code = "import gymnasium, lit_rl; print(gymnasium.make('lit_rl/DeepSea-v0').action_space)"
    assert run_without_torch(code) == "Discrete(2)\n"


def test_the_public_names_are_found_on_first_use():
    assert [getattr(lit_rl, name).__name__ for name in lit_rl.__all__] == lit_rl.__all__
    assert set(lit_rl.__all__) <= set(dir(lit_rl)) and not hasattr(lit_rl, "SAK")


@pytest.mark.slow
def test_a_refusal_names_algorithms_that_the_program_did_not_import():
    code = "from lit_rl import SAC; SAC(env='CartPole-v1')"
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, env=environment)
    assert b"PPO" in done.stderr


def test_help_lists_the_options_that_the_parser_has(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["validate", "--model", "SAC", "--print_config"])
    assert {*yaml.safe_load(capsys.readouterr().out), "help", "config", "print_config"} == {
        *OPTIONS
    }
