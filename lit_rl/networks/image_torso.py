"""The convolutions that an image passes through."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from lit_rl.networks.activations import Activation, MakeActivation

SMALLEST_FOR_NATURE_CNN = 36


def is_large_image(shape: tuple[int, ...]) -> bool:
    return len(shape) > 1 and min(shape[1:]) >= SMALLEST_FOR_NATURE_CNN


class Motion(NamedTuple):
    """Shows a stack of frames as ``gain`` times each frame's change, and then the newest frame.

    Nothing is lost, but a small thing that moves is no longer faint beside a large still one.
    """

    gain: float
    frames: int

    def show(self, stack: Tensor) -> Tensor:
        """[batch, channel, h, w], where a frame's colours are neighbouring channels."""
        channels = stack.shape[1]
        same, colours = torch.eye(channels, device=stack.device), channels // self.frames
        changes = same[:, colours:] - same[:, :-colours]
        mixing = torch.cat([self.gain * changes, same[:, -colours:]], 1)
        return (stack.permute(0, 2, 3, 1) @ mixing).permute(0, 3, 1, 2)


class ImageTorso(nn.Module):
    """The Nature CNN, or for small images one 3x3 layer. Takes uint8 [batch, channel, h, w]."""

    def __init__(
        self,
        shape: tuple[int, ...],
        brightest: float,
        activation: MakeActivation,
        motion: Motion | None = None,
    ) -> None:
        super().__init__()
        channels, side = shape[0], min(shape[1:])
        self.brightest, self.motion = brightest, motion
        layers = (
            [nn.Conv2d(channels, 32, 8, 4), nn.Conv2d(32, 64, 4, 2), nn.Conv2d(64, 64, 3)]
            if is_large_image(shape)
            else [nn.Conv2d(channels, 16, min(3, side))]
        )
        self.layers = nn.ModuleList(layers)
        self.activations = nn.ModuleList(activation(layer.out_channels) for layer in layers)
        with torch.no_grad():
            self.out_size = self.forward(torch.zeros(1, *shape)).shape[1]

    def forward(self, images: Tensor) -> Tensor:
        # Convolutions are fastest with channels last, on a CPU and on tensor cores.
        features = images.to(torch.float32, memory_format=torch.channels_last) / self.brightest
        if self.motion:
            features = self.motion.show(features)
        for layer, activation in zip(self.layers, self.activations, strict=True):
            features = cast(Activation, activation).on_channels(layer(features))
        return features.permute(0, 2, 3, 1).flatten(1)
