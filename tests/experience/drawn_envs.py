"""Environments that are built from a drawn design, and write down all that they do."""

import enum
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

RECORD, ARMED = Path("record"), Path("armed")
TAG = spaces.Box(0, 2**20, (2,))
"""The episode's number and the time in it, which make each observation unlike any other."""


class SimulatorError(Exception):
    pass


class Step(NamedTuple):
    """As the environment gave and took it. A team's fields are dicts by agent."""

    episode: int
    time: int
    obs: Any
    mask: Any
    action: Any
    reward: Any
    terminated: Any
    truncated: Any
    next_obs: Any
    next_mask: Any
    info: Any


def write(step):
    with open(RECORD, "ab", buffering=0) as file:  # one write, as workers share the file
        file.write(pickle.dumps(step))


def draw_value(space, generator):
    match space:
        case spaces.Dict():
            return {key: draw_value(part, generator) for key, part in space.items()}
        case spaces.Tuple():
            return tuple(draw_value(part, generator) for part in space)
        case spaces.Discrete():
            return space.start + generator.integers(space.n)
        case spaces.MultiDiscrete():
            return space.start + generator.integers(space.nvec)
        case spaces.MultiBinary():
            return generator.integers(2, size=space.shape).astype(np.int8)
    if space.dtype.kind == "f":
        return generator.uniform(space.low, space.high, space.shape).astype(space.dtype)
    return generator.integers(space.low, space.high.astype(int) + 1).astype(space.dtype)


def choices_of(space):
    """The number of options of each discrete part, in order."""
    match space:
        case spaces.Dict() | spaces.Tuple():
            parts = space.values() if isinstance(space, spaces.Dict) else space
            return [size for part in parts for size in choices_of(part)]
        case spaces.Discrete():
            return [int(space.n)]
        case spaces.MultiDiscrete():
            return space.nvec.ravel().tolist()
        case spaces.MultiBinary():
            return [2] * space.n
    return []


def draw_mask(space, generator):
    """One array for each choice, which allows at least one option."""
    masks = [generator.random(size) < 0.5 for size in choices_of(space)]
    for mask in masks:
        mask[generator.integers(len(mask))] = True
    return masks


def as_sample_takes_it(space, masks):
    """``masks`` is an iterator."""
    match space:
        case spaces.Dict():
            return {key: as_sample_takes_it(part, masks) for key, part in space.items()}
        case spaces.Tuple():
            return tuple(as_sample_takes_it(part, masks) for part in space)
        case spaces.Discrete():
            return next(masks).astype(np.int8)
        case spaces.MultiDiscrete():
            return tuple(next(masks).astype(np.int8) for _ in space.nvec)
        case spaces.MultiBinary():
            bits = [next(masks) for _ in range(space.n)]
            return np.int8([2 if bit.all() else bit.argmax() for bit in bits])
    return None


@dataclass(frozen=True)
class Design:
    shows: Any
    """A space, beside the tag."""
    lone: bool
    """The observation is that space alone, whose noise then tells the steps apart."""
    actions: Any
    mask_source: str | None
    mask_is_nested: bool
    goals: bool
    ends_at_goals: bool
    bumps: bool
    fall_chance: float
    time_limit: int
    reward_scale: float
    reuses_arrays: bool
    fails_at: int | None
    """In episodes whose number it divides, the second step raises."""


