"""Real sweeps of tiny runs, each in a process of its own as from a shell."""

import csv
import json
import multiprocessing
import os
import shlex
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import gymnasium as gym
import psutil
import pytest
import torch
import yaml

from lit_rl.cli import main, sweep_runs
from lit_rl.cli.sweep import _requests
from lit_rl.experiments.sweep import processes
from lit_rl.experiments.sweep.plan import parse_grid
from lit_rl.experiments.sweep.scheduler import usable_cores
from tests.support import same_weights
from tests.tiny_envs import EPISODE_LENGTH, FAULTY, Drift
from tests.tiny_runs import TINY, final_model, metric_rows, run_folders, summary

GATE = Path("gate.json")
GATED = "tests.experiments.test_sweep:Gated-v0"
RUN = {**TINY, "env": GATED, "total_steps": 64, "eval_every": 16, "updates_per_step": 0.25}
PATIENCE_SECONDS = 180


class Gated(Drift):
    """Stands still from a chosen step, so that a test can catch it there."""

    steps, was_signalled = 0, False

    def step(self, action):
        self.steps += 1
        with suppress(FileNotFoundError):
            at, until = json.loads(GATE.read_text())
            if self.steps >= at and not self.was_signalled:
                if until == "signalled":
                    self.overhear(signal.SIGINT), self.overhear(signal.SIGTERM)
                Path(f"at-gate-{os.getpid()}-{torch.get_num_threads()}").touch()
                wait_until(lambda: until == "noted" or self.was_signalled or not GATE.exists())
        return super().step(action)

    def overhear(self, number):
        def hear(*args):
            self.was_signalled = True
            handler(*args)

        handler = signal.signal(number, hear)


gym.register("Gated-v0", Gated, max_episode_steps=EPISODE_LENGTH)


def close_gate(at=40, until="opened"):
    """Until the file is gone, or else until the run is ``signalled``, or only ``noted`` there."""
    GATE.write_text(json.dumps([at, until]))


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def at_gate(number):
    """The ids of the processes there, once there are this many."""
    wait_until(lambda: len(list(Path().glob("at-gate-*"))) >= number)
    return [int(path.name.split("-")[2]) for path in Path().glob("at-gate-*")]


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def config(algorithm="SAC", **arguments):
    model = {"class_path": algorithm, "init_args": {**RUN, **arguments}}
    return json.dumps({"model": model, "trainer": {"accelerator": "cpu"}})


