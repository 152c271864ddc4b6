"""An encoder for the board of a game."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

WINDOW = 4


class BoardEncoder(nn.Module):
    """One layer of convolutions over each image, so that a threat is known wherever it lies.

    The other parts of an observation pass through.
    """

    def __init__(self, obs_shapes: Mapping[str, tuple[int, ...]], filters: int = 32) -> None:
        super().__init__()
        self.names = list(obs_shapes)
        self.parts = nn.ModuleList(
            nn.Sequential(nn.Conv2d(shape[0], filters, WINDOW, padding=1), nn.ReLU(), nn.Flatten())
            if len(shape) == 3
            else nn.Flatten()
            for shape in obs_shapes.values()
        )

    def forward(self, obs: Mapping[str, Tensor]) -> Tensor:
        pairs = zip(self.names, self.parts, strict=True)
        return torch.cat([part(obs[name]) for name, part in pairs], 1)
