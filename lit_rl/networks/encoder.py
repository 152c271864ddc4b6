"""The user's own module, in front of a network."""

import inspect
from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn

from lit_rl.messages import UserError


class Encoder(nn.Module):
    """From observations as they are stored to float32 features, [batch, out_size]."""

    def __init__(
        self, cls: Any, arguments: Mapping[str, Any], obs_shape: tuple[int, ...], scale: float
    ) -> None:
        super().__init__()
        if not (isinstance(cls, type) and issubclass(cls, nn.Module)):
            raise UserError(f"encoder must name a subclass of torch.nn.Module, not {cls!r}.")
        signature = inspect.signature(cls)
        if "obs_shape" in signature.parameters:
            arguments = {"obs_shape": obs_shape, **arguments}
        try:
            signature.bind(**arguments)
        except TypeError as error:
            raise UserError(f"encoder: {cls.__name__}: {error}. Check its init_args.") from error
        self.module, self.obs_shape, self.scale = cls(**arguments).eval(), obs_shape, scale
        for layer in self.module.modules():
            if isinstance(layer, nn.RNNBase):  # cuDNN gives their gradients only in training mode
                layer.train().dropout = 0.0
        try:
            with torch.no_grad():  # this also gives lazy layers their sizes
                features = self.module(torch.zeros(2, *obs_shape))
        except (RuntimeError, TypeError, ValueError) as error:
            raise UserError(
                f"encoder: {cls.__name__} must take a float tensor of shape "
                f"[batch, {', '.join(map(str, obs_shape))}], but: {error}"
            ) from error
        if not isinstance(features, Tensor) or features.dim() != 2 or len(features) != 2:
            found = list(features.shape) if isinstance(features, Tensor) else type(features)
            raise UserError(
                f"encoder: {cls.__name__} must return [batch, features], but for a batch of 2 it "
                f"gave {found}. Flatten its output."
            )
        self.out_size = features.shape[1]

    def train(self, mode: bool = True) -> Self:
        """Dropout and batch statistics stay off: acting and learning must see one function."""
        self.training = mode
        return self

    def forward(self, obs: Tensor) -> Tensor:
        batch = obs.reshape(-1, *self.obs_shape).float()
        features: Tensor = self.module(batch / self.scale).float()
        return features.view(*obs.shape[: -len(self.obs_shape)], self.out_size)
