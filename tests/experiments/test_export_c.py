"""``export --out policy.c``. That it matches ``predict`` is checked beside each ONNX export."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict

import lit_rl
from lit_rl.cli import main
from lit_rl.graphs.c.compiler import find_compiler
from tests.experiments.exported import STRICT
from tests.experiments.test_export import Branching, Bypassing, Smoothed, refusal, saved

pytestmark = pytest.mark.skipif(not find_compiler(), reason="needs a C compiler")
MANUAL = Path(__file__).parents[2] / "docs" / "export.md"


def export(checkpoint, out="policy.c"):
    main(["export", "--ckpt_path", str(checkpoint), "--out", out])


def test_the_manuals_program_compiles_and_prints_the_policys_action():
    export(checkpoint := saved(lit_rl.SAC, env="Pendulum-v1"))
    Path("main.c").write_text(re.search(r"```c\n(.*?)```", MANUAL.read_text(), re.S)[1])
    subprocess.run(
        [*find_compiler(), *STRICT, "main.c", "policy.c", "-lm", "-o", "main"], check=True
    )
    printed = subprocess.run("./main", capture_output=True, text=True, check=True).stdout
    expected, _ = lit_rl.load(checkpoint).predict(np.float32([1, 0, 0.5]))
    assert float(printed.split()[-1]) == pytest.approx(expected[0], abs=1e-5)
    Path("main.c").write_text(Path("main.c").read_text().replace("0.5f", "0.0f / 0.0f"))
    subprocess.run([*find_compiler(), "main.c", "policy.c", "-lm", "-o", "main"], check=True)
    assert subprocess.run("./main").returncode == 1
    assert set(re.findall("#include <(.*)>", Path("policy.c").read_text())) == {
        "math.h",
        "stdint.h",
    }


def test_keys_and_file_names_stay_names_whatever_they_hold():
    keys = ["a b", "a_b", "A-B", '*/ #error "x"\n', "é"]
    export(saved(lit_rl.DDPG, Dict({key: Box(-1, 1, (2,)) for key in keys})), '2 "int".c')
    for name in ('2 "int".c', '2 "int".h'):
        assert "#error" not in Path(name).read_text()
        subprocess.run([*find_compiler(), *STRICT, "-fsyntax-only", name], check=True)
    assert Path('2 "int".h').read_text().count("const float observation_") == len(keys)


def test_memory_is_one_array_that_each_call_changes(capsys):
    export(saved(Smoothed))
    assert "float state[4], float action[4]" in Path("policy.h").read_text()
    assert "each call changes it" in capsys.readouterr().out


@pytest.mark.parametrize(
    "algorithm, why", [(Branching, "a tensor's value"), (Bypassing, "disagrees")]
)
def test_a_policy_that_c_would_get_wrong_is_not_written(algorithm, why, capsys):
    assert why in refusal(capsys, saved(algorithm), "policy.c") and not list(Path().glob("policy*"))


@pytest.mark.parametrize("name", ["policy.c", "policy.h"])
def test_an_export_is_replaced_but_a_users_own_file_is_not(name, capsys):
    for _ in range(2):
        export(checkpoint := saved(lit_rl.DDPG))
    Path(name).write_text("mine")
    assert "is not an export" in refusal(capsys, checkpoint, "policy.c")
    assert Path(name).read_text() == "mine"


def test_without_a_compiler_there_is_no_check_and_so_no_file(capsys, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert "no-such-compiler" in refusal(capsys, saved(lit_rl.DDPG), "policy.c")
