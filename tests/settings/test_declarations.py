"""An argument is declared once, and all else about it follows."""

import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from lightning import Trainer

import lit_rl
from lit_rl import PPO, SAC
from lit_rl.algorithms.catalog import SETTINGS_BY_NAME
from lit_rl.algorithms.sac.settings import SACSettings
from lit_rl.cli import main
from lit_rl.cli.trainer_arguments import trainer_arguments
from lit_rl.settings.arguments import arguments_of, defaults_of, settings_class_of, takes
from lit_rl.settings.declaration import Code, Role, inherited, setting, settings
from lit_rl.storage.identity import identity
from lit_rl.support.messages import UserError
from tests.support import fit, last_checkpoint, public_models, seeded

TINY = {"env": "Pendulum-v1", "hidden_sizes": [4], "total_steps": 8, "eval_episodes": 0}


@settings
class WindySettings(SACSettings):
    """SAC in a wind."""

    gusts: int = setting(2, "Gusts in each episode.", at_most=9, role=Role.TASK)
    vane: str | None = setting(None, "A module that reads the wind.", names=Code.ENCODER)
    gamma: float = inherited(0.5)


class Windy(SAC):
    @takes(WindySettings)
    def __init__(self, **arguments):
        super().__init__(**arguments)


def printed_config(capsys, *flags):
    with pytest.raises(SystemExit, match="0"):
        main(["fit", *flags])
    return yaml.safe_load(capsys.readouterr().out)["model"]["init_args"]


def test_a_declaration_gives_a_flag_its_help_and_its_default(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["fit", "--model.help", f"{__name__}.Windy"])
    shown = capsys.readouterr().out
    assert "--model.gusts\n      Gusts in each episode. At most 9. (default: 2)" in shown
    config = printed_config(
        capsys, f"--model={__name__}.Windy", "--model.gusts=3", "--print_config"
    )
    assert (config["gusts"], config["gamma"], config["tau"]) == (3, 0.5, 0.005)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"gusts": 0}, "gusts must be a whole number of at least 1, not 0"),
        ({"gusts": 2.5}, "gusts must be a whole number"),
        ({"gusts": 10}, "gusts may be at most 9, not 10"),
        ({"gamma": True}, "gamma must be a number from 0 to 1, not True. The discount"),
        ({"gamma": 2}, "gamma must be a number from 0 to 1"),
        ({"gamma": float("inf")}, "gamma must be a finite number"),
        ({"gust": 1}, "Did you mean gusts?"),
    ],
)
def test_a_declaration_gives_its_checks(given, words):
    with pytest.raises(UserError, match=words):
        Windy(**TINY, **given)


def test_a_declaration_says_what_a_resume_does_and_what_a_checkpoint_may_name(capsys):
    first = fit(seeded(Windy, **TINY, gusts=3e0))
    assert repr(first.hparams.gusts) == "3"
    path = last_checkpoint(first)
    second = fit(seeded(Windy, **TINY | {"total_steps": 12}, gusts=4), path)
    assert "gusts changed, so this is another task" in capsys.readouterr().out
    assert second.run_dir != first.run_dir

    path = last_checkpoint(fit(seeded(Windy, **TINY, vane="os.system")))
    with pytest.raises(SystemExit):
        main(["validate", f"--ckpt_path={path}", f"--model={__name__}.Windy"])
    assert "The checkpoint's vane names os.system" in capsys.readouterr().err


def test_the_catalog_holds_each_public_model_with_its_settings():
    models = {name: getattr(lit_rl, name) for name in lit_rl.__all__}
    trainable = {
        name: settings_class_of(cls)
        for name, cls in models.items()
        if hasattr(cls, "training_step") and not inspect.isabstract(cls)
    }
    assert trainable == SETTINGS_BY_NAME


def test_a_class_shows_all_its_arguments():
    for cls in public_models().values():
        assert list(inspect.signature(cls).parameters) == list(arguments_of(cls))
    assert inspect.signature(PPO).parameters["batch_size"].default == 2048
    assert "clip_range: An action's probability ratio" in PPO.__init__.__doc__


def test_the_trainers_arguments_are_read_as_importing_it_would_show_them():
    real = {name: one.default for name, one in inspect.signature(Trainer).parameters.items()}
    assert {name: one.default for name, one in trainer_arguments().items()} == real


