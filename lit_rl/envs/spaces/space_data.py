"""Gymnasium spaces as plain data, so that a checkpoint can act without its environment."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from lit_rl.envs.spaces.leaves import leaves_of
from lit_rl.settings.limits import LARGEST_BOX, MOST_OPTIONS
from lit_rl.support.messages import UserError


def _require_bounded(what: str, size: float, limit: int) -> None:
    if size > limit:
        raise UserError(
            f"A space may have at most {limit:,} {what}, not {size:,.0f}. Make it smaller, or give "
            "a large number as a Box."
        )


def require_bounded(space: spaces.Space[Any]) -> None:
    for _, leaf in leaves_of(space):
        options = getattr(leaf, "nvec", leaf.n if isinstance(leaf, spaces.Discrete) else 0)
        _require_bounded("options", np.sum(options, dtype=float), MOST_OPTIONS)
        _require_bounded("values", math.prod(getattr(leaf, "shape", None) or ()), LARGEST_BOX)


class NoFixedSize(UserError):
    """A space that no array can hold."""


def space_to_data(space: spaces.Space[Any]) -> dict[str, Any]:
    match space:
        case spaces.Box():
            return {
                "type": "Box",
                "low": _compact(space.low),
                "high": _compact(space.high),
                "shape": [int(size) for size in space.shape],
                "dtype": str(space.dtype),
            }
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)} | _index_type(
                space
            )
        case spaces.MultiDiscrete():
            nvec, start = space.nvec.tolist(), space.start.tolist()
            return {"type": "MultiDiscrete", "nvec": nvec, "start": start} | _index_type(space)
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "shape": [int(size) for size in space.shape]}
        case spaces.Tuple():
            return {"type": "Tuple", "parts": [space_to_data(part) for part in space.spaces]}
        case spaces.Dict():
            parts = [[key, space_to_data(part)] for key, part in space.spaces.items()]
            return {"type": "Dict", "parts": parts}
    if not isinstance(space, spaces.Space):
        raise UserError(f"A space must be one of gymnasium.spaces, not {space!r}.")
    raise NoFixedSize(
        f"The space {space} has no fixed size. Use a wrapper (env_wrappers) that turns it into "
        "Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of these. To drop a part "
        "that the policy can do without, use gymnasium.wrappers.FilterObservation."
    )


def space_from_data(data: dict[str, Any]) -> spaces.Space[Any]:
    index_type = {"dtype": data["index_dtype"]} if "index_dtype" in data else {}
    _require_bounded("values", math.prod(data.get("shape", ())), LARGEST_BOX)
    match data["type"]:
        case "Box":
            low, high = (
                np.full(data["shape"], data[end], data["dtype"]) for end in ("low", "high")
            )
            return spaces.Box(low, high, dtype=data["dtype"])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"], **index_type)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], start=data["start"], **index_type)
        case "MultiBinary":
            return spaces.MultiBinary(data["shape"])
        case "Tuple":
            return spaces.Tuple([space_from_data(part) for part in data["parts"]])
    return spaces.Dict([(key, space_from_data(part)) for key, part in data["parts"]])


def _index_type(space: spaces.Space[Any]) -> dict[str, Any]:
    return {} if space.dtype == np.int64 else {"index_dtype": str(space.dtype)}


def _compact(bound: np.ndarray) -> Any:
    """One number where all are alike, as in an image."""
    return bound.flat[0].item() if (bound == bound.flat[0]).all() else bound.tolist()
