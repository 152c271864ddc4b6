"""OB2I's bonuses: optimism where the heads disagree (Bai et al. 2021)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from lit_rl.arguments import within
from lit_rl.functional.ensemble import at_actions, spread
from lit_rl.networks.normalizer import RunningNormalizer

ONE_STEP_SCALE = 1e-3
BACKWARD_SCALE = 5e-5  # a backward pass adds up the bonuses of a whole episode


@dataclass(frozen=True, kw_only=True)
class Bonus:
    """Bonuses from the standard deviation of Q over the heads.

    Args:
        reward_scale: Weight of the bonus on the reward. By default 0.001, or 5e-5 with ebu.
        next_scale: Weight of the bonus on the next value, with the same defaults.
        normalize_reward: Divide the reward's bonus by its running standard deviation.
        normalize_next: Divide the next value's bonus by its running standard deviation.
    """

    reward_scale: float | None = None
    next_scale: float | None = None
    normalize_reward: bool = False
    normalize_next: bool = True

    def __post_init__(self) -> None:
        for name in ("reward_scale", "next_scale"):
            within(f"bonus.{name}", getattr(self, name) or 0)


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
