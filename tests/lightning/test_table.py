"""The manual's table is complete, and says of each name what the tests beside this one show."""

import inspect
import re
from pathlib import Path

from lightning import Trainer
from lightning.pytorch import callbacks

from lit_rl.cli import main
from tests.lightning import test_callbacks, test_checkpoints, test_hooks, test_trainer_arguments
from tests.lightning.rows import SHOWN
from tests.support import fit
from tests.tiny_runs import final_model, fit_command, run_folders, tiny

PAGE = Path(__file__).parents[2] / "docs" / "lightning.md"
ROWS = re.findall(r"^\| (`.*?) \| (works|refused|no effect) \|", PAGE.read_text(), re.M)
TABLE = [(name, verdict) for names, verdict in ROWS for name in re.findall(r"`(\w+)`", names)]


def test_every_argument_callback_and_hook_has_one_row():
    known = [*inspect.signature(Trainer).parameters, *callbacks.__all__, *test_hooks.HOOKS]
    assert sorted(name for name, _ in TABLE) == sorted(known)


def test_each_row_has_a_test_that_shows_it():
    modules = test_trainer_arguments, test_callbacks, test_checkpoints, test_hooks
    collected = [one for module in modules for k, one in vars(module).items() if k[:5] == "test_"]
    shown = [(name, verdict) for name, verdict, test in SHOWN if test in collected]
    assert sorted(shown) == sorted(TABLE)


def test_the_examples_run():
    examples = dict(re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text(), re.S | re.M))
    Path("example.yaml").write_text(examples["yaml"])
    main(fit_command("--config", "example.yaml", max_episode_steps=7))
    assert final_model(run_folders()[0]).hparams["max_grad_norm"] == 10
    exec(examples["python"], names := {"__name__": "example"})
    assert fit(tiny(names["MySAC"])).is_finished
