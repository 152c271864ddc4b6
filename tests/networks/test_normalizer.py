import pytest
import torch

from lit_rl.networks.normalizer import CLIP, RunningNormalizer


def test_its_statistics_are_those_of_everything_seen_in_batches_of_any_size():
    values = torch.randn(300, 3) * torch.tensor([0.1, 1, 50]) + torch.tensor([100, 0, -7])
    normalizer = RunningNormalizer((3,))
    for batch in values.split([1, 1, 98, 200]):
        normalizer.observe(batch)
    expected = (values - values.mean(0)) / values.std(0, correction=0)
    torch.testing.assert_close(normalizer(values), expected, atol=1e-3, rtol=1e-3)


def test_a_constant_input_gives_zero_and_an_outlier_is_clipped_without_being_learned():
    normalizer = RunningNormalizer((1,))
    normalizer.observe(torch.full((5, 1), 3.0))
    assert normalizer(torch.tensor([[3.0], [4.0]])).tolist() == [[0], [CLIP]]
    assert normalizer.count == 5


@pytest.mark.parametrize(("offset", "scale"), [(101_325, 3), (0, 1e-30), (-3e8, 200), (0, 1e30)])
@pytest.mark.parametrize("batch_size", [1, 500])
def test_any_offset_and_scale_get_a_deviation_of_one(offset, scale, batch_size):
    values = (offset + scale * torch.randn(500, 1, dtype=torch.float64)).float()
    normalizer = RunningNormalizer((1,))
    for batch in values.split(batch_size):
        normalizer.observe(batch)
    assert normalizer(values).std(correction=0).item() == pytest.approx(1, rel=1e-4)


def test_late_values_still_move_the_mean():
    normalizer = RunningNormalizer((1,))
    normalizer.observe(torch.full((100_000, 1), 1e5))
    for _ in range(1_000):
        normalizer.observe(torch.tensor([[1e5 + 101]]))
    assert normalizer.mean.item() == 1e5 + 1