class Command:
    def __init__(self, *args, prepare=None):
        descriptor, self._output = tempfile.mkstemp(".txt", dir=".")
        os.close(descriptor)
        # Autograd cannot fork once it has seen a GPU.
        forks = sys.platform == "linux" and not torch.cuda.is_available()
        context = multiprocessing.get_context("fork" if forks else "spawn")
        self.process = context.Process(
            target=_main, args=([str(arg) for arg in args], self._output, prepare)
        )
        self.process.start()

    @property
    def output(self):
        return Path(self._output).read_text()

    def wait(self, status=0):
        wait_until(lambda: self.process.exitcode is not None)
        assert self.process.exitcode == status, self.output
        return self.output

    def kill_with_its_runs(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.wait(-signal.SIGKILL)


def _main(args, output, prepare):
    os.setsid()  # so that its group can be signalled, as a terminal does
    sys.stdout = sys.stderr = open(output, "w", buffering=1)  # noqa: SIM115
    if prepare:
        prepare()
    main(args)


def sweep(*flags, seeds="1-2", prepare=None, **arguments):
    given = ["--config", config(**arguments), "--seeds", seeds, "--jobs", 2]
    return Command("sweep", *given, *flags, prepare=prepare)


def printed(output, label):
    (line,) = (line for line in output.splitlines() if line.startswith(label))
    words = shlex.split(line.removeprefix(label))
    return words[min(words.index(word) for word in ("sweep", "report") if word in words) :]


def contents(folders):
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return {path: path.read_bytes() for path in files}


@pytest.fixture(autouse=True)
def nothing_left_running():
    yield
    for child in multiprocessing.active_children():
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def fits(tmp_path_factory):
    """The folders of plain ``fit`` with seeds 1, 2 and 3."""
    root = tmp_path_factory.mktemp("fits")
    flags = ["--config", config(), f"--trainer.default_root_dir={root}"]
    for seed in (1, 2, 3):
        main(["fit", *flags, f"--seed_everything={seed}"])
    return run_folders(root)


def assert_same_runs(folders, others):
    for folder, other in zip(folders, others, strict=True):
        assert summary(folder)["finished"]
        assert same_weights(final_model(folder), final_model(other))
        assert metric_rows(folder) == metric_rows(other)


@pytest.mark.slow
def test_a_run_in_a_sweep_is_the_same_fit_bit_for_bit_with_or_without_workers(fits):
    output = sweep("--grid", "model.num_workers=0,1").wait()
    folders = run_folders()
    assert_same_runs(folders, 2 * fits[:2])
    assert not same_weights(*map(final_model, folders[:2]))
    assert "Trained 64 steps" in (folders[0] / "output.log").read_text()
    assert "Trained" not in output and "\r" not in output
    variants = [str(folder.parent) for folder in folders[::2]]
    assert printed(output, "Compare with: ") == ["report", *variants, "--out", "logs/report"]


@pytest.mark.slow
def test_a_sweep_killed_halfway_and_run_again_ends_as_one_left_alone(fits):
    sweep(seeds="1").wait()
    finished = contents(run_folders())
    close_gate()
    killed = sweep("--jobs", 1, seeds="1-3")
    at_gate(1)
    killed.kill_with_its_runs()
    GATE.unlink()
    first, halfway, waiting = run_folders()
    assert summary(halfway)["steps"] == 32 and not (waiting / "metrics.csv").exists()
    assert "1 finished before, 2 to train" in sweep(seeds="1-3").wait()
    assert_same_runs(run_folders(), fits)
    assert contents([first]) == finished
    assert "Resuming from step 32" in (halfway / "output.log").read_text()


def test_a_run_killed_before_its_first_checkpoint_starts_again_in_its_folder(fits):
    close_gate(at=3)
    killed = sweep(seeds="1")
    at_gate(1)
    killed.kill_with_its_runs()
    GATE.unlink()
    assert not list(Path("logs").rglob("last.ckpt"))
    sweep(seeds="1").wait()
    assert_same_runs(run_folders(), fits[:1])
    assert len(list(Path("logs").rglob("events.*"))) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)],
    ids=["Ctrl-C", "SIGTERM"],
)
def test_a_signal_lets_the_runs_save_and_the_printed_command_goes_on(fits, send, number):
    close_gate(until="signalled")
    stopped = sweep(seeds="1-3")
    at_gate(2)
    send(stopped.process.pid, number)
    output = stopped.wait(128 + number)
    assert "failed" not in output and "Traceback" not in output
    *under_way, waiting = run_folders()
    assert all(40 <= summary(folder)["steps"] < 64 for folder in under_way)
    assert not (waiting / "metrics.csv").exists()
    GATE.unlink()
    Command(*printed(output, "Go on with: ")).wait()
    assert_same_runs(run_folders(), fits)


def with_time_to_save():
    processes.SECONDS_TO_SAVE = PATIENCE_SECONDS


@pytest.mark.slow
def test_kill_9_of_the_sweep_alone_leaves_no_orphan():
    close_gate(until="noted")
    killed = sweep(num_workers=1, total_steps=10**6, eval_every=0, prepare=with_time_to_save)
    at_gate(2)
    family = psutil.Process(killed.process.pid).children(recursive=True)
    assert len(family) >= 4
    killed.process.kill()
    wait_until(lambda: all(map(is_gone, family)))
    assert all(summary(folder)["steps"] >= 40 for folder in run_folders())


def as_on_windows():
    processes.process_context = lambda: multiprocessing.get_context("spawn")
    processes.TERMINATE_IS_A_SIGNAL = False
    multiprocessing.process.BaseProcess.terminate = multiprocessing.process.BaseProcess.kill


@pytest.mark.slow
def test_spawned_runs_save_without_being_sent_a_signal_and_end_as_forked_ones(fits):
    close_gate(until="signalled")
    stopped = sweep(seeds="1", prepare=as_on_windows)
    at_gate(1)
    os.kill(stopped.process.pid, signal.SIGINT)
    assert "failed" not in stopped.wait(128 + signal.SIGINT)
    assert 40 <= summary(run_folders()[0])["steps"] < 64
    GATE.unlink()
    sweep(seeds="1", prepare=as_on_windows).wait()
    assert_same_runs(run_folders(), fits[:1])


