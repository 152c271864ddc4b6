"""``sweep``: ``fit`` for each seed, config and point of a grid."""

import argparse
from pathlib import Path
from typing import NoReturn

from lit_rl.cli.config_files import parse_flag
from lit_rl.cli.resolve import resolve, with_the_choice
from lit_rl.experiments.sweep.plan import (
    NOT_IN_A_SWEEP,
    Request,
    blame,
    describe_point,
    parse_grid,
    parse_seeds,
    refuse_too_many,
    unquoted,
)
from lit_rl.settings.checks import count
from lit_rl.support.messages import UserError

DESCRIPTION = """\
Train configs over seeds and a grid of overrides. Each run gets an ordinary run
folder, with its output in output.log.

Run again, a sweep skips finished runs and resumes the others. More seeds or
grid values add runs, a larger total_steps extends them, and any other change
makes new ones."""
EPILOG = """\
Any other flag is fit's (see fit --help) and applies to every run: it beats the
config, and the grid beats it. For example:

  sweep --config ddpg/pendulum --seeds 1-7 --grid model.n_step=1,3 \\
        --jobs 2 --model.total_steps 1e4"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message[0].upper()}{message[1:]}. See sweep --help.")


def _parser() -> _Parser:
    parser = _Parser(
        usage="sweep --config FILE --seeds SEEDS [options] [flags of fit]",
        description=DESCRIPTION,
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "-c",
        "--config",
        action="append",
        metavar="FILE",
        help="A config file, or a preset such as sac/pendulum. Each one is a variant of its own; "
        "fit would merge them.",
    )
    parser.add_argument("--seeds", required=True, help="Such as 1-7, 1,3 or 0-2,9.")
    parser.add_argument(
        "--grid",
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="A flag of fit and the values to try, such as model.n_step=1,3 or "
        "'model.hidden_sizes=[64,64],[256,256]'. Several give every combination.",
    )
    parser.add_argument(
        "--jobs",
        type=int,
        metavar="N",
        help="Runs at a time, which share the cores. By default one for each core, as far as "
        "their replays fit in memory; on a Ray cluster, as many as it has room for.",
    )
    parser.add_argument(
        "--ray",
        metavar="ADDRESS",
        help="Train on this Ray cluster, whose nodes must share the log folder; local starts an "
        "instance on this machine. A run whose worker is lost goes on from its checkpoint.",
    )
    return parser


def main(args: list[str]) -> None:
    options, overrides = _parser().parse_known_args(args)
    seeds, grid = parse_seeds(options.seeds), parse_grid(options.grid)
    jobs, configs = options.jobs, options.config or []
    if jobs is not None:
        count("--jobs", jobs)
    refuse_too_many(len(seeds) * len(grid) * max(1, len(configs)))
    requests = _requests(configs, grid, overrides)
    from lit_rl.cli.sweep_runs import run_sweep  # help and most refusals need no torch

    run_sweep(requests, seeds, jobs, options.ray, args)


def _requests(
    configs: list[str], grid: list[dict[str, str]], overrides: list[str]
) -> list[Request]:
    flags = {arg.partition("=")[0] for arg in overrides} | {f"--{key}" for key in grid[0]}
    for flag, instead in NOT_IN_A_SWEEP.items():
        if f"--{flag}" in flags:
            raise UserError(f"A sweep takes no {flag}. {instead}")
    if not configs and not any(flag.startswith(("--model", "--config")) for flag in flags):
        raise UserError("Say what to run: --config FILE, or --model SAC with its arguments.")
    requests = []
    if not configs and not {"model", "model.env"} & grid[0].keys():
        overrides = with_the_choice(overrides)  # once, and not for each point
    for config in configs or [""]:
        file = "" if config.lstrip().startswith("{") else Path(config).stem
        for point in grid:
            args = [f"--config={config}"] * bool(configs) + overrides
            args += [f"--{key}={_as_flag(value, key)}" for key, value in point.items()]
            try:
                resolved = resolve("fit", args)
            except UserError as error:
                named = [one for one in describe_point(point) if one.split("=")[0] in str(error)]
                raise blame(error, file if len(configs) > 1 else "", named) from None
            requests.append(Request(resolved, file, describe_point(point), len(configs) > 1))
    return requests


def _as_flag(value: str, key: str) -> str:
    """A grid's value as ``fit`` takes it. Quotes stay where the text would be misread without."""
    text = unquoted(value)
    if text == value or (text and parse_flag(text, key) == text):
        return text
    return "'{}'".format(text.replace("'", "''"))
