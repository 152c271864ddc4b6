"""A first look at a task: its spaces, whether it steps, and what a user should hear of it."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from lit_rl.envs.adapters.environment import Environment, Spaces
from lit_rl.envs.adapters.factories import ClippingTap
from lit_rl.envs.adapters.interfaces import from_step
from lit_rl.envs.adapters.single_agent import AgentSpaces
from lit_rl.envs.diagnose.fingerprint import Fingerprint, play_on
from lit_rl.envs.diagnose.scales import Scales
from lit_rl.envs.diagnose.simulator_trial import try_simulator
from lit_rl.envs.goals.methods import REWARD, GoalMethods
from lit_rl.envs.simulators.environment import TensorEnvironment
from lit_rl.envs.spaces.images import AUTO
from lit_rl.envs.state.layers import LIBRARIES, normalizes_observations, normalizes_rewards
from lit_rl.envs.suites.quirks import no_bullet_client_left
from lit_rl.envs.task import Task
from lit_rl.support.messages import UserError
from lit_rl.support.named_arrays import INFO, arrays_of
from lit_rl.support.seeding import generator_for, globals_untouched, seed_globals

WHOLE_IN_FLOAT32 = 2**24
WIDE_ACTIONS = 1e6
MOST_CHANNELS = 4
DEEPEST_STACK = 256  # a replay counts a stack's frames in a byte
LARGE_OBSERVATION, SHORT_EPISODE = 1_000, 8
PRIVILEGED = ("critic", "privileged", "privileged_obs", "privileged_state")
"""What Isaac Lab, mjlab, Genesis and MuJoCo Playground call the critic's part of an observation."""


@dataclass(frozen=True)
class Facts:
    spaces: Spaces
    size: int | None
    """The number of environments, where the task says it."""
    is_vector: bool
    longest_episode: int | None
    """By its time limit, or as a short one showed."""
    notices: dict[str, str]
    """By the argument that makes one needless, or else by its subject."""
    fingerprint: Fingerprint
    normalizers: list[str]
    """The wrappers that scale observations or rewards by running statistics."""
    clips_rewards: bool
    judges_goals: bool
    """Whether it has goals, and can work out the reward for any."""
    is_one_instance: bool
    """Whether the function hands out one object that it keeps."""
    stack_depth: Any = None
    """Where a wrapper stacks images: the frames in each part of an observation."""
    step_seconds: float | None = None
    """The time that a step simulates, where the environment has a ``dt``."""
    device: Any = None
    """For a simulator, where its tensors lie."""
    can_go_back: bool = False
    """Whether a simulator gives a state, from which it has been seen to repeat its steps."""


def diagnose(task: Task) -> Facts:
    """Play a little, so that a broken environment is refused early."""
    with globals_untouched(), no_bullet_client_left(lambda: task.reuses_one_instance):
        seed_globals(generator_for(0))
        with closing(task.open()) as environment:
            if isinstance(environment, TensorEnvironment):
                return _of_simulator(environment)
            return _facts_of(task, environment)


def _of_simulator(environment: TensorEnvironment) -> Facts:
    steps, can_go_back = try_simulator(environment)
    scales = Scales()
    for step in steps:
        scales.see(step)
    notices = _of_unused(environment) | _of_values(environment, steps[0].obs) | scales.notices()
    notices.pop("her", None)
    return Facts(
        spaces=environment.spaces,
        size=environment.size,
        is_vector=True,
        longest_episode=environment.time_limit,
        notices=notices | {"action_limit": environment.notice},
        fingerprint=Fingerprint.of(steps, environment.time_limit),
        normalizers=[],
        clips_rewards=False,
        judges_goals=False,
        is_one_instance=True,
        device=environment.device,
        can_go_back=can_go_back,
    )


