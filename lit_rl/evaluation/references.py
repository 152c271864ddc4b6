"""What a policy's score is held against: random play, and a rule of the user's own."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from lit_rl.envs.adapters.environment import Environment, Spaces
from lit_rl.envs.spaces.leaves import leaves_of, nested
from lit_rl.experience.actor import Policy
from lit_rl.support.messages import UserError, type_and_last_line
from lit_rl.support.named_arrays import mask_of

Rule = Callable[[Any], Any]
"""From an observation to an action, both in the environment's own form."""


def random_policy(own: Spaces, generator: np.random.Generator) -> Policy:
    """Uniform over the allowed actions."""
    return lambda obs, memory: (own.random_actions(generator, len(memory), mask_of(obs)), memory)


@contextmanager
def ruled_by(environment: Environment, rule: Rule) -> Iterator[None]:
    """Inside, the environment takes the rule's actions in place of those that it is given."""
    env = environment.env
    environment.env = environment.layers.all[0] = _Ruled(env, environment, rule)
    try:
        yield
    finally:
        environment.env = environment.layers.all[0] = env


class _Ruled:
    def __init__(self, env: Any, environment: Environment, rule: Rule) -> None:
        self._env, self._size, self._rule = env, environment.size, rule
        self._spaces: Any = environment.spaces

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def reset(self, **options: Any) -> Any:
        self._observation, *_ = result = self._env.reset(**options)
        return result

    def step(self, unused: Any) -> Any:
        env, seen = self._env, self._observation
        action: Any
        if self._spaces.agents:  # the unused actions name those who act
            own = self._spaces.members
            action = {name: self._ask(seen[name], own[name].actions.space) for name in unused}
        elif self._size:
            space = env.single_action_space
            each = [self._ask(one, space) for one in iterate(env.observation_space, seen)]
            empty: Any = create_empty_array(space, self._size)
            action = concatenate(space, each, empty)
        else:
            action = self._ask(seen, self._spaces.actions.space)
        self._observation, *_ = result = env.step(action)
        return result

    def _ask(self, observation: Any, space: Any) -> Any:
        try:
            action = self._rule(observation)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            raise UserError(
                f"baseline failed ({type_and_last_line(error)}) at line {place.lineno} of "
                f"{place.filename}. Mend it, or set baseline to null."
            ) from error
        try:
            return nested(
                space, (_fitted(one.space, one.within(action)) for one in leaves_of(space))
            )
        except (TypeError, ValueError):
            raise UserError(f"baseline gave {action!r}, which is no action in {space}.") from None


def _fitted(space: Any, value: Any) -> Any:
    """In the space's shape and type, and clipped to a Box's bounds as a policy's action is."""
    numbers = np.asarray(value, np.float64).reshape(space.shape)
    numbers = numbers.clip(space.low, space.high) if isinstance(space, spaces.Box) else numbers
    is_whole = np.dtype(space.dtype).kind != "f"
    if not np.isfinite(numbers).all() or (is_whole and (numbers != numbers.round()).any()):
        raise ValueError
    if not space.contains(action := np.asarray(numbers).astype(space.dtype)):
        raise ValueError
    return action[()] if isinstance(space, spaces.Discrete) else action
