"""OB2I's bonuses: optimism where the heads disagree (Bai et al. 2021)."""

import torch
from torch import Tensor, nn

from lit_rl.algorithms.bootstrapped_dqn.ensemble import at_actions, spread
from lit_rl.networks.normalizer import RunningNormalizer

ONE_STEP_SCALE = 1e-3
BACKWARD_SCALE = 5e-5  # a backward pass adds up the bonuses of a whole episode


class Disagreement(nn.Module):
    """One bonus: scale * std over heads of Q(s, a), perhaps over its own running deviation."""

    def __init__(self, scale: float | None, normalize: bool, backward: bool) -> None:
        super().__init__()
        default = BACKWARD_SCALE if backward else ONE_STEP_SCALE
        self.scale, self.normalize = default if scale is None else scale, normalize
        self.seen = RunningNormalizer(())

    def forward(self, q: Tensor, action: Tensor) -> Tensor:
        """q [head, batch, action] at actions [batch] or [head, batch], in the actions' shape."""
        std = at_actions(spread(q).expand(*action.shape, -1), action)
        if self.normalize:
            self.seen.observe(std.flatten())
            std = std / torch.where(self.seen.squares > 0, self.seen.std, 1.0)
        return self.scale * std