class Solo(gym.Env):
    def __init__(self, design):
        self.design, self.action_space = design, design.actions
        parts = {"shown": design.shows, "tag": TAG}
        if design.goals:
            parts |= {"achieved_goal": TAG, "desired_goal": TAG}
        if design.mask_source == "observation":
            masks = [spaces.MultiBinary(size) for size in choices_of(design.actions)]
            flat = spaces.MultiBinary(sum(choices_of(design.actions)))
            is_by_part = design.mask_is_nested and isinstance(design.actions, spaces.MultiDiscrete)
            parts["action_mask"] = spaces.Tuple(masks) if is_by_part else flat
        self.observation_space = design.shows if design.lone else spaces.Dict(parts)
        self.tag = np.zeros(2, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.time = int(self.np_random.integers(2**20)), 0
        self.goal = np.float32([self.episode, self.np_random.integers(1, 9)])
        return self.show({})

    def show(self, info):
        design = self.design
        self.masks = draw_mask(design.actions, self.np_random)
        self.tag = self.tag if design.reuses_arrays else self.tag.copy()
        self.tag[:] = self.episode, self.time
        obs = {"shown": draw_value(design.shows, self.np_random), "tag": self.tag}
        if design.goals:
            obs |= {"achieved_goal": self.tag, "desired_goal": self.goal}
        if design.mask_source == "info":
            info["action_mask"] = self.mask_as_given()
        elif design.mask_source == "observation":
            is_by_part = isinstance(self.observation_space["action_mask"], spaces.Tuple)
            obs["action_mask"] = self.mask_as_given() if is_by_part else self.flat_mask()
        return obs["shown"] if design.lone else obs, info

    def flat_mask(self):
        return np.concatenate(self.masks).astype(np.int8) if self.design.mask_source else None

    def mask_as_given(self):
        if self.design.mask_is_nested:
            return as_sample_takes_it(self.action_space, iter(self.masks))
        return self.flat_mask()

    def step(self, action):
        design = self.design
        assert self.action_space.contains(action), action
        self.time += 1
        if design.fails_at and self.time == 2 and self.episode % design.fails_at == 0:  # noqa: SIM102
            if ARMED.exists():
                raise SimulatorError
        bumped = design.bumps and self.np_random.random() < 0.2
        obs, info = self.show({"bump": self.np_random.integers(1, 4)} if bumped else {})
        terminated = self.np_random.random() < design.fall_chance
        reward = design.reward_scale * self.np_random.normal()
        if design.goals:
            reward = goal_reward(self.tag, self.goal, info)
            terminated |= design.ends_at_goals and is_reached(self.tag, self.goal)
        return obs, reward, terminated, self.time >= design.time_limit, info


def is_reached(achieved, desired):
    return bool((achieved == desired).all())


def goal_reward(achieved, desired, info):
    return is_reached(achieved, desired) - 1.0 - 0.25 * info.get("bump", 0)


def class_for(design):
    """With only the optional methods that the design has."""
    methods = {}
    if design.mask_source == "method":
        methods["action_masks"] = Solo.mask_as_given
    if design.goals:
        methods["compute_reward"] = lambda self, *given: goal_reward(*given)
    if design.goals and design.ends_at_goals:
        methods["compute_terminated"] = lambda self, *given: is_reached(*given[:2])
    return type("Drawn", (Solo,), methods)


class Mood(enum.Enum):
    CALM, WILD = 1, 3


@dataclass
class Visit:
    count: int = 0


class Moody(gym.Wrapper):
    """Changes the reward by state of several kinds, which outlives a reset."""

    mood = Mood.CALM

    def __init__(self, env, table_size):
        super().__init__(env)
        self.table, self.visits = [np.float64(i) for i in range(table_size)], {}

    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        visit = self.visits.setdefault((self.unwrapped.time % 2, self.mood), Visit())
        visit.count += 1
        if visit.count % 3 == 0:
            self.mood = Mood.WILD if self.mood is Mood.CALM else Mood.CALM
        return (
            obs,
            reward * self.mood.value + visit.count * self.unwrapped.design.reward_scale,
            *rest,
        )


class Recorded(gym.Wrapper):
    """The outermost layer."""

    def reset(self, **kwargs):
        obs, info = self.env.reset(**kwargs)
        self.before = pickle.dumps((obs, self.unwrapped.flat_mask()))
        return obs, info

    def step(self, action):
        inner = self.unwrapped
        obs, *outcome, info = result = self.env.step(action)
        after = obs, inner.flat_mask()
        write(
            Step(
                inner.episode,
                inner.time,
                *pickle.loads(self.before),
                action,
                *outcome,
                *after,
                info,
            )
        )
        self.before = pickle.dumps(after)
        return result


@dataclass(frozen=True)
class TeamDesign:
    members: tuple
    """Each agent's space beside the tag, and its actions."""
    has_masks: bool
    fates: tuple
    """What may happen to an agent at a step: dies, is cut, respawns or joins."""
    time_limit: int
    reward_scale: float


class Team(ParallelEnv):
    metadata = {}  # noqa: RUF012

    def __init__(self, design):
        self.design = design
        self.members = {f"agent_{i}": member for i, member in enumerate(design.members)}
        self.possible_agents = list(self.members)

    def observation_space(self, agent):
        return spaces.Tuple([TAG, self.members[agent][0]])

    def action_space(self, agent):
        return self.members[agent][1]

    def reset(self, seed=None, options=None):
        self.generator = np.random.default_rng(seed)
        self.episode, self.time = int(self.generator.integers(2**20)), 0
        self.agents = self.possible_agents[: 1 if "joins" in self.design.fates else None]
        return self.show(self.agents)

    def show(self, agents):
        tag, obs, self.masks = np.float32([self.episode, self.time]), {}, {}
        for agent in agents:
            shown, actions = self.members[agent]
            obs[agent] = tag, draw_value(shown, self.generator)
            if self.design.has_masks and isinstance(actions, spaces.Discrete):
                (self.masks[agent],) = draw_mask(actions, self.generator)
        self.obs = obs
        return obs, {a: {"action_mask": self.masks[a]} if a in self.masks else {} for a in agents}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        before = {agent: self.obs[agent] for agent in self.agents}, self.masks
        self.time += 1
        fates = {a: self.generator.choice([*self.design.fates, *[""] * 6]) for a in self.members}
        if self.agents:  # one at most comes back at once, and only while another plays on
            others = [a for a in self.agents[1:] if fates[a] in ("", "joins")]
            fates |= {a: "" for a in self.agents if fates[a] == "respawns" and not others}
        is_over = self.time >= self.design.time_limit
        terminated = {agent: fates[agent] in ("dies", "respawns") for agent in self.agents}
        truncated = {agent: is_over or fates[agent] == "is cut" for agent in self.agents}
        rewards = {a: self.design.reward_scale * self.generator.normal() for a in self.agents}
        staying = [agent for agent in self.agents if fates[agent] not in ("dies", "is cut")]
        joining = [a for a in self.members if a not in self.agents and fates[a] == "joins"]
        playing = [] if is_over or not staying else staying + joining
        obs, infos = self.show([a for a in self.members if a in self.agents or a in playing])
        self.agents = playing
        outcome = actions, rewards, terminated, truncated
        write(Step(self.episode, self.time, *before, *outcome, obs, self.masks, list(playing)))
        return obs, rewards, terminated, truncated, infos
