"""Trust Region Policy Optimization (Schulman et al. 2015)."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from lit_rl.algorithms.module import Metrics
from lit_rl.algorithms.on_policy import OnPolicy, Samples, averaged
from lit_rl.algorithms.rehearsal import require_room_for_rollout_update
from lit_rl.algorithms.trpo.adaptation import AdaptiveRolloutSize
from lit_rl.algorithms.trpo.settings import TRPOSettings
from lit_rl.algorithms.trpo.trust_region import (
    assign,
    fisher_product,
    flat_gradient,
    flatten,
    natural_step,
)
from lit_rl.experience.collector import Collector
from lit_rl.experience.rollout_size import RolloutSize
from lit_rl.experience.rollouts import RolloutExperience
from lit_rl.functional.advantages import standardize
from lit_rl.settings.arguments import takes
from lit_rl.settings.declaration import turned_on
from lit_rl.support.ranks import Ranks


class TRPO(OnPolicy):
    """Trust Region Policy Optimization: natural-gradient steps, for any kind of action."""

    _settings: TRPOSettings

    @takes(TRPOSettings)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        settings = self._settings
        self.max_kl = settings.max_kl
        self.cg_damping = settings.cg_damping
        self.cg_iterations = settings.cg_iterations
        self.max_backtracks = settings.max_backtracks
        self.backtrack_ratio = settings.backtrack_ratio
        self.adapt = turned_on(settings.adapt)
        self.add_optimizer("critic", self.critic, lr=settings.critic_lr)

    def make_experience(self, collector: Collector, ranks: Ranks, seed: int) -> RolloutExperience:
        step = partial(type(self).update_actor, max_kl=self.max_kl)
        require_room_for_rollout_update(self, step, self.batch_size)
        require_room_for_rollout_update(self, type(self).update_critic)
        self.compile_step(self.update_critic, ranks)
        return super().make_experience(collector, ranks, seed)

    def update(self, batch: Samples) -> dict[str, Tensor | float]:
        max_kl = (
            self.rollout_size.max_kl
            if isinstance(self.rollout_size, AdaptiveRolloutSize)
            else self.max_kl
        )
        with self.full_precision():  # half precision cannot resolve so small a KL
            actor_metrics = self.update_actor(batch, max_kl)
        update_critic = self._captured_update or self.update_critic
        critic_metrics = averaged([update_critic(part) for part in self.minibatches(batch)])
        sizes = {"trpo/max_kl": max_kl, "trpo/batch_size": len(batch.action)}
        return {**actor_metrics, **critic_metrics, **sizes}

    def update_actor(self, batch: Samples, max_kl: float) -> dict[str, Tensor | float]:
        """Maximise the surrogate E[pi(a|s) / pi_old(a|s) A], subject to E[KL] <= max_kl."""
        parameters = [weight for weight in self.actor.parameters() if weight.requires_grad]
        if not parameters:  # a callback has frozen it
            return {}
        advantage = standardize(batch.advantage)
        with torch.no_grad():
            old_policy, old_weights = self.actor(batch.obs), flatten(parameters)

        def surrogate_and_kl() -> tuple[Tensor, Tensor]:
            policy = self.actor(batch.obs)
            ratio = (policy.log_prob(batch.action) - batch.log_prob).exp()
            return (ratio * advantage).mean(), old_policy.kl(policy).mean()

        old_surrogate, kl = surrogate_and_kl()
        gradient = flat_gradient(old_surrogate, parameters)
        fisher = fisher_product(kl, parameters, self.cg_damping)
        step = natural_step(gradient, fisher, max_kl, self.cg_iterations)

        with torch.no_grad():
            for backtracks in range(self.max_backtracks + 1):
                step_fraction = self.backtrack_ratio**backtracks
                assign(parameters, old_weights + step_fraction * step)
                surrogate, kl = surrogate_and_kl()
                if surrogate > old_surrogate and kl <= max_kl:
                    break
            else:
                assign(parameters, old_weights)
                surrogate, kl, step_fraction = old_surrogate, torch.zeros_like(kl), 0.0
        return {
            "loss/actor": -surrogate.detach(),
            "trpo/kl": kl,
            "trpo/step_fraction": step_fraction,
            "trpo/entropy": old_policy.entropy().mean(),
        }

    def update_critic(self, batch: Samples) -> Metrics:
        loss = mse_loss(self.value(batch.obs), batch.value_target)
        self.optimize("critic", loss)
        return {"loss/critic": loss.detach()}

    def obstacle_to_ranks(self) -> str:
        return (
            "TRPO's conjugate gradient and line search need the whole rollout in one process; "
            "num_workers collects it in parallel"
        )

    def make_rollout_size(self) -> RolloutSize:
        if self.adapt is None:
            return super().make_rollout_size()
        return AdaptiveRolloutSize(self.adapt, self.batch_size, self.max_kl)

    def extension_names(self) -> list[str]:
        return super().extension_names() + ([self.adapt.method] if self.adapt else [])
