"""Checking and training a sweep's runs, each built just as ``fit`` builds it."""

import math
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException

from lit_rl.cli.lightning_cli import RunCLI
from lit_rl.driver.lightning.records import is_out_of_time
from lit_rl.experiments.sweep import ray as sweep_ray
from lit_rl.experiments.sweep.check import rehearse
from lit_rl.experiments.sweep.folders import LOG, Run, claim_runs, twins_of
from lit_rl.experiments.sweep.plan import NOT_IN_A_SWEEP, Request, Variant, blame
from lit_rl.experiments.sweep.processes import Child, LocalJob
from lit_rl.experiments.sweep.run import Job, describe_exit, send_output_to
from lit_rl.experiments.sweep.scheduler import POLL_SECONDS, Sweep, automatic_jobs, usable_cores
from lit_rl.settings.arguments import arguments_of, defaults_of
from lit_rl.storage.folder import RunFolder, versions_folder
from lit_rl.storage.launch import command
from lit_rl.storage.slurm import SlurmJob
from lit_rl.support.messages import UserError

VARIANTS_FOR_A_PROCESS = 10
MOST_CHECKING_PROCESSES = 8
SECONDS_BETWEEN_LINES = 5.0
MOST_FOLDERS_NAMED = 16


def run_sweep(
    requests: list[Request],
    seeds: list[int],
    jobs: int | None,
    address: str | None,
    args: list[str],
) -> None:
    """``args`` are the user's own, for the command that goes on."""
    if address:
        sweep_ray.import_ray(address)
    try:
        variants = _distinct(checked_variants(requests, seeds[0], jobs or usable_cores()))
        on_cluster = address not in (None, "", sweep_ray.LOCAL)
        # From all the runs, not those left, so that a resumed run has the threads it began with.
        total = len(variants) * len(seeds)
        jobs = min(total, jobs or (total if on_cluster else automatic_jobs(variants)))
        fit = partial(fit_run, 1 if on_cluster else max(1, usable_cores() // jobs))
        start: Callable[[Run], Job] = partial(LocalJob, fit)
        if address:
            start = partial(sweep_ray.RayJob, address, jobs, fit)
        with sweep_ray.connected(address, jobs) if address else nullcontext():
            if len(variants) > VARIANTS_FOR_A_PROCESS:
                print(f"Finding or making the folders of {total:,} runs.", flush=True)
            runs = claim_runs(variants, seeds)
            sweep = Sweep(runs, jobs, start)
            plan = f"{sweep.unfinished} to train, up to {jobs} at a time"
            print(
                f"{_runs(total)}: {total - sweep.unfinished} finished before, {plan}.", flush=True
            )
            sweep.train()
    except KeyboardInterrupt:  # before the first run
        raise SystemExit(128 + signal.SIGINT) from None
    _conclude(sweep, runs, args)


def checked_variants(requests: list[Request], seed: int, jobs: int) -> list[Variant]:
    """In other processes, since building networks here would make forks unsafe."""
    total, variants = len(requests), list[Variant]()
    count = min(jobs, MOST_CHECKING_PROCESSES, math.ceil(total / VARIANTS_FOR_A_PROCESS))
    if total > VARIANTS_FOR_A_PROCESS:
        print(f"Checking {total:,} variants.", flush=True)
    children = [Child(_check_each, requests[first::count], seed) for first in range(count)]
    said_at = time.monotonic()
    try:
        while len(variants) < total:
            ended = [child.has_ended() for child in children]
            turn, index = divmod(len(variants), count)
            if turn < len(results := children[index].results):
                if isinstance(results[turn], UserError):
                    raise results[turn]
                variants.append(results[turn])
            elif ended[index]:
                reason = describe_exit(children[index].exit_status)
                problem = f"Checking the configs crashed. {reason} Try them with fit."
                raise blame(problem, requests[len(variants)].file, requests[len(variants)].point)
            else:
                time.sleep(POLL_SECONDS)
            if variants and time.monotonic() - said_at >= SECONDS_BETWEEN_LINES:
                print(f"Checked {len(variants):,} of {total:,} variants.", flush=True)
                said_at = time.monotonic()
    finally:
        for child in children:
            child.kill()
    return variants


def _distinct(variants: list[Variant]) -> list[Variant]:
    distinct = []
    for variant, twin in zip(variants, twins_of(variants), strict=True):
        if twin is variant:
            distinct.append(variant)
        else:
            print(f"{variant.folder} is left out: it has the same settings as {twin.folder}.")
    return distinct


def _check_each(requests: list[Request], seed: int) -> Iterator[Variant | UserError]:
    send_output_to(Path(os.devnull))
    cli = _Unstarted()
    for request in requests:
        try:
            yield _check(cli.build(request.args, seed), request)
        except (UserError, MisconfigurationException) as error:
            yield blame(error, request.file, request.point)
        except Exception:  # from the user's own code, as fit would show it
            yield blame(traceback.format_exc().strip(), request.file, request.point)


def _check(cli: RunCLI, request: Request) -> Variant:
    if cli.config.fit.ckpt_path:
        raise UserError(f"A sweep takes no ckpt_path. {NOT_IN_A_SWEEP['ckpt_path']}")
    model: Any = cli.model
    config = {key: value for key, value in model.config().items() if key != "seed_everything"}
    replay_bytes = rehearse(model, cli.trainer)
    if model.launch.name:
        parts = [model.launch.name, request.file * request.one_of_several_files]
    elif request.file or request.point:
        parts = [type(model).__name__, request.file]
    else:
        parts = [model.variant_name]
    name = ",".join(["-".join(filter(None, parts)), *request.point])
    folder = versions_folder(model.launch.root, model.task.name, name)
    return Variant(
        request.args, config, defaults_of(arguments_of(type(model))), folder, replay_bytes
    )


class _Unstarted(RunCLI):
    """Builds models and Trainers just as ``fit`` does, with one parser for all."""

    starts = has_parser = False

    def __init__(self) -> None:
        """LightningCLI's constructor does all the work, so ``build`` calls that."""

    def build(self, args: list[str], seed: int) -> Self:
        super().__init__(["fit", *args, f"--seed_everything={seed}"])
        return self

    def setup_parser(self, *args: Any, **kwargs: Any) -> None:
        if not self.has_parser:
            super().setup_parser(*args, **kwargs)
            self.has_parser = True


def fit_run(threads: int, run: Run) -> bool:
    cli, folder = _Unstarted().build(run.variant.args, run.seed), RunFolder(run.path)
    model: Any = cli.model
    model.launch.folder = run.path
    # Only a ceiling for the automatic count. Not earlier: fit initialises with every thread.
    torch.set_num_threads(min(threads, torch.get_num_threads()))
    cli.trainer.fit(model, ckpt_path=folder.last if folder.last.exists() else None)
    return bool(
        model.is_finished or run.was_stopped_by_callback() or not is_out_of_time(cli.trainer)
    )


def _conclude(sweep: Sweep, runs: list[Run], args: list[str]) -> None:
    finished = len(runs) - sweep.unfinished
    print(f"{finished} of {_runs(len(runs))} finished.")
    complete = (RunFolder(run.path) for run in runs if run.is_complete())
    if any(folder.summary_number("eval_return") is not None for folder in complete):
        out = runs[0].variant.folder.parent.parent / "report"
        words = [*map(_as_argument, _folders_of(runs)), "--out", _as_argument(out)]
        print(f"Compare with: {command('report', *words)}")
    if sweep.unfinished:
        print(f"Go on with: {command('sweep', *args)}")
    sys.stdout.flush()
    if sweep.failed:
        print(f"Error: {_runs(len(sweep.failed))} failed; see {LOG} in each:", file=sys.stderr)
        for run, reason in sweep.failed:
            print(f"  {run.title}: {reason}", file=sys.stderr)
    if sweep.interrupts.received:
        if (job := SlurmJob.current()) and sweep.interrupts.received == job.requeue_signal:
            job.requeue()
        raise SystemExit(128 + sweep.interrupts.received)
    if sweep.failed:
        raise SystemExit(1)


def _folders_of(runs: list[Run]) -> list[Path]:
    """A variant's folder stands for its runs, unless it also holds others.

    So does an environment's for many variants, since a shell limits the length of a command.
    """
    folders = _parents_or_own([run.path for run in runs], "version_*")
    if len(folders) <= MOST_FOLDERS_NAMED or any(one.name.startswith(".") for one in folders):
        return folders  # a report would not look into a hidden folder by itself
    return _parents_or_own(folders, "*/")


def _parents_or_own(paths: list[Path], siblings: str) -> list[Path]:
    """The paths, with its parent in place of each whole set of siblings."""
    given, folders = set(paths), []
    for parent in dict.fromkeys(path.parent for path in paths):
        inside = set(parent.glob(siblings))
        folders += [parent] if inside <= given else sorted(inside & given)
    return folders


def _as_argument(path: Path) -> str:
    """So that it is taken neither for a flag nor for a home folder."""
    return os.path.join(os.curdir, path) if str(path).startswith(("-", "~")) else str(path)


def _runs(number: int) -> str:
    return f"{number} run{'s' * (number != 1)}"
