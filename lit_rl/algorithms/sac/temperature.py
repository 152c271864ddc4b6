"""The weight of entropy in a soft value: fixed or learned, with the same interface."""

import math

import torch
from torch import Tensor, nn


class FixedTemperature(nn.Module):
    value: Tensor

    def __init__(self, value: float) -> None:
        super().__init__()
        self.register_buffer("value", torch.tensor(value), persistent=False)

    def forward(self) -> Tensor:
        return self.value

    def loss(self, entropy: Tensor) -> Tensor:
        return torch.zeros_like(entropy)


class LearnedTemperature(nn.Module):
    def __init__(self, initial: float, target_entropy: float) -> None:
        super().__init__()
        self.log_value = nn.Parameter(torch.tensor(math.log(initial)))
        self.target_entropy = target_entropy

    def forward(self) -> Tensor:
        return self.log_value.detach().exp()

    def loss(self, entropy: Tensor) -> Tensor:
        """Raises the temperature while the policy's entropy is below the target."""
        return self.log_value * (entropy - self.target_entropy)
