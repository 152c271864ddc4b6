"""The networks and the update that DDPG and TD3 share. They differ in ``next_value``."""

from typing import TYPE_CHECKING

import torch

from lit_rl.algorithms.module import Metrics
from lit_rl.experience.replay.transitions import Transitions
from lit_rl.networks.actors import DeterministicActor
from lit_rl.networks.critics import Critics

if TYPE_CHECKING:
    from lit_rl.algorithms.ddpg.algorithm import DDPG
    from lit_rl.algorithms.td3.algorithm import TD3


def actor_and_critics(model: "DDPG | TD3", members: int) -> tuple[DeterministicActor, Critics]:
    sizes, actions, activation = model.hidden_sizes, model.action_size, model.make_activation
    actor = DeterministicActor(
        model.obs_size, sizes, actions, encoder=model.make_encoder(), activation=activation
    )
    return actor, Critics(
        model.critic_obs_size + actions,
        model._settings.critic_hidden_sizes or sizes * (2 if len(sizes) == 1 else 1),
        members=members,
        encoder=model.make_critic_encoder(),
        activation=activation,
    )


def deterministic_update(model: "DDPG | TD3", batch: Transitions, actor_too: bool) -> Metrics:
    """A step of the critics, and with ``actor_too`` one of the actor and of the targets."""
    with torch.no_grad():
        target = batch.reward + batch.discount * model.next_value(batch.next_obs)
    losses, td_error = model.critics.loss(batch.obs, batch.action, target)  # [critic, batch]
    critic_loss = (batch.weight * losses).mean()
    model.optimize("critic", critic_loss)
    metrics = {"loss/critic": critic_loss, "td_error": td_error}

    if actor_too:
        metrics["loss/actor"] = -model.critics.first(batch.obs, model.actor(batch.obs)).mean()
        model.optimize("actor", metrics["loss/actor"])
        model.target_actor.follow(model.tau)
        model.target_critics.follow(model.tau)
    return metrics
