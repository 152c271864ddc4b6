"""``tune``: search for better settings."""

import argparse
import math
from pathlib import Path
from typing import NoReturn

from lit_rl.cli import COMMANDS
from lit_rl.experiments.sweep.plan import SEED_RANGE
from lit_rl.settings.checks import count
from lit_rl.support.messages import UserError, import_extra

EPILOG = """\
Any other flag is fit's (see fit --help), and gives the starting point. An argument
that a flag sets is not searched, unless --space names it. For example:

  tune --model PPO --model.env Pendulum-v1 --minutes 10 --out best.yaml

Run the same command again, and a search that was stopped goes on."""
NOT_IN_A_SEARCH = ("--ckpt_path", "--print_config")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message[0].upper()}{message[1:]}. See tune --help.")


def main(args: list[str]) -> None:
    parser = _Parser(
        usage="tune --minutes N --out FILE [options] [flags of fit]",
        description=COMMANDS["tune"],
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--minutes", type=float, metavar="N", help="About how long it may take in all.")
    add("--trials", type=int, metavar="N", help="At most this many, the starting point included.")
    add("--jobs", type=int, metavar="N", help="Trials at a time. By default one for each core.")
    add(
        "--space",
        action="append",
        default=[],
        metavar="KEY=LOW:HIGH",
        help="A range in place of an argument's own, such as model.lr=1e-4:1e-2.",
    )
    add("--out", type=Path, required=True, metavar="FILE", help="The config to write: best.yaml.")
    add("--ray", metavar="ADDRESS", help="Train on this Ray cluster, as sweep does.")
    add(
        "--seed_everything",
        type=int,
        default=0,
        metavar="N",
        help="The trials' seed. By default 0.",
    )
    options, flags = parser.parse_known_args(args)
    if options.minutes is None and options.trials is None:
        raise UserError("Say how long to search: --minutes N, or --trials N.")
    if options.minutes is not None and not 0 < options.minutes < math.inf:
        raise UserError(f"--minutes must be a number above 0, not {options.minutes}.")
    for name in ("trials", "jobs"):
        if (value := getattr(options, name)) is not None:
            count(f"--{name}", value)
    count("--seed_everything", options.seed_everything, 0, SEED_RANGE // 2)
    for flag in {one.partition("=")[0] for one in flags}.intersection(NOT_IN_A_SEARCH):
        raise UserError(f"tune takes no {flag}: every trial is a new run. Leave it out.")
    import_extra("optuna", "tune", "tune")
    from lit_rl.cli.tune_runs import run_search  # --help needs no torch

    run_search(options, flags, args)
