import os
import re
import shlex
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import torch
import yaml

from lit_rl import SAC
from lit_rl.cli import main
from lit_rl.settings.arguments import arguments_of
from tests.support import fit, public_models, same_weights
from tests.tiny_envs import FAULTY
from tests.tiny_runs import TINY, final_model, fit_command, resume, run_folders, summary, tiny

CLI = Path(__file__).parents[2] / "cli.py"


@pytest.mark.slow
def test_a_normal_run_prints_plain_progress_and_a_summary_and_no_warning():
    flags = "--config sac/swingup --model.total_steps 20 --model.learning_starts 10"
    flags += " --model.max_episode_steps 5 --model.eval_every 0"
    done = subprocess.run(
        [sys.executable, CLI, "fit", *flags.split()],
        capture_output=True,
        text=True,
        env={**os.environ, "CUDA_VISIBLE_DEVICES": ""},
    )
    assert (done.returncode, done.stderr) == (0, "")
    (folder,) = run_folders()
    assert re.fullmatch(
        r"(\d+/20 steps, .*steps/s, .* left\n)+"
        r"Trained 20 steps in \S+\n"
        r"Evaluation return: .*\n"
        r"On the same episodes, random play scores .*\n(This run did not beat .*\n)?"
        rf"Run folder: {folder}\n"
        rf"Evaluate with: \S+ \S*cli.py validate --ckpt_path {folder}/checkpoints/best.ckpt\n",
        done.stdout,
    )


def test_a_run_with_no_evaluation_ends_with_the_score_that_picked_its_best(capsys):
    main(fit_command("--model.eval_episodes", "0", "--model.monitor", "train/return"))
    assert re.search(r"\nBest train/return: -?\d\S* \(step \d+\)\n", capsys.readouterr().out)


def test_the_printed_command_evaluates_the_run_and_leaves_its_records_alone(capsys):
    main(fit_command("--name", "my trial/é", "--trainer.default_root_dir", "my lögs"))
    (folder,) = run_folders("my lögs")
    assert folder.parent.name == "my trial_é"
    files = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    _, *command = shlex.split(capsys.readouterr().out.partition("Evaluate with: ")[2])
    main([*command, "--model.eval_episodes", "3", "--model.render", "gif"])
    output = capsys.readouterr().out
    assert all(f"eval/{name}" in output for name in ("return", "return_std", "length"))
    (video,) = (folder / "videos").iterdir()
    after = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert after.pop(video) and after == files


def test_max_time_limits_one_command_and_the_run_resumes_without_a_warning():
    one_round = ["--trainer.max_time", "{microseconds: 1}"]
    main(fit_command(*one_round))
    (folder,) = run_folders()
    resume(folder, *one_round)
    assert summary(folder)["steps"] == 2
    with warnings.catch_warnings(record=True) as caught:
        resume(folder)
    assert summary(folder)["finished"] and not [str(warning.message) for warning in caught]


def test_a_moved_run_validates_and_resumes_where_it_now_is(capsys):
    main(fit_command("--trainer.max_steps", 15, "--trainer.default_root_dir", "old"))
    folder = shutil.move(run_folders("old")[0], Path("moved"))
    shutil.rmtree("old")
    main(["validate", "--ckpt_path", "moved/checkpoints/best.ckpt"])
    assert "eval/return" in capsys.readouterr().out
    resume(folder)
    assert summary(folder)["finished"] and os.listdir() == ["moved"]


def test_config_yaml_repeats_a_run_whose_seed_was_left_to_chance():
    for _ in range(2):
        main(fit_command("--seed_everything", "true", "--trainer.precision", "bf16-mixed"))
    main(["fit", "--config", str(run_folders()[0] / "config.yaml")])
    first, other, repeated = map(final_model, run_folders())
    assert same_weights(first, repeated) and not same_weights(first, other)


def test_config_yaml_repeats_a_run_made_in_python():
    torch.rand(3)  # the model is then not the first thing made after seeding
    model = fit(SAC(**TINY))
    main(["fit", "--config", str(model.run_dir / "config.yaml"), "--trainer.accelerator=cpu"])
    assert same_weights(final_model(run_folders()[1]), model)


def test_callbacks_and_loggers_from_a_config_work_and_are_kept_on_resume():
    logger = "{class_path: CSVLogger, init_args: {save_dir: theirs}}"
    callback = "{class_path: LearningRateMonitor, init_args: {logging_interval: epoch}}"
    flags = ["--trainer.logger", logger, "--trainer.callbacks+", callback]
    main(fit_command(*flags, "--trainer.max_steps", 15))
    resume(run_folders()[0])
    first, second = sorted(Path("theirs").rglob("metrics.csv"))
    assert all("lr-Adam" in path.read_text() for path in (first, second))


def printed_config(capsys, *flags):
    with pytest.raises(SystemExit, match="0"):
        main(["fit", *flags, "--print_config"])
    return yaml.safe_load(capsys.readouterr().out)


