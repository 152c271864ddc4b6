"""Which arguments a search moves, and how far."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from lit_rl.settings.arguments import Arguments
from lit_rl.settings.checks import checked
from lit_rl.settings.declaration import Between, Role
from lit_rl.support.messages import UserError

Space = dict[str, Between | tuple[Any, ...]]


def parse_space(entries: Sequence[str], known: Arguments) -> Space:
    """From ``--space KEY=LOW:HIGH``."""
    space: Space = {}
    for entry in entries:
        parts = re.fullmatch(r"\s*(?:model\.(?:init_args\.)?)?(\w+)\s*=([^:]+):([^:]+)", entry)
        try:
            name, low, high = (parts[1], float(parts[2]), float(parts[3])) if parts else ("", 0, 0)
        except ValueError:
            low = high = 0
        if not low < high:
            raise UserError(
                f"--space takes an argument and a rising range, such as model.lr=1e-4:1e-2, not "
                f"'{entry}'."
            )
        if name not in known:
            usual = ", ".join(key for key, one in known.items() if isinstance(one.search, Between))
            raise UserError(f"--space: this algorithm has no argument '{name}'. Try {usual}.")
        declared = known[name]
        if declared.role is not Role.LEARNING or not {int, float} & set(declared.kinds):
            raise UserError(f"--space: {name} is not a number that changes learning. Leave it out.")
        kind = float if float in declared.kinds else int
        space[name] = Between(*(kind(checked(name, end, declared)) for end in (low, high)))
    return space


def whole_space(known: Arguments, start: Mapping[str, Any], fixed: set[str], given: Space) -> Space:
    """The declared ranges, widened to hold the starting point, and then the ``given`` ones.

    What the user has ``fixed`` by a flag is left alone.
    """
    space: Space = {}
    for name, declared in known.items():
        value: Any = start.get(name)
        search = declared.search
        if search is None or name in fixed or isinstance(value, dict):
            continue
        if isinstance(search, Between):
            space[name] = Between(min(search.low, value), max(search.high, value))
        else:
            space[name] = search if value in search else (*search, value)
    return space | given


def starting_point(space: Space, start: Mapping[str, Any]) -> dict[str, Any]:
    """Of the start's values, those that the space holds."""
    return {
        name: start[name]
        for name, one in space.items()
        if (
            start[name] is not None and one.low <= start[name] <= one.high
            if isinstance(one, Between)
            else True
        )
    }


def suggested(trial: Any, space: Space) -> dict[str, Any]:
    """An Optuna trial's values. A range over a factor of ten or more is searched by ratios."""
    values = {}
    for name, one in space.items():
        if not isinstance(one, Between):
            values[name] = trial.suggest_categorical(name, one)
            continue
        suggest = trial.suggest_int if type(one.low) is int else trial.suggest_float
        value = suggest(name, *one, log=0 < 10 * one.low <= one.high)
        values[name] = value if type(value) is int else float(f"{value:.3g}")
    return values