def test_equal_sweeps_started_together_train_each_run_once_and_a_fit_has_its_own_folder(fits):
    close_gate()
    sweeps = [sweep("--name", "same") for _ in range(2)]
    fit = Command("fit", "--config", config(), "--name", "same", "--seed_everything", 1)
    wait_until(lambda: any("Waiting" in each.output for each in sweeps))
    assert len(at_gate(3)) == 3
    GATE.unlink()
    for command in (*sweeps, fit):
        command.wait()
    swept = [folder for folder in run_folders() if (folder / "output.log").exists()]
    assert_same_runs(swept, fits[:2])
    assert_same_runs(set(run_folders()) - set(swept), fits[:1])
    assert [(folder / "output.log").read_text().count("Trained") for folder in swept] == [1, 1]


@pytest.mark.slow
def test_failed_runs_stop_no_other_and_the_last_lines_say_which_and_why():
    grid = "model.env_kwargs={fault: raise, at: 40},{fault: die, at: 40},{fault: reward, at: 40},{}"
    output = sweep("--grid", grid, seeds="1", env=FAULTY).wait(1)
    died, raised, infinite, healthy = run_folders()
    assert summary(healthy)["finished"] and "Traceback" not in output
    reasons = dict(line.strip().split(" (seed 1): ") for line in output.splitlines()[-3:])
    assert reasons[str(raised)] == "ZeroDivisionError: the simulator broke"
    assert "status 3" in reasons[str(died)] and "reward" in reasons[str(infinite)]
    assert "Traceback" in (raised / "output.log").read_text()


@pytest.mark.slow
def test_runs_are_extended_or_added_but_never_taken_for_other_settings():
    def sweep_file(*flags, **arguments):
        Path("task.yaml").write_text(config(**{"total_steps": 16, **arguments}))
        return Command("sweep", "--config", "task.yaml", "--seeds", 1, *flags).wait()

    sweep_file()
    sweep_file(total_steps=24)
    (first,) = run_folders()
    assert first.parent.name == "SAC-task" and summary(first)["steps"] == 24
    assert "Resuming from step 16" in (first / "output.log").read_text()
    before = contents([first])
    assert "1 finished before, 1 to train" in sweep_file("--grid=model.n_step=1,2", total_steps=24)
    edited = sweep_file(total_steps=24, gamma=0.5)
    assert printed(edited, "Compare with: ")[1:-2] == [str(first.parent / "version_1")]
    sweep_file()  # a longer run is no result for a shorter budget
    assert len(run_folders()) == 4 and contents([first]) == before


def test_several_configs_are_variants_and_odd_names_stay_inside_the_log_root():
    Path("my é.yaml").write_text(config(total_steps=8))
    flags = ["--config", "my é.yaml", "--config", "ddpg/pendulum", "--model.total_steps", 8]
    flags += ["--model.max_episode_steps", 2, "--trainer.default_root_dir", "my lögs"]
    output = Command("sweep", *flags, "--seeds", 0, "--name", "../../up $HOME").wait()
    folders = run_folders("my lögs")
    assert [type(final_model(folder)).__name__ for folder in folders] == ["DDPG", "SAC"]
    assert folders[1].parent.name == ".._.._up $HOME-my é"
    assert set(printed(output, "Compare with: ")[1:-2]) == {str(f.parent) for f in folders}


@pytest.mark.slow
def test_a_run_that_a_callback_ended_is_complete_but_one_out_of_time_goes_on():
    arguments = {"monitor": "eval/return", "min_delta": 1000, "patience": 1}
    early = json.dumps({"class_path": "EarlyStopping", "init_args": arguments})
    sweep("--trainer.callbacks+", early, "--name", "early", seeds="1").wait()
    again = sweep("--trainer.callbacks+", early, "--name", "early", seeds="1").wait()
    assert "0 to train" in again and summary(run_folders()[0])["steps"] < 64
    assert "Go on with" in sweep("--trainer.max_time", "{microseconds: 1}", seeds="1").wait()
    sweep(seeds="1").wait()
    assert [summary(folder)["finished"] for folder in run_folders()] == [True, False]


def test_the_printed_report_works_for_runs_that_a_target_or_a_limit_ended():
    target = {"monitor": "eval/return", "mode": "max", "stopping_threshold": -1e9}
    flags = [
        "--trainer.callbacks+",
        json.dumps({"class_path": "EarlyStopping", "init_args": target}),
    ]
    flags += ["--grid=trainer.max_steps=4,-1", "--trainer.max_time={hours: 1}"]
    output = sweep(*flags, "--trainer.default_root_dir=-logs", seeds="1").wait()
    assert "Go on with" not in output
    main(printed(output, "Compare with: "))
    with open("-logs/report/runs.csv") as file:
        rows = list(csv.DictReader(file))
    assert [(row["steps"], row["status"]) for row in rows] == [("4", "scored"), ("16", "scored")]


