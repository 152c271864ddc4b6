"""Watching a user's function make a vector environment, for what the result does not tell."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from lit_rl.envs.state.attributes import capture_attributes, is_same
from lit_rl.envs.state.commands import MOST_COMPARED
from lit_rl.envs.state.layers import INNER, RewardTap, layers_of
from lit_rl.support.messages import UserError

LOOPS = (SyncVectorEnv, AsyncVectorEnv)
"""Gymnasium's vector environments that only loop over single ones."""


class ClippingTap(RewardTap):
    """Clips the rewards that the learner gets, and keeps the game's own for the score."""

    def __call__(self, action: Any) -> Any:
        obs, reward, *rest = super().__call__(action)
        return obs, np.clip(reward, -1, 1), *rest


class Made:
    """The result of calling ``factory``.

    ale-py's vector environment keeps no record of its arguments, and by default gives only clipped
    rewards. So it is made to give the game's own, which we clip for learning. For ``evaluation``
    it plays whole games.
    """

    def __init__(self, factory: Callable[[], Any], evaluation: bool) -> None:
        self._evaluation = evaluation
        self._loops: dict[int, Any] = {}
        """By id, the members' attributes of each loop that nothing has called on."""
        knew_games = _vector_of_games() is not None
        self.env = self._call(factory)
        if self._has_unseen_games() and not knew_games:  # the factory itself imported ale-py
            self.env.close()
            self.env = self._call(factory)
        if self._has_unseen_games():
            raise UserError(
                "ale-py's vector environment must be made inside the function that env names: "
                "one that was made earlier does not tell whether its scores are clipped."
            )

    def is_untouched_loop(self) -> bool:
        """Whether its ``env_fns`` would make just the environments that it holds."""
        as_made = self._loops.get(id(self.env)) if type(self.env) in LOOPS else None
        return as_made is not None and is_same(as_made, _members(self.env))

    def _call(self, factory: Callable[[], Any]) -> Any:
        with ExitStack() as patches:
            for loop in LOOPS:
                patches.enter_context(_around(loop, "__init__", self._make_loop))
                for name in ("call", "call_async", "set_attr"):
                    if hasattr(loop, name):
                        patches.enter_context(_around(loop, name, self._touch_loop))
            if (games := _vector_of_games()) is not None:
                patches.enter_context(_around(games, "__init__", self._make_games))
            return factory()

    def _make_loop(self, construct: Any, loop: Any, /, *args: Any, **kwargs: Any) -> None:
        construct(loop, *args, **kwargs)
        self._loops[id(loop)] = _members(loop)

    def _touch_loop(self, method: Any, loop: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._loops.pop(id(loop), None)
        return method(loop, *args, **kwargs)

    def _make_games(self, construct: Any, games: Any, /, *args: Any, **kwargs: Any) -> None:
        whole = {"episodic_life": False, "life_loss_info": False} if self._evaluation else {}
        construct(games, *args, **{**kwargs, **whole, "reward_clipping": False})
        (ClippingTap if kwargs.get("reward_clipping", True) else RewardTap)(games)

    def _has_unseen_games(self) -> bool:
        inner, games = layers_of(self.env)[-1], _vector_of_games()
        is_games = games is not None and isinstance(inner, games)
        return is_games and not isinstance(vars(inner).get("step"), RewardTap)


def _vector_of_games() -> Any:
    """ale-py's class, if anything has imported it."""
    return getattr(sys.modules.get("ale_py.vector_env"), "AtariVectorEnv", None)


def _members(loop: Any) -> list[Any]:
    """Those of an ``AsyncVectorEnv`` are in other processes, where only a call can change them."""
    return [
        [id(layer), capture_attributes(layer, INNER, most_cost=MOST_COMPARED).attributes]
        for member in getattr(loop, "envs", ())
        for layer in layers_of(member)
    ]


@contextmanager
def _around(cls: type, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """Meanwhile, calls of this method go to ``wrapper(method, self, ...)``."""
    method = getattr(cls, name)

    @functools.wraps(method)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(method, *args, **kwargs)

    setattr(cls, name, wrapped)
    try:
        yield
    finally:
        setattr(cls, name, method)
