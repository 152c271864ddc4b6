"""Lightning's private names are used in one package, and each is still where we look for it."""

import ast
import inspect
import re
from pathlib import Path

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.core.optimizer import LightningOptimizer
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.trainer import call

import lit_rl
from tests.support import trainer
from tests.tiny_runs import tiny

PACKAGE = Path(lit_rl.__file__).parent
INSIDE = sorted(PACKAGE.glob("integration/*.py"))
OUTSIDE = sorted(set(PACKAGE.rglob("*.py")) - set(INSIDE))

# By owner, each name with the arguments that we pass to it, or None for a field.
USED = {
    "call": {
        "_call_callback_hooks": ["trainer", "hook_name"],
        "_call_lightning_module_hook": ["trainer", "hook_name"],
    },
    "LightningCLI": {
        "_parser": ["self", "subcommand"],
        "_set_seed": ["self"],
        "_parse_ckpt_path": ["self"],
        "_run_subcommand": ["self", "subcommand"],
    },
    "LightningOptimizer": {"_to_lightning_optimizer": ["optimizer", "strategy"]},
    "DDPStrategy": {"configure_ddp": ["self"]},
    "module": {
        **dict.fromkeys(["_trainer", "_current_fx_name", "_log_hyperparams"]),
        "_hparams_initial": None,
        "_set_hparams": ["hp"],
    },
    "checkpoint": {
        **dict.fromkeys(["_every_n_train_steps", "_every_n_epochs", "_train_time_interval"]),
        **dict.fromkeys(["_last_global_step_saved", "_enable_version_counter"]),
        "_should_skip_saving_checkpoint": ["trainer"],
        "_find_last_checkpoints": ["trainer"],
        "_monitor_candidates": ["trainer"],
        "_save_topk_checkpoint": ["trainer", "monitor_candidates"],
        "_save_last_checkpoint": ["trainer", "monitor_candidates"],
    },
    "trainer": dict.fromkeys(
        [
            "_model_registry",
            "_callback_connector",
            "_accelerator_connector",
            "_checkpoint_connector",
        ]
    ),
    "trainer._callback_connector": {"_pending_litmodels_tip": None},
    "trainer._accelerator_connector": {
        **dict.fromkeys(["_layer_sync", "cluster_environment", "use_distributed_sampler"]),
        **dict.fromkeys(["_devices_flag", "_strategy_flag"]),
        "_set_devices_flag_if_auto_passed": [],
    },
    "trainer._checkpoint_connector": {
        "_loaded_checkpoint": None,
        "_hpc_resume_path": None,
        "_parse_ckpt_path": ["state_fn", "ckpt_path"],
        "resume_start": ["checkpoint_path"],
        "dump_checkpoint": ["weights_only"],
    },
    "trainer.fit_loop": dict.fromkeys(
        ["_can_stop_early", "_data_source", "_last_train_dl_reload_epoch", "max_batches"]
    ),
    "trainer.fit_loop.epoch_progress.current": {"completed": None},
    "trainer.fit_loop.epoch_loop": {
        **dict.fromkeys(["_batches_that_stepped", "min_steps"]),
        "_build_kwargs": ["kwargs", "batch", "batch_idx"],
    },
    "trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress.total": {
        "completed": None
    },
    "trainer.validate_loop": {"_data_source": None},
    "trainer.test_loop": {"_data_source": None},
}


def is_private(name):
    return (
        name.isidentifier() and name.startswith("_") and not name.startswith("__") and name != "_"
    )


def owners():
    """As Lightning makes them: one that we have run would hold whatever we set on it."""
    module = lightning.LightningModule()
    module._set_hparams({})
    module._hparams_initial = None  # save_hyperparameters sets it; a test below shows it is read
    roots = {"trainer": trainer(), "module": module, "checkpoint": ModelCheckpoint(), "call": call}
    roots |= {cls.__name__: cls for cls in (LightningCLI, LightningOptimizer, DDPStrategy)}
    found = {}
    for path in USED:
        first, *rest = path.split(".")
        found[path] = roots[first]
        for name in rest:
            found[path] = getattr(found[path], name)
    return found


def nodes_of(path):
    return list(ast.walk(ast.parse(path.read_text())))


def used_in(path):
    """Its private attributes, methods, keywords and strings, but for those of any torch module."""
    found = set()
    for node in nodes_of(path):
        if isinstance(node, ast.ClassDef):
            found |= {part.name for part in node.body if isinstance(part, ast.FunctionDef)}
        elif isinstance(node, ast.Attribute | ast.keyword | ast.Constant):
            found |= {str(getattr(node, field, "")) for field in ("attr", "arg", "value")}
    return set(filter(is_private, found)) - set(dir(torch.nn.Module()))


def test_no_other_package_imports_one():
    for path in OUTSIDE:
        for node in nodes_of(path):
            if isinstance(node, ast.Import | ast.ImportFrom) and "lightning" in ast.unparse(node):
                assert not re.search(r"[ .]_[a-zA-Z]", ast.unparse(node)), path


def test_no_other_package_uses_one():
    more = TensorBoardLogger("."), ProgressBar(), TorchCheckpointIO(), LightningArgumentParser
    theirs = {name for owner in (*owners().values(), *more) for name in dir(owner)}
    theirs -= {"_name", "_kwargs"}  # a logger's fields, and those of unrelated classes of ours
    assert {(path.name, name) for path in OUTSIDE for name in used_in(path) & theirs} == set()


def test_each_that_we_use_is_listed_here():
    own = {"_steps", "_saved_at", "_minimum", "_forget", "_move_to", "_path_of", "_ignore"}
    own |= {"_AcceleratorConnector"}  # importing it is the check
    listed = {name for names in USED.values() for name in names if is_private(name)}
    assert set().union(*map(used_in, INSIDE)) - own == listed


@pytest.mark.parametrize("path", USED)
def test_each_is_where_we_look_for_it(path):
    owner = owners()[path]
    for name, arguments in USED[path].items():
        found = getattr(owner, name)
        if arguments is not None:
            assert list(inspect.signature(found).parameters)[: len(arguments)] == arguments


def test_lightning_reads_the_hyperparameters_where_we_put_them():
    assert tiny(gamma=0.5).hparams_initial["gamma"] == 0.5