def test_quoted_text_in_a_grid_stays_text():
    grid = parse_grid(
        ["""model.env_kwargs.fault=7,'007',"1e3",'no','a,b',"it's",''""", "name='1.0'"]
    )
    cli = sweep_runs._Unstarted()
    models = [cli.build(one.args, 0).model for one in _requests([config(env=FAULTY)], grid, [])]
    given = [model.hparams["env_kwargs"]["fault"] for model in models]
    assert given == [7, "007", "1e3", "no", "a,b", "it's", ""]
    assert {model.launch.name for model in models} == {"1.0"}


def test_no_report_is_offered_for_runs_without_a_score():
    output = sweep("--trainer.limit_val_batches=0", seeds="1", total_steps=4).wait()
    assert "1 of 1 run finished" in output and "Compare with" not in output


def with_a_line_for_each_variant():
    sweep_runs.VARIANTS_FOR_A_PROCESS, sweep_runs.SECONDS_BETWEEN_LINES = 2, 0


def test_many_variants_are_checked_side_by_side_aloud_and_each_with_its_own_settings():
    grid = "--grid=model.prioritized={alpha: 0.5},false,{beta: 0.5},{alpha: 0.50}"
    output = sweep(grid, seeds="1", total_steps=2, prepare=with_a_line_for_each_variant).wait()
    assert output.startswith("Checking 4 variants.") and "Checked 3 of 4" in output
    assert output.count("is left out") == 1 and "3 of 3 runs finished" in output
    plain, alpha, beta = (final_model(folder).hparams["prioritized"] for folder in run_folders())
    assert not plain and alpha["alpha"] == beta["beta"] == 0.5 != beta.get("alpha")


def use_every_core():
    torch.set_num_threads(usable_cores())


@pytest.mark.slow
@pytest.mark.skipif(usable_cores() < 2, reason="there is one core")
@pytest.mark.parametrize("num_threads", [None, 2])
def test_jobs_share_the_cores_unless_num_threads_is_given(num_threads):
    close_gate(until="noted")
    large = {
        "hidden_sizes": [256, 256],
        "batch_size": 256,
        "total_steps": 40,
        "learning_starts": 40,
    }
    sweep(prepare=use_every_core, num_threads=num_threads, **large).wait()
    threads = {int(path.name.split("-")[3]) for path in Path().glob("at-gate-*")}
    assert threads == {num_threads or min(usable_cores() // 2, 8)}
    saved = yaml.safe_load((run_folders()[0] / "config.yaml").read_text())
    assert saved["model"]["init_args"]["num_threads"] == num_threads


def without_ray():
    sys.modules["ray"] = None


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--grid model.gamma=0.9,1.5", "gamma=1.5: gamma must be a number from 0 to 1"),
        ("--grid model.n_stpe=1,3", "Did you mean n_step"),
        ("--grid model.env=Pendulum-v1,CartPole-v1", "PPO"),
        ("--grid model.buffer_size=1e4,1e13 --model.total_steps 1e13", "GB of memory"),
        ("--config sac/pendulom", "Did you mean sac/pendulum"),
        ("--seed_everything 1", "--seeds"),
        ("--ckpt_path last.ckpt", "same command again"),
        ("--seeds 1-5000 --grid model.n_step=1,2,3", "the limit is 10,000"),
        ("--jobs 0", "--jobs must be"),
        ("--jobs many", "--jobs"),
        ("--trainer.devices 2", "one device"),
        ("--trainer.fast_dev_run true", "fast_dev_run"),
        ("--trainer.gradient_clip_val 1", "gradient_clip_val"),
        ("--ray local", "'ray' extra"),
    ],
)
def test_a_refusal_of_any_variant_comes_before_any_run(flags, message):
    output = sweep(*flags.split(), prepare=without_ray).wait(1)
    assert message in output and len(output.splitlines()) <= 3, output
    assert not [path for path in Path().iterdir() if path.is_dir()]


def test_help_explains_the_flags(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["sweep", "--help"])
    output = capsys.readouterr().out
    assert all(f"--{flag} " in output for flag in ("config", "seeds", "grid", "jobs", "ray"))
