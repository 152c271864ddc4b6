"""``export``: a checkpoint's policy as ONNX, or as C."""

import argparse
from functools import partial
from pathlib import Path

from lit_rl.cli import COMMANDS
from lit_rl.cli.models import given_class
from lit_rl.cli.resolve import gives_whole, model_settings, named_in
from lit_rl.settings.arguments import arguments_of, refuse_unknown
from lit_rl.support.messages import say

EPILOG = """\
Also takes --model, --model.NAME and --config, as validate does. They pass again what a checkpoint
cannot name, such as a notebook's class: --model my_module.MySAC, or
--model.encoder.class_path my_module.MyEncoder."""


def main(args: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="lit-rl export", description=COMMANDS["export"], epilog=EPILOG, allow_abbrev=False
    )
    parser.add_argument(
        "--ckpt_path", type=Path, required=True, metavar="FILE", help="Any checkpoint of a run."
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="policy.onnx, or policy.c."
    )
    options, flags = parser.parse_known_args(args)
    path, out = options.ckpt_path.expanduser(), options.out.expanduser()

    from lit_rl.cli.saved_settings import SavedSettings  # --help needs no torch
    from lit_rl.experiments.export.normalization import needs_environment
    from lit_rl.experiments.export.writing import export_policy, refuse_name

    refuse_name(path, out)
    saved = SavedSettings(path, ["export", *args], partial(gives_whole, flags))
    class_path, names = named_in(flags)
    cls = given_class(class_path) if class_path else saved.model_class()
    # The rest is not used, so none of its modules is imported to check it.
    used = bool if needs_environment(saved.checkpoint) else {"encoder", *names}.__contains__
    settings, _ = model_settings(flags, saved.arguments(cls, only=used))
    overrides = {name: settings[name] for name in names}
    refuse_unknown(cls.__name__, overrides, arguments_of(cls))
    say(export_policy(cls.load_from_checkpoint(path, **overrides), saved.checkpoint, path, out))