def _facts_of(task: Task, environment: Environment) -> Facts:
    layers = environment.layers
    start, obs = layers.state(), environment.reset(seed=0)
    try:
        step = environment.step(environment.random_action(np.random.default_rng(0), obs))
    except ValueError as error:
        if not isinstance(error, UserError):
            _refuse_four_values(environment)
        raise
    notices = _of_wrappers(environment) | _of_unused(environment) | _of_values(environment, obs)
    fingerprint, length = play_on(environment, step, (scales := Scales()).see)
    notices |= scales.notices() if environment.spaces.needs().isdisjoint({"images"}) else {}
    notices |= _of_lasting_state(task, environment, start)
    layers.go_back(start)  # the user may have lent us the one that will train
    normalizers = filter(
        lambda one: normalizes_observations(one) or normalizes_rewards(one), layers.all
    )
    return Facts(
        spaces=environment.spaces,
        size=environment.size or len(task.members) or None,
        is_vector=environment.size is not None,
        longest_episode=_length_if_short(length, obs) or environment.time_limit,
        notices=notices,
        fingerprint=fingerprint,
        normalizers=[type(layer).__name__ for layer in normalizers],
        clips_rewards=environment.clips_rewards or isinstance(layers.tap, ClippingTap),
        judges_goals="her" in notices and REWARD in GoalMethods(layers).owners,
        is_one_instance=environment.reuses_one_instance,
        stack_depth=_stack_depth(environment),
        step_seconds=dt if isinstance(dt := getattr(layers.all[-1], "dt", None), float) else None,
    )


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
    depths = {name: depth for name, picture in pictures.items() if picture.frames == depth}
    if not depths or spaces.frame_stack > 1 or not 1 < depth <= DEEPEST_STACK:
        return None
    return dict.fromkeys(spaces.obs_shape, 1) | depths if spaces.is_named else depth


def _length_if_short(length: int | None, obs: Any) -> int | None:
    """One episode is little evidence, so it counts only where it could fill the memory."""
    is_large = sum(part.nbytes for part in arrays_of(obs)) > LARGE_OBSERVATION
    return length if length and length <= (SHORT_EPISODE if is_large else 1) else None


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
                f"{name}'s statistics are saved with the run and used in evaluation and in an "
                "export, but not by predict. normalize_obs is part of the policy."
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
    if not own or is_served or not (layers.watched or start["snapshot"]):
        return {}

    def first_step() -> list[np.ndarray]:
        with globals_untouched():
            obs = environment.reset(seed=0)
            step = environment.step(environment.random_action(np.random.default_rng(0), obs))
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


def _keys_in(spaces: Any) -> set[Any]:
    members = spaces.members.values() if spaces.agents else [spaces]
    return {key for own in members for key in getattr(own.observations.space, "keys", list)()}


def privileged_keys(spaces: Spaces) -> list[str]:
    """Those that by convention only a critic sees, and that this actor would."""
    keys = _keys_in(spaces) - set(spaces.view.critic_only)
    return [key for key in PRIVILEGED if key in keys] if keys.difference(PRIVILEGED) else []


def _of_unused(environment: Environment) -> dict[str, str]:
    spaces: Any = environment.spaces
    keys = _keys_in(spaces)
    info = environment.info if isinstance(environment.info, dict) else {}
    infos = [one for one in info.values() if isinstance(one, dict)] if spaces.agents else [info]
    notices = {}
    in_info = any("action_mask" in one for one in infos)
    if not spaces.has_mask and (in_info or "action_mask" in keys or environment.ask_for_mask):
        notices["action_masks"] = (
            "The environment offers a mask of actions, but action_masks is off: forbidden actions "
            "may be chosen. PPO, TRPO, BootstrappedDQN, MADDPG and MAPPO can use it."
        )
    if unmarked := privileged_keys(spaces):
        notices["critic_only"] = (
            f"The observation's '{unmarked[0]}' is usually for the critic alone, but here the "
            "actor sees it too, and will need it when it is deployed. With an algorithm that has "
            f"a critic, set critic_only to [{unmarked[0]}]."
        )
    if {"achieved_goal", "desired_goal"} <= keys:
        notices["her"] = (
            "The environment has goals, but her (hindsight replay) is off: they are only inputs, "
            "and a sparse reward may never be found."
        )
    return notices


def _largest_in(obs: Any) -> float:
    shown: Any = {**obs, INFO: 0} if isinstance(obs, dict) else obs
    return max(float(np.max(np.abs(part), initial=0)) for part in arrays_of(shown))


def _of_values(environment: Environment, obs: Any) -> dict[str, str]:
    spaces: Any = environment.spaces
    notices = {}
    if (largest := _largest_in(obs)) > WHOLE_IN_FLOAT32:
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
            asked = own.view.layout
            asked = asked if isinstance(asked, str) else asked.get(leaf.name(), AUTO)
            if asked == AUTO and len(shape) > 2 and _has_unclear_layout(shape):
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
