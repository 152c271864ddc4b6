"""Which module goes in front of a network, for these spaces."""

from typing import Any

from gymnasium.spaces import Box
from torch import nn

from lit_rl.envs.spaces.leaves import Leaf
from lit_rl.envs.spaces.observations import Observations
from lit_rl.networks.default_encoder import DefaultEncoder
from lit_rl.networks.encoder import Encoder, Piece
from lit_rl.support.imports import import_recipe
from lit_rl.support.named_arrays import VECTOR


def make_encoder(
    observations: Observations, users: Any, is_normalised: bool, for_critic: bool = False
) -> nn.Module:
    """``users`` is the ``encoder`` argument. A lone image of floats may come normalised."""

    def is_seen(leaf: Leaf) -> bool:
        return for_critic or not observations.is_private(leaf)

    lone = is_normalised and not observations.is_named
    pictures = {name: one for name, one in observations.pictures.items() if is_seen(one.leaf)}
    scales = {name: 1.0 if lone else one.brightest for name, one in pictures.items()}
    size = observations.size if for_critic else observations.shown_size
    if users is None:
        return DefaultEncoder(
            {name: (one.shape, scales[name]) for name, one in pictures.items()}, size
        )
    named = {
        one.leaf.name(): Piece(name, None, one.shape, scales[name])
        for name, one in pictures.items()
    }
    whole = next(iter(named.values())) if named else Piece(VECTOR, slice(size), (size,))
    for leaf, columns in observations.columns:
        keeps_shape = isinstance(leaf.space, Box) and leaf.space.shape
        shape = leaf.space.shape if keeps_shape else (columns.stop - columns.start,)
        named |= {leaf.name(): Piece(VECTOR, columns, shape)} if is_seen(leaf) else {}
    cls, arguments = import_recipe(users, "encoder")
    return Encoder(cls, arguments, None if observations.is_named else whole, named)
