"""A replay as plain lists, and generated histories to fill both kinds with."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from lit_rl.experience.replay.storage import Layout, Replay
from lit_rl.experience.replay.transitions import TimeStep


@dataclass
class Record:
    obs: np.ndarray
    action: int
    reward: float
    terminated: bool
    done: bool
    next_obs: np.ndarray


# Each step goes on, terminates, is truncated, or loses a life (terminated but not done).
OUTCOMES = {"on": (False, False), "end": (True, True), "cut": (False, True), "life": (True, False)}


@st.composite
def histories(draw):
    envs = draw(st.integers(1, 3))
    outcome = st.sampled_from(["on"] * 5 + ["end", "cut", "life"])
    steps = draw(st.lists(st.lists(outcome, min_size=envs, max_size=envs), min_size=1, max_size=40))
    return steps, draw(st.integers(1, 15)) * envs


def play(steps, depth=1):
    """Each time step's records. Every frame is a new number, and whole stacks are kept."""
    frames = iter(range(1, 10**6))
    generator = np.random.default_rng(0)
    stacks = [[next(frames)] * depth for _ in steps[0]]
    for outcomes in steps:
        records = []
        for env, outcome in enumerate(outcomes):
            terminated, done = OUTCOMES[outcome]
            after = [*stacks[env][1:], next(frames)]
            obs, next_obs = (np.array(s, np.float32)[:, None] for s in (stacks[env], after))
            reward = float(generator.integers(-5, 6))
            records.append(
                Record(obs, int(generator.integers(3)), reward, terminated, done, next_obs)
            )
            stacks[env] = [next(frames)] * depth if done else after
        yield records


def empty_replay(capacity, envs, depth=1):
    layout = Layout((depth, 1), np.float32, (), np.int64, stacked_frames=depth > 1)
    return Replay(layout, capacity, envs)


def add(replay, records):
    replay.add(
        TimeStep(
            *(np.array(column) for column in zip(*(vars(r).values() for r in records), strict=True))
        )
    )


def filled(steps, capacity, depth=1):
    """The replay, and every record ever added, by absolute position."""
    replay, everything = empty_replay(capacity, len(steps[0]), depth), []
    for records in play(steps, depth):
        add(replay, records)
        everything += records
    return replay, everything


def n_step(everything, position, envs, gamma, n):
    total, discount = 0.0, 1.0
    for record in everything[position::envs][:n]:
        total += discount * record.reward
        discount *= 0 if record.terminated else gamma
        if record.done or record.terminated:
            break
    return total, discount, record.next_obs
