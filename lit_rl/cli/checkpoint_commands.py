"""What the commands share that take a checkpoint and need no Trainer."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from lit_rl.cli import COMMANDS
from lit_rl.cli.models import given_class
from lit_rl.cli.resolve import gives_whole, model_settings, named_in
from lit_rl.settings.arguments import arguments_of, refuse_unknown

EPILOG = """\
Also takes --model, --model.NAME and --config, as validate does. They pass again what a checkpoint
cannot name, such as a notebook's class: --model my_module.MySAC, or
--model.encoder.class_path my_module.MyEncoder."""


def checkpoint_parser(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"lit-rl {command}", description=COMMANDS[command], epilog=EPILOG, allow_abbrev=False
    )
    parser.add_argument(
        "--ckpt_path",
        type=lambda text: Path(text).expanduser(),
        required=True,
        metavar="FILE",
        help="Any checkpoint of a run.",
    )
    return parser


def load_model(
    typed: list[str], path: Path, flags: list[str], opens_environment: Callable[[Any], bool]
) -> tuple[Any, dict[str, Any]]:
    """The model with the ``flags`` of its own applied, and the checkpoint that it came from."""
    from lit_rl.cli.saved_settings import SavedSettings

    saved = SavedSettings(path, typed, partial(gives_whole, flags))
    class_path, names = named_in(flags)
    cls = given_class(class_path) if class_path else saved.model_class()
    # The rest is not used, so none of its modules is imported to check it.
    used = bool if opens_environment(saved.checkpoint) else {"encoder", *names}.__contains__
    settings, _ = model_settings(flags, saved.arguments(cls, only=used))
    overrides = {name: settings[name] for name in names}
    refuse_unknown(cls.__name__, overrides, arguments_of(cls))
    return cls.load_from_checkpoint(path, **overrides), saved.checkpoint
