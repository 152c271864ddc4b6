"""An encoder's features, with other parts of the input beside them."""

from typing import Any

import torch
from torch import Tensor, nn


class Joined(nn.Module):
    """Without an encoder it gives only the parts that it names."""

    def __init__(self, encoder: nn.Module | None, *names: str) -> None:
        super().__init__()
        self.encoder, self.names = encoder, names

    def forward(self, obs: Any) -> Tensor:
        parts = [obs[name] for name in self.names]
        parts = parts if self.encoder is None else [self.encoder(obs), *parts]
        joined: Tensor = torch.cat(parts, -1) if parts[1:] else parts[0]
        return joined
