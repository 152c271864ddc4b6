"""Whatever the environment and the settings, an update learns from what happened.

For a longer search, which draws anew each time: pytest tests/experience --hypothesis-profile long
"""

import contextlib
import hashlib
import tempfile
from dataclasses import dataclass, replace
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from lightning import Callback

from lit_rl import MADDPG, PPO, SAC, BootstrappedDQN
from lit_rl.envs.batch.hosts import WorkerError
from tests.experience import drawn_envs
from tests.experience.drawn_envs import ARMED, Design, Moody, Recorded, SimulatorError, TeamDesign
from tests.experience.oracle import IMAGES, SoloRecord, TeamRecord
from tests.support import fit, last_checkpoint, seeded

STEPS = 48
SEARCH = settings(
    max_examples=settings().max_examples // 8,
    phases=[Phase.generate],  # each example is a whole run, so shrinking one takes too long
    suppress_health_check=list(HealthCheck),
)
rarely = st.sampled_from([False, False, False, True])


def box(shape, dtype, offset, scale):
    return spaces.Box(dtype(offset - scale), dtype(offset + scale), shape, dtype)


OFFSETS_AND_SCALES = st.sampled_from([(0, 1), (101_325, 3), (0, 1e-9), (-4e7, 1e6), (0, 1e20)])
VECTORS = st.one_of(
    st.builds(
        lambda shape, dtype, where: box(shape, dtype, *where),
        st.sampled_from([(), (1,), (3,), (2, 2)]),
        st.sampled_from([np.float32, np.float64]),
        OFFSETS_AND_SCALES,
    ),
    st.builds(box, st.just((2,)), st.sampled_from([np.int16, np.int64]), st.just(9), st.just(9)),
    st.builds(spaces.Discrete, st.integers(1, 4), start=st.integers(-2, 2)),
    st.just(spaces.MultiDiscrete([2, 3], start=[-1, 4])),
    st.just(spaces.MultiBinary(3)),
)
PICTURES = st.sampled_from([space for space, _ in IMAGES.values()])
BOX_ACTIONS = st.sampled_from(
    [
        spaces.Box(-1, 1, (1,)),
        spaces.Box(np.array([2.0, -10]), np.array([6.0, 0]), dtype=np.float64),
        spaces.Box(0, 500, (2, 2)),
    ]
)
DISCRETE_ACTIONS = st.builds(spaces.Discrete, st.integers(2, 4), start=st.integers(-1, 3))
CHOICES = st.one_of(
    DISCRETE_ACTIONS,
    st.sampled_from([spaces.MultiDiscrete([3, 3]), spaces.MultiDiscrete([2, 4], start=[1, -1])]),
    st.just(spaces.MultiBinary(2)),
)


def nested(parts):
    def group(inner):
        members = st.lists(inner, min_size=1, max_size=3)
        by_key = members.map(lambda own: spaces.Dict(dict(zip("cba", own, strict=False))))
        return members.map(spaces.Tuple) | by_key

    return st.recursive(parts, group, max_leaves=3)


ACTIONS = {
    SAC: BOX_ACTIONS,
    BootstrappedDQN: DISCRETE_ACTIONS,
    PPO: nested(BOX_ACTIONS | CHOICES),
}


@dataclass(frozen=True)
class Run:
    algorithm: type
    settings: dict
    design: Design | TeamDesign
    stop_at: int | None
    reset_at: int | None = None
    stack: int = 0
    moody_table: int | None = None
    vector: str | None = None
    mode: AutoresetMode | None = None
    size: int = 1

    def member(self):
        env = drawn_envs.class_for(self.design)(self.design)
        env = env if self.moody_table is None else Moody(env, self.moody_table)
        return Recorded(gym.wrappers.FrameStackObservation(env, self.stack) if self.stack else env)

    def make_env(self):
        if self.algorithm is MADDPG:
            return drawn_envs.Team(self.design)
        if self.vector is None:
            return self.member()
        loop = AsyncVectorEnv if self.vector == "async" else SyncVectorEnv
        envs = loop([self.member] * self.size, autoreset_mode=self.mode)
        return VectorWrapper(envs) if self.vector == "as one" else envs

    def new_record(self):
        if self.algorithm is MADDPG:
            return TeamRecord(self.make_env())
        env, her = self.member(), self.settings.get("her")
        is_reset_first = self.vector == "as one" and self.mode is AutoresetMode.SAME_STEP
        knows_final_masks = not (is_reset_first and self.design.mask_source == "method")
        return SoloRecord(
            env.observation_space,
            env.action_space,
            self.design,
            self.stack,
            her and her["strategy"],
            knows_final_masks,
        )


