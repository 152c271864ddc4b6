"""The networks of DDPG and TD3, and their exploration."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from lit_rl.networks.activations import MakeActivation
from lit_rl.networks.actors import DeterministicActor
from lit_rl.networks.critics import Critics


def deterministic_actor_and_critics(
    sizes: tuple[int, int],
    hidden_sizes: tuple[int, ...],
    critic_hidden_sizes: Sequence[int] | None,
    *,
    members: int,
    make_encoder: Callable[[], nn.Module],
    activation: MakeActivation,
) -> tuple[DeterministicActor, Critics]:
    """``sizes`` are those of an observation and of an action."""
    if critic_hidden_sizes is None:
        critic_hidden_sizes = hidden_sizes * (2 if len(hidden_sizes) == 1 else 1)
    actor = DeterministicActor(
        sizes[0], hidden_sizes, sizes[1], encoder=make_encoder(), activation=activation
    )
    return actor, Critics(
        sum(sizes),
        critic_hidden_sizes,
        members=members,
        encoder=make_encoder(),
        activation=activation,
    )


def with_noise(action: Tensor, std: float) -> Tensor:
    return action.add(torch.randn_like(action), alpha=std).clamp(-1, 1)
