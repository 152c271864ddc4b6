"""Soft Actor-Critic (Haarnoja et al. 2018), with extensions that combine freely."""

import math
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from lit_rl.algorithms.module import Metrics
from lit_rl.algorithms.off_policy import OffPolicy
from lit_rl.algorithms.sac.bounded_scale import BoundedRewardScale
from lit_rl.algorithms.sac.categorical_critics import CategoricalCritics
from lit_rl.algorithms.sac.munchausen import munchausen_term
from lit_rl.algorithms.sac.quantile_critics import QuantileCritics
from lit_rl.algorithms.sac.recent_window import RecentWindow
from lit_rl.algorithms.sac.settings import SACSettings
from lit_rl.algorithms.sac.temperature import FixedTemperature, LearnedTemperature
from lit_rl.experience.horizon import Horizon
from lit_rl.experience.replay.recency import WholeReplay, Window
from lit_rl.experience.replay.transitions import Transitions
from lit_rl.networks.actors import SquashedGaussianActor
from lit_rl.networks.critics import Critics
from lit_rl.networks.mlp import rescale_trunks
from lit_rl.networks.target import Target
from lit_rl.settings.arguments import takes
from lit_rl.settings.declaration import turned_on
from lit_rl.support.messages import UserError

CRITICS_HEAD_START, ANCHORED = 1_000, 20_000
"""In updates, for an actor that starts as a copy of a policy from a log."""
IMITATED_STD, IMITATED_ALPHA = 0.3, 0.01


