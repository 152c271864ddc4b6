import gymnasium as gym
import numpy as np
import pytest
import torch
from lightning import Callback

import lit_rl
from lit_rl import SAC, BootstrappedDQN
from lit_rl.algorithms.bootstrapped_dqn.backward_sampler import BackwardSampler
from lit_rl.experience.replay.storage import Layout, Replay
from lit_rl.experience.replay.transitions import TimeStep, Transitions
from tests.support import assert_resumes_exactly, fit, last_checkpoint, logged, same_weights, seeded

TINY = {
    "env": "lit_rl/DeepSea-v0",
    "env_kwargs": {"size": 4},
    "hidden_sizes": [8, 8],
    "num_heads": 3,
    "batch_size": 8,
    "learning_starts": 20,
    "train_freq": 1,
    "target_update_every": 7,
}
SEARCH = {
    "env": "lit_rl/DeepSea-v0",
    "env_kwargs": {"size": 5},
    "hidden_sizes": [20],
    "prior_scale": 3,
    "exploration_fraction": 0,
    "final_epsilon": 0,
    "learning_starts": 50,
    "updates_per_step": 1,
    "lr": 5e-3,
    "target_update_every": 4,
    "total_steps": 500,
}


@pytest.mark.parametrize("variant", [{}, {"ebu": True, "bonus": True, "updates_per_step": 0.5}])
def test_it_finds_the_treasure_without_random_actions(variant):
    model = fit(seeded(BootstrappedDQN, **{**SEARCH, **variant}))
    assert model.progress.evaluation["eval/return"] == pytest.approx(0.99)


@pytest.mark.parametrize(
    "variant",
    [
        {"bonus": True, "prior_scale": 3, "prioritized": True, "n_step": 2, "double_q": True},
        {"bonus": True, "ebu": True, "batch_size": 5, "normalize_obs": True},
        {"ebu": {"shuffle": 20}, "double_q": True},
        {"cea": {"every": 8, "num_samples": 4, "model_every": 1, "max_age": 16}},
    ],
)
def test_a_resume_is_exact(variant):
    arguments = {**TINY, **variant, "num_envs": 2, "buffer_size": 30}
    assert_resumes_exactly(BootstrappedDQN, 54, **arguments, total_steps=90)


@pytest.mark.parametrize(
    "rule, scale, expected", [("vote", 0.1, 0), ("ucb", 0, 1), ("ucb", 0.1, 2), ("ids", 0.1, 3)]
)
def test_training_acts_by_the_chosen_rule_and_evaluation_by_vote(rule, scale, expected):
    greedy = {"exploration_fraction": 0, "final_epsilon": 0, "num_heads": 4}
    model = seeded(
        BootstrappedDQN, **{**TINY, **greedy}, action_selection=rule, uncertainty_scale=scale
    )
    # Means -2, 1, 0.2 and 0.9, deviations 8.7, 0, 8.7 and 0.9; action 0 wins three heads.
    model.q = Table([[3, 1, -4.8, 0], [3, 1, -4.8, 0], [3, 1, -4.8, 1.8], [-17, 1, 15.2, 1.8]])
    obs, memory = torch.zeros(1, 1), torch.zeros(1, 0)
    assert model(obs, memory, explore=True)[0] == expected
    assert model(obs, memory, explore=False)[0] == 0


def test_every_option_has_an_effect():
    # A large bonus would put every error where Huber's gradient is constant.
    base = {
        **TINY,
        "bonus": {"reward_scale": 0.01, "next_scale": 0.01},
        "total_steps": 48,
        "lr": 1e-2,
    }
    changes = [
        *({"action_selection": rule} for rule in ("vote", "ucb")),
        {"double_q": True, "target_update_every": 1000},
        {"target_update_every": 1000},
        {"gradient_norm": False},
        {"max_grad_norm": 0.01},
        {"final_epsilon": 1},
        {"exploration_fraction": 1},
        {"ebu": True},
        {"ebu": {"beta": 1}},
        {"ebu": {"max_length": 2}},
        {"ebu": {"shuffle": 16}},
        {"ebu": True, "double_q": True},
        {"cea": {"every": 8, "model_every": 1, "keep_ratio": 1}},
        {"bonus": {"reward_scale": 0, "next_scale": 0.01}},
        {"bonus": {"reward_scale": 0.01, "next_scale": 0}},
        {"bonus": {**base["bonus"], "normalize_reward": True}},
        {"bonus": {**base["bonus"], "normalize_next": False}},
    ]
    outcomes = {}
    for change in [{}, *changes]:
        model = fit(
            seeded(BootstrappedDQN, **{**base, **change}), logger=False, enable_checkpointing=False
        )
        weights = model.q.heads.trunk.layers[0].weight.detach().numpy().tobytes()
        assert outcomes.setdefault(weights, change) == change


