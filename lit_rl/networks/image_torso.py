"""The convolutions that an image passes through."""

from typing import cast

import torch
from torch import Tensor, nn

from lit_rl.networks.activations import Activation, MakeActivation

SMALLEST_FOR_NATURE_CNN = 36


def is_large_image(shape: tuple[int, ...]) -> bool:
    return len(shape) > 1 and min(shape[1:]) >= SMALLEST_FOR_NATURE_CNN


def changes_and_newest(frames: Tensor, gain: float) -> Tensor:
    """A stack [batch, frame, h, w] as ``gain`` times each frame's change, then the newest frame.

    Nothing is lost, but a small thing that moves is no longer faint beside a large still one.
    """
    same = torch.eye(frames.shape[1], device=frames.device)
    mixing = torch.cat([gain * same.diff(dim=1), same[:, -1:]], 1)
    return (frames.permute(0, 2, 3, 1) @ mixing).permute(0, 3, 1, 2)


class ImageTorso(nn.Module):
    """The Nature CNN, or for small images one 3x3 layer. Takes uint8 [batch, channel, h, w]."""

    def __init__(
        self,
        shape: tuple[int, ...],
        brightest: float,
        activation: MakeActivation,
        motion_gain: float = 0.0,
    ) -> None:
        super().__init__()
        channels, side = shape[0], min(shape[1:])
        self.brightest, self.motion_gain = brightest, motion_gain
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
        if self.motion_gain:
            features = changes_and_newest(features, self.motion_gain)
        for layer, activation in zip(self.layers, self.activations, strict=True):
            features = cast(Activation, activation).on_channels(layer(features))
        return features.permute(0, 2, 3, 1).flatten(1)
