"""What a sweep consists of: seeds, a grid, and the variants that they multiply."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lit_rl.support.messages import UserError

SEED_RANGE = 2**32  # as in lit_rl.support.seeding, which imports torch
MOST_RUNS = 10_000
NOT_IN_A_SWEEP = {
    "seed_everything": "Give the seeds with --seeds.",
    "ckpt_path": "It finds its own checkpoints: to resume it, run the same command again.",
    "print_config": "Use fit --print_config.",
}
# Quoted text is one token; an apostrophe inside a word opens none.
TOKEN = re.compile(r"""(?<!\w)(?:"[^"]*"|'[^']*')|.""", re.DOTALL)


@dataclass(frozen=True)
class Request:
    """A variant that has not been checked yet."""

    args: list[str]
    file: str
    """The config's short name, where it has one."""
    point: list[str]
    one_of_several_files: bool


@dataclass(frozen=True)
class Variant:
    """One config at one point of the grid, known to be accepted by ``fit``."""

    args: list[str]
    """For ``fit``, with the files' contents in place: editing one changes no waiting run."""
    config: dict[str, Any]
    """As config.yaml holds it, but for the seed."""
    defaults: dict[str, Any]
    """Of the model's arguments."""
    folder: Path
    """Where its ``version_N`` folders go."""
    replay_bytes: int


def blame(error: object, file: str, point: list[str]) -> UserError:
    which = ", ".join(filter(None, [file, *point]))
    return UserError(f"{which}: {error}" if which else str(error))


def refuse_too_many(runs: int) -> None:
    if runs > MOST_RUNS:
        raise UserError(
            f"This sweep has at least {runs:,} runs, and the limit is {MOST_RUNS:,}. "
            "Give fewer --seeds or --grid values."
        )


def parse_seeds(text: str) -> list[int]:
    seeds: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,20})\s*(?:-\s*(\d{1,20})\s*)?", part)
        if not match or not int(match[1]) <= int(match[2] or match[1]) < SEED_RANGE:
            raise UserError(
                f"--seeds takes numbers from 0 to {SEED_RANGE - 1} and rising ranges, such as "
                f"1-7, 1,3 or 0-2,9, not '{text}'."
            )
        span = range(int(match[1]), int(match[2] or match[1]) + 1)
        if len(seeds) + len(span) > MOST_RUNS:
            raise UserError(f"--seeds {text} is more than {MOST_RUNS:,} seeds. Give fewer.")
        seeds += span
    return list(dict.fromkeys(seeds))


def parse_grid(entries: Sequence[str]) -> list[dict[str, str]]:
    """Every combination of the entries' values, as the text of a flag for each key."""
    axes: dict[str, list[str]] = {}
    for entry in entries:
        key, _, text = entry.partition("=")
        key, values = key.strip().replace("model.init_args.", "model."), _split_values(text)
        if not key or not values or not all(values):
            raise UserError(
                "--grid takes a key and its values, such as model.n_step=1,3 or "
                f"'model.hidden_sizes=[64,64],[256,256]', not '{entry}'."
            )
        if key in axes:
            raise UserError(f"--grid names {key} twice. Give all its values in one: {key}=A,B.")
        axes[key] = values
    refuse_too_many(math.prod(map(len, axes.values())))
    return [dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values())]


def _split_values(text: str) -> list[str]:
    """At the commas outside brackets and quotes. Nothing, if a bracket is left open."""
    values, depth = [""], 0
    for token in TOKEN.findall(text):
        depth += (token in ("[", "{")) - (token in ("]", "}"))
        if token == "," and not depth:
            values.append("")
        else:
            values[-1] += token
    return [] if depth else [value.strip() for value in values]


def unquoted(value: str) -> str:
    """A grid's value without the quotes around it, if it has any."""
    return value[1:-1] if len(value) > 1 and TOKEN.fullmatch(value) else value


def describe_point(point: dict[str, str]) -> list[str]:
    """Short enough for a folder's name, such as ``n_step=3``."""
    tight = {key: re.sub(r"([,:]) +", r"\1", unquoted(value)) for key, value in point.items()}
    return [f"{key.removeprefix('model.')}={value}" for key, value in tight.items()]
