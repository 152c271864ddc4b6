"""What the command line knows of a run that its model does not, and the commands that we print."""

import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from lit_rl.settings.yaml_text import as_flag_text
from lit_rl.storage.folder import DEFAULT_ROOT, RunFolder
from lit_rl.storage.identity import saved_config
from lit_rl.support.notebooks import in_notebook


@dataclass
class Launch:
    name: str | None = None
    root: Path | None = None
    """Where run folders go. None leaves it to the Trainer's ``default_root_dir``."""
    folder: Path | None = None
    """The exact folder for a new run, in place of the next ``version_N``."""
    trainer: dict[str, Any] = field(default_factory=dict)
    """The Trainer's settings that differ from their defaults."""
    drew_seed: bool = False
    """None was given, so the command line seeded everything at random."""

    def root_for(self, default_root_dir: str) -> Path:
        """A Trainer that was given no folder reports the current one."""
        if self.root is not None:
            return self.root
        return DEFAULT_ROOT if Path(default_root_dir) == Path.cwd() else Path(default_root_dir)


def command_for(
    subcommand: str, checkpoint: Path, *more: str, config: Mapping[str, Any] | None = None
) -> str:
    """What to paste to open one of this process's checkpoints again: a command, or else Python.

    ``more`` are flags of the model and their values. ``config`` is by default the run's
    config.yaml. It must be trusted, since what a checkpoint may not name is passed again from it.
    """
    from lit_rl.storage import (
        python_calls,  # they import torch
        reopening,  # they import torch
    )

    if str(checkpoint).startswith(("-", "~")):
        checkpoint = checkpoint.absolute()
    folder = RunFolder.holding(checkpoint)
    config = config or (saved_config(folder.path) if folder else None)
    if config is None:
        return command(subcommand, "--ckpt_path", str(checkpoint), *more)
    model, stored = config["model"], config.get("trainer", {}) if subcommand == "fit" else {}
    trainer = reopening.resumed_trainer_settings(stored, checkpoint)
    again = reopening.arguments_to_pass_again(model["init_args"])
    own = [] if _runs_our_main() else python_calls.out_of_a_commands_reach(model)
    if own or in_notebook():
        flags = zip(more[::2], more[1::2], strict=True)
        again |= {flag.removeprefix("--model."): yaml.safe_load(text) for flag, text in flags}
        plain = {k: v for k, v in trainer.items() if not isinstance(v, dict | list)}
        call = python_calls.trainer_call(subcommand, checkpoint, model, again, plain)
        return call + f"  # in Python, where you have {', '.join(own)}" * bool(own)
    parts = reopening.trainer_settings_to_pass_again(trainer, checkpoint)
    words = [subcommand, "--ckpt_path", str(checkpoint), *more]
    for section, settings in (("model", again), ("trainer", parts)):
        for name, value in settings.items():
            words += [f"--{section}.{name}", as_flag_text(value)]
    return command(*words)


def command(*words: str) -> str:
    """A command line that can be pasted into a shell, in the current folder."""
    quote = _quote_for_windows if sys.platform == "win32" else shlex.quote
    return " ".join(map(quote, [*_program(), *words]))


def _program() -> list[str]:
    python = _short(Path(sys.executable))
    if _runs_our_main() and Path(sys.argv[0]).name == "cli.py":
        return [python, sys.argv[0]]
    installed = shutil.which("lit-rl", path=sysconfig.get_path("scripts"))
    return [_short(Path(installed))] if installed else [python, "-m", "lit_rl.cli"]


def _runs_our_main() -> bool:
    """Whether this process is the command line, so that the next one finds all that it did."""
    main = getattr(sys.modules.get("__main__"), "main", None)
    is_named_so = Path(sys.argv[0]).stem in ("cli", "lit-rl", "__main__")
    return is_named_so and getattr(main, "__module__", "") == "lit_rl.cli"


def _quote_for_windows(word: str) -> str:
    """``subprocess.list2cmdline`` would leave bare the & , ( { that cmd and PowerShell act on."""
    if re.fullmatch(r"[\w\\/:.+-]+", word):
        return word
    escaped = re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""')
    return f'"{escaped}"'


def _short(program: Path) -> str:
    """The bare name only where it finds this very program: a venv need not be activated."""
    if Path(shutil.which(program.name) or "") == program:
        return program.name
    is_below = program.parent != Path.cwd() and program.is_relative_to(Path.cwd())
    return str(program.relative_to(Path.cwd()) if is_below else program)
