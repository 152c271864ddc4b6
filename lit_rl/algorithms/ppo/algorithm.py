"""Proximal Policy Optimization (Schulman et al. 2017)."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from lit_rl.algorithms.module import Metrics
from lit_rl.algorithms.on_policy import OnPolicy, Samples, averaged
from lit_rl.algorithms.ppo.remembering import Remembering
from lit_rl.algorithms.ppo.sequences import Sequences
from lit_rl.algorithms.ppo.settings import PPOSettings
from lit_rl.algorithms.rehearsal import require_room_for_rollout_update
from lit_rl.experience.collector import Collector
from lit_rl.experience.rollouts import Rollout, RolloutExperience
from lit_rl.functional.advantages import standardize
from lit_rl.networks.default_encoder import DefaultEncoder
from lit_rl.settings.arguments import takes
from lit_rl.settings.declaration import turned_on
from lit_rl.support.messages import say
from lit_rl.support.named_arrays import each
from lit_rl.support.ranks import Ranks


class PPO(OnPolicy):
    """Proximal Policy Optimization: a clipped surrogate, for any kind of action."""

    _settings: PPOSettings

    @takes(PPOSettings)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        settings = self._settings
        self.clip_range = settings.clip_range
        self.entropy_coef = settings.entropy_coef
        self.value_coef = settings.value_coef
        self.overlap = settings.overlap
        self.recurrent = turned_on(settings.recurrent)
        networks = [self.actor, self.critic]
        if self.recurrent:
            sizes = self.obs_size, self.recurrent.size
            self.shared = Remembering(self.make_encoder(), *sizes, self.make_activation)
            self.memory_size = self.shared.lstm.state_size
            networks.append(self.shared)
        self.add_optimizer("both", *networks, lr=settings.lr, eps=1e-5)

    def make_experience(self, collector: Collector, ranks: Ranks, seed: int) -> RolloutExperience:
        steps = math.ceil(self.batch_size / self.num_envs)
        length = min(self.recurrent.sequence_length, steps) if self.recurrent else None
        require_room_for_rollout_update(self, type(self).descend, length=length)
        if not self.recurrent:
            self.compile_step(self.descend, ranks)
        elif self._settings.compile:
            say("compile: the update runs eagerly, because its sequences differ in length.")
        return super().make_experience(collector, ranks, seed)

    def update(self, batch: Samples) -> Metrics:
        descend = self._captured_update or self.descend
        return averaged([descend(part) for part in self.minibatches(batch)])

    def descend(self, batch: Samples) -> Metrics:
        policy = self.actor(batch.obs)
        advantage = standardize(batch.advantage)
        log_ratio = policy.log_prob(batch.action) - batch.log_prob
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - self.clip_range, 1 + self.clip_range)
        actor_loss = -torch.minimum(ratio * advantage, clipped * advantage).mean()
        critic_loss = mse_loss(self.value(batch.obs), batch.value_target)
        entropy = policy.entropy().mean()
        loss = actor_loss + self.value_coef * critic_loss - self.entropy_coef * entropy
        self.optimize("both", loss)

        with torch.no_grad():
            return {
                "loss/actor": actor_loss.detach(),
                "loss/critic": critic_loss.detach(),
                "ppo/entropy": entropy.detach(),
                "ppo/kl": (ratio - 1 - log_ratio).mean(),  # estimates KL(old || new)
                "ppo/clip_fraction": (ratio != clipped).float().mean(),
            }

    # With recurrent, the actor and the critic take the shared LSTM's outputs for observations.

    def make_front(self) -> tuple[nn.Module, int]:
        if not (recurrent := turned_on(self._settings.recurrent)):
            return super().make_front()
        return DefaultEncoder({}, 2 * recurrent.size), 2 * recurrent.size

    def act_with_memory(self, obs: Any, memory: Tensor, explore: bool) -> tuple[Tensor, Tensor]:
        if self.recurrent:
            obs, memory = self.shared(obs, memory)
        return self.act(obs, explore), memory

    def inputs_for(self, obs: Any, memory: Tensor) -> Any:
        return self.shared(obs, memory)[0] if self.recurrent else obs

    def samples_from(self, rollout: Rollout) -> Samples:
        samples = super().samples_from(rollout)
        if not self.recurrent:
            return samples
        ended = rollout.done | rollout.terminated
        length = self.recurrent.sequence_length
        return samples._replace(obs=Sequences(samples.obs, rollout.memory, ended, length))

    def minibatches(self, batch: Samples) -> Iterator[Samples]:
        if not isinstance(sequences := batch.obs, Sequences):
            yield from super().minibatches(batch)
            return
        parts = min(len(sequences), math.ceil(len(batch.action) / self.minibatch_size))
        for _ in range(self.epochs):
            for chosen in torch.randperm(len(sequences)).to(self.device).tensor_split(parts):
                history, rows, real = sequences.take(chosen)
                inputs = each(lambda v, r=real: v.flatten(0, 1)[r], self.shared.unroll(history))
                yield Samples._make([inputs, *(part.index_select(0, rows) for part in batch[1:])])

    def extension_names(self) -> list[str]:
        return super().extension_names() + ["recurrent"] * bool(self.recurrent)
