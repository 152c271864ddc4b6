"""Proximal Policy Optimization (Schulman et al. 2017)."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from lit_rl.algorithms.module import Metrics
from lit_rl.algorithms.on_policy import OnPolicy, Samples, averaged
from lit_rl.algorithms.ppo.remembering import REMEMBERED, Remembering
from lit_rl.algorithms.ppo.sequences import Sequences
from lit_rl.algorithms.ppo.settings import PPOSettings
from lit_rl.algorithms.rehearsal import require_room_for_rollout_update
from lit_rl.experience.collector import Collector
from lit_rl.experience.rollouts import Rollout, RolloutExperience
from lit_rl.functional.advantages import standardize
from lit_rl.networks.joined import Joined
from lit_rl.settings.arguments import takes
from lit_rl.settings.declaration import turned_on
from lit_rl.settings.extensions import Recurrent
from lit_rl.support.messages import say
from lit_rl.support.named_arrays import each
from lit_rl.support.ranks import Ranks

RATE_FACTOR, LOWEST_RATE, HIGHEST_RATE = 1.5, 1e-5, 1e-2


class PPO(OnPolicy):
    """Proximal Policy Optimization: a clipped surrogate, for any kind of action."""

    _settings: PPOSettings
    entropy_left: Tensor
    """Of ``entropy_coef``. It is a tensor, so that a compiled update follows it."""

    @takes(PPOSettings)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        settings = self._settings
        self.clip_range = settings.clip_range
        self.entropy_coef = settings.entropy_coef
        self.register_buffer("entropy_left", torch.ones(()), persistent=False)
        self.value_coef = settings.value_coef
        self.overlap = settings.overlap
        self.kl_target = settings.kl_target

    def build_networks(self) -> None:
        if self.recurrent:
            self._build_with_memory(self.recurrent)
        else:
            super().build_networks()
        shared = [self.shared] if self.recurrent else []
        self.add_optimizer("both", self.actor, self.critic, *shared, lr=self._settings.lr, eps=1e-5)

    def _build_with_memory(self, recurrent: Recurrent) -> None:
        """The actor and the critic take the outputs of an LSTM that they share."""
        size, sees_more = 2 * recurrent.size, bool(self.spaces.view.critic_only)
        self.actor = self.make_actor(Joined(None, REMEMBERED), size, self.spaces.actions)
        front = Joined(self.make_critic_encoder() if sees_more else None, REMEMBERED)
        self.critic = self.make_critic(front, size + self.critic_obs_size * sees_more)
        sizes = self.obs_size, recurrent.size
        self.shared = Remembering(self.make_encoder(), *sizes, self.make_activation, sees_more)
        self.memory_size = self.shared.lstm.state_size

    @property
    def recurrent(self) -> Recurrent | None:
        return turned_on(self._settings.recurrent)

    def make_experience(self, collector: Collector, ranks: Ranks, seed: int) -> RolloutExperience:
        self._require_room()
        if not self.recurrent:
            self.compile_step(self.descend, ranks)
        elif self._settings.compile:
            say("compile: the update runs eagerly, because its sequences differ in length.")
        return super().make_experience(collector, ranks, seed)

    def _require_room(self) -> None:
        steps = math.ceil(self.batch_size / self.num_envs)
        length = min(self.recurrent.sequence_length, steps) if self.recurrent else None
        require_room_for_rollout_update(self, type(self).descend, length=length)

    def begin_round(self, steps_before: int) -> dict[str, float]:
        self.entropy_left.fill_(1 - self._settings.entropy_decay * self.progress.fraction_done())
        return {}

    def update(self, batch: Samples) -> Metrics:
        descend, metrics = self._captured_update or self.descend, []
        for part in self.minibatches(batch):
            metrics.append(descend(part))
            self.follow_kl("both", metrics[-1])
        return averaged(metrics) | self._rate("both")

    def follow_kl(self, optimizer: str, metrics: Metrics) -> None:
        """``kl_target``: move this optimizer's rate after a minibatch."""
        if self.kl_target and self._optimizers and self.run_driver:
            own = torch.as_tensor(metrics["ppo/kl"], device=self.device)
            (kl,) = self.run_driver.ranks.average([own])
            for scheduled in self._optimizers.named[optimizer]:
                for group in scheduled.optimizer.param_groups:
                    group["lr"] = adapted_rate(group["lr"], float(kl), self.kl_target)

    def _rate(self, optimizer: str) -> dict[str, Any]:
        if not (self.kl_target and self._optimizers):
            return {}
        return {"ppo/lr": self._optimizers.named[optimizer][0].optimizer.param_groups[0]["lr"]}

    def descend(self, batch: Samples) -> Metrics:
        return self.descend_from("both", self.actor(batch.obs), self.value(batch.obs), batch)

    def descend_from(self, optimizer: str, policy: Any, value: Tensor, batch: Samples) -> Metrics:
        """One step on the clipped surrogate, from what the networks make of the batch."""
        advantage = standardize(batch.advantage)
        log_ratio = policy.log_prob(batch.action) - batch.log_prob
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - self.clip_range, 1 + self.clip_range)
        actor_loss = -torch.minimum(ratio * advantage, clipped * advantage).mean()
        critic_loss = mse_loss(value, batch.value_target)
        entropy = policy.entropy().mean()
        bonus = self.entropy_coef * self.entropy_left * entropy
        self.optimize(optimizer, actor_loss + self.value_coef * critic_loss - bonus)

        with torch.no_grad():
            return {
                "loss/actor": actor_loss.detach(),
                "loss/critic": critic_loss.detach(),
                "ppo/entropy": entropy.detach(),
                "ppo/kl": (ratio - 1 - log_ratio).mean(),  # estimates KL(old || new)
                "ppo/clip_fraction": (ratio != clipped).float().mean(),
            }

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
        if isinstance(batch.obs, Sequences):
            return self.sequence_minibatches(batch, self.shared)
        return super().minibatches(batch)

    def sequence_minibatches(self, batch: Samples, shared: Remembering) -> Iterator[Samples]:
        sequences = batch.obs
        parts = min(len(sequences), math.ceil(sequences.steps / self.minibatch_size))
        for _ in range(self.epochs if parts else 0):
            for chosen in torch.randperm(len(sequences)).to(self.device).tensor_split(parts):
                history, rows, real = sequences.take(chosen)
                inputs = each(lambda v, r=real: v.flatten(0, 1)[r], shared.unroll(history))
                yield Samples._make([inputs, *(part.index_select(0, rows) for part in batch[1:])])

    def extension_names(self) -> list[str]:
        return super().extension_names() + ["recurrent"] * bool(self.recurrent)


def adapted_rate(lr: float, kl: float, target: float) -> float:
    """As rsl_rl moves it."""
    if kl > 2 * target:
        return max(lr / RATE_FACTOR, LOWEST_RATE)
    return min(lr * RATE_FACTOR, HIGHEST_RATE) if kl < target / 2 else lr
