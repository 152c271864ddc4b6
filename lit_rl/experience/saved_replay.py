"""The replay of an earlier run, read from its folder."""

from pathlib import Path
from typing import Any

from lit_rl.envs.adapters.environment import Spaces
from lit_rl.experience.replay import segments
from lit_rl.experience.replay.storage import Layout, Replay
from lit_rl.storage.checkpoints import KEY, read_checkpoint
from lit_rl.storage.folder import RunFolder
from lit_rl.support.messages import UserError


class SavedReplay:
    """From a run's folder, or its ``last.ckpt``."""

    def __init__(self, run: str | Path) -> None:
        path = RunFolder(Path(run)).last if Path(run).is_dir() else Path(run)
        checkpoint = read_checkpoint(path)
        self._manifest = checkpoint[KEY].get("run", {}).get("replay")
        self._folder = segments.folder_of(path, self._manifest)
        if not self._manifest or not segments.is_present(self._folder, self._manifest):
            raise UserError(f"{run} has no replay. Name the whole folder of an off-policy run.")
        self.spaces = Spaces.restore(checkpoint[KEY]["spaces"])
        self.normalizers: list[str] = checkpoint[KEY]["environments"]["normalizers"]
        """The wrappers that scaled what is stored."""
        arguments = checkpoint["hyper_parameters"]
        self.env_name: str = arguments["env"] or "env"
        self._num_envs = int(arguments["num_envs"])

    def load(self, depth: Any = None) -> Replay:
        size = max(1, self._manifest["count"] - self._manifest["first"])
        replay = Replay(Layout.of(self.spaces, depth=depth), size, self._num_envs)
        segments.load_replay(replay, self._folder, self._manifest)
        return replay
