"""Demonstrations: a store of their own, and a fixed share of each batch (Ball et al. 2023)."""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from lit_rl.envs.adapters.single_agent import AgentSpaces
from lit_rl.experience.logs.sources import RunLog, open_log
from lit_rl.experience.logs.steps import as_replay
from lit_rl.experience.replay.sampler import BatchSource, Sampler
from lit_rl.experience.replay.storage import Layout, Replay
from lit_rl.settings.extensions import Dataset
from lit_rl.support.messages import UserError, say


def refuse_beside(normalizers: Sequence[str]) -> None:
    """Such a wrapper's statistics move, so no demonstration could be scaled as its steps are."""
    if normalizers:
        raise UserError(
            f"demonstrations cannot be scaled as {normalizers[0]} scales the run's own steps. Use "
            "normalize_obs or normalize_reward in place of that wrapper: they scale both alike."
        )


def read_demonstrations(
    dataset: Dataset, spaces: AgentSpaces, depth: Any = None, clips_rewards: bool = False
) -> Replay:
    try:
        if not (log := open_log(dataset)).has_rewards:
            raise UserError(f"{log.name} has no rewards. Name their column as rewards.")
        if isinstance(log, RunLog):
            replay = log.replay(spaces, depth)
        else:
            replay = as_replay(log.steps(spaces), Layout.of(spaces, depth=depth))
    except UserError as error:
        raise UserError(f"demonstrations: {error}") from None
    for remark in log.remarks:
        say(remark)
    if log.clipped:
        say(
            f"{log.clipped:,} demonstrated actions lay outside the bounds, and are clipped to them."
        )
    if clips_rewards:
        replay.reward = replay.reward.clip(-1, 1)
    return replay


class WithDemonstrations(BatchSource):
    """The run's own transitions come first in each batch, and only they have priorities."""

    def __init__(self, own: BatchSource, shown: Sampler) -> None:
        self.own, self.shown = own, shown
        if shown.hindsight:
            try:
                shown.hindsight.verify_newest(len(shown.replay))
            except UserError as error:
                raise UserError(f"demonstrations: {error}") from None
        slots = np.arange(shown.replay.first, shown.replay.count) % shown.replay.slots
        self._checksum = zlib.crc32(shown.replay.action[slots].tobytes())

    def release(self, owed: int, steps_per_env: int, episode_ended: bool) -> int:
        return self.own.release(owed, steps_per_env, episode_ended)

    def batches(self, count: int) -> Iterator[Any]:
        for batches in zip(self.own.batches(count), self.shown.batches(count), strict=True):
            yield tree_map(lambda *parts: None if parts[0] is None else torch.cat(parts), *batches)

    def report(self, td_error: Tensor) -> None:
        self.own.report(td_error[..., : -self.shown.batch_size])

    def look_further(self, gamma: float, n_step: int) -> None:
        self.own.look_further(gamma, n_step)
        self.shown.look_further(gamma, n_step)

    def state_dict(self) -> dict[str, Any]:
        shown = {**self.shown.state_dict(), "checksum": self._checksum}
        return {**self.own.state_dict(), "demonstrations": shown}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.own.load_state_dict(state)
        if shown := state.get("demonstrations"):
            self.shown.load_state_dict(shown)
            if shown["checksum"] != self._checksum:
                say("The demonstrations are no longer those that this run began with.")
