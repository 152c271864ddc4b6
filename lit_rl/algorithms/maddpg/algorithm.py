"""Multi-agent DDPG (Lowe et al. 2017), with a recurrent relational actor."""

import math
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from lit_rl.algorithms.maddpg.actions import TeamActions
from lit_rl.algorithms.maddpg.actors import RelationalActor, SeparateActors
from lit_rl.algorithms.maddpg.drawing import with_edges
from lit_rl.algorithms.maddpg.settings import MADDPGSettings
from lit_rl.algorithms.module import Metrics
from lit_rl.algorithms.off_policy import OffPolicy
from lit_rl.experience.replay.transitions import Transitions
from lit_rl.networks.critics import Critics
from lit_rl.networks.target import Target
from lit_rl.settings.arguments import takes
from lit_rl.settings.declaration import turned_on
from lit_rl.support.named_arrays import ABSENT, CUT_SHORT, mask_of, vector_of


class MADDPG(OffPolicy):
    """Multi-agent DDPG: a centralised critic for each agent, on PettingZoo environments."""

    serves: ClassVar[set[str]] = {
        "agents",
        "vectors",
        "bounded",
        "discrete",
        "masks",
        "critic_only",
    }
    shown: Tensor
    """1 in the columns of each agent's observation that the actor sees."""
    _settings: MADDPGSettings

    @takes(MADDPGSettings)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        settings = self._settings
        self.tau = settings.tau
        self.noise_scale = settings.noise_scale
        self.final_noise_scale = settings.final_noise_scale
        self.exploration_fraction = settings.exploration_fraction
        self.noise_theta = settings.noise_theta
        self.noise_sigma = settings.noise_sigma
        self.output_penalty = settings.output_penalty
        self.relational = turned_on(settings.relational)

        spaces, activation = self.spaces, self.make_activation
        agents, outputs = spaces.action_shape
        shown = torch.ones(spaces.vector_shape)
        for row, own in zip(shown, spaces.members.values(), strict=True):
            row[own.observations.shown_size : own.observations.size] = 0
        self.register_buffer("shown", shown, persistent=False)
        sizes = self.obs_size, self.hidden_sizes, outputs
        self.actor = (
            RelationalActor(spaces.kinds(), *sizes, **vars(self.relational), activation=activation)
            if self.relational
            else SeparateActors(agents, *sizes, activation)
        )
        self.to_actions = TeamActions(spaces.action_sizes, spaces.discrete)
        inputs = agents * (self.obs_size + outputs) + self.actor.summary_size
        widths = self.critic_sizes(settings.critic_hidden_sizes)
        self.critics = Critics(inputs, widths, members=agents, activation=activation)
        self.target_actor, self.target_critics = Target(self.actor), Target(self.critics)
        self.memory_size = self.actor.state_size + math.prod(spaces.action_shape)  # then the noise
        self.stores_memory = self.relational is not None
        self.add_optimizer("critic", self.critics, lr=settings.lr)
        self.add_optimizer("actor", self.actor, lr=settings.lr)

    def act_with_memory(self, obs: Any, memory: Tensor, explore: bool) -> tuple[Tensor, Tensor]:
        allowed = mask_of(obs)
        obs, acting, state = self._read(obs, memory, above=CUT_SHORT)
        outputs, state = self.actor(self._seen(obs), acting, state, explore)
        noise = memory[:, self.actor.state_size :]
        if not explore:
            return self.to_actions(outputs, False, mask=allowed), torch.cat([state, noise], 1)
        noise = (1 - self.noise_theta) * noise + self.noise_sigma * torch.randn_like(noise)
        scaled = self._exploration_level() * noise.view(outputs.shape)
        return self.to_actions(outputs, True, scaled, allowed), torch.cat([state, noise], 1)

    def _scheduled_level(self) -> float:
        done, falls_for = self.progress.fraction_done(), self.exploration_fraction
        fallen = done / falls_for if done < falls_for else 1.0
        return self.noise_scale + (self.final_noise_scale - self.noise_scale) * fallen

    def _read(self, obs: Any, memory: Tensor | None, above: float) -> tuple[Tensor, Tensor, Tensor]:
        """Observations with those of other agents zeroed, who is in play, and the actor's state."""
        obs = vector_of(obs)
        present = (obs[..., -1:] > above).to(obs.dtype)
        state = obs[:, 0, :0] if memory is None else memory[:, : self.actor.state_size]
        return torch.cat([obs[..., :-1] * present, present], -1), present, state

    def _seen(self, obs: Tensor) -> Tensor:
        return obs * self.shown if self.spaces.view.critic_only else obs

    def _situation(self, obs: Tensor, state: Tensor) -> Tensor:
        """What a critic knows. Blind to the actor's memory, it could not teach it to use any."""
        return torch.cat([obs.flatten(1), self.actor.summary(state)], 1)

    def _run_critics(self, obs: Any, action: Tensor) -> None:
        memory = action.new_zeros(len(action), self.memory_size)
        obs, acting, state = self._read(obs, memory, CUT_SHORT)
        self.critics(self._situation(obs, state), (action * acting).flatten(1))

    def _annotate(self, frame: np.ndarray, env: Any, memory: np.ndarray) -> np.ndarray:
        if not isinstance(self.actor, RelationalActor) or not memory.any():  # or before any step
            return frame
        with torch.inference_mode():
            edges = self.actor.edges(torch.tensor(memory, device=self.device))[0]
        return with_edges(frame, env, self.spaces.agents, edges.cpu().numpy())

    def update(self, batch: Transitions) -> Metrics:
        with torch.no_grad():
            next_obs, present, next_state = self._read(batch.next_obs, batch.next_memory, ABSENT)
            outputs, _ = self.target_actor(self._seen(next_obs), present, next_state, False)
            next_action = self.to_actions(outputs, False, mask=mask_of(batch.next_obs)) * present
            next_situation = self._situation(next_obs, next_state)
            next_value = self.target_critics(next_situation, next_action.flatten(1))
            target = batch.reward.T + batch.discount.T * next_value  # [agent, batch]

        obs, acting, state = self._read(batch.obs, batch.memory, CUT_SHORT)
        situation, stored, mask = (
            self._situation(obs, state),
            batch.action * acting,
            acting[..., 0].T,
        )
        losses, td_error = self.critics.loss(situation, stored.flatten(1), target)
        critic_loss = (batch.weight * mask * losses).mean()
        self.optimize("critic", critic_loss)

        # Agent i's critic gets i's fresh action and the others' stored ones.
        outputs, after = self.actor(self._seen(obs), acting, state, True)
        agents = len(mask)
        own = torch.eye(agents, dtype=torch.bool, device=obs.device).view(agents, 1, agents, 1)
        fresh = self.to_actions(outputs, True, mask=mask_of(batch.obs))
        joint = torch.where(own, fresh * acting, stored)
        value = self.critics(situation.expand(agents, -1, -1), joint.flatten(2))
        penalty = self.output_penalty * (outputs * acting).square().mean(-1).T
        actor_loss = (penalty - mask * value).sum(0).mean()
        metrics = {"loss/critic": critic_loss, "td_error": td_error * mask}
        if isinstance(self.actor, RelationalActor) and self.actor.edge_cost:
            chance, squared = self.actor.edge_means(after, acting)
            metrics["maddpg/edge_probability"] = chance
            # An edge whose logits saturate has no gradient, and would stay as it was early on.
            actor_loss = actor_loss + self.actor.edge_cost * chance + self.output_penalty * squared
        self.optimize("actor", actor_loss)

        self.target_actor.follow(self.tau)
        self.target_critics.follow(self.tau)
        return metrics | {"loss/actor": actor_loss}

    def extension_names(self) -> list[str]:
        return super().extension_names() + ["relational"] * bool(self.relational)
