"""What a policy's score is held against: random play, and a rule of the user's own."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array, iterate
from torch import Tensor

from lit_rl.envs.adapters.environment import Environment, Spaces
from lit_rl.envs.simulators.environment import TensorEnvironment
from lit_rl.envs.spaces.leaves import leaves_of, nested
from lit_rl.experience.actor import Policy
from lit_rl.support.devices import on_host
from lit_rl.support.messages import UserError, type_and_last_line
from lit_rl.support.named_arrays import mask_of

Rule = Callable[[Any], Any]
"""From an observation to an action, both in the environment's own form."""


def random_policy(own: Spaces, generator: np.random.Generator) -> Policy:
    """Uniform over the allowed actions."""

    def policy(obs: Any, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return own.random_actions(generator, len(memory), on_host(mask_of(obs))), memory

    return policy


@contextmanager
def ruled_by(environment: Environment, rule: Rule) -> Iterator[None]:
    """Inside, the environment takes the rule's actions in place of those that it is given."""
    env = environment.env
    if environment.spaces.agents or isinstance(environment, TensorEnvironment):
        environment.overrule = overruling(environment, rule)
    else:
        environment.env = environment.layers.all[0] = _Ruled(env, environment, rule)
    try:
        yield
    finally:
        environment.env = environment.layers.all[0] = env
        environment.overrule = None


def overruling(
    environment: Environment, rule: Rule, rules: Callable[[Any], bool] = lambda agent: True
) -> Callable[[Any, Any], Any]:
    """For ``Environment.overrule``. In a team, it acts for the agents that it ``rules``."""
    own: Any = environment.spaces

    def ask(observation: Any, given: Any, space: Any) -> Any:
        if not isinstance(given, Tensor):
            return _ask(rule, observation, space)
        action = torch.as_tensor(_answer(rule, observation))
        if action.numel() != given.numel():
            raise UserError(
                f"With a simulator, baseline gets all the observations at once, and must give "
                f"actions of shape {list(given.shape)}, not {list(action.shape)}."
            )
        return action.to(given).view_as(given)

    if not own.agents:
        return lambda seen, given: ask(seen, given, own.actions.space)
    return lambda seen, given: {
        agent: ask(seen[agent], action, own.members[agent].actions.space)
        if rules(agent)
        else action
        for agent, action in given.items()
    }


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
        if self._size:
            space = env.single_action_space
            each = [_ask(self._rule, one, space) for one in iterate(env.observation_space, seen)]
            empty: Any = create_empty_array(space, self._size)
            action = concatenate(space, each, empty)
        else:
            action = _ask(self._rule, seen, self._spaces.actions.space)
        self._observation, *_ = result = env.step(action)
        return result


def _answer(rule: Rule, observation: Any) -> Any:
    try:
        return rule(observation)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise UserError(
            f"baseline failed ({type_and_last_line(error)}) at line {place.lineno} of "
            f"{place.filename}. It is given one agent's observation. Mend it, or set baseline to "
            "null."
        ) from error


def _ask(rule: Rule, observation: Any, space: Any) -> Any:
    action = _answer(rule, observation)
    try:
        return nested(space, (_fitted(one.space, one.within(action)) for one in leaves_of(space)))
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
