"""A short seeded play of a task, by which a resume tells whether it is still the same task."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from lit_rl.envs.adapters.environment import Environment, Feedback
from lit_rl.support.named_arrays import INFO, STATE, VECTOR

FEWEST_STEPS, MOST_STEPS, MOST_SECONDS = 8, 200, 0.5
ROUNDING, CLEAR_DIFFERENCE = 1e-6, 3e-5
"""Relative to the largest value of a column."""


class Fingerprint(NamedTuple):
    steps: np.ndarray
    """[step, column]: a summary of what was seen, paid and ended."""
    time_limit: int | None

    @classmethod
    def of(cls, steps: Sequence[Feedback], time_limit: int | None) -> "Fingerprint":
        return cls(np.array([_summary(step) for step in steps]), time_limit)

    def differs_from(self, other: "Fingerprint", again: "Fingerprint | None" = None) -> bool:
        """``again`` is a second play of this task. If it differs too, the steps tell nothing.

        The first step that is not alike decides. A difference that begins tiny is another
        processor's rounding, which a chaotic simulator blows up later.
        """
        length = min(len(one.steps) for one in (self, other, again or self))
        ours, theirs = self.steps[:length], other.steps[:length]
        gaps = np.abs(ours - theirs) / np.maximum(np.abs([ours, theirs]).max((0, 1)), 1e-300)
        if again is not None:
            gaps *= (ours == again.steps[:length]).all()
        first = next((gap for gap in gaps.max(1) if gap > ROUNDING), 0.0)
        return self.time_limit != other.time_limit or bool(first > CLEAR_DIFFERENCE)


def play_on(
    environment: Environment, step: Feedback, see: Callable[[Feedback], object]
) -> tuple[Fingerprint, int | None]:
    """Go on at random from a first step to the end of an episode, within limits.

    Also returns the length of that episode, if it ended. ``see`` gets each later step.
    """
    rows, length, generator = [_summary(step)], None, np.random.default_rng(1)
    began = time.monotonic()
    with suppress(Exception):  # training will meet it too, and show it
        while len(rows) < MOST_STEPS:
            if np.any(step.done):
                length = length or len(rows)
            if len(rows) >= FEWEST_STEPS and (length or time.monotonic() - began > MOST_SECONDS):
                break
            obs = environment.obs if environment.size else step.obs  # type: ignore[attr-defined]
            if not environment.size and step.done:
                obs = environment.reset(len(rows))
            step = environment.step(environment.random_action(generator, obs))
            rows.append(_summary(step))
            see(step)
    return Fingerprint(np.array(rows), environment.time_limit), length


def _summary(step: Feedback) -> list[float]:
    parts = step.obs if isinstance(step.obs, dict) else {VECTOR: step.obs}
    seen = sum(_weighted_sum(part) for name, part in parts.items() if name not in (INFO, STATE))
    return [seen, *map(_weighted_sum, (step.reward, step.score, step.terminated, step.done))]


def _weighted_sum(values: Any) -> float:
    """The weights differ, so that values which change places change the sum."""
    flat = np.ravel(values)
    return float((flat * np.linspace(1, 2, flat.size)).sum())
