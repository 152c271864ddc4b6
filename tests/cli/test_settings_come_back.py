"""A setting reaches the user's code as it was given, by whichever way the run is opened again."""

import collections
import sys
from pathlib import Path
from types import MappingProxyType

import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml

import lit_rl
from lit_rl.cli import main
from lit_rl.cli.config_files import read_config
from lit_rl.settings.stored_forms import from_stored, to_stored
from lit_rl.storage.identity import same_setting
from lit_rl.support.messages import UserError
from tests.cli.test_commands import printed_config
from tests.support import fit, last_checkpoint, trainer
from tests.tiny_envs import Drift
from tests.tiny_runs import fit_command, resume, run_folders, summary, tiny

SEEN = collections.defaultdict(set)
TEXTS = ["007", "1e3", "3e-4", "12:30", "no", "null", "~", "[1]", "#1", "2020-01-01", "", "a\nb"]
GIVEN = {
    "door": (3, (0, [1.0])),
    "walls": {(0, 1): "no", 2: None, "__tuple__": 1},
    "gains": np.float32([[0.1, np.nan]]),
    "none": np.zeros((0, 3), np.int8),
    "names": np.array(["a", "007"]),
    "scale": np.float16(0.1),
    "weights": torch.tensor([1, 2], dtype=torch.int16),
    "map": Path("maps/a b.txt"),
    "texts": TEXTS,
}


class Noting(Drift):
    def __init__(self, data=None):
        super().__init__()
        SEEN["env"].add(repr(data))


class NotingWrapper(gym.Wrapper):
    def __init__(self, env, data=None):
        super().__init__(env)
        SEEN["wrapper"].add(repr(data))


class NotingEncoder(torch.nn.Identity):
    def __init__(self, data=None):
        super().__init__()
        SEEN["encoder"].add(repr(data))


class NotingSAC(lit_rl.SAC):
    def __init__(self, data=None, shape: tuple[int, int] = (1, 1), **kwargs):
        super().__init__(**kwargs)
        SEEN["model"].add(repr(data))
        assert isinstance(shape, tuple) and isinstance(self.hparams.shape, tuple)


gym.register("Noting-v0", Noting, max_episode_steps=7)
ENV = f"{__name__}:Noting-v0"


@pytest.fixture(autouse=True)
def nothing_seen():
    SEEN.clear()


def test_tuples_arrays_paths_and_text_come_back_by_every_way():
    data = {"data": GIVEN}
    model = tiny(
        NotingSAC,
        env=ENV,
        env_kwargs=data,
        eval_env_kwargs=data,
        env_wrappers=[{"class_path": NotingWrapper, "init_args": data}],
        encoder={"class_path": NotingEncoder, "init_args": data},
        data=GIVEN,
        shape=(2, 3),
    )
    path = last_checkpoint(fit(model, max_steps=12))
    config = yaml.safe_load((model.run_dir / "config.yaml").read_text())["model"]["init_args"]
    assert same_setting(torch.load(path, weights_only=True)["hyper_parameters"], config)
    for way in (
        lambda: trainer().validate(lit_rl.load(path), verbose=False),
        lambda: main(["validate", "--ckpt_path", str(path)]),
        lambda: resume(model.run_dir),
        lambda: main(["fit", "--config", str(model.run_dir / "config.yaml")]),
    ):
        SEEN.clear()
        way()
        assert dict.fromkeys(("env", "wrapper", "encoder", "model"), {repr(GIVEN)}) == SEEN  # noqa: RUF024


