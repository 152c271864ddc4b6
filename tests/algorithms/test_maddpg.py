import json

import numpy as np
import pytest
import torch
from lightning import Callback
from mpe2 import simple_spread_v4

import lit_rl
from lit_rl import MADDPG, SAC
from lit_rl.envs.task import Task
from lit_rl.experience.replay.transitions import Transitions
from tests.algorithms.teams import Recall, Rivals
from tests.support import assert_resumes_exactly, fit, logged, same_weights, seeded, trainer

SMALL = {"encoder_size": 8, "message_size": 8}
TINY = {
    "hidden_sizes": [16],
    "batch_size": 8,
    "learning_starts": 16,
    "num_envs": 2,
    "updates_per_step": 0.25,
}
SPREAD = {**TINY, "env": "mpe2.simple_spread_v4", "env_kwargs": {"continuous_actions": True}}
QUICK = {
    **TINY,
    "batch_size": 64,
    "learning_starts": 128,
    "num_envs": 8,
    "tau": 0.2,
    "output_penalty": 0.02,
}


@pytest.mark.slow
def test_only_the_recurrent_actor_solves_a_task_that_needs_memory():
    settings = {
        **QUICK,
        "hidden_sizes": [128],
        "lr": 1e-3,  # a faster or narrower actor often wipes out the cue before the critics use it
        "output_penalty": 0.1,
        "buffer_size": 600,
        "total_steps": 2800,
    }
    recurrent, feed_forward = (
        fit(seeded(MADDPG, **settings, env=Recall, relational=relational, eval_episodes=60))
        for relational in ({"encoder_size": 32, "message_size": 16}, False)
    )
    assert recurrent.progress.evaluation["eval/return"] == 1
    assert feed_forward.progress.evaluation["eval/return"] < 0.7


@pytest.mark.parametrize("relational", [False, SMALL])
def test_unlike_agents_with_opposed_rewards_each_learn_their_own_best_action(relational):
    watching = {"monitor": "eval/return/pusher", "log_info_keys": ["time"]}
    model = fit(
        seeded(
            MADDPG, **QUICK, **watching, env=Rivals, relational=relational, total_steps=800, lr=5e-3
        )
    )
    scores = json.loads((model.run_dir / "summary.json").read_text())["evaluation"]
    assert scores["eval/return/pusher"] > 2.8 and 0 <= scores["eval/return/chooser"] < 0.1
    assert scores["eval/return"] == pytest.approx(
        (scores["eval/return/pusher"] + scores["eval/return/chooser"]) / 2
    )
    assert scores["eval/time"] == (1 + 3) / 2  # each agent's last info counts
    assert model.progress.best_value == scores["eval/return/pusher"]
    assert logged(model, "train/return/chooser")


@pytest.mark.parametrize("leaves, status, terminated", [("end", 0, True), ("cut", 0.5, False)])
def test_an_agent_that_leaves_early_bootstraps_only_if_it_was_truncated(leaves, status, terminated):
    environment = Task(Rivals, {"leaves": leaves}, (), None).open()
    assert environment.reset(0)[:, -1].tolist() == [1, 1]
    steps = [environment.step(np.zeros((2, 3), np.float32)) for _ in range(3)]
    assert [step.obs[:, -1].tolist() for step in steps] == [[status, 1], [0, 1], [0, 1]]
    assert [step.terminated.tolist() for step in steps] == [
        [terminated, False],
        *[[True, False]] * 2,
    ]
    assert [step.done for step in steps] == [False, False, True]


def batch_for(model, size=6):
    agents = len(model.spaces.agents)
    obs, next_obs = torch.rand(2, size, *model.spaces.obs_shape)
    obs[..., -1] = next_obs[..., -1] = 1
    action = torch.rand(size, *model.spaces.action_shape) * 2 - 1
    memory = torch.rand(2, size, model.memory_size) if model.relational else (None, None)
    return Transitions(
        obs, action, *torch.rand(2, size, agents), next_obs, torch.ones(size), *memory
    )


def losses_of(model, batch):
    losses = {}
    model.optimize = losses.__setitem__
    model.tau = 1e-12
    torch.manual_seed(0)
    model.update(batch)
    return losses


