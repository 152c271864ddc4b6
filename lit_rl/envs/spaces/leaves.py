"""The arrays inside a Dict or Tuple space, and the keys that lead to them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from gymnasium import spaces

from lit_rl.support.messages import UserError


class Leaf(NamedTuple):
    keys: tuple[Any, ...]
    space: Any

    def name(self, *before: Any) -> str:
        return ".".join(map(str, (*before, *self.keys)))

    def within(self, value: Any) -> Any:
        try:
            for key in self.keys:
                value = value[key]
        except (KeyError, IndexError, TypeError):
            how = f" Give a dict with '{self.keys[0]}'." * isinstance(self.keys[0], str)
            problem = f"An observation lacks a part of its space, {self.name()}."
            raise UserError(problem + how * (not hasattr(value, "keys"))) from None
        return value


def leaves_of(space: spaces.Space[Any], keys: tuple[Any, ...] = ()) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves_of(part, (*keys, key))
    else:
        yield Leaf(keys, space)


def nested(space: spaces.Space[Any], values: Iterator[Any]) -> Any:
    """One value for each leaf, in the space's own structure."""
    if isinstance(space, spaces.Dict):
        return {key: nested(part, values) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nested(part, values) for part in space)
    return next(values)
