"""The user's own module, in front of a network."""

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import ParametrizationList
from torch.nn.utils.spectral_norm import SpectralNorm

from lit_rl.support.messages import UserError
from lit_rl.support.named_arrays import arrays_of, each


class Piece(NamedTuple):
    """One input of the user's module, and where in an observation it lies."""

    part: str
    columns: slice | None
    """Of the vector. None for an image."""
    shape: tuple[int, ...]
    scale: float = 1.0

    def within(self, obs: Any) -> tuple[Tensor, torch.Size]:
        """As floats, [batch, *shape], and the leading axes that it had."""
        values = obs[self.part] if isinstance(obs, dict) else obs
        leading = values.shape[: -3 if self.columns is None else -1]
        values = values if self.columns is None else values[..., self.columns]
        return values.reshape(-1, *self.shape).float() / self.scale, leading


class Encoder(nn.Module):
    """From observations as they are stored to float32 features, [batch, out_size]."""

    def __init__(
        self, cls: Any, arguments: Mapping[str, Any], whole: Piece | None, named: dict[str, Piece]
    ) -> None:
        """The module gets the ``whole`` if there is one, unless it asks for ``obs_shapes``."""
        super().__init__()
        if not (isinstance(cls, type) and issubclass(cls, nn.Module)):
            raise UserError(f"encoder must name a subclass of torch.nn.Module, not {cls!r}.")
        signature = inspect.signature(cls)
        self.pieces: Any = named if whole is None or "obs_shapes" in signature.parameters else whole
        shapes = each(lambda piece: piece.shape, self.pieces)
        wanted = [name for name in ("obs_shape", "obs_shapes") if name in signature.parameters]
        arguments = {**dict.fromkeys(wanted, shapes), **arguments}
        try:
            signature.bind(**arguments)
        except TypeError as error:
            raise UserError(f"encoder: {cls.__name__}: {error}. Check its init_args.") from error
        self.module = cls(**arguments).eval()
        for layer in self.module.modules():
            if isinstance(layer, nn.RNNBase):  # cuDNN gives their gradients only in training mode
                layer.train().dropout = 0.0
        self.train()
        try:
            with torch.no_grad():  # this also gives lazy layers their sizes
                features = self.module(each(lambda shape: torch.zeros(2, *shape), shapes))
        except (RuntimeError, TypeError, ValueError, KeyError, AttributeError) as error:
            sizes = each(lambda shape: f"[batch, {', '.join(map(str, shape))}]", shapes)
            what = "a dict of float tensors" if isinstance(sizes, dict) else "a float tensor"
            raise UserError(
                f"encoder: {cls.__name__} must take {what} of shape {sizes}, but: {error!r}. "
                "With an encoder, floats are an image only if image_layout says so."
            ) from error
        if not isinstance(features, Tensor) or features.dim() != 2 or len(features) != 2:
            found = list(features.shape) if isinstance(features, Tensor) else type(features)
            raise UserError(
                f"encoder: {cls.__name__} must return [batch, features], but for a batch of 2 it "
                f"gave {found}. Flatten its output."
            )
        self.out_size = features.shape[1]

    def train(self, mode: bool = True) -> Self:
        """Dropout and batch statistics stay off: acting and learning must see one function.

        Only spectral normalisation follows the mode, since in eval mode its estimate stands still.
        """
        self.training = mode
        for layer in self.module.modules():
            if isinstance(layer, ParametrizationList):
                layer.train(mode)
            elif any(isinstance(hook, SpectralNorm) for hook in layer._forward_pre_hooks.values()):
                layer.training = mode or isinstance(layer, nn.RNNBase)
        return self

    def forward(self, obs: Any) -> Tensor:
        taken = each(lambda piece: piece.within(obs), self.pieces)
        features: Tensor = self.module(each(lambda pair: pair[0], taken)).float()
        return features.view(*arrays_of(taken)[0][1], self.out_size)