def replay_settings(draw, num_envs):
    return {
        "n_step": draw(st.integers(1, 4)),
        "gamma": draw(st.sampled_from([0.5, 0.9, 1.0])),
        "train_freq": draw(st.integers(1, 3)),
        "buffer_size": draw(st.sampled_from([5 * num_envs + 8, 1000])),
        "prioritized": draw(rarely),
        "learning_starts": 8,
        "updates_per_step": 0.25,
        "batch_size": 12,
    }


def common_settings(draw, num_envs):
    return {
        "total_steps": STEPS,
        "hidden_sizes": [4],
        "eval_episodes": 0,
        "num_envs": num_envs,
        "num_workers": min(2, num_envs) * draw(rarely),
    }


@st.composite
def solo_runs(draw, algorithm):
    num_envs, actions = draw(st.integers(1, 3)), draw(ACTIONS[algorithm])
    vector = draw(st.sampled_from([None, None, None, "as one", "as one", "loop", "async"]))
    goals = algorithm is not PPO and draw(st.booleans())
    sources = [None, "method", "info", "observation"] if drawn_envs.choices_of(actions) else [None]
    mask_source = draw(st.sampled_from(sources))
    lone = not goals and mask_source != "observation" and draw(rarely)
    stack = 0 if goals else draw(st.sampled_from([0, 0, 0, 2, 3]))
    # Gymnasium stacks discrete parts into other kinds of space, whose encoding is not the point.
    parts = st.just(spaces.Box(0, 1, (2,))) if stack else VECTORS
    design = Design(
        shows=draw(
            PICTURES | st.just(box((4,), np.float32, 0, 1)) if lone else nested(parts | PICTURES)
        ),
        lone=lone,
        actions=actions,
        mask_source=mask_source,
        mask_is_nested=draw(st.booleans()),
        goals=goals,
        ends_at_goals=goals and draw(st.booleans()),
        bumps=goals and vector != "as one" and draw(st.booleans()),
        fall_chance=draw(st.sampled_from([0, 0.2, 0.9])),
        time_limit=draw(st.sampled_from([1, 3, 7, 1000])),
        reward_scale=draw(st.sampled_from([1, 1e-6, 1e9])),
        reuses_arrays=not stack and draw(st.booleans()),
        fails_at=draw(st.sampled_from([None, None, None, 5])),
    )
    settings = common_settings(draw, num_envs) | {"action_masks": mask_source is not None}
    if vector:
        settings["num_workers"] = 0
    if algorithm is PPO:
        settings["batch_size"] = draw(st.sampled_from([6, 12]))
    else:
        settings |= replay_settings(draw, num_envs)
    if algorithm is BootstrappedDQN:
        settings["num_heads"] = 2
    if goals:
        settings["her"] = {"strategy": draw(st.sampled_from(["future", "final", "episode"]))}
    settings["normalize_obs"] = not lone and draw(st.booleans())
    return Run(
        algorithm,
        settings,
        design,
        stop_at=draw(st.none() | st.integers(1, STEPS - 12)),
        reset_at=draw(st.none() | st.integers(1, STEPS - 12)),
        stack=stack,
        moody_table=None if goals else draw(st.sampled_from([None, 0, 40])),
        vector=vector,
        mode=draw(st.sampled_from(AutoresetMode)),
        size=num_envs,
    )


@st.composite
def team_runs(draw):
    member = st.tuples(nested(VECTORS), BOX_ACTIONS | DISCRETE_ACTIONS)
    members = draw(st.lists(member, min_size=2, max_size=3))
    has_choices = any(isinstance(actions, spaces.Discrete) for _, actions in members)
    design = TeamDesign(
        members=tuple(members),
        has_masks=has_choices and draw(st.booleans()),
        fates=tuple(
            draw(st.sets(st.sampled_from(["dies", "is cut", "respawns", "joins"])).map(sorted))
        ),
        time_limit=draw(st.sampled_from([1, 4, 9])),
        reward_scale=draw(st.sampled_from([1, 1e9])),
    )
    num_envs = draw(st.integers(1, 3))
    settings = common_settings(draw, num_envs) | replay_settings(draw, num_envs)
    settings |= {"action_masks": design.has_masks, "normalize_obs": draw(st.booleans())}
    settings["relational"] = draw(st.sampled_from([False, {"encoder_size": 2, "message_size": 2}]))
    moments = st.none() | st.integers(1, STEPS - 12)
    return Run(MADDPG, settings, design, stop_at=draw(moments), reset_at=draw(moments))