@pytest.mark.parametrize("other", [{"n_step": 2}, {"prioritized": True}])
def test_ebu_refuses_what_it_would_ignore(other):
    with pytest.raises(ValueError, match=f"{next(iter(other))} does not combine with ebu: it"):
        BootstrappedDQN(**TINY, ebu=True, **other)


class Table(torch.nn.Module):
    """Q for two heads and two actions; the observation's first entry is the state's number."""

    def __init__(self, *states):
        super().__init__()
        self.values = torch.tensor(states)

    def forward(self, obs):
        return self.values[obs[:, 0].long()].transpose(0, 1)


def with_tables(**options):
    model = seeded(BootstrappedDQN, **{**TINY, "num_heads": 2}, gamma=0.5, **options)
    # States 0 to 2, each [head][action]. The heads' deviations are half their differences.
    model.q = Table([[0.0, 1], [4, 7]], [[9.0, 0], [9, 2]], [[0.0, 0], [0, 0]])
    model.target_q = Table([[0.0, 0], [0, 0]], [[1.0, 2], [5, 4]], [[8.0, 0], [6, 10]])
    return model


RAW_BONUS = {"reward_scale": 1, "next_scale": 10, "normalize_next": False}


@pytest.mark.parametrize(
    "options, expected",
    [
        ({}, [1 + 0.5 * 2, 1 + 0.5 * 5]),
        ({"double_q": True}, [1 + 0.5 * 1, 1 + 0.5 * 5]),
        ({"bonus": RAW_BONUS}, [1 + 3 + 0.5 * (2 + 10 * 1), 1 + 3 + 0.5 * (5 + 10 * 2)]),
        # The two next bonuses, 1 and 2, have a deviation of 0.5.
        ({"bonus": True}, [1.003 + 0.5 * (2 + 0.002), 1.003 + 0.5 * (5 + 0.004)]),
    ],
)
def test_each_head_bootstraps_from_its_own_target_head(options, expected):
    model, one = with_tables(**options), torch.ones(1)
    batch = Transitions(torch.zeros(1, 1), one.long(), one, 0.5 * one, torch.ones(1, 1), one)
    assert model.td_targets(batch, model.q(batch.obs))[:, 0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    "terminated, bonus, expected",
    [
        # y1 = 6. Head 0: max(1, (6 + 2) / 2) = 4. Head 1: max(5, (6 + 4) / 2) = 5.
        (True, False, [[1 + 0.5 * 4, 6], [1 + 0.5 * 5, 6]]),
        # Truncated: y1 = 6 + 0.5 * (8, 10). Then max(1, (10 + 2) / 2) and max(5, (11 + 4) / 2).
        (False, False, [[1 + 0.5 * 6, 10], [1 + 0.5 * 7.5, 11]]),
        # Rewards gain 3 and 1. Head 0's greedy action is the one taken, so only head 1 gains 20.
        (True, RAW_BONUS, [[4 + 0.5 * 4.5, 7], [4 + 0.5 * (5.5 + 20), 7]]),
        # The last bootstrap gains its bonus too: 7 + 0.5 * (8 + 10) and 7 + 0.5 * (10 + 50).
        (False, RAW_BONUS, [[4 + 0.5 * 9, 16], [4 + 0.5 * (20.5 + 20), 37]]),
    ],
)
def test_backward_targets_of_a_two_step_episode(terminated, bonus, expected):
    replay = Replay(Layout((1,), np.float32, (), np.int64), 10)
    for state, reward in enumerate([1, 6]):
        last = np.array([state == 1])
        obs, action = np.array([[state]], np.float32), np.array([1])
        replay.add(TimeStep(obs, action, np.array([reward]), last & terminated, last, obs + 1))
    model = with_tables(ebu=True, bonus=bonus)
    assert model.episode_targets(replay, [np.arange(2)]).tolist() == expected
    together = model.episode_targets(replay, [np.arange(2), np.arange(1, 2), np.arange(2)])
    assert together.tolist() == [[*head, head[1], *head] for head in expected]


