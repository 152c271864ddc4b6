"""The start of a fit: its experience, new or restored, and its folder."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from lit_rl.driver.learner import Learner, Origin
from lit_rl.experience.replay import segments
from lit_rl.experience.statistics import TrainingStatistics
from lit_rl.experience.stream import Experience
from lit_rl.optim.optimizers import Optimizers
from lit_rl.settings.arguments import arguments_of
from lit_rl.settings.declaration import Role
from lit_rl.storage.checkpoints import KEY, read_checkpoint
from lit_rl.storage.folder import RunFolder, writing_to
from lit_rl.storage.identity import changed_in_role
from lit_rl.storage.plain_state import unpack
from lit_rl.support.messages import UserError, say
from lit_rl.support.ranks import Ranks
from lit_rl.support.seeding import draw_seed, generator_for, restore_global_states, seed_globals

Result = TypeVar("Result")


@dataclass
class OpenRun:
    experience: Experience
    statistics: TrainingStatistics
    folder: RunFolder | None = None
    """None in a fast_dev_run."""
    is_new: bool = True
    manifest: segments.Manifest | None = None
    """What of the replay the folder holds already."""


def where_it_left_off(learner: Learner) -> Origin | None:
    """Unless the model, or the run on disk, has moved since."""
    if (origin := learner.left_off) is not None:
        with suppress(UserError):
            checkpoint = origin.checkpoint or read_checkpoint(origin.path)
            if checkpoint[KEY]["progress"]["steps"] == learner.progress.steps:
                return replace(origin, checkpoint=checkpoint)
    return None


def on_first_rank(ranks: Ranks, folder: RunFolder | None, task: Callable[[], Result]) -> Result:
    """The first rank keeps the folder. The others get its result, or its refusal."""

    def attempt() -> Any:
        with writing_to(folder):
            return None if ranks.index else task()

    result: Result = ranks.together(attempt)[0]
    return result


@dataclass
class Opener:
    """Whatever can be refused is tried before a folder is made."""

    learner: Learner
    optimizers: Optimizers
    ranks: Ranks
    cleanup: ExitStack
    open_scorer: Callable[[], None]
    root: Path | None
    """None keeps no folder."""

    def open(self, origin: Origin | None) -> OpenRun:
        learner, progress = self.learner, self.learner.progress
        self._play_otherwise = learner.changed_tasks()
        if changed := self._changed(origin, Role.TASK):
            say(f"{changed}, so this is another task. The first run stays as is.")
            progress.longest_episode = 0
        run = (origin and not changed and self._resume(origin)) or self._begin()
        self.open_scorer()  # after the workers are forked, which would inherit its simulator
        if run.folder is None and self.root is not None:
            run.folder = self._lock(on_first_rank(self.ranks, None, self._new_folder))
            progress.forget_best()
            progress.evaluated_at = -1
        if progress.monitor != learner.monitor:
            progress.forget_best()
            progress.monitor = learner.monitor
        return run

    def _changed(self, origin: Origin | None, role: Role) -> str:
        """Says which of the arguments in this role are no longer the run's, if any."""
        if origin is None or origin.checkpoint is None:
            return ""
        saved, now = origin.checkpoint["hyper_parameters"], self._arguments()
        if changed := changed_in_role(role, arguments_of(type(self.learner)), saved, now):
            return f"{', '.join(changed)} changed"
        if role is Role.TASK and "dataset" in self._play_otherwise:
            return "dataset no longer holds what it did (check_task)"
        if (name := "env" if role is Role.TASK else "eval_env") in self._play_otherwise:
            return f"{name} no longer plays or pays as it did with the same seed (check_task)"
        return ""

    def _arguments(self) -> dict[str, Any]:
        arguments: dict[str, Any] = self.learner.config()["model"]["init_args"]
        return arguments

    def _begin(self) -> OpenRun:
        progress = self.learner.progress
        if not progress.schedule_steps:
            progress.schedule_steps = self.learner.total_steps
            progress.schedule_episodes = self.learner.total_episodes or 0
        experience = self._open_experience()
        seed_globals(self._generator("training"))
        experience.begin()
        if progress.steps:
            refills = experience.replay is not None
            say(
                f"This model comes without its replay and environments, so the run goes on from "
                f"step {progress.steps:,} in a new folder."
                + " It refills the replay with the loaded policy."
                * refills
            )
        return OpenRun(experience, TrainingStatistics())

    def _resume(self, origin: Origin) -> OpenRun | None:
        assert origin.checkpoint is not None
        if (saved := self._own_state(origin.checkpoint)) is None:
            return None
        manifest, folder = saved["replay"], RunFolder.holding(origin.path)
        in_place = folder and origin.path.name == folder.last.name and self.root is not None
        if changed := self._changed(origin, Role.EVALUATION_TASK):
            say(f"{changed}, so the run goes on in a new folder with a new best.")
            in_place = False
        # Locked before the replay is read, which its owner may be changing.
        folder = self._lock(folder) if folder and in_place else None
        files = segments.folder_of(origin.path, manifest, self.ranks.index)
        if self.ranks.any(bool(manifest) and not segments.is_present(files, manifest)):
            if folder is not None:
                folder.unlock()
            return None

        self.learner.seed = saved["seed"]
        experience, statistics = self._open_experience(), TrainingStatistics()
        if (replay := experience.replay) is not None and origin.replay is not None:
            replay.take_over(origin.replay)
        elif replay is not None:
            self.ranks.together(lambda: segments.load_replay(replay, files, manifest))
        experience.load_state_dict(saved["experience"])
        statistics.load_state_dict(saved["statistics"])
        if saved["generators"]:
            restore_global_states(saved["generators"])
        say(f"Resuming from step {self.learner.progress.steps:,}.")
        return OpenRun(experience, statistics, folder, not folder, manifest if folder else None)

    def _own_state(self, checkpoint: dict[str, Any]) -> dict[str, Any] | None:
        """This rank's part of what a resume needs, if the checkpoint has that."""
        if (saved := checkpoint[KEY].get("run")) is None:
            return None
        if checkpoint["hyper_parameters"].get("num_envs") != self._arguments().get("num_envs"):
            raise self.learner.conflict_with(checkpoint, "the replay's shape")
        of_ranks = [saved, *saved["other_ranks"]]
        if len(of_ranks) != self.ranks.size:
            raise UserError(
                f"This run has the environments and replay of {len(of_ranks)} rank(s), so it "
                f"cannot resume on {self.ranks.size}. Keep trainer.devices and num_nodes as they "
                "were, or fit from best.ckpt to go on with its weights alone."
            )
        own: dict[str, Any] = unpack(of_ranks[self.ranks.index])
        return own

    def _generator(self, purpose: str) -> np.random.Generator:
        seed = self.ranks.own_seed(self.learner.seed)
        return generator_for(seed, purpose, self.learner.progress.steps)

    def _open_experience(self) -> Experience:
        seed = draw_seed(self._generator("experience"))
        return self.cleanup.enter_context(
            self.learner.open_training(self.optimizers, self.ranks, seed)
        )

    def _new_folder(self) -> RunFolder:
        assert self.root is not None
        if (chosen := self.learner.launch.folder) is not None:
            chosen.mkdir(parents=True, exist_ok=True)
            return RunFolder(chosen)
        return RunFolder.create(self.root, *self.learner.folder_names())

    def _lock(self, folder: RunFolder) -> RunFolder:
        on_first_rank(self.ranks, None, folder.lock)
        self.cleanup.callback(folder.unlock)
        return folder
