"""The command line: ``python cli.py``, or the installed ``lit-rl``."""

import importlib
import io
import os
import sys
from collections.abc import Sequence

from lit_rl.cli.help import RUN_COMMANDS
from lit_rl.cli.resolve import resolve
from lit_rl.support.garbage import no_collecting
from lit_rl.support.messages import UserError, did_you_mean

COMMANDS = {
    **RUN_COMMANDS,
    "check": "Try an environment or a log, and say what to know before training on it.",
    "sweep": "Train configs over seeds and a grid of overrides.",
    "tune": "Search for better settings within a time, and write them as a config.",
    "report": "Compare the runs under some folders, in one page.",
    "export": "Write a checkpoint's policy as ONNX, or as C.",
    "estimate": "Compare a checkpoint's policy with what made a log, from that log alone.",
    "play": "Play a turn-based game against a checkpoint's policy, in the terminal.",
}


def main(args: Sequence[str] | None = None) -> None:
    if os.getcwd() not in sys.path:  # for the user's own modules, as under python cli.py
        sys.path.append(os.getcwd())
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # Windows redirects in a code page
    try:
        _run(list(sys.argv[1:] if args is None else args))
    except UserError as error:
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
    if command in RUN_COMMANDS:
        resolved = resolve(command, rest)
        with no_collecting():  # the collector would take a fifth of the time
            from lit_rl.cli.lightning_cli import run  # help and most refusals need no torch

        run([command, *resolved])
    elif command in COMMANDS:
        importlib.import_module(f"lit_rl.cli.{command}").main(rest)
    else:
        print("Deep reinforcement learning on PyTorch Lightning.\n\nCommands (each has --help):")
        print(*(f"  {name:<10}{text}" for name, text in COMMANDS.items()), sep="\n")
