"""A wrapper's state comes back whole, at a cost that does not grow with the number of episodes."""

import enum
import io
import threading
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
import torch

from lit_rl.envs.adapters.single_agent import GymEnvironment
from lit_rl.envs.batch.player import Player
from lit_rl.envs.state import commands, wrapper_state
from lit_rl.envs.state.commands import Command
from lit_rl.envs.state.restoring import restore_attributes
from lit_rl.storage.plain_state import pack, unpack
from tests import own_envs
from tests.tiny_envs import Unrepeatable


class Stage(enum.IntEnum):
    EASY, HARD = 1, 2


class Weather(enum.Flag):
    RAIN, WIND = 1, 2


class Cell(NamedTuple):
    row: int
    stage: Stage


@dataclass(frozen=True, slots=True)
class Level:
    size: int
    seen: list = field(default_factory=list)


LEVELS = Level(1), Level(2)
STEP = np.zeros(1, np.float32)


def player_with(**attributes):
    wrapper = gym.Wrapper(own_envs.Counter())
    wrapper.__class__ = type("Own", (gym.Wrapper,), {})
    vars(wrapper).update(attributes)
    player = Player(GymEnvironment(wrapper), np.random.default_rng(0))
    player.begin()
    return player, wrapper


def play(player, steps):
    for _ in range(steps):
        if player.step(STEP).done:
            player.begin()


def stored(player):
    torch.save(pack(player.state_dict()), file := io.BytesIO())
    return unpack(torch.load(io.BytesIO(file.getvalue()), weights_only=True))


@pytest.mark.parametrize(
    "value",
    [
        Stage.HARD,
        Weather.RAIN | Weather.WIND,
        [Level(3, [Stage.EASY]), Level(4)],
        {Cell(1, Stage.HARD): {(0, 1): 2.5}, frozenset({3}): Path("a/b")},
        {"counts": Counter("aab"), "order": OrderedDict(b=1, a=2), "lists": defaultdict(list)},
        SimpleNamespace(recent=deque([np.float32(1)], maxlen=2)),
        {(row, column): row * column for row in range(200) for column in range(200)},
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_comes_back_as_it_was(value):
    (first, wrapper), (second, fresh) = player_with(held=None), player_with(held=None)
    wrapper.held = value
    play(first, 12)
    assert second.load_state_dict(stored(first))
    assert repr(fresh.held) == repr(value)


def test_an_object_that_was_swapped_is_not_written_over_and_a_shared_one_stays_shared():
    shared, other = SimpleNamespace(count=0), SimpleNamespace(count=0)
    first, wrapper = player_with(level=LEVELS[0], tally=shared)
    second, fresh = player_with(level=LEVELS[0], tally=other)
    wrapper.level, shared.count = LEVELS[1], 5
    second.load_state_dict(stored(first))
    assert (fresh.level.size, LEVELS[0].size, other.count) == (2, 1, 5)


def test_a_network_inside_a_wrapper_comes_back():
    (first, wrapper), (second, fresh) = (player_with(net=torch.nn.Linear(1, 1)) for _ in range(2))
    wrapper.net.bias.data += 3
    second.load_state_dict(stored(first))
    assert torch.equal(fresh.net.bias, wrapper.net.bias)


def test_what_cannot_be_saved_is_named_at_a_resume(capsys):
    (first, _), (second, _) = (player_with(lock=threading.Lock()) for _ in range(2))
    second.load_state_dict(stored(first))
    assert "Own.lock cannot be saved whole" in capsys.readouterr().out


def test_a_stored_state_cannot_make_an_object_of_any_class():
    owner = SimpleNamespace()
    stranger = ["object", {"name": "a file"}, "tempfile:_TemporaryFileCloser"]
    assert restore_attributes(owner, {"held": stranger}) == ["held"] and not vars(owner)


class Counting(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.table, self.steps = [np.float64(i) for i in range(1_900)], 0

    def step(self, action):
        self.steps += 1
        return self.env.step(action)


@pytest.mark.parametrize(("env", "is_exact"), [(own_envs.Counter, True), (Unrepeatable, False)])
def test_a_large_table_is_seldom_copied_and_never_stored(env, is_exact, monkeypatch):
    def make():
        wrapper = Counting(gym.wrappers.TimeLimit(env(), 5))
        return Player(GymEnvironment(wrapper), np.random.default_rng(0)), wrapper

    copies, capture = [], wrapper_state.capture_attributes
    (first, _), (second, fresh) = make(), make()
    with monkeypatch.context() as patch:
        patch.setattr(
            wrapper_state,
            "capture_attributes",
            lambda *a, **k: copies.append(1) or capture(*a, **k),
        )
        first.begin()
        play(first, 1_402)
    state = stored(first)
    assert len(copies) == 3 and [*state["wrappers"][0]] == ["steps"]
    assert second.load_state_dict(state) == is_exact and fresh.steps == 1_402


def test_a_call_in_every_round_costs_the_same_late_as_early(monkeypatch):
    looks, name_set_by = [], commands._name_set_by
    monkeypatch.setattr(commands, "_name_set_by", lambda one: looks.append(1) or name_set_by(one))
    (first, _), (second, fresh) = player_with(), player_with()
    for _ in range(2_000):
        first.command(Command("call", "raise_pay", (1,), {}))
        play(first, 1)
    assert len(looks) < 3 * 2_000
    second = Player(GymEnvironment(fresh), np.random.default_rng(0))
    assert second.load_state_dict(stored(first)) and fresh.unwrapped.pay == 2_001
