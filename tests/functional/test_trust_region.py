import pytest
import torch
from torch.testing import assert_close

from lit_rl.algorithms.trpo.trust_region import (
    assign,
    conjugate_gradient,
    fisher_product,
    flatten,
    natural_step,
)
from lit_rl.networks.stochastic_actors import CategoricalActor, GaussianActor, StateDependentActor
from tests.networks.test_stochastic_actors import parts

ACTORS = {
    "categorical": lambda: CategoricalActor(*parts(2, [3], 2)),
    "gaussian": lambda: GaussianActor(*parts(2, [3], 2), 0.7),
    "gsde": lambda: StateDependentActor(*parts(2, [3], 2), 0.7),
}


def as_torch(policy):
    if hasattr(policy, "log_probs"):
        return torch.distributions.Categorical(logits=policy.log_probs)
    normal = torch.distributions.Normal(policy.mean, policy.log_std.exp())
    return torch.distributions.Independent(normal, 1)


@pytest.mark.parametrize("kind", ACTORS)
def test_the_fisher_product_is_the_explicit_hessian_of_the_kl(kind):
    actor, obs = ACTORS[kind]().double(), torch.randn(6, 2).double()
    names, parameters = zip(*actor.named_parameters(), strict=True)
    weights = torch.randn_like(flatten(parameters)) / 2
    assign(parameters, weights)
    with torch.no_grad():
        old = actor(obs)

    def kl_at(vector):
        parts = vector.split([p.numel() for p in parameters])
        state = {n: x.view_as(p) for n, x, p in zip(names, parts, parameters, strict=True)}
        new = torch.func.functional_call(actor, state, obs)
        return torch.distributions.kl_divergence(as_torch(old), as_torch(new)).mean()

    hessian = torch.autograd.functional.hessian(kl_at, weights)
    product = fisher_product(old.kl(actor(obs)).mean(), parameters, damping=0.25)
    identity = torch.eye(len(weights)).double()
    assert hessian.abs().max() > 0.1
    assert_close(torch.stack([product(row) for row in identity]), hessian + 0.25 * identity)


@pytest.mark.parametrize("scale", [1.0, 1e-9])
def test_conjugate_gradient_solves_n_equations_in_n_iterations_at_any_scale(scale):
    root, target = torch.randn(5, 5).double(), scale * torch.randn(5).double()
    matrix = root @ root.T + torch.eye(5)
    exact = torch.linalg.solve(matrix, target)
    for iterations in (5, 50):
        assert_close(conjugate_gradient(matrix.mv, target, iterations) / scale, exact / scale)
    assert not torch.allclose(conjugate_gradient(matrix.mv, target, 2) / scale, exact / scale)


def test_the_natural_step_reaches_the_edge_of_the_trust_region():
    fisher = torch.diag(torch.tensor([1.0, 4.0]))
    # F^-1 g is (3, 2), where x F x / 2 is 12.5: a hundred times the bound.
    step = natural_step(torch.tensor([3.0, 8.0]), fisher.mv, max_kl=0.125, iterations=10)
    assert_close(step, torch.tensor([0.3, 0.2]))


def test_no_gradient_gives_no_step():
    assert natural_step(torch.zeros(2), torch.eye(2).mv, 0.01, 10).tolist() == [0, 0]
