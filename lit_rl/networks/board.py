"""An encoder for the board of a game."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from lit_rl.support.messages import UserError

WINDOW = 4


class BoardEncoder(nn.Module):
    """One layer of convolutions over each board, so that a threat is known wherever it lies.

    A board is a grid, or planes of one. The other parts of an observation pass through.
    """

    def __init__(self, obs_shapes: Mapping[str, tuple[int, ...]], filters: int = 32) -> None:
        super().__init__()
        if not any(len(shape) in (2, 3) for shape in obs_shapes.values()):
            raise UserError(
                f"BoardEncoder needs a part of two or three axes, but the observation has "
                f"{dict(obs_shapes)}. Give the board its shape, or leave encoder out."
            )
        self.names = list(obs_shapes)
        self.parts = nn.ModuleList(_features_of(shape, filters) for shape in obs_shapes.values())

    def forward(self, obs: Mapping[str, Tensor]) -> Tensor:
        pairs = zip(self.names, self.parts, strict=True)
        return torch.cat([part(obs[name]) for name, part in pairs], 1)


def _features_of(shape: tuple[int, ...], filters: int) -> nn.Module:
    if len(shape) == 2:
        return nn.Sequential(nn.Unflatten(1, (1, shape[0])), _features_of((1, *shape), filters))
    if len(shape) == 3:
        return nn.Sequential(
            nn.Conv2d(shape[0], filters, WINDOW, padding=1), nn.ReLU(), nn.Flatten()
        )
    return nn.Flatten()
