"""A sweep's runs as Ray tasks."""

import logging
import math
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from urllib.parse import urlsplit

import torch

from lit_rl.experiments.sweep.folders import Run
from lit_rl.experiments.sweep.processes import Child, kill_orphans
from lit_rl.experiments.sweep.run import Fit, Outcome, State, describe_exit, train
from lit_rl.support.messages import UserError, first_line, import_extra, type_and_last_line

LOCAL = "local"
RETRIES = 3
CONNECT_SECONDS = 10
PARTS_OF_A_GPU = 10_000  # Ray counts no finer
LOCAL_ENVIRONMENT = {
    # Ray then takes the loopback address, and does not look for a route to a public one.
    # It reads this when it is imported, and on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
}


def import_ray(address: str) -> Any:
    if address == LOCAL:
        os.environ.update(LOCAL_ENVIRONMENT)
        os.environ.setdefault("RAY_worker_niceness", "0")  # at 15, a busy machine starves runs
    return import_extra("ray", "ray", "sweep --ray")


@contextmanager
def connected(address: str, jobs: int) -> Iterator[None]:
    ray = import_ray(address)
    quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
    with ExitStack() as cleanup:
        if address == LOCAL:
            # After kill -9 of the sweep, Ray's agents would stay behind.
            cleanup.callback(Child(kill_orphans).kill)
            cleanup.callback(ray.shutdown)
            _start_local(ray, jobs, quiet)
        else:
            cleanup.callback(ray.shutdown)
            _join(ray, address, quiet)
        yield


def _join(ray: Any, address: str, quiet: dict[str, Any]) -> None:
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        if url.port:  # Ray itself would keep trying for minutes
            socket.create_connection((url.hostname, url.port), CONNECT_SECONDS).close()
        ray.init(address, **quiet)
    except (OSError, RuntimeError, ValueError) as error:
        raise UserError(
            f"--ray {address} reaches no cluster ({first_line(error)}). "
            "Give the address that `ray start` printed, or local."
        ) from error


def _start_local(ray: Any, jobs: int, quiet: dict[str, Any]) -> None:
    # Without a dashboard, the API server is left with one module: usage statistics. Even when
    # those are off it probes the clouds' metadata addresses, and no setting keeps it from starting.
    node = ray._private.node.Node
    original, node.start_api_server = node.start_api_server, lambda *args, **kwargs: None
    try:
        ray.init(
            LOCAL,
            num_cpus=jobs,
            resources={"TPU": 0},  # describing a TPU also takes a metadata request
            include_dashboard=False,
            object_store_memory=100 * 2**20,  # runs share files, not objects
            **quiet,
        )
    finally:
        node.start_api_server = original


class RayJob:
    def __init__(self, address: str, jobs: int, fit: Fit, run: Run) -> None:
        self._ray, self._cancelled = import_ray(address), False
        gpus = int(self._ray.cluster_resources().get("GPU", 0))
        if address == LOCAL:
            needs = _local_needs(run.config, gpus, jobs)
        else:
            needs = _cluster_needs(run.config, gpus)
        # A new process for each run, so that none depends on what ran before it.
        task = self._ray.remote(max_calls=1, max_retries=RETRIES, **needs)(_task)
        like_ours = os.getcwd(), sys.path, torch.get_num_threads()
        self._reference = task.remote(fit, run, bool(needs["num_gpus"]), *like_ours)

    def outcome(self) -> Outcome | None:
        if not self._ray.wait([self._reference], timeout=0)[0]:
            return None
        errors = self._ray.exceptions
        try:
            outcome: Outcome = self._ray.get(self._reference)
        except errors.WorkerCrashedError:
            return Outcome(State.LOST, f"Its Ray worker died, in each of {RETRIES + 1} attempts.")
        except errors.RayError as error:
            return Outcome(State.LOST, type_and_last_line(getattr(error, "cause", None) or error))
        return outcome

    def stop(self) -> None:
        if not self._cancelled:  # it arrives as Ctrl-C, and a second one would skip the save
            self._cancelled = True
            self._ray.cancel(self._reference)

    def kill(self) -> None:
        self._ray.cancel(self._reference, force=True)


def _local_needs(config: dict[str, Any], gpus: int, jobs: int) -> dict[str, float]:
    """The instance has one CPU for each of ``jobs``, which share out its GPUs."""
    if not gpus or _accelerator(config) not in ("auto", "gpu", "cuda"):
        return {"num_cpus": 1, "num_gpus": 0}
    parts = max(1, PARTS_OF_A_GPU // math.ceil(jobs / gpus))
    return {"num_cpus": 1, "num_gpus": parts / PARTS_OF_A_GPU}


def _cluster_needs(config: dict[str, Any], gpus: int) -> dict[str, float]:
    arguments, accelerator = config["model"]["init_args"], _accelerator(config)
    return {
        "num_cpus": max(arguments.get("num_threads") or 1, arguments.get("num_workers", 0)),
        "num_gpus": int(accelerator in ("gpu", "cuda") or (accelerator == "auto" and gpus > 0)),
    }


def _accelerator(config: dict[str, Any]) -> Any:
    return config.get("trainer", {}).get("accelerator", "auto")


def _task(
    fit: Fit, run: Run, has_gpu: bool, cwd: str, python_path: list[str], threads: int
) -> Outcome:
    """Make the worker like the sweep's own process, where relative paths and imports work."""
    if not has_gpu:  # Ray shows such a task every GPU, and each would take the first
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if os.path.isdir(cwd):
        os.chdir(cwd)
    sys.path += [entry for entry in python_path if entry not in sys.path]
    torch.set_num_threads(threads)
    outcome = train(fit, run)
    if outcome == Outcome(State.LOST, describe_exit(-signal.SIGTERM)):
        os._exit(1)  # its node is going away and the run is saved: have Ray retry it
    return outcome
