"""What is logged of an episode."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lit_rl.support.messages import UserError


class Episode(NamedTuple):
    score: float
    """The return; for several agents, the mean of theirs."""
    length: int
    details: dict[str, float]
    """Each agent's return, and the requested entries of the last step's info."""


def requested(info: Mapping[str, Any], keys: Sequence[str]) -> dict[str, float]:
    """The entries of a last info that are logged. One that is missing is NaN."""
    details = {}
    for key in keys:
        try:
            value = (info or {}).get(key)
            details[key] = float(np.asarray(np.nan if value is None else value).item())
        except (TypeError, ValueError):
            message = f"log_info_keys takes numbers, but info['{key}'] is {info[key]!r}."
            raise UserError(message) from None
    return details