def test_any_sequence_or_mapping_serves_for_a_list_or_a_dict():
    sizes, data = collections.UserList([8]), MappingProxyType({"a": range(2)})
    model = fit(tiny(env=ENV, hidden_sizes=sizes, env_kwargs=collections.UserDict(data=data)))
    stored = lit_rl.load(last_checkpoint(model)).hparams
    assert (stored.hidden_sizes, stored.env_kwargs) == ([8], {"data": {"a": [0, 1]}})


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--model.env_kwargs.a", '"007"'], {"a": "007"}),
        (["--model.env_kwargs.a", "010"], {"a": 10}),
        (["--model.env_kwargs.a", "#fff"], {"a": "#fff"}),
        (["--model.env_kwargs.a", "{name}"], {"a": "{name}"}),
        (["--model.env_kwargs", "{a: '1e3', b: 1e3}"], {"a": "1e3", "b": 1000.0}),
        (["--model.env_kwargs", "{a: null}"], {"a": None}),
        (["-c", "{model: {env_kwargs: {a: 'no', b: 2020-01-01}}}"], {"a": "no", "b": "2020-01-01"}),
        (
            ["-c", "{model.env_kwargs: {a: {b: '12:30'}}}", "--model.env_kwargs.a.c", "'null'"],
            {"a": {"b": "12:30", "c": "null"}},
        ),
    ],
)
def test_quoted_text_stays_text_and_print_config_keeps_it_so(flags, expected, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["fit", "--model", "SAC", *flags, "--print_config"])
    Path("printed.yaml").write_text(capsys.readouterr().out)
    found = printed_config(capsys, "--config", "printed.yaml")["model"]["init_args"]["env_kwargs"]
    assert repr(found) == repr(expected)


def test_print_config_into_a_code_page_can_be_read_again(monkeypatch):
    with open("printed.yaml", "w", encoding="cp1252") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", file)
        with pytest.raises(SystemExit, match="0"):
            main(["fit", "--model", "SAC", "--name", "Zürich 東", "--print_config"])
    assert read_config("printed.yaml")["name"] == "Zürich 東"


def test_wrappers_are_appended_and_given_arguments_by_flags(capsys):
    flags = "--model.env_wrappers+ a.A --model.env_wrappers+ b.B --model.env_wrappers.size '7'"
    config = printed_config(capsys, "--model", "SAC", *flags.split())
    last = {"class_path": "b.B", "init_args": {"size": "7"}}
    assert config["model"]["init_args"]["env_wrappers"] == ["a.A", last]


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        (["--name", "3e-4"], "3e-4"),
        (["--name", "'null'"], "null"),
        (["--config", "{name: 007}"], "007"),
    ],
)
def test_a_run_named_like_a_number_resumes_and_repeats_under_that_name(flags, name):
    main(fit_command(*flags, "--trainer.max_steps", 12))
    (folder,) = run_folders()
    resume(folder)
    assert summary(folder)["finished"]
    main(["fit", "--config", str(folder / "config.yaml")])
    assert [one.parent.name for one in run_folders()] == [name, name]


def test_a_list_that_an_earlier_format_stored_is_the_same_setting_as_the_tuple_it_was():
    now = to_stored({"a": (1, 2), "b": np.float32([0.5]), "c": Path("x"), "d": float("nan")})
    assert same_setting({"a": [1, 2], "b": [0.5], "c": "x", "d": float("nan")}, now)
    assert not same_setting({"a": [1, 3], "b": [0.5], "c": "x", "d": float("nan")}, now)
    assert not same_setting(to_stored(np.float32([1])), to_stored(np.int8([1])))


@pytest.mark.parametrize(
    "stored",
    [
        {"__tuple__": 1},
        {"__tuple__": [], "more": 1},
        {"__pairs__": [[[1], 2]]},
        {"__array__": [1]},
        {"__array__": [1], "dtype": "object"},
        {"__array__": ["a"], "dtype": "U99999999"},
        {"__array__": [300], "dtype": "int8"},
        {"__array__": [], "dtype": "int8", "shape": [10**9]},
        {"__tensor__": [1], "dtype": "load"},
    ],
    ids=str,
)
def test_a_malformed_stored_form_is_refused(stored):
    with pytest.raises(UserError, match="cannot be read"):
        from_stored({"deep": [stored]})
