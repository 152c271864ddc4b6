"""Opening a log of any kind: a table, an earlier run, or a Minari dataset."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from lit_rl.envs.adapters.single_agent import AgentSpaces
from lit_rl.envs.spaces.observations import View
from lit_rl.experience.logs.log import Log, naming
from lit_rl.experience.logs.steps import Steps, encoded_actions
from lit_rl.experience.logs.tables import TableLog
from lit_rl.experience.replay.storage import Layout, Replay
from lit_rl.experience.saved_replay import SavedReplay
from lit_rl.settings.extensions import Dataset
from lit_rl.settings.plain_data import IN_MEMORY
from lit_rl.support.machine import require_memory
from lit_rl.support.messages import UserError, did_you_mean, import_extra
from lit_rl.support.named_arrays import concatenate, each, mask_of

TABLES = (".csv", ".tsv", ".txt", ".parquet", ".pq", ".npz", ".xlsx")


def open_log(settings: Dataset) -> Log:
    if not isinstance(source := settings.source, str):
        with naming("The data"):
            return TableLog(source, "data", settings)
    if source == IN_MEMORY:
        raise UserError(
            "It was given in Python, and a checkpoint does not hold it. Pass it again, as in "
            "lit_rl.load(path, dataset=...), or name a file."
        )
    path = Path(source).expanduser()
    if path.is_dir() or path.suffix == ".ckpt":
        return RunLog(path)
    if path.exists():
        found = path.stat()
        return _table_in(path.resolve(), (found.st_mtime_ns, found.st_size), settings)
    if path.suffix.lower() in TABLES:
        near = [str(one) for one in path.parent.glob("*") if one.suffix.lower() in TABLES]
        raise UserError(f"There is no file {source}.{did_you_mean(source, near)}")
    if path.is_absolute() or ".." in source:  # Minari would follow it out of its folder
        raise UserError(f"There is no run at {source}. A resume reads it again too.")
    return MinariLog(source)


@lru_cache(maxsize=1)
def _table_in(path: Path, version: tuple[int, int], settings: Dataset) -> Log:
    """Kept, since the choice of settings reads it just before the model does."""
    with naming(path.name):
        return TableLog(path, path.name, settings)


def _require_fit(theirs: Any, spaces: AgentSpaces) -> None:
    if not spaces.fits(theirs.to_data()):
        raise UserError(f"They have {theirs}, but the environment has {spaces}.")


class RunLog(Log):
    def __init__(self, path: Path) -> None:
        self.saved = saved = SavedReplay(path)
        super().__init__(saved.env_name)
        self.has_masks = saved.spaces.has_mask
        if saved.normalizers:
            raise UserError(
                f"That run stored what {saved.normalizers[0]} gave, and not the environment's own "
                "values. Collect them again with normalize_obs or normalize_reward in its place."
            )
        if saved.spaces.agents:
            raise UserError("That run had several agents, and a log is of one.")

    def own_spaces(self, view: View) -> Any:
        return self.saved.spaces

    def replay(self, spaces: AgentSpaces, depth: Any = None) -> Replay:
        _require_fit(self.saved.spaces, spaces)
        return self.saved.load(depth)

    def _steps(self, spaces: AgentSpaces) -> Steps:
        replay = self.replay(spaces)
        positions = np.arange(replay.first, replay.count).reshape(-1, replay.num_envs).T.ravel()
        slots = positions % replay.slots
        ended = replay.done[slots]
        done = ended | (positions >= replay.count - replay.num_envs)
        finals = replay.obs.after(positions[done], ended[done])
        obs = replay.obs.at(np.append(positions, positions[-1]))
        outcome = replay.action[slots], replay.reward[slots], replay.terminated[slots]
        return Steps(obs, *outcome, done, finals)


class MinariLog(Log):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        minari = import_extra("minari", "minari", f"'{name}' is no file, and a Minari dataset")
        try:
            self.dataset = minari.load_dataset(name)
        except (FileNotFoundError, ValueError) as error:
            raise UserError(
                f"'{name}' is neither a file, a run's folder nor a local Minari dataset. A resume "
                f"reads them again too. Give their present path, or run: minari download {name}"
            ) from error
        if not self.dataset.total_steps:
            raise UserError(f"{name} holds no steps.")

    def own_spaces(self, view: View, frame_stack: int = 1) -> AgentSpaces:
        return AgentSpaces(
            self.dataset.observation_space, self.dataset.action_space, frame_stack, view
        )

    def _steps(self, spaces: AgentSpaces) -> Steps:
        _require_fit(self.own_spaces(spaces.view, spaces.frame_stack), spaces)
        layout = replace(Layout.of(spaces), stacked_frames=False)
        require_memory(int(self.dataset.total_steps), 2 * layout.bytes_per_transition)
        episodes, self.clipped = [], 0
        for episode in self.dataset.iterate_episodes():
            try:
                episodes.append(self._episode(episode, spaces))
            except UserError as error:
                raise UserError(f"Episode {episode.id} of {self.name}: {error}") from None
        obs, *others = zip(*episodes, strict=True)
        return Steps._make(concatenate(parts) for parts in [(*obs, others[-1][-1]), *others])

    def _episode(self, episode: Any, spaces: AgentSpaces) -> Steps:
        """Without the spare row."""
        length, given = len(episode.rewards), np.asarray(episode.actions)
        seen = len(spaces.observations.leaves[0].within(episode.observations))
        if (seen - 1, len(given), len(episode.terminations)) != (length,) * 3:
            raise UserError(
                f"It has {length} rewards, {len(given)} actions and {seen} observations. Each step "
                "needs an action and a reward, and the last also the observation that it led to."
            )
        if not (np.isfinite(given).all() and np.isfinite(episode.rewards).all()):
            raise UserError("An action or a reward is NaN or infinite. Leave the episode out.")
        is_final = np.arange(length + 1) == length
        obs = spaces.read(episode.observations, (length + 1,), episode.infos, None, is_final)
        actions, clipped = encoded_actions(given, spaces.actions, mask_of(obs))
        self.clipped += clipped
        outcome = np.asarray(episode.rewards, np.float32), np.asarray(episode.terminations, bool)
        before, final = (
            each(lambda part, r=rows: part[r], obs) for rows in (slice(-1), slice(-1, None))
        )
        return Steps(before, actions, *outcome, is_final[1:], final)
