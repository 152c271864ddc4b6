"""The command line: ``python cli.py``, or the installed ``lit-rl``."""

import importlib
import os
import sys
from collections.abc import Sequence

from lightning.fabric.utilities.exceptions import MisconfigurationException

from lit_rl.cli.lightning_cli import DESCRIPTIONS, RunCLI
from lit_rl.cli.resolve import resolve
from lit_rl.messages import UserError, did_you_mean

COMMANDS = {
    **DESCRIPTIONS,
    "sweep": "Train configs over seeds and a grid of overrides.",
    "report": "Compare the runs under some folders, in one page.",
    "export": "Write a checkpoint's policy as ONNX.",
}


def main(args: Sequence[str] | None = None) -> None:
    if os.getcwd() not in sys.path:  # for the user's own modules, as under python cli.py
        sys.path.append(os.getcwd())
    try:
        _run(list(sys.argv[1:] if args is None else args))
    except (UserError, MisconfigurationException) as error:
        sys.stdout.flush()
        print(f"Error: {error}", file=sys.stderr)
        raise SystemExit(1) from None


def _run(args: list[str]) -> None:
    command, *rest = args or ["--help"]
    if command not in (*COMMANDS, "-h", "--help"):
        raise UserError(
            f"Start with a command ({', '.join(COMMANDS)}), not '{command}'."
            + did_you_mean(command, COMMANDS)
        )
    if command in RunCLI.subcommands():
        RunCLI([command, *resolve(command, rest)])
    elif command in COMMANDS:
        importlib.import_module(f"lit_rl.cli.{command}").main(rest)
    else:
        print("Deep reinforcement learning on PyTorch Lightning.\n\nCommands (each has --help):")
        print(*(f"  {name:<10}{text}" for name, text in COMMANDS.items()), sep="\n")
