"""Which module goes in front of a network, for these spaces."""

from typing import Any

from gymnasium.spaces import Box
from torch import nn

from lit_rl.envs.spaces.observations import Observations
from lit_rl.networks.default_encoder import DefaultEncoder
from lit_rl.networks.encoder import Encoder, Piece
from lit_rl.support.imports import import_recipe
from lit_rl.support.named_arrays import VECTOR


def make_encoder(observations: Observations, users: Any, is_normalised: bool) -> nn.Module:
    """``users`` is the ``encoder`` argument. A lone image of floats may come normalised."""
    lone = is_normalised and not observations.is_named
    scales = {name: 1.0 if lone else one.brightest for name, one in observations.pictures.items()}
    size = observations.columns[-1][1].stop if observations.columns else 0
    if users is None:
        pictures = observations.pictures.items()
        return DefaultEncoder({name: (one.shape, scales[name]) for name, one in pictures}, size)
    named = {
        one.leaf.name(): Piece(name, None, one.shape, scales[name])
        for name, one in observations.pictures.items()
    }
    whole = next(iter(named.values())) if named else Piece(VECTOR, slice(None), (size,))
    for leaf, columns in observations.columns:
        keeps_shape = isinstance(leaf.space, Box) and leaf.space.shape
        shape = leaf.space.shape if keeps_shape else (columns.stop - columns.start,)
        named[leaf.name()] = Piece(VECTOR, columns, shape)
    cls, arguments = import_recipe(users, "encoder")
    return Encoder(cls, arguments, None if observations.is_named else whole, named)
