"""Atari games with the standard preprocessing (Mnih et al. 2015)."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from lit_rl.envs.adapters.environment import Feedback
from lit_rl.envs.adapters.single_agent import AgentSpaces, GymEnvironment
from lit_rl.envs.spaces.observations import View
from lit_rl.envs.suites.registry import make_from_spec, silenced_native_output
from lit_rl.settings.checks import count
from lit_rl.support.messages import import_extra

MOST_FRAMES, MOST_NOOPS = 128, 10_000
FRAME_SIZE = (84, 84)
CONSOLE_FPS = 60
MOST_FRAMES = 108_000
PROTOCOL = {
    "frameskip": 4,
    "noop_max": 30,
    "frame_stack": 4,
    "clip_rewards": True,
    "terminal_on_life_loss": True,
}
"""``env_kwargs`` that are ours to apply. The others go to the emulator."""


def is_atari(spec: EnvSpec, kwargs: Mapping[str, Any]) -> bool:
    return str(spec.entry_point).startswith("ale_py") and kwargs.get("obs_type") != "ram"


class AtariGame(gym.Wrapper[np.ndarray, int, Any, Any]):
    """Grey 84x84 frames. It drives the emulator itself, so that a game can be repeated: a seeded
    reset would reload the ROM, and the emulator's sticky action is in no snapshot."""

    def __init__(
        self, env: Any, *, skips: range, noop_max: int, stickiness: float, keep_firing: bool
    ) -> None:
        super().__init__(env)
        self._cv2 = import_extra("cv2", "atari", "Atari")
        self._cv2.setNumThreads(0)
        self.skips, self.noop_max = skips, noop_max
        self.stickiness, self.keep_firing = stickiness, keep_firing
        self.observation_space = gym.spaces.Box(0, 255, FRAME_SIZE, np.uint8)
        self.metadata = {**env.metadata, "render_fps": CONSOLE_FPS / fmean(skips)}
        env.reset(seed=0)
        self.ale, self._buttons = env.unwrapped.ale, env.unwrapped._action_set
        self._fires = env.unwrapped.get_action_meanings()[1] == "FIRE"
        self._screens = np.zeros((2, *self.ale.getScreenDims()), np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        self._generator = np.random.default_rng(seed)
        self._held = 0
        self.ale.reset_game()
        for _ in range(self._generator.integers(self.noop_max + 1)):
            self.ale.act(self._buttons[0])
        self._play(1 if self._fires else 0, sticky=False)
        return self._frame(), {"lives": self.ale.lives()}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        lives = self.ale.lives()
        reward = self._play(int(action), sticky=True)
        life_lost = self.ale.lives() < lives
        if life_lost and self.keep_firing and self._fires:
            reward += self._play(1, sticky=False)
        terminated, truncated = self.ale.game_over(with_truncation=False), self.ale.game_truncated()
        info = {"lives": self.ale.lives(), "life_lost": life_lost}
        return self._frame(), reward, terminated, truncated, info

    def _play(self, action: int, sticky: bool) -> float:
        reward, skips = 0.0, self.skips
        frames = skips[self._generator.integers(len(skips)) if len(skips) > 1 else 0]
        for frames_left in reversed(range(frames)):
            if not (sticky and self.stickiness and self._generator.random() < self.stickiness):
                self._held = action
            reward += self.ale.act(self._buttons[self._held])
            if frames_left < 2:
                self.ale.getScreenGrayscale(self._screens[frames_left])
        return reward

    def _frame(self) -> np.ndarray:
        """The brighter of the last two screens, since sprites flicker."""
        brightest = np.maximum(*self._screens)
        frame: np.ndarray = self._cv2.resize(
            brightest, FRAME_SIZE, interpolation=self._cv2.INTER_AREA
        )
        return frame

    def state_dict(self) -> dict[str, Any]:
        return {"emulator": np.frombuffer(self.ale.cloneState(True).serialize(), np.uint8)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.ale.restoreState(type(self.ale.cloneState())(state["emulator"].tobytes()))


class AtariEnvironment(GymEnvironment):
    """Stacks of frames. The learner's reward may be clipped and cut at each life; the score not."""

    def __init__(
        self, frames: Any, depth: int, clip_rewards: bool, lives_end: bool, view: View
    ) -> None:
        super().__init__(gym.wrappers.FrameStackObservation(frames, depth), view)
        if self.spaces.obs_shape == (depth, *(frames.observation_space.shape or ())):
            self.spaces = AgentSpaces(
                self.env.observation_space, self.env.action_space, depth, view
            )
        self.clips_rewards, self.lives_end = clip_rewards, lives_end

    def step_decoded(self, action: Any) -> Feedback:
        step = super().step_decoded(action)
        return step._replace(
            reward=float(np.sign(step.reward)) if self.clips_rewards else step.reward,
            terminated=step.terminated or (self.lives_end and step.info["life_lost"]),
        )


def _skips_of(given: Any) -> range:
    """A pair is as ale-py takes it: from the first to just below the second."""
    is_pair = isinstance(given, list | tuple) and len(given) == 2
    low = count("env_kwargs.frameskip", given[0] if is_pair else given, 1, MOST_FRAMES)
    return range(
        low, count("env_kwargs.frameskip", given[1], low + 1, MOST_FRAMES) if is_pair else low + 1
    )


def open_atari(
    spec: EnvSpec,
    kwargs: Mapping[str, Any],
    time_limit: int | None,
    wrap: Callable[[Any], Any],
    evaluation: bool,
    view: View,
) -> AtariEnvironment:
    """``wrap`` sees single frames, so that the stacks stay true stacks."""
    ours = {name: kwargs.get(name, default) for name, default in PROTOCOL.items()}
    theirs = {name: value for name, value in {**spec.kwargs, **kwargs}.items() if name not in ours}
    own = spec.kwargs.get("frameskip", 1)
    skips = _skips_of(ours["frameskip"] if own == 1 or "frameskip" in kwargs else own)
    with silenced_native_output():
        game = AtariGame(
            make_from_spec(
                spec, None, {**theirs, "frameskip": 1, "repeat_action_probability": 0.0}
            ),
            skips=skips,
            noop_max=count("env_kwargs.noop_max", ours["noop_max"], 0, MOST_NOOPS),
            stickiness=theirs.get("repeat_action_probability", 0.0),
            keep_firing=evaluation,
        )
    limited = gym.wrappers.TimeLimit(game, time_limit or int(MOST_FRAMES / fmean(skips)))
    return AtariEnvironment(
        wrap(limited),
        depth=count("env_kwargs.frame_stack", ours["frame_stack"], 1, MOST_FRAMES),
        clip_rewards=ours["clip_rewards"] and not evaluation,
        lives_end=ours["terminal_on_life_loss"] and not evaluation,
        view=view,
    )
