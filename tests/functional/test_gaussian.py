import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from lit_rl.functional.gaussian import squashed_log_prob


def test_the_squashed_density_is_that_of_a_tanh_transformed_normal():
    mean, log_std, noise = torch.randn(3, 50, 4, dtype=torch.float64) / 2
    unsquashed = mean + log_std.exp() * noise
    policy = TransformedDistribution(Normal(mean, log_std.exp()), TanhTransform())
    expected = policy.log_prob(unsquashed.tanh()).sum(-1)
    torch.testing.assert_close(squashed_log_prob(unsquashed, noise, log_std), expected)


def test_the_density_and_its_gradient_stay_finite_where_tanh_saturates():
    unsquashed = torch.tensor([[-80.0], [80.0]], requires_grad=True)
    log_prob = squashed_log_prob(unsquashed, torch.zeros(2, 1), torch.zeros(2, 1))
    log_prob.sum().backward()
    assert log_prob.isfinite().all() and unsquashed.grad.tolist() == [[-2], [2]]
