"""Demonstrations: a store of their own, and a fixed share of each batch (Ball et al. 2023)."""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from lit_rl.envs.adapters.single_agent import AgentSpaces
from lit_rl.experience.replay.sampler import BatchSource, Sampler
from lit_rl.experience.replay.storage import Layout, Replay
from lit_rl.experience.replay.transitions import TimeStep
from lit_rl.experience.saved_replay import SavedReplay
from lit_rl.support.machine import require_memory
from lit_rl.support.messages import UserError, import_extra, say
from lit_rl.support.named_arrays import each, mask_of


def refuse_beside(normalizers: Sequence[str]) -> None:
    """Such a wrapper's statistics move, so no demonstration could be scaled as its steps are."""
    if normalizers:
        raise UserError(
            f"demonstrations cannot be scaled as {normalizers[0]} scales the run's own steps. Use "
            "normalize_obs or normalize_reward in place of that wrapper: they scale both alike."
        )


def read_demonstrations(
    source: str, spaces: AgentSpaces, depth: Any = None, clips_rewards: bool = False
) -> Replay:
    try:
        if (path := Path(source).expanduser()).exists():
            replay = _from_run(SavedReplay(path), spaces, depth)
        elif path.is_absolute() or ".." in source:  # Minari would follow it out of its folder
            raise UserError(f"There is no run at {source}. A resume reads it again too.")
        else:
            replay = _from_minari(source, spaces, depth)
    except UserError as error:
        raise UserError(f"demonstrations: {error}") from None
    if clips_rewards:
        np.clip(replay.reward, -1, 1, out=replay.reward)
    return replay


def _from_run(saved: SavedReplay, spaces: AgentSpaces, depth: Any) -> Replay:
    if saved.normalizers:
        raise UserError(
            f"That run stored what {saved.normalizers[0]} gave, and not the environment's own "
            "values. Collect them again with normalize_obs or normalize_reward in its place."
        )
    _require_fit(saved.spaces, spaces)
    return saved.load(depth)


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
    clipped = 0
    for episode in dataset.iterate_episodes():
        try:
            clipped += _add_episode(replay, episode, spaces)
        except UserError as error:
            raise UserError(f"Episode {episode.id} of {name}: {error}") from None
    if clipped:
        say(f"{clipped:,} demonstrated actions lay outside the bounds, and are clipped to them.")
    return replay


def _add_episode(replay: Replay, episode: Any, spaces: AgentSpaces) -> int:
    """Returns how many of its actions had to be clipped."""
    length, given = len(episode.rewards), np.asarray(episode.actions)
    seen = len(spaces.observations.leaves[0].within(episode.observations))
    if (seen - 1, len(given), len(episode.terminations)) != (length,) * 3:
        raise UserError(
            f"It has {length} rewards, {len(given)} actions and {seen} observations. Each step "
            "needs an action and a reward, and the last one also the observation that it led to."
        )
    if not (np.isfinite(given).all() and np.isfinite(episode.rewards).all()):
        raise UserError("An action or a reward is NaN or infinite. Leave the episode out.")
    is_final = np.arange(length + 1) == length
    obs = spaces.read(episode.observations, (length + 1,), episode.infos, None, is_final)
    kind: Any = spaces.actions
    actions, clipped = kind.encode(given), 0
    if kind.choices:
        _require_allowed(actions, kind.size, mask_of(obs))
    else:
        flat = given.reshape(length, -1)
        clipped = int(((flat < kind.low) | (flat > kind.high)).any(1).sum())
    columns = actions, np.asarray(episode.rewards), np.asarray(episode.terminations, bool)
    for time in range(length):
        now, then = (each(lambda a, t=t: a[t : t + 1], obs) for t in (time, time + 1))
        outcome = (column[time : time + 1] for column in (*columns, is_final[1:]))
        replay.add(TimeStep._make([now, *outcome, then, None, None]))
    return clipped


def _require_allowed(actions: np.ndarray, options: int, mask: np.ndarray | None) -> None:
    is_allowed = (actions >= 0) & (actions < options)
    if mask is not None and is_allowed.all():
        is_allowed = mask[np.arange(len(actions)), actions]
    if not is_allowed.all():
        raise UserError(
            f"The action of step {is_allowed.argmin()} is outside the action space, or its mask "
            "forbids it. Leave the episode out."
        )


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