def test_help_imports_neither_torch_nor_pydantic():
    code = (
        "import sys, atexit; from lit_rl.cli import main;"
        "atexit.register(lambda: print({'torch', 'pydantic'} & {*sys.modules}));"
        "main(['fit', '-h'])"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.endswith("\nset()\n")


def test_flags_add_to_an_extension_and_a_list_and_leave_text_as_text(capsys):
    config = printed_config(
        capsys,
        *("--model=SAC", "--model.ere={eta: 0.9}", "--model.ere={horizon: 5}"),
        *("--model.hidden_sizes+=8", "--model.init_from=007", "--model.gamma=0.99"),
        "--print_config=skip_default",
    )
    assert config == {
        "ere": {"eta": 0.9, "horizon": 5, "min_window": 2500, "max_wait": 1000},
        "hidden_sizes": [256, 256, 8],
        "init_from": "007",
    }


def test_a_new_argument_or_setting_at_its_default_changes_no_identity():
    def of(**arguments):
        return identity({"model": {"init_args": arguments}}, defaults_of(arguments_of(SAC)))

    assert of(ere={"eta": 0.9}) == of(ere={"eta": 0.9, "horizon": 500}, activation="relu")
    assert of(ere={"eta": 0.9}) != of(ere={"eta": 0.8}) and of(ere={"horizon": 500}) != of()


def test_print_config_checks_values_and_completes_an_extension(capsys):
    flags = "--model=SAC", "--model.total_steps=1e4", "--model.prioritized.alpha=0.7"
    keys = "--model.log_info_keys=a", "--model.log_info_keys+=b"
    config = printed_config(capsys, *flags, *keys, "--print_config")
    assert repr(config["total_steps"]) == "10000" and config["log_info_keys"] == ["a", "b"]
    assert config["prioritized"] == {"alpha": 0.7, "beta": 0.4, "epsilon": 1e-6}
    with pytest.raises(SystemExit, match="1"):
        main(["fit", "--model=SAC", "--model.total_steps=many", "--print_config"])


def test_pythons_usual_truth_values_will_do():
    given = {"normalize_obs": 1, "layer_norm": None, "compile": 0, "checkpoint_every": False}
    model = SAC(**TINY, **given, ere=np.True_)
    assert repr([model.hparams[name] for name in given]) == "[True, False, False, 0]"
    assert repr(model.ere).startswith("ERE(eta=0.996")


class OneRate(SAC):
    def __init__(self, lr: float = 1e-3, label: str = "", more: dict | None = None, **kwargs):
        kwargs.setdefault("gamma", 0.5)
        super().__init__(actor_lr=lr, critic_lr=lr, **kwargs)


def test_a_subclass_that_sets_its_bases_arguments_runs_loads_and_resumes(capsys):
    flags = [f"--model.{name}={value}" for name, value in TINY.items()]
    own = "--model.lr=0.01", "--model.label=1.0", "--model.more.size=1"
    main(["fit", f"--model={__name__}.OneRate", *flags, *own])
    (path,) = Path().rglob("last.ckpt")
    found = lit_rl.load(path).hparams
    assert (found.actor_lr, found.gamma, found.label, found.more) == (0.01, 0.5, "1.0", {"size": 1})
    main(["fit", f"--ckpt_path={path}", "--model.total_steps=12", "--model.lr=0.02"])
    assert "OneRate sets critic_lr itself, to 0.02." in capsys.readouterr().out
    assert lit_rl.load(path).progress.steps == 12


def test_a_time_of_day_is_text(capsys):
    flags = "--model.env_kwargs={opens: 12:30, doors: 0x10}", "--model.env_kwargs.closes=18:00"
    config = printed_config(capsys, "--model=SAC", *flags, "--print_config")
    assert config["env_kwargs"] == {"opens": "12:30", "doors": 16, "closes": "18:00"}


def test_a_quoted_number_in_a_config_is_a_number_where_only_that_would_do(capsys):
    given = "{num_envs: '16', hidden_sizes: ['8'], ere: {eta: '0.5'}, iqn: 'true', init_from: '7'}"
    config = printed_config(capsys, "--model=SAC", f"--model={given}", "--print_config")
    found = [config[name] for name in ("num_envs", "hidden_sizes", "iqn", "init_from")]
    assert found == [16, [8], True, "7"] and config["ere"]["eta"] == 0.5
