import pytest
import torch

from lit_rl import TRPO
from lit_rl.algorithms.on_policy import Samples
from lit_rl.algorithms.trpo.trust_region import flatten
from tests.on_policy_envs import Drift, Patience, small
from tests.support import assert_resumes_exactly, fit, last_checkpoint, logged


def samples_for(model, size=64):
    obs = torch.randn(size, model.obs_size)
    with torch.no_grad():
        policy = model.actor(obs)
    action = policy.sample()
    return Samples(obs, action, policy.log_prob(action), torch.randn(size), torch.zeros(size))


def actor_weights(model):
    return flatten(list(model.actor.parameters())).detach()


def distribution(model, obs):
    with torch.no_grad():
        policy = model.actor(obs)
    if hasattr(policy, "log_probs"):
        return torch.distributions.Categorical(logits=policy.log_probs)
    normal = torch.distributions.Normal(policy.mean, policy.log_std.exp())
    return torch.distributions.Independent(normal, 1)


@pytest.mark.parametrize("task", [{}, {"gsde": True}, {"env": Patience}])
def test_every_accepted_step_is_better_and_within_max_kl(task):
    model, fractions = small(TRPO, **task), set()
    for max_kl in [0.001, 0.01, 0.1, 0.5] * 4:
        batch = samples_for(model)
        old = distribution(model, batch.obs)
        metrics = model.update_actor(batch, max_kl)
        new = distribution(model, batch.obs)
        kl = torch.distributions.kl_divergence(old, new).mean()
        assert max_kl / 10 < kl <= max_kl + 1e-6
        assert metrics["trpo/kl"].item() == pytest.approx(kl.item(), abs=1e-6)
        ratio = (new.log_prob(batch.action) - batch.log_prob).exp()
        assert (ratio * (batch.advantage - batch.advantage.mean())).mean() > 0
        fractions.add(metrics["trpo/step_fraction"])
    assert {1.0, 0.8} <= fractions


def step_after(**arguments):
    """The change in the actor's weights, and the share of the full step that it is."""
    model = small(TRPO, **arguments)
    before = actor_weights(model)
    metrics = model.update_actor(samples_for(model), max_kl=0.01)
    return actor_weights(model) - before, metrics["trpo/step_fraction"]


@pytest.mark.parametrize(("factor", "max_backtracks"), [(100, 10), (1.5, 1), (-0.5, 10)])
def test_a_rejected_step_leaves_the_weights_untouched(factor, max_backtracks, monkeypatch):
    """Steps that stay too long, and one that is short enough but goes downhill."""
    step, _ = step_after()
    monkeypatch.setattr("lit_rl.algorithms.trpo.algorithm.natural_step", lambda *_: factor * step)
    change, fraction = step_after(max_backtracks=max_backtracks)
    assert fraction == 0 and not change.any()


def test_the_line_search_keeps_the_first_step_that_fits(monkeypatch):
    step, _ = step_after()
    monkeypatch.setattr("lit_rl.algorithms.trpo.algorithm.natural_step", lambda *_: 4 * step)
    change, fraction = step_after(backtrack_ratio=0.5, max_backtracks=2)
    assert fraction == 0.25
    torch.testing.assert_close(change, step)


def test_equal_advantages_leave_the_policy_as_it_is():
    model = small(TRPO)
    before = actor_weights(model)
    metrics = model.update_actor(samples_for(model)._replace(advantage=torch.ones(64)), 0.01)
    assert torch.equal(actor_weights(model), before) and metrics["trpo/kl"] == 0


def test_heavy_damping_or_one_iteration_leaves_the_plain_gradient():
    natural, damped, first = (
        step_after(**options)[0] for options in ({}, {"cg_damping": 1e3}, {"cg_iterations": 1})
    )
    assert torch.cosine_similarity(damped, first, 0) > 0.999
    assert torch.cosine_similarity(natural, first, 0) < 0.9


def test_the_policy_step_is_in_full_precision_under_mixed_precision():
    full, mixed = (
        fit(small(TRPO, total_steps=48), precision=precision)
        for precision in ("32-true", "bf16-mixed")
    )
    assert logged(full, "trpo/kl")[48] > 0
    assert torch.equal(actor_weights(full), actor_weights(mixed))
    assert not torch.equal(full.critic[-1].head.weight, mixed.critic[-1].head.weight)


def test_critic_lr_is_the_size_of_adams_first_step():
    model = fit(small(TRPO, total_steps=48, minibatch_size=48, epochs=1, critic_lr=0.03))
    assert model.critic[-1].head.bias.abs().item() == pytest.approx(0.03)


def test_each_iteration_is_logged_with_the_sizes_that_adapt_chose(monkeypatch):
    monkeypatch.setattr("lit_rl.algorithms.trpo.adaptation.SMALL_BATCH", 0)
    model = fit(small(TRPO, adapt={"batch_step": 8, "kl_step": 0.008}, total_steps=560))
    steps = [*range(48, 481, 48), 520, 560]
    for name in ("train/return", "time/rollout_seconds", "time/learning_seconds"):
        assert list(logged(model, name)) == steps
    assert list(logged(model, "trpo/batch_size").values()) == [48] * 10 + [40] * 2
    assert list(logged(model, "trpo/max_kl").values()) == [0.001] * 10 + [0.009] * 2
    kl = logged(model, "trpo/kl")
    assert kl[480] <= 0.001 < kl[520] <= 0.009
    assert model.run_dir.parent.name == "TRPO-adaptive"


def test_resume_is_exact_in_the_middle_of_an_adapt_window():
    adapt = {"method": "margin", "batch_step": 8}
    settings = {"hidden_sizes": [8], "batch_size": 16, "epochs": 1, "max_kl": 0.002}
    model = assert_resumes_exactly(TRPO, 240, env=Drift, adapt=adapt, total_steps=600, **settings)
    assert len(set(logged(model, "trpo/max_kl").values())) > 1


@pytest.mark.parametrize("adapt", [False, True])
def test_overrides_take_effect_on_resume(adapt):
    path = last_checkpoint(fit(small(TRPO, total_steps=48, adapt=adapt)))
    model = fit(small(TRPO, total_steps=68, max_kl=0.02, batch_size=20, adapt=True), path)
    assert logged(model, "trpo/max_kl") == {48: 0.001, 68: 0.02}
