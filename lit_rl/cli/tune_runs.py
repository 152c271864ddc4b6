"""Setting up a search from the command line, and writing what it found."""

import hashlib
import math
import warnings
from argparse import Namespace
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock, Timeout

from lit_rl.cli.models import described
from lit_rl.cli.resolve import named_in, resolve, with_the_choice
from lit_rl.cli.sweep_runs import checked_variants, fit_run
from lit_rl.experiments.sweep import ray as sweep_ray
from lit_rl.experiments.sweep.folders import LOCK, Run
from lit_rl.experiments.sweep.plan import Request
from lit_rl.experiments.sweep.processes import LocalJob
from lit_rl.experiments.sweep.run import Job
from lit_rl.experiments.sweep.scheduler import automatic_jobs, usable_cores
from lit_rl.experiments.tune.findings import HEADING, best_config, describe
from lit_rl.experiments.tune.search import Search, Stopped, winner_of
from lit_rl.experiments.tune.space import parse_space, whole_space
from lit_rl.experiments.tune.trials import Trials
from lit_rl.settings.common import HELD_OUT
from lit_rl.settings.yaml_text import as_line
from lit_rl.storage.launch import command
from lit_rl.support.files import write_text
from lit_rl.support.messages import UserError, say


def run_search(options: Namespace, flags: list[str], args: list[str]) -> None:
    """``flags`` are those for ``fit``, and ``args`` all that the user typed."""
    out, seed = options.out.expanduser(), options.seed_everything
    _refuse_out(out)
    fixed = {
        flag[8:].partition("=")[0].removeprefix("init_args.")
        for flag in flags
        if flag[:8] == "--model."
    }
    flags = with_the_choice(flags)

    def arguments_for(values: Mapping[str, Any]) -> list[str]:
        return resolve("fit", [*flags, f"--config={as_line({'model': dict(values)})}"])

    request = Request(arguments_for({}), "", [], False)
    known = described(str(named_in(flags)[0])).arguments
    given = parse_space(options.space, known)
    if options.ray:
        sweep_ray.import_ray(options.ray)
    (start,) = checked_variants([request], seed, 1)
    if not start.config["model"]["init_args"].get("eval_episodes"):
        raise UserError("tune compares evaluations, so it needs an algorithm with eval_episodes.")
    if start.config["model"]["init_args"].get("monitor") == HELD_OUT:
        say("With no environment, trials are compared by the held-out log-likelihood.")
        fixed |= {"expectile", "beta"}  # they set the weights in that very figure
    if not (space := whole_space(known, start.config["model"]["init_args"], fixed, given)):
        raise UserError("There is nothing to search. Name an argument with --space KEY=LOW:HIGH.")
    mark = hashlib.sha256(repr((start.config, space, seed)).encode()).hexdigest()[:8]
    folder = start.folder.with_name(f"tune-{start.folder.name}-{mark}")
    jobs = options.jobs or automatic_jobs([start])
    fit = partial(fit_run, max(1, usable_cores() // jobs))
    begin: Callable[[Run], Job] = partial(LocalJob, fit)
    if options.ray:
        begin = partial(sweep_ray.RayJob, options.ray, jobs, fit)
    say(f"Searching {', '.join(space)}, {jobs} at a time, in {folder}.")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (
            FileLock(folder / LOCK, timeout=0),
            sweep_ray.connected(options.ray, jobs) if options.ray else nullcontext(),
            warnings.catch_warnings(
                action="ignore", category=optuna.exceptions.ExperimentalWarning
            ),
        ):
            search = Search(Trials(start, folder, arguments_for), space, seed, jobs, begin)
            finalists = search.run(60 * (options.minutes or math.inf), options.trials or math.inf)
            say("\n".join(describe(finalists, search.study)))
            if search.steps != search.budget:
                say(f"These are scores at {search.steps:,} steps. {out} has {search.budget:,}.")
        out.parent.mkdir(parents=True, exist_ok=True)
        write_text(out, best_config(start, winner_of(finalists)))
    except Timeout:
        raise UserError(f"Another process is running this search, in {folder}.") from None
    except OSError as error:
        raise UserError(f"{error.filename} cannot be written: {error.strerror}.") from error
    except Stopped:
        say(f"Stopped. Go on with: {command('tune', *args)}")
        raise SystemExit(128 + (search.interrupts.received or 0)) from None
    say(f"Wrote {out}. Train with: {command('fit', '--config', str(out))}")


def _refuse_out(out: Path) -> None:
    if out.exists() and not (out.is_file() and out.read_bytes().startswith(HEADING.encode())):
        raise UserError(f"--out {out} is there, and tune did not write it. Name a new file.")
