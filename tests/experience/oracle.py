"""What an update should be given, worked out by plain loops from the environments' own record."""

import pickle

import numpy as np
import torch
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal

from tests.experience.drawn_envs import RECORD, goal_reward, is_reached

IMAGES = {
    "colour": (spaces.Box(0, 255, (5, 6, 3), np.uint8), "last"),
    "planes": (spaces.Box(0, 1, (9, 3, 3), bool), "first"),
    "depth": (spaces.Box(0, 65535, (5, 5, 1), np.uint16), "last"),
    "heights": (spaces.Box(-5, 900, (8, 8), np.int32), "first"),
    "floats": (spaces.Box(0, 1, (2, 5, 5), np.float64), "first"),
}
LAYOUTS = {(space.shape, space.dtype): layout for space, layout in IMAGES.values()}


def leaves(space, value, name=()):
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(part, value[key], (*name, key))
    else:
        yield ".".join(map(str, name)), space, value


def row_of(batch, *index):
    """One observation of a batch, by name."""
    parts = batch if isinstance(batch, dict) else {"": batch}
    return {name: part[index].numpy() for name, part in parts.items()}


class Record:
    """The steps so far, by their place and by the observation that each began with."""

    def __init__(self):
        self.steps, self.by_observation, self.offset = {}, {}, 0

    def read(self):
        """Returns the new steps. One that was played again replaces the earlier."""
        new = []
        with open(RECORD, "rb") as file:
            file.seek(self.offset)
            while file.peek(1):
                new.append(step := pickle.load(file))
                self.steps[step.episode, step.time] = step
                self.by_observation[self.key(self.inputs(step))] = step.episode, step.time
            self.offset = file.tell()
        return new

    def find(self, row):
        key = self.key(self.without_mask(row))
        assert key in self.by_observation, f"no environment showed {row}"
        return self.steps[self.by_observation[key]]

    def without_mask(self, row):
        return [part for name, part in row.items() if name not in ("action_mask", "info")]

    def key(self, parts):
        return b"".join(np.ascontiguousarray(part).tobytes() for part in parts)

    def span(self, first, next_row, most):
        """The steps from ``first`` to the one that led to this observation."""
        key, steps = self.key(self.without_mask(next_row)), [first]
        while self.key(self.inputs(steps[-1], after=True)) != key:
            assert len(steps) < most and self.after(steps[-1]), f"{next_row} follows no such step"
            steps.append(self.after(steps[-1]))
        return steps

    def after(self, step):
        return None if self.is_done(step) else self.steps.get((step.episode, step.time + 1))

    def check_batch(self, batch, gamma, n_step, may_wait):
        """``may_wait``: the newest steps need not be in the replay yet."""
        self.read()
        for index in range(len(batch.action)):
            row, next_row = row_of(batch.obs, index), row_of(batch.next_obs, index)
            steps = self.span(self.find(row), next_row, n_step)
            is_complete = len(steps) == n_step or not self.after(steps[-1])
            assert is_complete or may_wait or self.stops_a_sum(steps[-1])
            assert not any(map(self.stops_a_sum, steps[:-1]))
            self.check_masks(steps, row, next_row)
            self.check_action(steps[0], batch.action[index].numpy())
            reward, discount, size = 0.0, 1.0, 0.0
            for paid, ended in self.outcomes(steps, row, next_row):
                reward, size = reward + discount * paid, size + np.abs(discount * paid)
                discount = discount * gamma * np.logical_not(ended)
            acts = self.who_acts(steps[0])
            error = np.abs(batch.reward[index].numpy() - reward)
            assert np.all((error <= 1e-5 * size) | ~acts), (batch.reward[index], reward, steps)
            assert_allclose(batch.discount[index].numpy() * acts, discount * acts, rtol=1e-5)

    def who_acts(self, step):
        return np.True_

    def stops_a_sum(self, step):
        return False