def test_numbers_mean_the_same_in_a_file_and_in_flags_and_the_last_one_wins(capsys):
    numbers = {"total_steps": "1e6", "buffer_size": "1_000_000", "eval_every": "1.0e+6"}
    numbers |= {"actor_lr": "3e-4", "hidden_sizes": "[1e2, 64]", "lr_decay": "1.0"}
    Path("a.yaml").write_text("model:\n  class_path: SAC\n  init_args: {gamma: 0.1, tau: 0.1}")
    Path("b.yaml").write_text("model:\n" + "".join(f"  {k}: {v}\n" for k, v in numbers.items()))
    flags = [f"--model.{name}={text}" for name, text in numbers.items()]
    for given in (["--config", "b.yaml"], flags):
        config = printed_config(capsys, "--config", "a.yaml", *given, "--model.tau", "0.2")
        arguments = config["model"]["init_args"]
        found = [arguments[name] for name in (*numbers, "gamma", "tau")]
        assert found == [10**6, 10**6, 10**6, 3e-4, [100, 64], 1, 0.1, 0.2]


def test_what_print_config_prints_can_be_run(capsys):
    Path("full.yaml").write_text(yaml.safe_dump(printed_config(capsys, *fit_command()[1:])))
    main(["fit", "--config", "full.yaml"])
    assert same_weights(final_model(run_folders()[0]), fit(tiny()))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["fti"], "Did you mean fit"),
        (["fit"], "--config FILE"),
        (["fit", "--model", "SAK"], "Did you mean SAC"),
        (["fit", "--model", "sac"], "Name an environment"),
        (["fit", "--config", "{model: {gamma: 0.9}}"], "model.class_path"),
        (["fit", "--config", "sac/pendulom"], "Did you mean sac/pendulum"),
        (["validate", "--ckpt_path", "none.ckpt"], "none.ckpt does not exist"),
        (fit_command(gama=0.9), "Did you mean gamma"),
        (fit_command("--gamma", 0.9), "Did you mean model.gamma"),
        (fit_command("--trainer.max_stpes", 5), "Did you mean max_steps"),
        (
            fit_command("--model.total_steps", 2.5),
            "total_steps must be a whole number of at least 1, not 2.5",
        ),
        (fit_command("--model.hidden_sizes", "64,64"), "hidden_sizes must list one or more widths"),
        (fit_command("--model.hidden_sizes", 64, 64), "'[64, 64]'"),
        (fit_command("--model.hidden_sizes", "[2.5]"), "hidden_sizes"),
        (fit_command("--model.lr_scheduler.step_size", 2), "Add --model.lr_scheduler NAME"),
        (fit_command("--model.optimizer", "AdamV"), "Did you mean Adam"),
        (fit_command("--model.optimizer.decay", 1), "decay"),
        (fit_command("--model.gamma"), "needs a value"),
        (fit_command("--seed_everything", -1), "seed_everything must be"),
        (fit_command(gamma=1.5), "gamma must be a number from 0 to 1"),
        (fit_command(env="LunarLander-v2"), "LunarLander-v3"),
        (fit_command("--trainer.precision", "8"), "bf16-mixed"),
        (fit_command("--trainer.accelerator", "abacus"), "abacus"),
        (fit_command("--trainer.devices", 2, ere=True), "With ere each rank"),
        (fit_command("--trainer.gradient_clip_val", 1), "gradient_clip_val"),
        (fit_command(env=FAULTY, env_kwargs={"fault": "shape", "at": 1}), "(5,)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_is_a_few_lines_with_the_fix_and_leaves_no_folder(args, message, capsys):
    with pytest.raises(SystemExit, match="1"):
        main(args)
    error = capsys.readouterr().err
    assert message in error and len(error.splitlines()) <= 3, error
    assert not os.listdir()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_asking_for_a_gpu_that_is_not_there_is_refused(capsys):
    with pytest.raises(SystemExit, match="1"):
        main(fit_command("--trainer.accelerator", "gpu"))
    assert "gpu" in capsys.readouterr().err


def test_help_explains_every_argument_of_every_public_model(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["fit", "--help"])
    overview = capsys.readouterr().out
    assert "--trainer.max_time" in overview
    for name, cls in public_models().items():
        with pytest.raises(SystemExit, match="0"):
            main(["fit", "--model.help", name])
        texts = dict(re.findall(r"^  --model\.(\S+)\n +(.*)", capsys.readouterr().out, re.M))
        assert texts.keys() >= arguments_of(cls).keys()
        assert [flag for flag, text in texts.items() if text.startswith("(default")] == [], name
        assert all(f"--model.{flag}\n" in overview for flag in texts)


def test_best_is_found_by_the_settings_also_when_it_is_watched_differently(capsys):
    settings = fit_command("--seed_everything=true")[1:]
    main(["fit", *settings])
    main(["validate", *settings, "--ckpt_path=best", "--model.eval_max_steps=2"])
    assert "cap of 2 steps" in capsys.readouterr().out
    with pytest.raises(SystemExit) as refusal:
        main(["validate", *settings, "--ckpt_path=best", "--model.gamma=0.5"])
    assert "no run with these settings" in f"{refusal.value}{capsys.readouterr().err}"