class Inspector(Callback):
    """Takes the place of a model's update, and holds each batch to the record."""

    def __init__(self, run):
        self.run, self.record, self.digests = run, run.new_record(), []
        self.trained_on, self.has_reset = {}, False

    def on_train_start(self, trainer, model):
        ARMED.touch()
        self.record.read()  # the trials before a run
        model.learn = partial(self.learn, model)

    def learn(self, model, batch):
        self.on_train_batch_start()
        if self.run.algorithm is PPO:
            self.record.check_rollout(batch)
            batch = batch[:-3]
        else:
            may_wait = self.run.vector == "as one"
            self.record.check_batch(batch, model.gamma, model.n_step, may_wait)
            self.check_normalised(batch, model.prepare(batch), model)
        tensors = [one for one in torch.utils._pytree.tree_leaves(batch) if one is not None]
        content = b"".join(tensor.contiguous().numpy().tobytes() for tensor in tensors)
        self.digests.append(hashlib.sha1(content).digest())
        return {}

    def on_train_batch_start(self, *_):
        self.trained_on |= {(step.episode, step.time): step for step in self.record.read()}

    def check_normalised(self, raw, prepared, model):
        """By the mean and deviation of all that was acted on."""
        is_plain = self.run.vector != "as one" and not getattr(self.run.design, "fails_at", None)
        if not (model.normalize_obs and is_plain):
            return
        seen = np.array([self.record.inputs(step)[-1] for step in self.trained_on.values()], float)
        given, result = (
            (obs["vector"] if isinstance(obs, dict) else obs).double().numpy()
            for obs in (raw.obs, prepared.obs)
        )
        if model.her:
            achieved, desired = self.record.goal_columns()
            swapped = seen.copy()
            swapped[:, achieved], swapped[:, desired] = seen[:, desired], seen[:, achieved]
            seen = np.concatenate([seen, swapped])
        is_there = True
        if self.run.algorithm is MADDPG:
            seen = np.ma.array(seen, mask=np.broadcast_to(seen[..., -1:] == 0, seen.shape))[
                ..., :-1
            ]
            is_there, given, result = given[..., -1:] > 0, given[..., :-1], result[..., :-1]
        mean, std = (np.ma.filled(np.ma.asarray(part), 0) for part in (seen.mean(0), seen.std(0)))
        varies = (std > 1e-6 * np.abs(mean)) & is_there
        std = np.where(varies, std, 1)
        rounding = 1e-4 + np.spacing(np.abs(mean).astype(np.float32)) / std
        assert (varies * np.abs(result - ((given - mean) / std).clip(-10, 10)) <= rounding).all()

    def on_train_batch_end(self, trainer, model, *_):
        if self.run.reset_at and trainer.global_step >= self.run.reset_at and not self.has_reset:
            self.has_reset = True
            model.train_envs.call("reset")


def play(run):
    """Returns the inspector, and whether an environment failed on the way."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        inspector, path, failures = Inspector(run), None, 0
        stop_at = run.stop_at or -1
        for _ in range(STEPS):
            ARMED.unlink(missing_ok=True)
            model = seeded(run.algorithm, env=run.make_env, **run.settings)
            if path:
                ARMED.touch()
            try:
                fit(model, path, max_steps=stop_at, callbacks=[inspector], logger=False)
                stop_at = -1
            except (SimulatorError, WorkerError) as error:
                assert "SimulatorError" in repr(error)
                failures += 1
            if model.is_finished:
                assert inspector.digests
                return inspector, failures > 0
            assert path in (None, last_checkpoint(model))
            path = last_checkpoint(model)
    raise AssertionError("the run never got to its end")


def check(run):
    inspector, has_failed = play(run)
    if run.stop_at and not has_failed:
        # A failure that lay just ahead of the stop shows only in the run that goes on.
        unstopped, has_failed = play(replace(run, stop_at=None))
        assert has_failed or unstopped.digests == inspector.digests


@pytest.mark.parametrize("algorithm", list(ACTIONS), ids=lambda cls: cls.__name__)
@SEARCH
@given(data=st.data())
def test_one_agent_learns_from_what_happened_also_across_a_resume(algorithm, data):
    check(data.draw(solo_runs(algorithm)))


@SEARCH
@given(run=team_runs())
def test_a_team_learns_from_what_happened_also_across_a_resume(run):
    check(run)