@pytest.mark.parametrize("shuffle", [0, 12])
def test_shuffled_backward_targets_stay_with_their_steps(shuffle):
    replay = Replay(Layout((1,), np.float32, (), np.int64), 200)
    for state in range(13):  # the newest step is in no episode yet
        obs, last = np.array([[state]], np.float32), np.array([state == 11])
        replay.add(TimeStep(obs, np.array([0]), np.zeros(1), last, last, obs + 1))
    options = {"batch_size": 6, "max_length": 99, "shuffle": shuffle}
    options["targets_for"] = lambda _, episodes: 10 * torch.tensor(np.concatenate(episodes))[None]
    (sampler := BackwardSampler(replay, np.random.default_rng(0), **options)).release(2, 1, True)
    batches = list(sampler.batches(2))
    states = torch.cat([batch.obs[:, 0] for batch in batches]).tolist()
    assert torch.cat([batch[2][0] for batch in batches]).tolist() == [10 * one for one in states]
    assert sorted(states) == [*range(12)] and (states == [*range(11, -1, -1)]) == (not shuffle)


def test_the_loss_is_huber_summed_over_heads():
    model, one = with_tables(), torch.ones(1)
    model.optimize = lambda name, loss: None
    batch = Transitions(
        torch.zeros(1, 1), one.long(), 1.5 * one, 0 * one, torch.ones(1, 1), 2 * one
    )
    assert model.update(batch)["loss/q"] == 2 * (0.5 * 0.5**2 + (5.5 - 0.5))


