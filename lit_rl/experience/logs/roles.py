"""Which of a table's columns plays which role."""

import re
from collections.abc import Sequence

from lit_rl.settings.extensions import Dataset
from lit_rl.support.messages import UserError, did_you_mean

USUAL_NAMES = {
    "observations": ("observations", "observation", "obs"),
    "actions": ("actions", "action"),
    "rewards": ("rewards", "reward"),
    "terminations": ("terminations", "terminated", "terminals", "terminal"),
    "truncations": ("truncations", "truncated", "timeouts", "timeout"),
    "episodes": ("episodes", "episode", "episode_id"),
    "next_observations": ("next_observations", "next_observation", "next_obs"),
    "masks": ("masks", "action_masks", "action_mask"),
    "times": ("timestamp", "time stamp", "datetime", "date_time"),
}
"""Not done, which some use for a termination and some for any ending."""
SEVERAL = ("observations", "actions", "next_observations", "masks")
NOT_UTF_8 = " The file is not UTF-8 text, so its letters are unknown. Save it as CSV UTF-8."

Roles = dict[str, dict[str, str]]
"""For each role that is filled, from a column's name as we show it to that in the table."""


def names_given(settings: Dataset, role: str) -> Sequence[str]:
    names = getattr(settings, role) or ()
    return [names] if isinstance(names, str) else names


def likely_names(settings: Dataset) -> list[str]:
    """Those by which a header is told from a title above it."""
    return [n for role, usual in USUAL_NAMES.items() for n in names_given(settings, role) or usual]


def find_roles(settings: Dataset, columns: Sequence[str]) -> Roles:
    roles: Roles = {}
    for role, usual in USUAL_NAMES.items():
        if given := names_given(settings, role):
            for name in given:
                if not (found := _matching(name, columns, role in SEVERAL)):
                    raise UserError(
                        _missing(f"{role} names '{name}', which is no column", name, columns)
                    )
                roles[role] = roles.get(role, {}) | found
        elif role == "times" and settings.times == "":
            continue
        elif found := next(
            filter(None, (_matching(n, columns, role in SEVERAL) for n in usual)), {}
        ):
            roles[role] = found
    for role in ("observations", "actions"):
        if role not in roles:
            example = f"{{source: FILE, {role}: [A, B]}}"
            how = f"Nothing says which columns are the {role}. Name them, as in {example}"
            raise UserError(_missing(how, "", columns))
    used = [column for own in roles.values() for column in own.values()]
    for column in roles["actions"].values():
        if used.count(column) > 1:
            raise UserError(
                f"The column '{column}' is an action, and has another role too. Give it one."
            )
    for column in () if roles.keys() & {"terminations", "truncations"} else columns:
        if _plain(column) in ("done", "dones") and column not in used:
            raise UserError(
                f"The column '{column}' could be either ending. Name it as terminations if nothing "
                "more could be earned there, as after a failure, and else as truncations."
            )
    return roles


def _plain(name: str) -> str:
    return " ".join(name.split()).casefold()


def _matching(name: str, columns: Sequence[str], may_be_several: bool) -> dict[str, str]:
    """The column of this name, whatever its case; or else those such as obs_0 and obs_1."""
    same = [one for one in columns if one == name] or [
        c for c in columns if _plain(c) == _plain(name)
    ]
    if len(same) > 1:
        raise UserError(
            f"'{name}' could be the column '{same[0]}' or '{same[1]}'. Spell it as one."
        )
    if same or not may_be_several:
        return {name: same[0]} if same else {}
    stem = re.compile(re.escape(_plain(name)) + r"(\d+|[_.\[]\d+\]?|\..+)")
    return {_plain(one): one for one in columns if stem.fullmatch(_plain(one))}


def _missing(problem: str, name: str, columns: Sequence[str]) -> str:
    if any(re.search("[\udc80-\udcff]", one) for one in columns) and not name.isascii():
        return f"{problem}.{NOT_UTF_8}"
    hint = did_you_mean(name, columns) if name else ""
    return f"{problem}.{hint} It has {shown(columns) or 'no columns'}."


def shown(names: Sequence[str], most: int = 24) -> str:
    """Quoted, so that whatever they hold stays text."""
    more = f" and {len(names) - most:,} more" * (len(names) > most)
    return ", ".join(map(repr, names[:most])) + more