class SAC(OffPolicy):
    """Soft Actor-Critic: a stochastic actor and two critics, for Box actions."""

    serves: ClassVar[set[str]] = OffPolicy.serves | {"critic_only"}
    builds_on_encoders = True
    _settings: SACSettings
    anchor: Tensor

    @takes(SACSettings)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        settings = self._settings
        self.tau = settings.tau
        self.ere = turned_on(settings.ere)
        self.munchausen = turned_on(settings.munchausen)
        self.iqn = turned_on(settings.iqn)
        self.d2rl = turned_on(settings.d2rl)
        self.categorical = turned_on(settings.categorical)
        self.unit_weights = settings.unit_weights
        self.policy_delay = settings.policy_delay
        self.noise_correlation = settings.noise_correlation
        self.memory_size = self.action_size * bool(self.noise_correlation)  # the last step's noise

        sizes, critic_sizes = self.hidden_sizes, self.critic_sizes(settings.critic_hidden_sizes)
        if self.d2rl:
            sizes, critic_sizes = self.d2rl.deepen(sizes), self.d2rl.deepen(critic_sizes)
        layers: Any = {"dense": self.d2rl is not None, "activation": self.make_activation}
        layers["unit_weights"] = self.unit_weights
        self.actor = SquashedGaussianActor(
            self.obs_size, sizes, self.action_size, encoder=self.make_encoder(), **layers
        )
        critics: Any = partial(QuantileCritics, settings=self.iqn) if self.iqn else Critics
        if self.categorical:
            critics = partial(CategoricalCritics, settings=self.categorical)
            self.reward_scale = BoundedRewardScale(self.categorical.limit)
        inputs = self.critic_obs_size + self.action_size
        self.critics = critics(
            inputs, critic_sizes, members=2, encoder=self.make_critic_encoder(), **layers
        )
        self.target_critics = Target(self.critics)
        self.alpha = self._make_temperature(settings)
        self.register_buffer("anchor", torch.zeros(()), persistent=False)
        self.add_optimizer("critic", self.critics, lr=settings.critic_lr)
        self.add_optimizer("actor", self.actor, self.alpha, lr=settings.actor_lr)

    def _make_temperature(self, settings: SACSettings) -> FixedTemperature | LearnedTemperature:
        entropy, uniform = settings.target_entropy, self.action_size * math.log(2)
        if entropy is None:
            entropy = settings.entropy_per_action * self.action_size
        if entropy > uniform:
            raise UserError(
                f"target_entropy must be a number of at most {uniform:g}, which uniform actions "
                f"have, not {entropy!r}."
            )
        if settings.alpha is None:
            return LearnedTemperature(settings.initial_alpha, entropy)
        return FixedTemperature(settings.alpha)

    def act(self, obs: Tensor, explore: bool) -> Tensor:
        return self.actor.act(obs, explore)

    def act_with_memory(self, obs: Any, memory: Tensor, explore: bool) -> tuple[Tensor, Tensor]:
        if not (explore and self.memory_size):
            return self.act(obs, explore), memory
        rho, fresh = self.noise_correlation, torch.randn_like(memory)
        noise = torch.where(memory == 0, fresh, rho * memory + math.sqrt(1 - rho**2) * fresh)
        return self.actor.act_with_noise(obs, noise), noise

    def _run_critics(self, obs: Any, action: Tensor) -> None:
        self.critics(obs, action)

    def update_options(self) -> dict[str, Any]:
        updates, imitated = self.progress.updates, self.progress.began_by_imitating
        if (updates + 1) % self.policy_delay or (imitated and updates < CRITICS_HEAD_START):
            return {"actor_too": False}
        return {"actor_too": True, "anchored": True} if imitated and updates < ANCHORED else {}

    def begin_round(self, steps_before: int) -> dict[str, float]:
        if self.progress.began_by_imitating:
            self.anchor.fill_(max(0.0, 1 - self.progress.updates / ANCHORED) ** 2)
        return {}

    def imitation_loss(self, obs: Any, action: Tensor) -> Tensor:
        rescale_trunks(self.actor)
        mean, log_std = self.actor(obs)
        # Before the tanh, whose gradient would vanish for an action on a bound.
        error = mean - action.clamp(-0.995, 0.995).atanh()
        loss: Tensor = error.abs().mean() + 0.1 * (log_std - math.log(IMITATED_STD)).square().mean()
        return loss

    def after_imitating(self) -> None:
        """A large entropy bonus would soon undo it."""
        rescale_trunks(self.actor)
        if isinstance(self.alpha, LearnedTemperature):
            self.alpha.log_value.data.clamp_(max=math.log(IMITATED_ALPHA))

    def update(self, batch: Transitions, actor_too: bool = True, anchored: bool = False) -> Metrics:
        alpha = self.alpha()
        with torch.no_grad():
            reward = batch.reward
            if self.munchausen:
                log_prob = self.actor.log_prob(batch.obs, batch.action)
                reward = reward + munchausen_term(log_prob, self.munchausen)
            next_action, next_log_prob = self.actor.sample(batch.next_obs)
            # [batch]; with iqn [level, batch]; with categorical the atoms, and their chances
            estimates = self.target_critics(batch.next_obs, next_action)
            next_value, *chances = self._smaller(estimates)
            target = reward + batch.discount * (next_value - alpha * next_log_prob)

        losses, td_error = self.critics.loss(batch.obs, batch.action, target, *chances)
        critic_loss = (batch.weight * losses).mean()  # of [critic, batch]
        self._descend("critic", self.critics, critic_loss)
        metrics = {"loss/critic": critic_loss, "td_error": td_error}

        if actor_too:
            action, log_prob = self.actor.sample(batch.obs)
            value = self.critics.expected(batch.obs, action).min(0).values
            actor_loss = (alpha * log_prob - value).mean()
            if anchored:  # to what it has been doing, until the critics know better (TD3+BC)
                strength = self.anchor * value.detach().abs().mean()
                actor_loss = actor_loss + strength * (action - batch.action).square().mean()
            entropy = -log_prob.detach().mean()
            # The two losses share no parameter, so one backward pass serves both.
            self._descend("actor", self.actor, actor_loss + self.alpha.loss(entropy))
            metrics |= {"loss/actor": actor_loss, "sac/alpha": alpha, "sac/entropy": entropy}

        self.target_critics.follow(self.tau)
        return metrics

    def _smaller(self, estimates: Tensor) -> tuple[Tensor, ...]:
        return self.critics.smaller(estimates) if self.categorical else (estimates.amin(0),)

    def _descend(self, name: str, network: nn.Module, loss: Tensor) -> None:
        self.optimize(name, loss)
        if self.unit_weights:
            rescale_trunks(network)

    def obstacle_to_ranks(self) -> str | None:
        return "With ere each rank would update when its own episode ends" if self.ere else None

    def make_window(self) -> Window:
        return RecentWindow(self.ere, self.progress.fraction_done) if self.ere else WholeReplay()

    def make_horizon(self) -> Horizon | None:
        return Horizon(self.gamma, self.num_envs) if self._settings.adapt_horizon else None

    def extension_names(self) -> list[str]:
        own = [
            name
            for name in ("ere", "munchausen", "iqn", "d2rl", "categorical")
            if getattr(self, name)
        ]
        return super().extension_names() + own
