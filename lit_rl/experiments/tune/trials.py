"""A search's runs: where they lie, how they are started, and what they have scored."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from lit_rl.experiments.sweep.folders import Run
from lit_rl.experiments.sweep.marks import write_mark
from lit_rl.experiments.sweep.plan import Variant
from lit_rl.settings.common import budget_name
from lit_rl.storage.bounded import read_stored
from lit_rl.storage.folder import RunFolder
from lit_rl.storage.metrics import read_rows
from lit_rl.support.messages import UserError

EVALUATIONS = 5


class TrialRun(Run):
    def check_folder(self) -> None:
        """Its folder is the search's own, whose name follows from all the settings."""

    def curve(self) -> list[float]:
        """The monitored metric at each evaluation after learning has begun."""
        arguments, latest = self.variant.config["model"]["init_args"], dict[int, float]()
        monitor, every = arguments["monitor"], arguments["eval_every"]
        with suppress(OSError, UserError):  # it is being written
            for row in read_rows(RunFolder(self.path).metrics, [monitor]):
                has_learned = (step := int(row["step"])) > self._warm_up and step >= every
                if has_learned and row.get(monitor):
                    latest.setdefault(step // every, float(row[monitor]))
        return list(latest.values())

    def score(self) -> float:
        """The mean of the last two evaluations, since a single one swings widely."""
        return fmean(self.curve()[-2:] or [math.nan])

    def is_learning(self) -> bool:
        """Whether it is well past the random steps at the start."""
        return self.steps() > 2 * self._warm_up

    @property
    def _warm_up(self) -> int:
        return int(self.variant.config["model"]["init_args"].get("learning_starts", 0))

    def updates(self) -> int:
        """Those that it had made when it ended."""
        return int(read_stored(RunFolder(self.path).summary)["updates"])

    def steps(self) -> int:
        with suppress(OSError, UserError):
            return max(
                (int(row["step"]) for row in read_rows(RunFolder(self.path).metrics)), default=0
            )
        return 0


@dataclass
class Trials:
    start: Variant
    folder: Path
    arguments_for: Callable[[Mapping[str, Any]], list[str]]
    """``fit``'s, with these values laid over the start's."""

    def run(self, name: str, values: Mapping[str, Any], seed: int, steps: int) -> TrialRun:
        model = self.start.config["model"]
        values = {**values, budget_name(model["init_args"]): steps}
        values["eval_every"] = max(1, steps // EVALUATIONS)
        config = self.start.config | {"model": model | {"init_args": model["init_args"] | values}}
        variant = replace(self.start, args=self.arguments_for(values), config=config)
        if not (path := self.folder / name / f"version_{seed}").exists():
            path.mkdir(parents=True)
            write_mark(path, None)
        return TrialRun(variant, seed, path)
