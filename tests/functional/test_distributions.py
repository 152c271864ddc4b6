import torch
from torch import distributions as reference
from torch.testing import assert_close

from lit_rl.functional.distributions import Categorical, Gaussian


def assert_agree(ours, theirs):
    action = theirs[0].sample()
    assert_close(ours[0].log_prob(action), theirs[0].log_prob(action))
    assert_close(ours[0].entropy(), theirs[0].entropy())
    assert_close(ours[0].mode(), theirs[0].mode)
    assert_close(ours[0].kl(ours[1]), reference.kl_divergence(*theirs))


def test_gaussian_agrees_with_torch():
    ours = [Gaussian(*torch.randn(2, 5, 3).double()) for _ in range(2)]
    normals = [reference.Normal(one.mean, one.log_std.exp()) for one in ours]
    assert_agree(ours, [reference.Independent(normal, 1) for normal in normals])


def test_categorical_agrees_with_torch():
    logits = torch.randn(2, 5, 3).double()
    ours = [Categorical(one.log_softmax(-1)) for one in logits]
    assert_agree(ours, [reference.Categorical(logits=one) for one in logits])


def test_samples_have_the_stated_distribution():
    normal = Gaussian(torch.full((20_000, 1), 2.0), torch.full((20_000, 1), 0.5).log()).sample()
    assert_close([normal.mean().item(), normal.std().item()], [2.0, 0.5], atol=0.02, rtol=0)
    coin = Categorical(torch.tensor([0.2, 0.8]).log().expand(20_000, 2)).sample()
    assert abs(coin.float().mean() - 0.8) < 0.02