class EndsUnannounced(gym.Env):
    """Every step looks the same and pays 1, and the tenth ends the episode."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.ones(1, np.float32), 1.0, self.steps == 10, False, {}


# Nine errors of 1 - 0.05 Q balance one of 1 - Q, which a delta of 1 cuts to -1.
@pytest.mark.parametrize("delta, value", [(100, 10 / 1.45), (1, 8 / 0.45)])
def test_a_large_huber_delta_counts_a_rare_ending_in_full(delta, value):
    sizes = {"num_heads": 1, "hidden_sizes": [8], "batch_size": 256, "total_steps": 1_000}
    pace = {"learning_starts": 100, "train_freq": 1, "updates_per_step": 1, "lr_decay": 0.5}
    learning = {"gamma": 0.95, "lr": 0.02, "target_update_every": 5, "final_epsilon": 1}
    model = seeded(
        BootstrappedDQN, env=EndsUnannounced, huber_delta=delta, **sizes, **pace, **learning
    )
    assert fit(model).q(torch.ones(1, 1)).mean().item() == pytest.approx(value, rel=0.15)


def test_the_torsos_gradient_is_divided_among_the_heads():
    gradients = []
    for gradient_norm in (False, True):
        q = seeded(BootstrappedDQN, **TINY, gradient_norm=gradient_norm).q
        q(torch.ones(2, 16)).sum().backward()
        gradients.append((q.torso[0].layers[0].weight.grad, q.heads.head.weight.grad))
    assert torch.allclose(gradients[0][0], 3 * gradients[1][0], atol=1e-6) and gradients[0][0].any()
    assert torch.equal(gradients[0][1], gradients[1][1])


def test_the_prior_is_frozen_and_the_target_has_the_same_one():
    fresh, model = (seeded(BootstrappedDQN, **TINY, prior_scale=3, total_steps=40) for _ in "12")
    fit(model)
    obs = torch.eye(16)
    assert torch.allclose(model.q(obs), model.q.trained(obs) + 3 * model.q.prior(obs), atol=1e-6)
    assert same_weights(model.q.prior, fresh.q.prior) and not same_weights(model.q, fresh.q)
    assert same_weights(model.target_q.network.prior, fresh.q.prior)


class Watch(Callback):
    def __init__(self, read):
        self.read, self.seen = read, {}

    def on_train_batch_end(self, trainer, model, *args):
        self.seen[trainer.global_step] = self.read(model)


def test_the_target_is_copied_on_time_also_between_updates():
    watch = Watch(lambda model: model.target_q.network.heads.head.bias.sum().item())
    fit(seeded(BootstrappedDQN, **TINY, total_steps=50), callbacks=[watch])
    changes = [step for step in range(2, 51) if watch.seen[step] != watch.seen[step - 1]]
    assert changes == [28, 35, 42, 49]


def test_each_environment_keeps_a_head_for_an_episode_and_then_draws_anew():
    watch = Watch(lambda model: model.run_driver.run.experience.collector.memory[:, 0].tolist())
    arguments = {**TINY, "learning_starts": 0, "updates_per_step": 0.01, "num_envs": 2}
    fit(seeded(BootstrappedDQN, **arguments, total_steps=160), callbacks=[watch])
    heads = np.array(list(watch.seen.values())).reshape(20, 4, 2)[:, :3]
    assert (heads == heads[:, :1]).all() and set(heads.flat) == {1, 2, 3}
    assert (heads[..., 0] != heads[..., 1]).any()


def test_epsilon_follows_the_budget():
    arguments = {**TINY, "exploration_fraction": 0.5, "final_epsilon": 0.2, "log_every": 1}
    epsilon = logged(fit(seeded(BootstrappedDQN, **arguments, total_steps=20)), "dqn/epsilon")
    assert [epsilon[step] for step in (5, 10, 20)] == pytest.approx([0.6, 0.2, 0.2])


def test_eval_epsilon_moves_the_evaluation_but_not_the_weights():
    greedy, noisy = (
        fit(
            seeded(
                BootstrappedDQN,
                **TINY,
                total_steps=40,
                eval_every=10,
                eval_episodes=8,
                eval_epsilon=e,
            )
        )
        for e in (0, 1)
    )
    assert (
        greedy.progress.evaluation["eval/return_std"]
        < 1e-9
        < noisy.progress.evaluation["eval/return_std"]
    )
    assert same_weights(greedy, noisy)


class Beacon(gym.Env):
    """One bright corner says which of the actions 3 and 4 pays."""

    action_space = gym.spaces.Discrete(2, start=3)

    def __init__(self, shape, dtype):
        self.observation_space = gym.spaces.Box(0, 1 if dtype == "bool" else 255, shape, dtype)

    def picture(self, side):
        image = np.zeros(self.observation_space.shape, self.observation_space.dtype)
        image[(-side,) * image.ndim] = self.observation_space.high.max()
        return image

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return self.picture(self.side), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.picture(0), float(action == 3 + self.side), True, False, {}


@pytest.mark.parametrize(
    "shape, dtype", [((5, 5, 2), "bool"), ((3, 6, 6), "uint8"), ((8, 8), "uint8")]
)
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_images_of_any_layout_go_through_a_cnn(shape, dtype, precision):
    task = {"env": Beacon, "env_kwargs": {"shape": shape, "dtype": dtype}, "hidden_sizes": [16]}
    model = seeded(BootstrappedDQN, **{**TINY, **task}, total_steps=70, updates_per_step=1, lr=1e-2)
    fit(model, precision=precision, logger=False)
    env = Beacon(shape, dtype)
    assert any(isinstance(module, torch.nn.Conv2d) for module in model.modules())
    assert model.predict(np.stack([env.picture(0), env.picture(1)]))[0].tolist() == [3, 4]


@pytest.mark.parametrize("colours", [(), (2,)])
def test_motion_gain_gives_the_convolutions_the_changes_and_the_newest_frame(colours):
    shape = (3, 6, 6, *colours)
    task = {"env": Beacon, "env_kwargs": {"shape": shape, "dtype": "uint8"}, "total_steps": 24}
    path = last_checkpoint(fit(seeded(BootstrappedDQN, **{**TINY, **task}, motion_gain=8)))
    model, seen = lit_rl.load(path), []
    model.q.torso[0].layers[0].register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    frames = np.zeros(shape, np.uint8)
    frames[1, 1, 2], frames[:, 4, 0] = 51, (102, 204) if colours else 102
    model.predict(frames)
    moving = [1.6, 1.6, -1.6, -1.6, 0, 0] if colours else [1.6, -1.6, 0]
    still = [0, 0, 0, 0, 0.4, 0.8] if colours else [0, 0, 0.4]
    assert seen[0][0, :, 1, 2].tolist() == pytest.approx(moving)
    assert seen[0][0, :, 4, 0].tolist() == pytest.approx(still)
    with pytest.raises(ValueError, match="learned with motion_gain 8"):
        BootstrappedDQN(**{**TINY, **task}, init_from=path)


@pytest.mark.parametrize(
    "shape, needs", [((8,), "one image"), ((8, 8), "a stack"), ((8, 8, 3), "a stack")]
)
def test_motion_gain_is_refused_without_a_stack(shape, needs):
    with pytest.raises(ValueError, match=f"motion_gain needs.* {needs}"):
        BootstrappedDQN(env=Beacon, env_kwargs={"shape": shape, "dtype": "uint8"}, motion_gain=8)


@pytest.mark.parametrize("heads", [1, 2])
def test_a_bonus_with_one_head_is_said_to_do_nothing(heads, capsys):
    BootstrappedDQN(**{**TINY, "num_heads": heads}, bonus=True)
    assert ("have no effect" in capsys.readouterr().out) == (heads == 1)


def test_an_algorithm_that_cannot_serve_a_task_names_those_that_can():
    with pytest.raises(ValueError, match="Algorithms that can: BootstrappedDQN, PPO, TRPO"):
        SAC(env="CartPole-v1")
    with pytest.raises(ValueError, match="Algorithms that can: DDPG, PPO, SAC, TD3, TRPO"):
        BootstrappedDQN(env="Pendulum-v1")
