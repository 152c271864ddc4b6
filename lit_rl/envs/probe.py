"""A first look at a task: its spaces, whether it steps, and what a user should hear of it."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from lit_rl.envs.environment import Environment, Feedback, Spaces
from lit_rl.envs.interfaces import from_step
from lit_rl.envs.layers import LIBRARIES, normalizes_observations, normalizes_rewards
from lit_rl.envs.quirks import no_bullet_client_left
from lit_rl.envs.single_agent import AgentSpaces
from lit_rl.envs.task import Task
from lit_rl.messages import UserError
from lit_rl.named_arrays import arrays_of, mask_of
from lit_rl.seeding import globals_untouched

WHOLE_IN_FLOAT32 = 2**24
WIDE_ACTIONS = 1e6
MOST_CHANNELS = 4
DEEPEST_STACK = 256  # a replay counts a stack's frames in a byte
LARGE_OBSERVATION, SHORT_EPISODE = 1_000, 8


@dataclass(frozen=True)
class Probe:
    spaces: Spaces
    size: int | None
    """The number of environments, where the task says it."""
    is_vector: bool
    longest_episode: int | None
    """By its time limit, or as a short one showed."""
    notices: dict[str, str]
    """By the argument that makes one needless, or else by its subject."""
    stack_depth: Any = None
    """Where a wrapper stacks images: the frames in each part of an observation."""


def random_action(environment: Environment, generator: np.random.Generator, obs: Any) -> np.ndarray:
    actions = environment.spaces.random_actions(generator, environment.size or 1, mask_of(obs))
    return actions if environment.size else actions[0]


def probe(task: Task) -> Probe:
    """Take one step, so that a broken environment is refused early."""
    with no_bullet_client_left(lambda: task.is_lent), closing(task.open()) as environment:
        start, obs = environment.layers.state(), environment.reset(seed=0)
        try:
            step = environment.step(random_action(environment, np.random.default_rng(0), obs))
        except ValueError as error:
            if not isinstance(error, UserError):
                _refuse_four_values(environment)
            raise
        notices = _of_wrappers(environment) | _of_unused(environment) | _of_values(environment, obs)
        length = _length_if_short(environment, step) or environment.time_limit
        notices |= _of_lasting_state(task, environment, start)
    size = environment.size or len(task.members) or None
    is_vector, depth = environment.size is not None, _stack_depth(environment)
    return Probe(environment.spaces, size, is_vector, length, notices, depth)


def _stack_depth(environment: Environment) -> Any:
    """Only of the wrapper that has the last word on an observation."""
    stacker, spaces = gym.wrappers.FrameStackObservation, environment.spaces
    last = (
        one for one in environment.layers.all if isinstance(one, stacker | gym.ObservationWrapper)
    )
    if not isinstance(wrapper := next(last, None), stacker) or not isinstance(spaces, AgentSpaces):
        return None
    depth = wrapper.stack_size
    pictures = spaces.observations.pictures
    depths = {name: depth for name, picture in pictures.items() if picture.stacks(depth)}
    if not depths or spaces.frame_stack > 1 or not 1 < depth <= DEEPEST_STACK:
        return None
    return dict.fromkeys(spaces.obs_shape, 1) | depths if spaces.is_named else depth


def _length_if_short(environment: Environment, step: Feedback) -> int | None:
    """Worth more steps only where final observations could fill the memory."""
    is_large = sum(part.nbytes for part in arrays_of(step.obs)) > LARGE_OBSERVATION
    generator = np.random.default_rng(1)
    with globals_untouched():
        for length in range(1, SHORT_EPISODE + 1):
            if np.any(step.done):
                return length
            if not is_large:
                break
            step = environment.step(random_action(environment, generator, step.obs))
    return None


def _refuse_four_values(environment: Environment) -> None:
    """A wrapper would have failed on them first."""
    for layer in reversed(environment.layers.all[1:]):
        if isinstance(layer, gym.Env):
            from_step(layer.step(layer.action_space.sample()))


def _of_wrappers(environment: Environment) -> dict[str, str]:
    layers = environment.layers.all
    notices = {}
    for layer in layers:
        name = type(layer).__name__
        if normalizes_observations(layer):
            notices["observation statistics"] = (
                f"{name}'s statistics are saved with the run and used in evaluation, but predict "
                "and export do not include them. normalize_obs is part of the policy."
            )
        if normalizes_rewards(layer):
            notices["reward statistics"] = (
                f"{name}'s statistics are saved with the run, and scores are the raw rewards. "
                "predict and export do not include it. normalize_reward does the same job."
            )
    loops = isinstance(inner := layers[-1], gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv)
    if loops and any(any(inner.call("has_wrapper_attr", n)) for n in ("obs_rms", "return_rms")):
        raise UserError(
            "The statistics of normalising wrappers inside a wrapped vector environment are "
            "out of reach. Use gymnasium.wrappers.vector's, normalize_obs or normalize_reward."
        )
    return notices


def _of_lasting_state(task: Task, environment: Environment, start: Any) -> dict[str, str]:
    """Whether a wrapper of the user's own plays an episode differently the second time."""
    layers = environment.layers
    own = [one for one in layers.all[:-1] if not type(one).__module__.startswith(LIBRARIES)]
    is_served = any(map(normalizes_observations, layers.all)) or task.train_wrappers
    if not own or is_served or not (layers.watched or start[0]):
        return {}

    def first_step() -> list[np.ndarray]:
        with globals_untouched():
            obs = environment.reset(seed=0)
            step = environment.step(random_action(environment, np.random.default_rng(0), obs))
        return [*arrays_of(obs), *arrays_of(step.obs), step.score]

    used = first_step()
    layers.go_back(start)
    fresh = first_step()
    layers.go_back(start)
    if all(map(np.array_equal, used, fresh)) or not all(map(np.array_equal, fresh, first_step())):
        return {}
    return {
        "lasting state": f"State in {' or '.join(type(one).__name__ for one in own)} outlives a "
        "reset and changes observations or rewards. It is saved with the run, but evaluation has "
        "its own, and predict and export have none. See normalize_obs, normalize_reward and "
        "train_wrappers."
    }


