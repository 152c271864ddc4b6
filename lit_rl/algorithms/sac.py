"""Soft Actor-Critic (Haarnoja et al. 2018), with extensions that combine freely."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from lit_rl.algorithms.module import Metrics
from lit_rl.algorithms.off_policy import OffPolicy
from lit_rl.arguments import count, extension, positive, within
from lit_rl.functional.munchausen import Munchausen
from lit_rl.messages import UserError
from lit_rl.networks.actors import SquashedGaussianActor
from lit_rl.networks.bounded_scale import BoundedRewardScale
from lit_rl.networks.categorical_critics import Atoms, CategoricalCritics
from lit_rl.networks.critics import IQN, Critics, QuantileCritics
from lit_rl.networks.mlp import D2RL, rescale_trunks
from lit_rl.networks.target import Target
from lit_rl.networks.temperature import FixedTemperature, LearnedTemperature
from lit_rl.replay.recency import ERE, RecentWindow, WholeReplay, Window
from lit_rl.replay.transitions import Transitions


class SAC(OffPolicy):
    """Soft Actor-Critic: a stochastic actor and two critics, for Box actions."""

    def __init__(
        self,
        *,
        actor_lr: float = 3e-4,
        critic_lr: float = 3e-4,
        tau: float = 0.005,
        alpha: float | None = None,
        initial_alpha: float = 1.0,
        target_entropy: float | None = None,
        entropy_per_action: float = -1.0,
        critic_hidden_sizes: Sequence[int] | None = None,
        ere: bool | ERE = False,
        munchausen: bool | Munchausen = False,
        iqn: bool | IQN = False,
        d2rl: bool | D2RL = False,
        categorical: bool | Atoms = False,
        unit_weights: bool = False,
        policy_delay: int = 1,
        noise_correlation: float = 0.0,
        **kwargs: Any,
    ) -> None:
        """Soft Actor-Critic.

        Args:
            actor_lr: Learning rate of the actor and of alpha.
            critic_lr: Learning rate of the critics.
            tau: Share of the way that the target critics move to the critics at each update.
            alpha: A fixed weight of the entropy bonus; null learns it.
            initial_alpha: Where a learned alpha starts.
            target_entropy: The entropy that a learned alpha aims for. By default
                entropy_per_action times the number of action dimensions.
            entropy_per_action: Sets that default, for settings that several tasks share.
            critic_hidden_sizes: Widths of the critics' hidden layers. By default hidden_sizes.
            ere: Update after each episode, from ever more recent data (Wang and Ross 2019).
            munchausen: Add the scaled log-policy to the reward (Vieillard et al. 2020).
            iqn: Critics that learn the return's distribution (Dabney et al. 2018).
            d2rl: Deeper networks whose every layer sees the input (Sinha et al. 2020).
            categorical: Critics that give probabilities to fixed returns (Bellemare et al. 2017).
                It implies normalize_reward.
            unit_weights: Hidden layers without biases, whose units' weights keep a length of one.
            policy_delay: Updates of the critics for each one of the actor and alpha.
            noise_correlation: Between the exploration noise of one step and of the next.
        """
        super().__init__(**kwargs)
        self.tau = positive("tau", tau, 1)
        self.ere = extension("ere", ere, ERE)
        self.munchausen = extension("munchausen", munchausen, Munchausen)
        self.iqn = extension("iqn", iqn, IQN)
        self.d2rl = extension("d2rl", d2rl, D2RL)
        self.categorical = extension("categorical", categorical, Atoms)
        self.unit_weights, self.policy_delay = (
            bool(unit_weights),
            count("policy_delay", policy_delay),
        )
        self.noise_correlation = within("noise_correlation", noise_correlation, 0, 1)
        self.memory_size = self.action_size * bool(noise_correlation)  # the last step's noise

        sizes, critic_sizes = self.hidden_sizes, self.critic_sizes(critic_hidden_sizes)
        if self.d2rl:
            sizes, critic_sizes = self.d2rl.deepen(sizes), self.d2rl.deepen(critic_sizes)
        layers: Any = {"dense": self.d2rl is not None, "activation": self.make_activation}
        layers["unit_weights"] = self.unit_weights
        self.actor = SquashedGaussianActor(
            self.obs_size, sizes, self.action_size, encoder=self.make_encoder(), **layers
        )
        critics: Any = partial(QuantileCritics, settings=self.iqn) if self.iqn else Critics
        if self.categorical:
            if self.iqn:
                raise UserError("categorical and iqn are two kinds of critic. Turn one off.")
            critics = partial(CategoricalCritics, settings=self.categorical)
            self.reward_scale = BoundedRewardScale(self.categorical.limit)
        inputs = self.obs_size + self.action_size
        self.critics = critics(
            inputs, critic_sizes, members=2, encoder=self.make_encoder(), **layers
        )
        self.target_critics = Target(self.critics)
        each = within("entropy_per_action", entropy_per_action, -math.inf, math.log(2))
        entropy = each * self.action_size if target_entropy is None else target_entropy
        entropy = within("target_entropy", entropy, -math.inf, self.action_size * math.log(2))
        self.alpha = (
            LearnedTemperature(positive("initial_alpha", initial_alpha), entropy)
            if alpha is None
            else FixedTemperature(within("alpha", alpha))
        )
        self.add_optimizer("critic", self.critics, lr=positive("critic_lr", critic_lr))
        self.add_optimizer("actor", self.actor, self.alpha, lr=positive("actor_lr", actor_lr))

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
        is_due = (self.progress.updates + 1) % self.policy_delay == 0
        return {} if is_due else {"actor_too": False}

    def update(self, batch: Transitions, actor_too: bool = True) -> Metrics:
        alpha = self.alpha()
        with torch.no_grad():
            reward = batch.reward
            if self.munchausen:
                reward = reward + self.munchausen.term(self.actor.log_prob(batch.obs, batch.action))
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

    def extension_names(self) -> list[str]:
        own = [
            name
            for name in ("ere", "munchausen", "iqn", "d2rl", "categorical")
            if getattr(self, name)
        ]
        return super().extension_names() + own
