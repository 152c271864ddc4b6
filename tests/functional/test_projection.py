import pytest
import torch

from lit_rl.algorithms.sac.projection import _by_index, _by_overlap


@pytest.mark.parametrize("share_out", [_by_index, _by_overlap], ids=["cpu", "cuda"])
def test_the_forms_for_both_devices_give_each_neighbour_its_share(share_out):
    position = torch.tensor([[0.0, 0.25, 2.5, 3.0], [3.0, 3.0, 1.0, torch.nan]])
    on_grid = share_out(position, torch.tensor([0.1, 0.4, 0.2, 0.3]).expand(2, -1))
    torch.testing.assert_close(on_grid[0], torch.tensor([0.1 + 0.3, 0.1, 0.1, 0.1 + 0.3]))
    assert on_grid[1].isnan().any()