def _of_unused(environment: Environment) -> dict[str, str]:
    spaces: Any = environment.spaces
    members = list(spaces.members.values()) if spaces.agents else [spaces]
    keys = {key for own in members for key in getattr(own.observations.space, "keys", list)()}
    info = environment.info if isinstance(environment.info, dict) else {}
    infos = [one for one in info.values() if isinstance(one, dict)] if spaces.agents else [info]
    notices = {}
    in_info = any("action_mask" in one for one in infos)
    if not spaces.has_mask and (in_info or "action_mask" in keys or environment.ask_for_mask):
        notices["action_masks"] = (
            "The environment offers a mask of actions, but action_masks is off: forbidden actions "
            "may be chosen. PPO, TRPO, BootstrappedDQN and MADDPG can use it."
        )
    if {"achieved_goal", "desired_goal"} <= keys:
        notices["her"] = (
            "The environment has goals, but her (hindsight replay) is off: they are only inputs, "
            "and a sparse reward may never be found."
        )
    return notices


def _of_values(environment: Environment, obs: Any) -> dict[str, str]:
    spaces: Any = environment.spaces
    notices = {}
    if (
        largest := max(float(np.abs(part).max(initial=0)) for part in arrays_of(obs))
    ) > WHOLE_IN_FLOAT32:
        notices["large"] = (
            f"An observation holds {largest:.3g}. The networks work in float32, which loses a "
            "change of 1 at that size. Subtract an offset, or rescale it, in the environment."
        )
    for own in spaces.members.values() if spaces.agents else [spaces]:
        if np.max(getattr(own.actions, "radius", 0)) >= WIDE_ACTIONS:
            notices["wide"] = (
                f"Actions are scaled to the whole of {own.actions.space}. If those bounds only "
                "mean 'any', give the range that makes sense."
            )
        for leaf, last, *_ in own.observations.pictures.values():
            shape = leaf.space.shape
            if own.view.layout == "auto" and len(shape) > 2 and _has_unclear_layout(shape):
                notices["layout"] = (
                    f"Images of shape {shape} are taken to have their channels "
                    f"{'last' if last else 'first'}. Set image_layout to change that."
                )
    return notices


def _has_unclear_layout(shape: tuple[int, ...]) -> bool:
    first, middle, last = shape[-3:]
    one_square = (first == middle) != (middle == last)
    if min(first, last) <= MOST_CHANNELS < max(first, last):
        return first == middle <= MOST_CHANNELS
    return not one_square
