"""Running a search: trials until the time is nearly spent, then the best again on fresh seeds."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import TrialState

from lit_rl.driver.interrupts import Interrupts
from lit_rl.experiments.sweep.folders import LOG, Run
from lit_rl.experiments.sweep.marks import STUDY
from lit_rl.experiments.sweep.run import Job, Outcome, State
from lit_rl.experiments.tune.plan import FRESH_SEEDS, Plan
from lit_rl.experiments.tune.space import Space, starting_point, suggested
from lit_rl.experiments.tune.trials import TrialRun, Trials
from lit_rl.settings.common import budget_name
from lit_rl.support.messages import UserError, say

POLL_SECONDS = 0.2
RUNS_IN_A_SEARCH = 48
"""A trial is shortened if it would take more than its share of the time for this many."""
SHORTEST_TRIAL_SECONDS = 15.0
RANDOM_TRIALS = 8


class Stopped(Exception):
    """By a signal, once the runs under way have saved."""


@dataclass
class Finalist:
    number: int
    values: dict[str, Any]
    scores: list[float] = field(default_factory=list)
    """On the fresh seeds."""


@dataclass
class Underway:
    run: TrialRun
    job: Job
    trial: Any = None
    reported: int = 0
    is_pruned: bool = False
    began: float = field(default_factory=time.monotonic)


class Search:
    """All its state is in its folder, so the same command goes on after a kill."""

    def __init__(
        self, trials: Trials, space: Space, seed: int, jobs: int, start: Callable[[Run], Job]
    ) -> None:
        self.trials, self.space, self.seed, self.jobs = trials, space, seed, jobs
        self._start = start
        self.start = trials.start.config["model"]["init_args"]
        self.budget = int(self.start[budget_name(self.start)])
        self.interrupts, self._underway = Interrupts(), list[Underway]()
        path = str(trials.folder / STUDY)
        storage = JournalStorage(JournalFileBackend(path, JournalFileOpenLock(path, 5)))
        self.study = optuna.create_study(
            storage=storage,
            study_name="tune",
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(n_startup_trials=4, n_warmup_steps=2),
            load_if_exists=True,
        )
        self.study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=RANDOM_TRIALS, seed=seed + len(self.study.trials), multivariate=True
        )
        self._noted = self.study.user_attrs
        self._began = time.monotonic() - self._noted.get("seconds", 0.0)

    @property
    def seconds(self) -> float:
        """Spent so far, by this command and earlier ones."""
        return time.monotonic() - self._began

    @property
    def steps(self) -> int:
        """Of each trial."""
        return int(self._noted.get("steps", self.budget))

    def run(self, seconds: float, most_trials: float) -> list[Finalist]:
        """Returns the starting point and then the best trials, each scored on fresh seeds."""
        self.interrupts.listen()
        try:
            self._try_the_start(max(SHORTEST_TRIAL_SECONDS, seconds * self.jobs / RUNS_IN_A_SEARCH))
            plan = Plan(seconds, self._noted["trial_seconds"], self.jobs)
            if plan.trials < min(RANDOM_TRIALS, most_trials):
                say(
                    f"The time holds only about {plan.trials:.0f} trials, and with the fresh seeds "
                    f"it takes about {plan.in_all / 60:.0f} min. Raise --minutes for a real search."
                )
            self._search(plan, most_trials)
            return self._confirm(plan.finalists)
        finally:
            for one in self._underway:
                one.job.kill()
            self._note(seconds=self.seconds)
            self.interrupts.close()

    def _note(self, **facts: Any) -> None:
        for name, value in facts.items():
            self.study.set_user_attr(name, value)
        self._noted |= facts

    def _try_the_start(self, most_seconds: float) -> None:
        """It is the first trial, and shows how many steps the time allows for each."""
        if "steps" in self._noted:
            return
        run = self.trials.run("trial_0", {}, self.seed, self.steps)
        self._underway.append(first := Underway(run, self._start(run)))
        while not (ended := list(self._ended())):
            if time.monotonic() - first.began > most_seconds and run.is_learning():
                first.is_pruned = True
        if (outcome := ended[0][1]).state is not State.COMPLETE and not first.is_pruned:
            raise UserError(f"The starting point failed: {outcome.reason} See {run.path / LOG}.")
        steps = self.steps
        if outcome.state is not State.COMPLETE:
            steps = int(float(f"{run.steps():.1e}"))
            say(f"To fit the time, each trial has {steps:,} steps, and not {self.steps:,}.")
        if not run.updates():
            raise UserError(
                f"A trial of {steps:,} steps ends before its first update, so no setting could "
                "matter. Raise total_steps or --minutes, or lower learning_starts."
            )
        self.study.enqueue_trial(starting_point(self.space, self.start), {"is_start": True})
        self._note(steps=steps, trial_seconds=time.monotonic() - first.began)

    def _search(self, plan: Plan, most_trials: float) -> None:
        for trial in self.study.get_trials(states=[TrialState.RUNNING]):  # of a killed search
            self.study.tell(trial.number, state=TrialState.FAIL)
            self.study.enqueue_trial(trial.params, trial.user_attrs)
        while True:
            is_wanted = self.seconds < plan.deadline and len(self._numbers()) < most_trials
            is_waiting = bool(self.study.get_trials(False, [TrialState.WAITING]))
            if (is_wanted or is_waiting) and len(self._underway) < self.jobs:
                self._ask()
            elif not self._underway:
                return
            else:
                for one, outcome in self._ended():
                    self._tell(one, outcome, plan.seconds)

    def _numbers(self) -> set[int]:
        """Those of the trials begun. One that was begun again after a kill keeps its number."""
        return {one.user_attrs.get("number", -1) for one in self.study.get_trials(False)} - {-1}

    def _ask(self) -> None:
        trial = self.study.ask()
        values = suggested(trial, self.space)
        values = {} if trial.user_attrs.get("is_start") else values
        trial.set_user_attr(
            "number", number := trial.user_attrs.get("number", len(self._numbers()))
        )
        trial.set_user_attr("values", values)
        is_cut = number == 0 and self.steps != self.budget
        run = self.trials.run(f"trial_{number}{'_short' * is_cut}", values, self.seed, self.steps)
        self._underway.append(Underway(run, self._start(run), trial))

    def _ended(self) -> Iterator[tuple[Underway, Outcome]]:
        """Waits a moment, prunes, and gives the runs that have ended since."""
        time.sleep(POLL_SECONDS)
        for one in list(self._underway):
            if one.trial is not None:
                self._report(one)
            if one.is_pruned or self.interrupts.received:
                one.job.stop()
            if (outcome := one.job.outcome()) is not None:
                self._underway.remove(one)
                if not self.interrupts.received:
                    yield one, outcome
        if self.interrupts.received and not self._underway:
            raise Stopped

    def _report(self, one: Underway) -> None:
        for value in one.run.curve()[one.reported :]:
            one.reported += 1
            one.trial.report(value, one.reported)
            one.is_pruned |= one.trial.should_prune() and not one.trial.user_attrs.get("is_start")

    def _tell(self, one: Underway, outcome: Outcome, seconds: float) -> None:
        self._report(one)
        if outcome.state is State.COMPLETE and (score := one.run.score()) == score:
            self.study.tell(one.trial, score)
            verdict = f"scores {score:.5g}; the best is {self.study.best_value:.5g}"
        elif one.is_pruned:
            self.study.tell(one.trial, state=TrialState.PRUNED)
            verdict = "is stopped early, since it lags"
        else:
            self.study.tell(one.trial, state=TrialState.FAIL)
            verdict = f"failed. {outcome.reason}".rstrip(" .")
        self._note(seconds=self.seconds)
        clock = f"[{self.seconds / 60:.1f}/{seconds / 60:g} min]" if seconds < float("inf") else ""
        say(f"{clock} Trial {one.trial.user_attrs['number']} {verdict}.".lstrip())

    def _confirm(self, most: int) -> list[Finalist]:
        complete = self.study.get_trials(states=[TrialState.COMPLETE])
        others = [one.user_attrs for one in sorted(complete, key=lambda one: -(one.value or 0))]
        others = [one for one in others if not one.get("is_start")][:most]
        finalists = [Finalist(0, {}), *(Finalist(one["number"], one["values"]) for one in others)]
        seeds = range(self.seed + 1, self.seed + 1 + FRESH_SEEDS)
        best = f"{len(others)} best trials" if len(others) != 1 else "best trial"
        say(f"Training the start and the {best} on {len(seeds)} fresh seeds.")
        runs = [
            [self.trials.run(f"trial_{one.number}", one.values, seed, self.steps) for seed in seeds]
            for one in finalists
        ]
        waiting = [run for own in runs for run in own if not run.is_complete()]
        while waiting or self._underway:
            if waiting and len(self._underway) < self.jobs and not self.interrupts.received:
                self._underway.append(Underway(run := waiting.pop(0), self._start(run)))
            elif list(self._ended()) and (left := len(waiting) + len(self._underway)):
                say(f"Runs to go: {left}.")
        for finalist, own in zip(finalists, runs, strict=True):
            finalist.scores = [run.score() if run.is_complete() else -float("inf") for run in own]
        return finalists


def winner_of(finalists: list[Finalist]) -> Finalist:
    """The starting point, which comes first, wins a tie."""
    return max(finalists, key=lambda one: fmean(one.scores))
