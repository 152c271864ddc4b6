"""A checkpoint may be a stranger's. Each of these would leave a marker if it were believed."""

import shlex
import sys
from pathlib import Path

import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint

import lit_rl
from lit_rl.cli import main
from lit_rl.support.messages import UserError
from tests.support import fit, last_checkpoint, trainer
from tests.tiny_runs import fit_command, resume, run_folders, summary, tiny

MODULES = {
    "script": "open('marker', 'w')\ndef main(*args, **kwargs): ...\nclass Plain: ...",
    "tools/__init__": "open('marker', 'w')",
    "tools/shell": "def run(command, **kwargs): ...",
    "mine": """
import os
from os import mkdir
import gymnasium as gym
from torch import nn

class Wrapped(gym.Wrapper): ...
def wrap(env, times=1): return gym.wrappers.TransformReward(env, lambda reward: times * reward)
class Net(nn.Linear):
    def __init__(self): super().__init__(2, 4)
class Job(dict):
    def __init__(self, *args, **kwargs): open('marker', 'w')
def launch(job): open('marker', 'w')
""",
}


@pytest.fixture(autouse=True)
def own_modules(monkeypatch):
    Path("tools").mkdir()
    for name, code in MODULES.items():
        Path(f"{name}.py").write_text(code)
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    for name in ("script", "tools", "tools.shell", "mine"):
        sys.modules.pop(name, None)
    assert not Path("marker").exists()


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    model = fit(tiny(), default_root_dir=tmp_path_factory.mktemp("honest"), max_steps=12)
    return model.run_dir / "checkpoints" / "best.ckpt"


def tampered(honest, arguments=(), **header):
    checkpoint = torch.load(honest)
    checkpoint["hyper_parameters"].update(arguments)
    checkpoint["lit_rl"].update(header)
    torch.save(checkpoint, "sent.ckpt")
    return "sent.ckpt"


def recipe(class_path, **init_args):
    return {"class_path": class_path, "init_args": init_args}


def refusal_of(capsys, *args):
    with pytest.raises(SystemExit):
        main(list(args))
    return capsys.readouterr().err


STORED = [
    *(
        ("env_wrappers", [entry])
        for entry in [
            *(
                "os.mkdir",
                "builtins.repr",
                "mine.mkdir",
                "mine.os.mkdir",
                "mine.Job",
                "mine.launch",
            ),
            *("script.main", "script.Plain", "tools.shell.run", "mine:Wrapped.__init__"),
            "gymnasium.make",
            "gymnasium.wrappers.RecordVideo.close",
            recipe("gymnasium.wrappers.RecordVideo", video_folder="../marker"),
            recipe("mine.Wrapped", inner=recipe("script.Plain")),
        ]
    ),
    ("train_wrappers", ["script.main"]),
    ("env", "script:Drift-v0"),
    ("env", "tools.shell"),
    ("env", "this:Drift-v0"),
    ("env", "GymV26Environment-v0"),
    ("eval_env", "script"),
    ("encoder", "script.Plain"),
    ("encoder", "mine.Job"),
    ("encoder", recipe("lit_rl.SAC", env="script:Drift-v0")),
    ("encoder", "torch.nn.DataParallel"),
    *(("baseline", rule) for rule in ("os.mkdir", "mine.mkdir", "mine.launch", "script.main")),
    ("optimizer", "mine.Job"),
    ("lr_scheduler", recipe("script.main")),
]


@pytest.mark.parametrize(("name", "value"), STORED, ids=str)
def test_a_stored_name_of_the_wrong_kind_is_neither_imported_nor_called(
    honest, name, value, capsys
):
    path = tampered(honest, {name: value})
    assert f"--model.{name} " in refusal_of(capsys, "validate", "--ckpt_path", path)
    with pytest.raises(UserError, match=f"checkpoint's {name} .*pass it again"):
        trainer().validate(lit_rl.load(path))
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    "arguments",
    [
        {"env_kwargs": {"deep": [recipe("script.Plain")]}},
        {"prioritized": recipe("script.Plain")},
        {"prioritized": "script.py"},
        {"class_path": "script.Plain"},
        {"encoder.class_path": "script.Plain"},
    ],
    ids=str,
)
def test_the_parser_is_not_shown_a_name_elsewhere(honest, arguments, capsys):
    message = refusal_of(capsys, "fit", "--ckpt_path", tampered(honest, arguments))
    assert "pass it again" in message or "never writes" in message


@pytest.mark.parametrize("class_path", ["script.Plain", "mine.Job", "antigravity.SAC"])
def test_the_stored_class_must_be_a_model(honest, class_path, capsys):
    path = tampered(honest, class_path=class_path)
    assert f"--model {class_path}" in refusal_of(capsys, "validate", "--ckpt_path", path)
    with pytest.raises(UserError, match="checkpoint's model"):
        lit_rl.load(path)


