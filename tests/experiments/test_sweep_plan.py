import pytest

from lit_rl.experiments.sweep.plan import parse_grid, parse_seeds
from lit_rl.support.messages import UserError


@pytest.mark.parametrize(
    ("text", "seeds"),
    [("1-3", [1, 2, 3]), ("1,3", [1, 3]), ("0-2,9", [0, 1, 2, 9]), (" 5, 4 - 5", [5, 4])],
)
def test_seeds_are_numbers_and_ranges_and_none_comes_twice(text, seeds):
    assert parse_seeds(text) == seeds


@pytest.mark.parametrize("text", ["", "7-1", "-1", "1,,2", "1.5", "4294967296", "0-99999999"])
def test_other_seeds_are_refused(text):
    with pytest.raises(UserError, match="--seeds"):
        parse_seeds(text)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1, 3", ["1", "3"]),
        ("[64,64],[256, 256]", ["[64,64]", "[256, 256]"]),
        ("false,{a: [1,2], b: '}'}", ["false", "{a: [1,2], b: '}'}"]),
        ("'a,b',x=y", ["'a,b'", "x=y"]),
        ("l'été,l'hiver", ["l'été", "l'hiver"]),
    ],
)
def test_grid_values_part_at_commas_outside_brackets_and_quotes(text, values):
    assert parse_grid([f"key={text}"]) == [{"key": value} for value in values]


@pytest.mark.parametrize("entries", [["a"], ["=1"], ["a=1,"], ["a=[1,2"], ["a=1", "a=2"]])
def test_other_grids_are_refused(entries):
    with pytest.raises(UserError, match="--grid"):
        parse_grid(entries)