def test_critics_regress_on_the_stored_actions_toward_the_targets_value():
    model = seeded(MADDPG, **SPREAD, relational=False)
    for parameter in [*model.target_actor.parameters(), *model.target_critics.parameters()]:
        parameter.add_(0.1 * torch.randn_like(parameter))
    batch = batch_for(model)
    next_action = model.target_actor.network.net(batch.next_obs.transpose(0, 1)).tanh()
    next_value = model.target_critics(batch.next_obs.flatten(1), torch.cat(list(next_action), 1))
    value = model.critics(batch.obs.flatten(1), batch.action.flatten(1))
    errors = [
        value[i] - batch.reward[:, i] - batch.discount[:, i] * next_value[i] for i in range(3)
    ]
    assert torch.allclose(losses_of(model, batch)["critic"], torch.stack(errors).square().mean())


def test_an_agents_policy_gradient_goes_through_its_own_action_and_critic_only():
    model = seeded(MADDPG, **SPREAD, relational=False, output_penalty=0)
    batch, weight = batch_for(model), model.actor.net.head.weight
    (gradient,) = torch.autograd.grad(losses_of(model, batch)["actor"], weight)
    for agent in range(3):
        joint = batch.action.clone()
        joint[:, agent] = model.actor.net(batch.obs.transpose(0, 1))[agent].tanh()
        value = model.critics(batch.obs.flatten(1), joint.flatten(1))[agent].mean()
        (expected,) = torch.autograd.grad(-value, weight)
        assert expected[agent].any() and torch.allclose(gradient[agent], expected[agent], atol=1e-7)


@pytest.mark.parametrize("relational", [False, SMALL])
def test_nothing_of_an_absent_agent_reaches_the_losses(relational):
    model = seeded(MADDPG, **SPREAD, relational=relational)
    batch = batch_for(model)
    batch.obs[:, 1, -1] = batch.next_obs[:, 1, -1] = 0
    before = losses_of(model, batch)
    for part in (
        batch.obs[:, 1, :-1],
        batch.next_obs[:, 1, :-1],
        batch.action[:, 1],
        batch.reward[:, 1],
    ):
        part += 1
    assert losses_of(model, batch) == before
    batch.reward[:, 0] += 1
    assert losses_of(model, batch)["critic"] != before["critic"]


def test_permuting_like_agents_permutes_the_relational_actors_outputs():
    model = seeded(MADDPG, **{**SPREAD, "env_kwargs": {"N": 4, "continuous_actions": True}})
    with torch.no_grad():
        model.actor.edge_logits.bias.zero_()
        model.actor.edge_logits.weight.mul_(50)
    order = [2, 0, 3, 1]
    memory = permuted_memory = torch.zeros(6, model.memory_size)
    for _ in range(3):
        obs = batch_for(model).obs
        action, memory = model(obs, memory)
        permuted, permuted_memory = model(obs[:, order], permuted_memory)
        assert torch.allclose(permuted, action[:, order], atol=1e-5)
        assert not torch.allclose(permuted, action, atol=1e-3)


def test_the_shared_actor_is_told_each_agents_kind():
    assert seeded(MADDPG, **TINY, env="mpe2.simple_tag_v4").spaces.kinds() == [0, 0, 0, 1]


def test_the_state_resets_for_exactly_the_environment_whose_episode_ended():
    class Check(Callback):
        mixed = 0

        def on_train_batch_end(self, trainer, model, *args):
            experience = model.run_driver.run.experience
            replay, memory = experience.replay, experience.collector.memory
            newest = np.arange(replay.count - 4, replay.count)
            done = replay.done[newest]
            assert (memory.any(axis=1) == ~done).all()
            stored = replay.chains["memory"].after(newest, done)
            assert stored.any(axis=1).all() and np.array_equal(stored[~done], memory[~done])
            self.mixed += done.any() and not done.all()

    arguments = {**TINY, "env": Rivals, "env_kwargs": {"length": None}, "num_envs": 4}
    fit(seeded(MADDPG, **arguments, relational=SMALL, total_steps=60), callbacks=[check := Check()])
    assert check.mixed > 3