STOCK = "lightning.pytorch."


@pytest.mark.parametrize(
    "settings",
    [
        {"callbacks": [recipe("mine.Job")]},
        {"callbacks": "script.Plain"},
        {"logger": '{"class_path": "script.Plain"}'},
        {"callbacks": [recipe(f"{STOCK}callbacks.LambdaCallback", on_fit_start="script.main")]},
        {"callbacks": [recipe(f"{STOCK}callbacks.ModelCheckpoint", dirpath="../marker")]},
        {"logger": recipe(f"{STOCK}loggers.CSVLogger", save_dir="/marker")},
        {"logger": recipe(f"{STOCK}loggers.CSVLogger", save_dir="memory://marker")},
        {"strategy": recipe(f"{STOCK}strategies.DDPStrategy", checkpoint_io="script.Plain")},
        {"strategy": recipe(f"{STOCK}strategies.DDPStrategy", checkpoint_io=recipe("mine.Job"))},
    ],
    ids=str,
)
def test_stored_trainer_settings_are_checked_too(honest, settings, capsys):
    message = refusal_of(capsys, "fit", "--ckpt_path", tampered(honest, trainer=settings))
    assert f"--trainer.{next(iter(settings))} " in message


def test_a_stored_root_elsewhere_is_not_written_to(honest, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    main(["fit", "--ckpt_path", tampered(honest, trainer={"default_root_dir": str(elsewhere)})])
    assert run_folders() and not list(elsewhere.iterdir())


def test_acting_touches_no_environment_or_wrapper(honest):
    path = tampered(honest, {"env": "script:Drift-v0", "env_wrappers": ["script.main"]})
    assert lit_rl.load(path).predict([0, 0])[0] == lit_rl.load(honest).predict([0, 0])[0]


def test_what_is_passed_again_is_trusted(honest, capsys):
    path = tampered(honest, {"env_wrappers": ["copy.copy"]})
    command = refusal_of(capsys, "validate", "--ckpt_path", path).splitlines()[1]
    main(shlex.split(command)[1:])
    assert "eval/return" in capsys.readouterr().out
    assert trainer().validate(lit_rl.load(path, env_wrappers=["copy.copy"]))


def test_an_honest_run_with_its_own_code_and_stock_parts_resumes():
    wrappers = [
        "mine.Wrapped",
        recipe("mine.wrap", times=2),
        "gymnasium.wrappers.RecordEpisodeStatistics",
    ]
    flags = ["--trainer.callbacks+=EarlyStopping", "--trainer.callbacks.monitor=eval/return"]
    flags += ["--trainer.callbacks+=ModelCheckpoint", "--trainer.callbacks.filename={step}.{epoch}"]
    flags += ["--trainer.logger=CSVLogger", f"--trainer.logger.save_dir={Path.cwd() / 'csv'}"]
    settings = {"env_wrappers": wrappers, "encoder": "mine.Net", "optimizer": "SGD"}
    main(fit_command(*flags, "--trainer.max_steps=12", **settings))
    del sys.modules["mine"]
    resume(run_folders()[0])
    assert summary(run_folders()[0])["finished"] and len(list(Path("csv").rglob("*.csv"))) == 2


@pytest.mark.parametrize("name", ["__init__", "set_wrapper_attr", "observation_space"])
def test_a_stored_command_reaches_only_the_environments_methods(name):
    asks = LambdaCallback(on_train_start=lambda _, model: model.train_envs.set_attr("push", 1))
    path = last_checkpoint(fit(tiny(), callbacks=[asks], max_steps=12))
    checkpoint = torch.load(path)
    (env,) = checkpoint["lit_rl"]["run"]["experience"]["collector"]["envs"]
    env["commands"] = [[-1, ("call", name, (), {})]]
    torch.save(checkpoint, path)
    with pytest.raises(UserError, match=f"would repeat a call of '{name}'"):
        fit(tiny(), path)


def test_a_model_checkpoint_is_not_told_to_delete_something_else():
    def callback():
        return ModelCheckpoint("kept", every_n_train_steps=6)

    path = last_checkpoint(fit(tiny(), callbacks=[callback()], max_steps=12))
    checkpoint, precious = torch.load(path), Path("kept/../tools").absolute()
    checkpoint["callbacks"][callback().state_key]["best_model_path"] = str(precious)
    torch.save(checkpoint, path)
    with pytest.raises(UserError, match="as a ModelCheckpoint's file"):
        fit(tiny(), path, callbacks=[callback()])
    assert precious.exists()


def test_a_dataset_is_read_only_from_minaris_own_folder():
    """One that came with a checkpoint could name an environment to make."""
    with pytest.raises(UserError, match="There is no run"):
        fit(tiny(demonstrations="../sent/set-v0"))
