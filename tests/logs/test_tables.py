"""From a table as people save it to the transitions that it holds."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lit_rl import BC
from lit_rl.algorithms.offline.settings import OfflineSettings
from lit_rl.envs.spaces.observations import View
from lit_rl.experience.logs.sources import open_log
from lit_rl.experience.logs.steps import as_replay
from lit_rl.experience.replay.n_step import gather_arrays
from lit_rl.experience.replay.storage import Layout
from lit_rl.support.messages import UserError

CLEAN = """\
time,unit,temp,mode,valve,gain,failed
08:00,a,20.5,eco,0.25,1,0
08:00,b,30.5,None,0.75,2,0
08:05,a,21.5,eco,0.5,3,1
08:05,b,31.5,eco,1.25,4,0
08:10,b,32.5,None,0.5,5,0
"""
ROLES = {"observations": ["temp", "mode"], "actions": "valve", "rewards": "gain"}
ROLES |= {"terminations": "failed", "episodes": "unit"}


def transitions(source, n_step=1, **roles):
    """Each as its observation's first value, reward, discount and next observation's first."""
    log = open_log(OfflineSettings(dataset={"source": source, **roles}).dataset)
    spaces = log.own_spaces(View())
    replay = as_replay(log.steps(spaces), Layout.of(spaces))
    batch = gather_arrays(replay, np.arange(len(replay)), None, 0.5, n_step)
    rows = zip(batch.obs[:, 0], batch.reward, batch.discount, batch.next_obs[:, 0], strict=True)
    return [tuple(map(float, row)) for row in rows], batch, spaces


def saved(text, encoding="utf-8", name="log.csv"):
    Path(name).write_bytes(text.encode(encoding))
    return name


def test_interleaved_episodes_keep_apart_and_a_cut_off_last_row_is_left_out():
    rows, batch, spaces = transitions(saved(CLEAN), **ROLES)
    assert rows == [
        (20.5, 1, 0.5, 21.5),
        (21.5, 3, 0, 21.5),
        (30.5, 2, 0.5, 31.5),
        (31.5, 4, 0.5, 32.5),
    ]
    assert spaces.legend.labels == {"mode": ["None", "eco"]}
    assert batch.obs[:, 1].tolist() == [0, 0, 1, 0] and batch.action.ravel().tolist() == [
        -1,
        -0.5,
        0,
        1,
    ]
    assert transitions("log.csv", n_step=3, **ROLES)[0][::2] == [
        (20.5, 2.5, 0, 21.5),
        (30.5, 4, 0.25, 32.5),
    ]


GERMAN = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "semicolons and decimal commas": (GERMAN, "cp1252"),
    "tabs in UTF-16": (CLEAN.replace(",", "\t").replace("\n", "\r\n"), "utf-16"),
    "a title and empty rows": (
        "Boiler gain, März;;\n\n" + GERMAN.replace("\n", "\n;;;;;;\n"),
        "cp1252",
    ),
    "Excel's note and a mark": ("sep=;\n" + GERMAN, "utf-8-sig"),
    "padded names in another case": (
        CLEAN.replace("temp,mode", " TEMP , Mode").replace(",eco", ", eco "),
        "utf-8",
    ),
    "quotes": ("".join(f'"{line}"\n'.replace(";", '","') for line in GERMAN.splitlines()), "utf-8"),
    "separators at the ends": (CLEAN.replace("\n", ",\n"), "utf-8"),
    "old line ends and words for flags": (
        CLEAN.replace(",0\n", ",no\r").replace(",1\n", ",YES\r").replace("\n", "\r"),
        "utf-8",
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_as_people_save_it_gives_the_clean_files_result(variant):
    clean, other = (
        transitions(saved(*one), **ROLES) for one in ((CLEAN, "utf-8", "a.csv"), VARIANTS[variant])
    )
    assert other[0] == clean[0] and other[2].to_data() == clean[2].to_data()
    assert np.array_equal(other[1].action, clean[1].action) and np.array_equal(
        other[1].obs, clean[1].obs
    )


def test_every_other_form_of_the_table_gives_the_same():
    frame = pandas.read_csv(saved(CLEAN), keep_default_na=False)
    frame.to_parquet("log.parquet")
    np.savez("log.npz", **(arrays := {name: np.array(frame[name].tolist()) for name in frame}))
    for source in (frame, arrays, "log.parquet", Path("log.npz")):
        assert transitions(source, **ROLES)[0] == transitions("log.csv", **ROLES)[0]


@given(
    st.lists(st.tuples(st.integers(0, 2), st.sampled_from("....tc")), min_size=2, max_size=30),
    st.booleans(),
)
def test_no_transition_joins_two_episodes(rows, gives_next):
    ids, ends = map(np.array, zip(*rows, strict=True))
    count, expected = len(ids), []
    following = [
        next((j for j in range(i + 1, count) if ids[j] == ids[i]), None) for i in range(count)
    ]
    reached = [-i if ends[i] != "." or following[i] is None else following[i] for i in range(count)]
    for i in range(count):
        if gives_next or ends[i] == "t" or (ends[i] == "." and following[i] is not None):
            expected.append(
                (i, i, 0.5 * (ends[i] != "t"), reached[i] if gives_next or ends[i] != "t" else i)
            )
    table = {"obs": np.arange(count), "action": np.arange(count) / 7, "reward": np.arange(count)}
    table |= {"episode": ids, "terminals": ends == "t", "timeouts": ends == "c"}
    if expected:
        assert (
            sorted(transitions(table | ({"next_obs": reached} if gives_next else {}))[0])
            == expected
        )


@pytest.mark.parametrize(
    ("text", "roles", "message"),
    [
        (CLEAN.replace("31.5", ""), {}, "log.csv: Row 5 of the column 'temp' is empty"),
        ("Title\n\n" + CLEAN.replace("31.5", "n/a"), {}, "Row 7 of the column 'temp' holds 'n/a'"),
        (CLEAN.replace("1.25", "NaN"), {}, "Row 5 of the column 'valve' holds 'NaN'"),
        (CLEAN.replace("21.5,eco", "21.5,"), {}, "Row 4 of the column 'mode' is empty"),
        (CLEAN.replace(",3,1", ",3,2"), {}, "holds '2', where 0 or 1 belongs"),
        (CLEAN.replace("21.5", "21,5"), {}, "Row 4 has more values than there are columns"),
        (CLEAN.replace("31.5", "3,1,5"), {}, "line 5"),
        (GERMAN.replace("31,5", "1.031,5"), {}, "Row 5 of the column 'temp' holds '1.031,5'"),
        ("obs\taction\n1,250\t1\n2,500\t2\n", None, "could part thousands or decimals"),
        (CLEAN, {"rewards": "gian"}, "rewards names 'gian', which is no column. Did you mean gain"),
        (CLEAN, {"observations": None}, "Nothing says which columns are the observations"),
        (CLEAN, {"observations": ["temp", "valve"]}, "'valve' is an action, and has another role"),
        (CLEAN.replace("temp", "°C"), {"observations": "°C"}, "Save it as CSV UTF-8"),
        (CLEAN.replace("eco", "öko"), {}, "Save it as CSV UTF-8"),
        (CLEAN[:38], {}, "It has 0 rows"),
        (CLEAN, {"episodes": "gain", "terminations": None}, "no step's outcome is known"),
    ],
)
def test_a_faulty_table_is_refused_with_the_place_and_the_cause(text, roles, message):
    with pytest.raises(UserError, match=message):
        BC(dataset={"source": saved(text, "cp1252"), **({} if roles is None else ROLES | roles)})


def test_a_missing_file_gets_the_nearest_and_a_huge_one_both_figures(monkeypatch):
    saved(CLEAN + CLEAN[38:] * 20_000)
    with pytest.raises(UserError, match=r"There is no file logg.csv. Did you mean log.csv"):
        BC(dataset="logg.csv")
    monkeypatch.setattr("lit_rl.support.machine.total_memory", lambda: 10**6)
    with pytest.raises(UserError, match=r"needs .* GB, but this machine has"):
        BC(dataset={"source": "log.csv", **ROLES})


@pytest.mark.parametrize(
    ("values", "kind", "levels"),
    [
        ([0, 10, 50], "auto", [0, 10, 50]),
        ([0, 10, 50], "continuous", []),
        ([0, 0.5, 1], "auto", []),
        ([0, 0.5, 1], "discrete", [0, 0.5, 1]),
    ],
)
def test_a_few_whole_numbers_are_discrete_unless_told_otherwise(values, kind, levels):
    _, batch, spaces = transitions({"obs": [1.0] * 4, "action": [*values, 0]}, action_kind=kind)
    assert spaces.legend.levels == levels and spaces.actions.decode(
        batch.action
    ).ravel() == pytest.approx(values)


@pytest.mark.slow
def test_a_long_file_is_never_held_twice(monkeypatch):
    monkeypatch.setattr("lit_rl.experience.logs.files.CELLS_IN_A_PIECE", 2**15)
    rows = [f"{i % 100},{','.join(['1.5'] * 8)},{i / 9:.2f},1\n" for i in range(1000)]
    names = f"episode,{','.join(f'obs_{i}' for i in range(8))},action,reward\n"
    saved(names + "".join(rows) * 500)
    tracemalloc.start()
    steps = (model := BC(dataset="log.csv")).log_of_dataset.steps(model.spaces)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(steps.done) == 500_000 - 100 and peak < 2 * 500_000 * 11 * 4


def stamped(minutes, **more):
    stamps = [f"2031-12-24 08:{minute:02}" for minute in minutes]
    rows = {"Timestamp": stamps, "obs": minutes, "action": np.linspace(0, 1, len(minutes))}
    return saved(pandas.DataFrame(rows | more).to_csv(index=False))


def test_no_step_crosses_a_gap_or_a_jump_of_the_clock():
    name = stamped([0, 5, 10, 20, 25, 30, 1, 6])
    steps = [(row[0], row[3]) for row in transitions(name)[0]]
    assert steps == [(0, 5), (5, 10), (20, 25), (25, 30), (1, 6)]
    assert len(transitions(name, times="")[0]) == 7


@pytest.mark.parametrize(
    ("minutes", "more", "roles", "message"),
    [
        ([9, 6, 3], {}, {}, "runs backwards. Sort"),
        ([0, 0, 5, 5], {}, {}, "tells them apart as episodes"),
        ([0, 1, 2, 3, 9, 19], {}, {}, "unequal intervals"),
        ([0, 1], {"Done": [0, 1]}, {}, "'Done' could be either ending"),
        (range(20), {"x": [f"{i}.5%" for i in range(20)]}, {"actions": "x"}, "such as '0.5%'"),
        (range(20), {}, {"observations": "Timestamp"}, "amounts or dates as text"),
        ([0, 1], {"x": ["eco", "Eco"]}, {"observations": "x"}, "both 'eco' and 'Eco'"),
    ],
)
def test_a_log_that_would_be_misread_is_refused(minutes, more, roles, message):
    with pytest.raises(UserError, match=message):
        transitions(stamped(list(minutes), **more), **roles)
