"""What a sweep's tasks ask of Ray, which a stand-in records. No GPU is used."""

import os
from types import SimpleNamespace

import pytest

from lit_rl.experiments.sweep import ray as sweep_ray


class StandIn:
    def __init__(self, gpus):
        self.gpus = gpus

    def cluster_resources(self):
        return {"CPU": 16.0} | ({"GPU": float(self.gpus)} if self.gpus else {})

    def remote(self, num_gpus, **others):
        self.reserved = num_gpus
        return lambda task: SimpleNamespace(remote=task)


@pytest.mark.parametrize(
    ("address", "gpus", "jobs", "accelerator", "reserved"),
    [
        ("local", 4, 4, None, 1),
        ("local", 4, 2, "gpu", 1),
        ("local", 2, 8, None, 0.25),
        ("local", 2, 5, "cuda", 0.3333),
        ("local", 2, 8, "cpu", 0),
        ("local", 0, 8, None, 0),
        ("head:6379", 8, 100, None, 1),
        ("head:6379", 0, 100, "gpu", 1),
        ("head:6379", 0, 100, None, 0),
        ("head:6379", 8, 100, "cpu", 0),
    ],
)
def test_a_task_reserves_its_share_of_the_gpus_or_sees_none(
    monkeypatch, address, gpus, jobs, accelerator, reserved
):
    ray, seen = StandIn(gpus), []
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")  # as Ray sets it for a task that reserved one
    monkeypatch.setattr(sweep_ray, "import_ray", lambda address: ray)
    monkeypatch.setattr(
        sweep_ray, "train", lambda fit, run: seen.append(os.environ["CUDA_VISIBLE_DEVICES"])
    )
    trainer = {"accelerator": accelerator} if accelerator else {}
    run = SimpleNamespace(config={"model": {"init_args": {}}, "trainer": trainer})
    sweep_ray.RayJob(address, jobs, None, run)
    assert (ray.reserved, seen) == (reserved, ["3" if reserved else ""])