def test_predict_carries_the_state_through_a_plain_pettingzoo_loop():
    trained = fit(seeded(MADDPG, **SPREAD, relational=SMALL, total_steps=30, snapshot_every=20))
    model = lit_rl.load(trained.run_dir / "checkpoints" / "step_000000020.ckpt")
    env = simple_spread_v4.parallel_env(continuous_actions=True)
    (observations, _), state = env.reset(seed=0), None
    while env.agents:
        actions, state = model.predict(observations, state)
        assert all(env.action_space(agent).contains(actions[agent]) for agent in env.agents)
        observations, *_ = env.step(actions)
    fresh = model.predict(observations)[1]
    assert not np.allclose(model.predict(observations, state)[1], fresh)
    assert np.array_equal(model.predict(observations, state, episode_start=[True])[1], fresh)
    assert "eval/return/agent_2" in trainer().validate(model)[0]


@pytest.mark.parametrize(
    "variant",
    [
        {"relational": SMALL, "num_workers": 2, "normalize_obs": True},
        {"relational": False, "env_kwargs": {}, "prioritized": True, "n_step": 2},
    ],
)
def test_a_resume_is_exact(variant):
    arguments = {**SPREAD, **variant, "max_episode_steps": 7, "buffer_size": 24}
    assert_resumes_exactly(MADDPG, 34, **arguments, total_steps=50)


def test_the_noise_is_ornstein_uhlenbeck_and_falls_over_the_run():
    model = seeded(MADDPG, **SPREAD, relational=False)
    obs, memory = batch_for(model, 2000).obs, torch.ones(2000, model.memory_size)
    quiet, _ = model(obs, memory)
    model.progress.steps, model.progress.schedule_steps = 50, 100
    action, noise = model(obs, memory, explore=True)
    assert (noise.mean().item(), noise.std().item()) == pytest.approx((0.85, 0.2), abs=0.01)
    assert torch.allclose(action, quiet + 0.15 * noise.view(quiet.shape), atol=1e-6)


@pytest.mark.parametrize("steps, scale", [(0, 0.3), (10, 0.2), (20, 0.1), (60, 0.1)])
def test_the_noise_can_fall_sooner(steps, scale):
    model = seeded(
        MADDPG, **SPREAD, relational=False, exploration_fraction=0.2, final_noise_scale=0.1
    )
    obs, memory = batch_for(model, 5).obs, torch.zeros(5, model.memory_size)
    model.progress.steps, model.progress.schedule_steps = steps, 100
    (quiet, _), (action, noise) = (model(obs, memory, explore) for explore in (False, True))
    assert torch.allclose(action, quiet + scale * noise.view(quiet.shape), atol=1e-6)


def test_the_other_options_have_an_effect():
    first, *others = (
        fit(seeded(MADDPG, **TINY, env=Rivals, total_steps=30, **change), logger=False)
        for change in [{}, {"output_penalty": 1}, {"max_grad_norm": None}, {"final_noise_scale": 1}]
    )
    assert not any(same_weights(first, other) for other in others)


def test_it_trains_in_mixed_precision():
    fresh, model = (seeded(MADDPG, **TINY, env=Rivals, total_steps=30) for _ in "12")
    assert not same_weights(fit(model, precision="bf16-mixed"), fresh)


@pytest.mark.parametrize(
    "algorithm, env, message",
    [
        (MADDPG, "mpe2.simple_spread_v3", "Did you mean mpe2.simple_spread_v4"),
        (MADDPG, "pettingzoo.mpe.simple_spread_v3", "Did you mean mpe2.simple_spread_v4"),
        (MADDPG, simple_spread_v4.env, "can: MAPPO.*use its parallel_env"),
        (MADDPG, "Pendulum-v1", "a single agent. Algorithms that can: DDPG"),
        (SAC, "mpe2.simple_spread_v4", "several agents. Algorithms that can: MADDPG"),
    ],
)
def test_the_wrong_kind_of_environment_is_refused(algorithm, env, message):
    with pytest.raises(ValueError, match=message):
        algorithm(env=env)


@pytest.mark.parametrize("see", [True, False])
def test_the_critics_see_the_memory_only_if_asked(see):
    model = seeded(MADDPG, **SPREAD, tau=1e-9, relational={**SMALL, "critics_see_memory": see})
    model.optimize = lambda name, loss: None
    batch = batch_for(model)
    errors = [model.update(batch._replace(memory=batch.memory * k))["td_error"] for k in (1, 0)]
    assert torch.allclose(*errors, atol=1e-4) != see


def test_no_deprecated_part_of_pettingzoo_is_touched(recwarn):
    MADDPG(**SPREAD)
    assert not [one for one in recwarn if "deprecated" in str(one.message)]
