"""A SLURM job, and the run that it goes on with when it is requeued."""

import json
import os
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lit_rl.storage.folder import RunFolder
from lit_rl.storage.identity import runs_like
from lit_rl.support.files import write_text
from lit_rl.support.messages import say

MARK = "slurm.json"


@dataclass(frozen=True)
class SlurmJob:
    id: str
    task: str
    restarts: int
    requeue_signal: int | None = getattr(signal, "SIGUSR1", None)

    @classmethod
    def current(cls) -> "SlurmJob | None":
        settings = os.environ
        if "SLURM_JOB_ID" not in settings or settings.get("SLURM_JOB_NAME") in (
            "bash",
            "interactive",
        ):
            return None
        array = [settings.get(f"SLURM_ARRAY_{part}_ID", "") for part in ("JOB", "TASK")]
        job = "_".join(array) if all(array) else settings["SLURM_JOB_ID"]
        restarts = int(settings.get("SLURM_RESTART_COUNT", 0))
        return cls(job, settings.get("SLURM_PROCID", "0"), restarts)

    def mark(self, folder: RunFolder, is_stopped: bool) -> None:
        content = {"job": self.id, "task": self.task, "restarts": self.restarts}
        write_text(folder.path / MARK, json.dumps(content | {"stopped": is_stopped}))

    def own_run(
        self, parent: Path, config: Mapping[str, Any], defaults: Mapping[str, Any], any_seed: bool
    ) -> RunFolder | None:
        """The oldest with these settings that this task left before it was restarted."""
        for folder in reversed(list(runs_like(parent, config, defaults, any_seed))):
            with suppress(OSError, ValueError, KeyError, TypeError):
                mark = json.loads((folder.path / MARK).read_bytes())
                is_earlier = mark["stopped"] or mark["restarts"] < self.restarts
                if (mark["job"], mark["task"]) == (self.id, self.task) and is_earlier:
                    return folder
        return None

    def requeue(self) -> None:
        """Have the whole job started again. Each task asks, as the others may have finished."""
        try:
            subprocess.run(["scontrol", "requeue", self.id], check=True)
            say(f"Job {self.id} is requeued.")
        except (OSError, subprocess.CalledProcessError) as error:
            say(
                f"Job {self.id} could not be requeued ({error}). Unless another of its tasks has "
                "done that, submit it again with --ckpt_path."
            )
