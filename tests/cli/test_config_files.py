from pathlib import Path

import pytest

from lit_rl.cli.config_files import read_config
from lit_rl.cli.resolve import model_settings
from lit_rl.settings.presets import presets, read_preset
from lit_rl.support.messages import UserError

TEXT = "model:  # déjà vu\n  class_path: SAC\n  init_args:\n    actor_lr: 3e-4\n"
EXPECTED = {"model": {"class_path": "SAC", "init_args": {"actor_lr": 3e-4}}}


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(TEXT.encode("utf-8-sig"), id="BOM"),
        pytest.param(TEXT.replace("\n", "\r\n").encode(), id="CRLF"),
        pytest.param(f"# 学习率, скорость, معدل 🎯\n{TEXT}".encode(), id="any script"),
        pytest.param(TEXT.encode("utf-16"), id="UTF-16"),
        pytest.param(TEXT.encode("cp1252"), id="code page"),
    ],
)
def test_a_file_means_the_same_however_an_editor_saved_it(content):
    Path("run.yaml").write_bytes(content)
    assert read_config("run.yaml") == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"model:\n\tclass_path: SAC", "line 2 is not valid YAML.*has a tab"),
        ("model:\n  class_path:\xa0SAC\n  init_args:".encode(), "Line 2 has a no-break space"),
        (b"- model", "must hold a mapping"),
        ("name: été".encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_a_file_that_cannot_be_understood_is_refused(content, message):
    Path("run.yaml").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_config("run.yaml")


def test_a_preset_is_found_by_its_short_name_outside_the_checkout():
    assert read_config("sac/pendulum")["model"]["init_args"]["env"] == "Pendulum-v1"


def test_a_file_is_laid_over_the_preset_that_it_extends_and_flags_over_both():
    own = "extends: bootstrapped_dqn/breakout-ob2i\nmodel: {eval_epsilon: 0.5, bonus: false}"
    Path("run.yaml").write_text(own)
    given, _ = model_settings(["--config", "run.yaml", "--model.eval_epsilon", "0.2"])
    assert given == {
        **{"class_path": "BootstrappedDQN", "env": "BreakoutNoFrameskip-v4"},
        **{"ebu": True, "bonus": False, "eval_epsilon": 0.2},
    }


@pytest.mark.parametrize("base", ["sac/pendulm", "run.yaml", "[sac/pendulum]"])
def test_only_a_preset_can_be_extended(base):
    Path("run.yaml").write_text(f"extends: {base}")
    with pytest.raises(UserError, match=r"one preset.*--config twice"):
        model_settings(["--config", "run.yaml"])


def test_the_choice_reads_each_preset_as_the_command_line_does():
    for name in presets():
        algorithm, arguments = read_preset(name)
        assert model_settings(["--config", name])[0] == {"class_path": algorithm, **arguments}
