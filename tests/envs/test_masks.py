"""A mask may come in any form that Gymnasium's spaces give or take."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from lit_rl import PPO, BootstrappedDQN
from lit_rl.envs.adapters.single_agent import AgentSpaces
from lit_rl.envs.adapters.vector import info_of
from lit_rl.envs.spaces.observations import View
from lit_rl.support.messages import UserError
from tests.support import seeded

DIALS = spaces.MultiDiscrete([2, 2])
BENCH = spaces.Dict(arm=spaces.Box(-1, 1), slot=spaces.Discrete(2), tool=spaces.Discrete(3))
A, B = np.int8([1, 0]), np.int8([0, 1])


def read(actions, mask, batch=(), source="info"):
    own = AgentSpaces(spaces.Box(0, 1, (1,)), actions, view=View(masks=True))
    holder = {"action_mask": mask}
    given = ({}, holder) if source == "info" else (holder, {})
    return own._masks.read(*given, None, batch, False).astype(int).tolist()


@pytest.mark.parametrize(
    ("actions", "mask", "row"),
    [
        (DIALS, (A, B), [1, 0, 0, 1]),
        (DIALS, [[1, 0], [0, 1]], [1, 0, 0, 1]),
        (DIALS, [True, False, False, True], [1, 0, 0, 1]),
        (spaces.MultiDiscrete([[2, 2], [2, 2]]), ((A, B), (B, B)), [1, 0, 0, 1, 0, 1, 0, 1]),
        (spaces.MultiBinary(3), np.int8([0, 1, 2]), [1, 0, 0, 1, 1, 1]),
        (BENCH, {"tool": np.int8([0, 0, 1]), "slot": A}, [1, 0, 0, 0, 1]),
        (BENCH, {"arm": None, "slot": None, "tool": np.int8([0, 0, 1])}, [1, 1, 0, 0, 1]),
        (spaces.Tuple([spaces.Box(-1, 1), DIALS]), (None, (B, A)), [0, 1, 1, 0]),
    ],
)
def test_a_mask_is_read_as_one_row(actions, mask, row):
    assert read(actions, mask) == row


def test_in_a_batch_a_tuple_holds_the_parts_and_a_list_the_rows():
    rows = [[1, 0, 1, 0], [0, 1, 1, 0]]
    assert read(DIALS, (np.array([A, B]), np.array([A, A])), (2,)) == rows
    assert read(DIALS, [(A, A), (B, A)], (2,)) == rows
    assert read(spaces.Discrete(2), (A, B), (2,)) == [[1, 0], [0, 1]]


def test_of_a_stacked_mask_the_newest_counts():
    assert read(DIALS, (np.array([A, B]), np.array([B, A])), source="obs") == [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("actions", "mask", "batch", "words"),
    [
        (BENCH, {"tool": np.int8([0, 0, 1])}, (), r"has the parts \['tool'\]"),
        (BENCH, {"tool": [0, 0, 1], "slot": A, "slots": A}, (), "has the parts"),
        (DIALS, np.ones((2, 3, 2)), (3,), r"shape \(2, 3, 2\), but the actions need \(3, 4\)"),
        (spaces.Discrete(2), np.array([A, B]), (), r"shape \(2, 2\)"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused(actions, mask, batch, words):
    with pytest.raises(UserError, match=words):
        read(actions, mask, batch)


@pytest.mark.parametrize("algorithm", [PPO, BootstrappedDQN])
@pytest.mark.parametrize("value", [-1e12, -1e25, 1e25])
def test_no_value_however_large_lets_a_forbidden_action_win(algorithm, value):
    joint = {"joint": algorithm is PPO}
    model = seeded(
        algorithm, env="tests.feature_envs:Shelves-v0", env_kwargs=joint, action_masks=True
    )
    head = model.actor.net.head if algorithm is PPO else model.q.heads.head
    with torch.no_grad():
        head.bias.fill_(value)
    mask = [0, 0, 1, 0] + [0, 1, 0] * (algorithm is PPO)
    for deterministic in (True, False):
        action, _ = model.predict(0, deterministic=deterministic, action_masks=mask)
        assert np.ravel(action).tolist() == [2, 1][: np.size(action)]


def asked(actions, mask, count):
    own = AgentSpaces(spaces.Box(0, 1, (1,)), actions, view=View(masks=True))
    return own.encode(np.zeros((count, 1)), mask)[0]["action_mask"].astype(int).tolist()


def test_a_tuple_as_long_as_the_batch_and_the_parts_is_read_by_what_it_holds():
    rows = [[1, 0, 1, 0], [0, 1, 1, 0]]
    assert asked(DIALS, ((A, A), (B, A)), 2) == rows
    assert asked(DIALS, tuple(np.int8(rows)), 2) == rows
    by_env = ({"slot": A, "tool": np.int8([0, 0, 1])},) * 3
    assert asked(BENCH, by_env, 3) == [[1, 0, 0, 0, 1]] * 3
    with pytest.raises(UserError, match="Give a list with a mask for each environment"):
        asked(DIALS, (np.array([A, B]), np.array([A, A])), 2)


def test_one_environments_part_of_a_nested_info_has_none_of_gymnasiums_own_keys():
    info = {"action_mask": {"slot": np.array([A, B]), "_slot": np.array([True, True])}}
    assert read(spaces.Dict(slot=spaces.Discrete(2)), *info_of(info, 1, info).values()) == [0, 1]
