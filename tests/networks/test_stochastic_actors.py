import numpy as np
import pytest
import torch
from torch.testing import assert_close

from lit_rl.networks.normalizer import RunningNormalizer
from lit_rl.networks.stochastic_actors import (
    GSDE,
    CategoricalActor,
    GaussianActor,
    StateDependentActor,
)

DRAWS = 20_000


def copy_and_original(actor):
    """Many outputs of the NumPy copy in one state, and the actor's distribution there."""
    normalizer = RunningNormalizer((3,))
    normalizer.observe(2 * torch.randn(10, 3) + 1)
    obs = torch.tensor([[0.5, -2.0, 1000.0]])  # the last is clipped
    with torch.no_grad():
        for parameter in actor.parameters():
            parameter.normal_(0, 0.3)
        original = actor(normalizer(obs))
    copy = actor.to_arrays(normalizer)
    noise = copy.draw_noise(np.random.default_rng(0), DRAWS)
    return torch.from_numpy(copy(obs.expand(DRAWS, 3).numpy(), noise)), original


@pytest.mark.parametrize("gsde", [False, True])
def test_rollouts_sample_the_gaussian_that_updates_assume(gsde):
    sizes = (3, [5, 4], 2, 1.0)
    actor = StateDependentActor(*sizes, GSDE()) if gsde else GaussianActor(*sizes)
    actions, policy = copy_and_original(actor)
    noise = (actions - policy.mean) / policy.log_std.exp()
    assert_close(noise.mean(0), torch.zeros(2), atol=0.03, rtol=0)
    assert_close(noise.T.cov(), torch.eye(2), atol=0.04, rtol=0)


def test_rollouts_sample_the_categorical_that_updates_assume():
    scores, policy = copy_and_original(CategoricalActor(3, [5, 4], 3))
    shares = scores.argmax(-1).bincount() / DRAWS
    assert_close(shares, policy.log_probs[0].exp(), atol=0.015, rtol=0)


def test_initial_std_is_that_of_saturated_features_under_gsde():
    obs = 1e6 * torch.randn(4, 3)
    for actor in (
        GaussianActor(3, [16], 2, 0.3),
        StateDependentActor(3, [16], 2, 0.3, GSDE()),
    ):
        assert_close(actor(obs).log_std.exp(), torch.full((4, 2), 0.3))


def test_gsde_has_a_finite_density_where_all_features_are_zero():
    policy = StateDependentActor(3, [4], 2, 1.0, GSDE())(torch.zeros(1, 3))
    assert policy.log_prob(torch.zeros(1, 2)).isfinite().all()
