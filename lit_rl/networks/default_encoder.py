"""From images, and whatever comes with them, to one vector of features."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from lit_rl.networks.activations import Activation
from lit_rl.networks.image_torso import ImageTorso, is_large_image
from lit_rl.networks.layers import start_orthogonal
from lit_rl.support.named_arrays import VECTOR

FEATURES_OF_LARGE, FEATURES_OF_SMALL = 256, 64


class Camera(nn.Module):
    """Its features are normalised and bounded, so that they do not drown a vector beside them."""

    def __init__(self, shape: tuple[int, ...], brightest: float) -> None:
        super().__init__()
        self.shape, self.torso = shape, ImageTorso(shape, brightest, Activation)
        self.out_size = FEATURES_OF_LARGE if is_large_image(shape) else FEATURES_OF_SMALL
        self.narrow = nn.Linear(self.torso.out_size, self.out_size)
        self.bound = Activation(self.out_size, None, "tanh", layer_norm=True)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                start_orthogonal(layer, gain=2**0.5)

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.bound(self.narrow(self.torso(images.reshape(-1, *self.shape))))
        return features.float().view(*images.shape[:-3], self.out_size)


class DefaultEncoder(nn.Module):
    def __init__(
        self, images: Mapping[str, tuple[tuple[int, ...], float]], vector_size: int
    ) -> None:
        """``images`` holds the shape and the brightest value of each, by name.

        Of the vector it takes the first ``vector_size`` columns.
        """
        super().__init__()
        self.names, self.vector_size = list(images), vector_size
        cameras = [Camera(*image) for image in images.values()]
        self.cameras = nn.ModuleList(cameras)
        self.out_size = vector_size + sum(camera.out_size for camera in cameras)

    def forward(self, obs: Any) -> Tensor:
        parts = obs if isinstance(obs, dict) else {self.names[0] if self.names else VECTOR: obs}
        features = [camera(parts[n]) for n, camera in zip(self.names, self.cameras, strict=True)]
        if size := self.vector_size:
            vector = parts[VECTOR]
            features.append(vector if vector.shape[-1] == size else vector[..., :size])
        joined: Tensor = features[0] if len(features) == 1 else torch.cat(features, -1)
        return joined
