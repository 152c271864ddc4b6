"""CEA with a model that sees the state, learned rewards, and transitions that age out."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback

from lit_rl import DDPG, TransitionModel
from lit_rl.algorithms.cea.imagination import imagine
from lit_rl.algorithms.cea.outcome_model import OutcomeModel
from lit_rl.algorithms.cea.settings import CEA
from lit_rl.experience.replay.priorities import Proportional, Uniform
from lit_rl.settings.extensions import Prioritized
from lit_rl.support.messages import UserError
from tests.algorithms.linear_system import TINY
from tests.algorithms.test_cea import SMALL, KnownModel, augmented, is_generated, line_replay
from tests.support import assert_resumes_exactly, fit, last_checkpoint, logged, seeded

NEW = {**SMALL, "condition_on_state": True, "reward": "learned"}


class Mirror(gym.Env):
    """s' = 0.1 a - s, the reward is 3 a, and it terminates above 0.5."""

    observation_space = gym.spaces.Box(-9, 9, (1,), np.float32)
    action_space = gym.spaces.Box(-1, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.state, {}

    def step(self, action):
        self.state = np.float32(0.1) * action - self.state
        return self.state, 3 * float(action[0]), bool(self.state[0] > 0.5), True, {}


def with_generated(model):
    found = {}
    keep = LambdaCallback(on_train_end=lambda _, model: found.update(model.batch_source.generated))
    return fit(model, callbacks=[keep]), found


@pytest.mark.slow
def test_what_it_imagines_is_true_where_the_published_model_explains_nothing():
    cea = {**SMALL, "model_lr": 1e-2, "model_hidden_size": 32, "every": 150, "num_samples": 100}
    settings = {**TINY, "env": Mirror, "learning_starts": 300, "total_steps": 600, "log_every": 50}
    published = fit(seeded(DDPG, **settings, cea=cea))
    assert logged(published, "cea/held_out_error")[600] > 0.5

    cea |= {"condition_on_state": True, "reward": "learned", "keep_ratio": 0.5, "max_age": 150}
    model, made = with_generated(seeded(DDPG, **settings, cea=cea))
    assert logged(model, "cea/held_out_error")[600] < 0.02
    assert logged(model, "cea/held_out_reward_error")[600] < 0.02
    truth = (0.1 * made["action"] - made["obs"])[:, 0]
    assert np.abs(made["next_obs"][:, 0] - truth).mean() < 0.15
    assert np.abs(made["reward"] - 3 * made["action"][:, 0]).mean() < 0.2
    assert made["terminated"].any() and (made["terminated"] == (truth > 0.5)).mean() > 0.9


class KnownOutcomes(OutcomeModel):
    """Three members that agree where the action is 0."""

    def __init__(self):
        super().__init__(1, 1, 2)
        self.reward_scale.observe(torch.tensor([8.0, 12.0]))

    def forward(self, inputs):
        action, _, obs = inputs.T
        return obs + torch.tensor([[-1.0], [0], [1]]) * action, (obs - 19.5).expand(3, -1)


def test_the_candidates_with_least_disagreement_are_kept_with_the_ensembles_mean():
    every, kept = (
        imagine(line_replay(), np.arange(10, 30), KnownModel(), CEA(keep_ratio=share), outcomes)
        for share, outcomes in ((1, KnownOutcomes()), (0.2, KnownOutcomes()))
    )
    assert every["reward"] == pytest.approx(10 + 2 * every["obs"][:, 0])
    assert np.array_equal(every["terminated"], every["obs"][:, 0] >= 20)
    smallest = np.sort(np.abs(every["action"][:, 0]))[:12]
    assert np.sort(np.abs(kept["action"][:, 0])) == pytest.approx(smallest, abs=1e-4)


def test_generated_transitions_age_out_and_go_on_coming_when_the_replay_is_full():
    ages = {}

    def note(trainer, model, *args):
        ages[trainer.global_step] = sorted(set(model.batch_source.made_at.tolist()))

    model = seeded(DDPG, **TINY, cea={**NEW, "max_age": 20}, total_steps=80, buffer_size=35)
    fit(model, callbacks=[LambdaCallback(on_train_batch_end=note)])
    assert [ages[step] for step in (30, 40, 50, 80)] == [[30], [30, 40], [40, 50], [70, 80]]
    assert (CEA().lifetime, CEA(reward="learned").lifetime) == (None, 32_000)


def proportional(size):
    return Proportional(Prioritized(alpha=1, beta=1, epsilon=1e-9), size, lambda: 0)


def test_priorities_stay_with_their_transitions_as_older_ones_go():
    sampler = augmented(proportional, every=1, max_age=5)
    sampler.made_at[:10] = 0
    sampler.generated_priorities.update(np.arange(30), np.arange(30) / 100)
    survivors = sampler.generated["action"][10:]
    sampler.augment()
    assert np.array_equal(sampler.generated["action"][:20], survivors)
    expected = [*np.arange(10, 30) / 100, *[1] * 30]
    assert sampler.generated_priorities.of(np.arange(50)) == pytest.approx(expected)


@pytest.mark.parametrize("make_priorities", [lambda size: Uniform(), proportional])
def test_share_fixes_their_part_of_a_batch(make_priorities):
    sampler = augmented(make_priorities, share=0.8)
    for batch in sampler.batches(2):
        sampler.report(torch.where(is_generated(batch), 4.0, 1.0))
    assert is_generated(batch).float().mean() == pytest.approx(0.8, abs=0.02)
    assert batch.weight.tolist() == pytest.approx([1] * 6000)


@pytest.mark.parametrize("prioritized", [False, True])
def test_a_resume_is_exact(prioritized):
    cea = {**NEW, "max_age": 20, "share": 0.5}
    assert_resumes_exactly(DDPG, 45, **TINY, cea=cea, total_steps=65, prioritized=prioritized)


def test_a_pretrained_model_sees_the_state_while_rewards_are_learned_in_the_run():
    earlier = fit(seeded(DDPG, **{**TINY, "learning_starts": 40}, total_steps=40)).run_dir
    arguments = {"runs": [str(earlier)], "epochs": 1, "hidden_size": 8, "condition_on_state": True}
    path = str(last_checkpoint(fit(TransitionModel(**arguments))))
    model = fit(seeded(DDPG, **TINY, cea={**NEW, "model_path": path}, total_steps=40))
    assert logged(model, "loss/outcome_model") and not logged(model, "loss/transition_model")
    assert logged(model, "cea/generated_share")[40] > 0
    with pytest.raises(UserError, match="condition_on_state must be true"):
        fit(seeded(DDPG, **TINY, cea={**SMALL, "model_path": path}))


@pytest.mark.parametrize("name, value", [("reward", "learnt"), ("max_age", 5), ("share", 1)])
def test_bad_settings_are_refused(name, value):
    with pytest.raises(UserError, match=f"cea.{name}"):
        DDPG(**TINY, cea={name: value})