class SoloRecord(Record):
    def __init__(self, space, actions, design, stack, her, knows_final_masks):
        super().__init__()
        self.space, self.actions, self.design, self.stack = space, actions, design, stack
        self.her, self.knows_final_masks = her, knows_final_masks
        self.relabelled = 0

    def inputs(self, step, after=False):
        """Each image as [channel, height, width], and then all else as one vector."""
        images, values = [], []
        for _, space, value in leaves(self.space, step.next_obs if after else step.obs):
            shape = space.shape[1:] if self.stack else space.shape
            if isinstance(space, spaces.Box) and (layout := LAYOUTS.get((shape, space.dtype))):
                image = np.moveaxis(value, -1, -3) if layout == "last" else np.asarray(value)
                image = image.reshape(-1, *image.shape[-2:])
                images.append(image.astype(np.uint8 if space.dtype.itemsize == 1 else np.float32))
            else:
                values.append(spaces.flatten(space, value).astype(np.float32))
        return [*images, np.concatenate(values)] if values else images

    def goal_columns(self):
        """The keys are in alphabetical order."""
        start = 2 + spaces.flatdim(self.space.get("action_mask", spaces.Box(0, 0, (0,))))
        return slice(0, 2), slice(start, start + 2)

    def key(self, parts):
        if self.her:
            parts = [*parts[:-1], np.delete(parts[-1], self.goal_columns()[1])]
        return super().key(parts)

    def is_done(self, step):
        return step.terminated or step.truncated

    def check_masks(self, steps, row, next_row):
        if self.design.mask_source:
            assert_array_equal(row["action_mask"], steps[0].mask)
            if self.knows_final_masks or not self.is_done(steps[-1]):
                assert_array_equal(next_row["action_mask"], steps[-1].next_mask)

    def check_action(self, step, stored):
        """In the networks' units: the Box parts within [-1, 1], and then each choice from 0."""
        continuous, chosen, allowed = [], [], step.mask
        for _, space, value in leaves(self.actions, step.action):
            if isinstance(space, spaces.Box):
                continuous += [*np.ravel(2 * (value - space.low) / (space.high - space.low) - 1)]
                continue
            sizes = [2] * space.n if isinstance(space, spaces.MultiBinary) else None
            sizes = sizes or np.ravel(getattr(space, "nvec", getattr(space, "n", None)))
            indices = np.ravel(value - getattr(space, "start", 0))
            for index, size in zip(indices, sizes, strict=True):
                chosen.append(index)
                if allowed is not None:
                    assert allowed[index], f"a forbidden action was taken: {step}"
                    allowed = allowed[size:]
        stored, boxes = np.ravel(stored), len(continuous)
        assert_allclose(stored[:boxes].clip(-1, 1), continuous, atol=1e-4)
        assert_array_equal(stored[boxes:], chosen)

    def outcomes(self, steps, row, next_row):
        if not self.her:
            return [(step.reward, step.terminated) for step in steps]
        _, where = self.goal_columns()
        goal, true = self.without_mask(row)[-1][where], steps[0].obs["desired_goal"]
        assert_array_equal(self.without_mask(next_row)[-1][where], goal)
        if (goal != true).any():
            self.relabelled += 1
            source = self.steps[int(goal[0]), int(goal[1])]
            assert source.episode == steps[0].episode
            assert self.her == "episode" or source.time >= steps[0].time
        outcomes = []
        for step in steps:
            achieved, ended = step.next_obs["achieved_goal"], step.terminated
            if self.design.ends_at_goals:
                ended = is_reached(achieved, goal) or (ended and not is_reached(achieved, true))
            outcomes.append((goal_reward(achieved, goal, step.info), ended))
        return outcomes

    def check_rollout(self, rollout):
        self.read()
        next_obs, (length, envs) = rollout.next_obs, rollout.reward.shape
        for env in range(envs):
            before = None
            for time in range(length):
                row, next_row = row_of(rollout.obs, time, env), row_of(next_obs, time, env)
                (step,) = self.span(self.find(row), next_row, 1)
                assert before is None or step is self.after(before)
                self.check_masks([step], row, next_row)
                self.check_action(step, rollout.action[time, env].numpy())
                assert rollout.reward[time, env] == torch.tensor(step.reward, dtype=torch.float32)
                assert rollout.terminated[time, env] == bool(step.terminated)
                is_cut = time == length - 1 or self.design.fails_at
                assert rollout.done[time, env] == bool(self.is_done(step)) or (
                    is_cut and rollout.done[time, env]
                )
                before = None if rollout.done[time, env] else step


class TeamRecord(Record):
    """A step's ``info`` lists the agents that play on."""

    def __init__(self, env):
        super().__init__()
        self.env, self.agents = env, env.possible_agents
        self.width = max(spaces.flatdim(env.observation_space(agent)) for agent in self.agents)

    def inputs(self, step, after=False):
        """A row for each agent. It ends in 1 for one that acts, and 0.5 for one just cut short."""
        rows = np.zeros((len(self.agents), self.width + 1), np.float32)
        if not after and (before := self.steps.get((step.episode, step.time - 1))):
            return self.inputs(before, after=True)
        for agent, obs in (step.next_obs if after else step.obs).items():
            if after and agent not in step.info and step.terminated[agent]:
                continue
            values = spaces.flatten(self.env.observation_space(agent), obs)
            row = rows[self.agents.index(agent)]
            row[: len(values)] = values
            row[-1] = 0.5 if after and step.info and agent not in step.info else 1
        return [rows]

    def is_done(self, step):
        return not step.info

    def stops_a_sum(self, step):
        return bool((self.inputs(step, after=True)[0][:, -1] == 0.5).any())

    def who_acts(self, step):
        return np.array([agent in step.action for agent in self.agents])

    def check_masks(self, steps, row, next_row):
        for masks, agents, stored in [
            (steps[0].mask, steps[0].action, row),
            (steps[-1].next_mask, steps[-1].info, next_row),
        ]:
            for agent in masks.keys() & agents:
                own = stored["action_mask"][self.agents.index(agent)]
                assert_array_equal(own[: len(masks[agent])], masks[agent])

    def check_action(self, step, stored):
        for agent, action in step.action.items():
            space, own = self.env.action_space(agent), stored[self.agents.index(agent)]
            if isinstance(space, spaces.Discrete):
                assert own.argmax() == action - space.start and abs(own.sum() - 1) < 1e-5
                assert agent not in step.mask or step.mask[agent][own.argmax()]
            else:
                scaled = np.ravel(2 * (action - space.low) / (space.high - space.low) - 1)
                assert_allclose(own[: len(scaled)], scaled, atol=1e-4)

    def outcomes(self, steps, row, next_row):
        return [
            (
                np.array([step.reward.get(agent, 0.0) for agent in self.agents]),
                np.array([step.terminated.get(agent, True) for agent in self.agents]),
            )
            for step in steps
        ]
