"""Leaving out the time-outs whose final observation a simulator did not give."""

from typing import Any

from lit_rl.experience.replay.storage import Replay
from lit_rl.experience.replay.transitions import TimeStep
from lit_rl.support.devices import where
from lit_rl.support.named_arrays import each


def without_lost(step: TimeStep, lost: Any, replay: Replay) -> TimeStep:
    """The step to add next. Where it is ``lost``, the episode ends a step sooner.

    Every environment needs a row, so there the transition before it stands once more, on its own.
    """
    replay.end_episodes(lost)
    known = _newest(replay, step) if replay.count else _of_another(step, lost)
    parts = (where(lost, *pair) for pair in zip(known, step, strict=True))
    return TimeStep._make(parts)._replace(done=step.done)


def _newest(replay: Replay, like: TimeStep) -> TimeStep:
    positions = replay.positions(replay.count - replay.num_envs, replay.count)
    slots, memories = positions % replay.slots, (like.memory, like.next_memory)
    done = replay.done[slots]
    if memory := replay.chains.get("memory"):
        memories = memory.at(positions), memory.after(positions, done)
    outcome = replay.action[slots], replay.reward[slots], replay.terminated[slots], done
    return TimeStep(
        replay.obs.at(positions), *outcome, replay.obs.after(positions, done), *memories
    )


def _of_another(step: TimeStep, lost: Any) -> TimeStep:
    """At a run's first step there is none before."""
    other = (lost * 1).argmin()[None]
    return TimeStep._make(each(lambda rows: rows[other], part) for part in step)
