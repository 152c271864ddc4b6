"""Demonstrations: a store of their own, and a fixed share of each batch (Ball et al. 2023)."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from lit_rl.arguments import positive
from lit_rl.data.saved_replay import SavedReplay
from lit_rl.envs.single_agent import AgentSpaces
from lit_rl.machine import require_memory
from lit_rl.messages import UserError, import_extra, say
from lit_rl.named_arrays import each
from lit_rl.replay.sampler import BatchSource, Sampler
from lit_rl.replay.storage import Layout, Replay
from lit_rl.replay.transitions import TimeStep


@dataclass(frozen=True, kw_only=True)
class Demonstrations:
    """Transitions that someone else collected.

    Args:
        source: A local Minari dataset's id, or the folder of an off-policy run.
        share: Of each batch, the part that comes from them.
    """

    source: str = ""
    share: float = 0.5

    def __post_init__(self) -> None:
        if positive("demonstrations.share", self.share, 1) == 1:
            raise UserError(
                "demonstrations.share must be below 1, or nothing else is learned from."
            )
        if not self.source:
            raise UserError(
                "demonstrations needs a source: a Minari dataset's id, or a run's folder."
            )


def read_demonstrations(source: str, spaces: AgentSpaces, depth: Any = None) -> Replay:
    try:
        if not (path := Path(source).expanduser()).exists():
            if path.is_absolute() or ".." in source:  # Minari would follow it out of its folder
                raise UserError(f"There is no run at {source}. A resume reads it again too.")
            return _from_minari(source, spaces, depth)
        _require_fit((saved := SavedReplay(path)).spaces, spaces)
        return saved.load(depth)
    except UserError as error:
        raise UserError(f"demonstrations: {error}") from None


def _require_fit(theirs: Any, spaces: AgentSpaces) -> None:
    if not spaces.fits(theirs.to_data()):
        raise UserError(f"They have {theirs}, but the environment has {spaces}.")


def _from_minari(name: str, spaces: AgentSpaces, depth: Any) -> Replay:
    minari = import_extra("minari", "minari", f"'{name}' is no folder, and a Minari dataset")
    try:
        dataset = minari.load_dataset(name)
    except (FileNotFoundError, ValueError) as error:
        raise UserError(
            f"'{name}' is neither a run's folder nor a local Minari dataset. A resume reads them "
            f"again too. Give their present path, or run: minari download {name}"
        ) from error
    given = dataset.observation_space, dataset.action_space, spaces.frame_stack, spaces.view
    _require_fit(AgentSpaces(*given), spaces)
    if not dataset.total_steps:
        raise UserError(f"{name} holds no steps.")
    layout = Layout.of(spaces, depth=depth)
    require_memory(int(dataset.total_steps), layout.bytes_per_transition)
    replay = Replay(layout, int(dataset.total_steps))
    for episode in dataset.iterate_episodes():
        length = len(episode.rewards)
        is_final = np.arange(length + 1) == length
        if missing := spaces.view.info_shapes.keys() - (episode.infos or {}).keys():
            raise UserError(f"{name} lacks info['{missing.pop()}'], which compute_reward reads.")
        obs = spaces.read(episode.observations, (length + 1,), episode.infos, None, is_final)
        actions: Any = spaces.actions
        outcome = np.asarray(episode.rewards), np.asarray(episode.terminations, bool), is_final[1:]
        columns = actions.encode(np.asarray(episode.actions)), *outcome
        for time in range(length):
            now, then = (each(lambda a, t=t: a[t : t + 1], obs) for t in (time, time + 1))
            replay.add(
                TimeStep._make([now, *(c[time : time + 1] for c in columns), then, None, None])
            )
    return replay


class WithDemonstrations(BatchSource):
    """The run's own transitions come first in each batch, and only they have priorities."""

    def __init__(self, own: BatchSource, shown: Sampler) -> None:
        self.own, self.shown = own, shown
        slots = np.arange(shown.replay.first, shown.replay.count) % shown.replay.slots
        self._checksum = zlib.crc32(shown.replay.action[slots].tobytes())

    def release(self, owed: int, steps_per_env: int, episode_ended: bool) -> int:
        return self.own.release(owed, steps_per_env, episode_ended)

    def batches(self, count: int) -> Iterator[Any]:
        for batches in zip(self.own.batches(count), self.shown.batches(count), strict=True):
            yield tree_map(lambda *parts: None if parts[0] is None else torch.cat(parts), *batches)

    def report(self, td_error: Tensor) -> None:
        self.own.report(td_error[..., : -self.shown.batch_size])

    def state_dict(self) -> dict[str, Any]:
        shown = {**self.shown.state_dict(), "checksum": self._checksum}
        return {**self.own.state_dict(), "demonstrations": shown}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.own.load_state_dict(state)
        if shown := state.get("demonstrations"):
            self.shown.load_state_dict(shown)
            if shown["checksum"] != self._checksum:
                say("The demonstrations are no longer those that this run began with.")
