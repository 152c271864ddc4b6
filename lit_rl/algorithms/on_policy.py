"""The base of the algorithms that learn from their own newest rollout."""

import copy
import math
import operator
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from lit_rl.algorithms.acting import Actors
from lit_rl.algorithms.base import MANY_ENVIRONMENTS, Algorithm
from lit_rl.algorithms.compiling import compilation_for
from lit_rl.algorithms.vitals import ROWS, Vitals
from lit_rl.envs.batch.vector_batch import VectorBatch
from lit_rl.envs.simulators.batch import TensorBatch
from lit_rl.experience.collector import Collector
from lit_rl.experience.explorer import Explorer
from lit_rl.experience.replay.storage import Layout
from lit_rl.experience.rollout_size import FixedRolloutSize, RolloutSize
from lit_rl.experience.rollouts import Rollout, RolloutExperience, rows_per_piece
from lit_rl.functional.advantages import generalized_advantages
from lit_rl.graphs.agreement import undone
from lit_rl.graphs.capture import CapturedUpdate
from lit_rl.networks.default_encoder import Camera
from lit_rl.networks.normalizer import CLIP, RunningNormalizer
from lit_rl.networks.stochastic_actors import (
    CategoricalActor,
    GaussianActor,
    JointActor,
    StateDependentActor,
    orthogonal_mlp,
)
from lit_rl.settings.arguments import takes
from lit_rl.settings.declaration import turned_on
from lit_rl.settings.learning import OnPolicySettings
from lit_rl.support.messages import UserError, say
from lit_rl.support.named_arrays import each, vector_of
from lit_rl.support.ranks import Ranks

STEPS_BETWEEN_CHECKS = 4096
SHORT_ROLLOUT = 8
CRITICS_HEAD_START = 2
"""In rollouts, for an actor that starts as a copy of a policy from a log."""
IMITATED_STD = 0.2


class Samples(NamedTuple):
    """A rollout as an update needs it. Tensors are [batch, ...], with normalised observations."""

    obs: Any
    action: Tensor
    log_prob: Tensor
    """Under the policy that acted."""
    advantage: Tensor
    value_target: Tensor


class OnPolicy(Algorithm):
    """Has an ``actor`` and a ``critic``. Subclasses add optimizers and define ``update``."""

    serves: ClassVar[set[str]] = {
        *("one agent", "vectors", "masks", "critic_only"),
        *("bounded", "unbounded", "discrete", "joint"),
    }
    builds_on_encoders = True
    _settings: OnPolicySettings

    @takes(OnPolicySettings)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        settings = self._settings
        self.batch_size = max(self.batch_size, (settings.rollout_length or 0) * self.num_envs)
        samples, most = self.batch_size * self.samples_per_step(), settings.max_minibatches
        self.minibatch_size = max(settings.minibatch_size, math.ceil(samples / (most or samples)))
        self.epochs = settings.epochs
        self.gae_lambda = settings.gae_lambda
        self.gsde = turned_on(settings.gsde)
        self.build_networks()
        self.scales_rewards = settings.normalize_reward
        self.return_normalizer = RunningNormalizer(()) if settings.normalize_reward else None

    def build_networks(self) -> None:
        self.actor = self.make_actor(self.make_encoder(), self.obs_size, self.spaces.actions)
        self.critic = self.make_critic(self.make_critic_encoder(), self.critic_obs_size)

    def make_actor(self, encoder: nn.Module, size: int, actions: Any) -> nn.Module:
        """``size`` is the length of the encoder's output."""
        sizes, std = (size, self.hidden_sizes, actions.size), self._settings.initial_std
        net = orthogonal_mlp(*sizes, gain=0.01, activation=self.make_activation)
        if actions.kind not in ("discrete", "joint"):
            return (StateDependentActor if self.gsde else GaussianActor)(encoder, net, std)
        if self.gsde:
            raise UserError(
                f"gsde is for Box actions, but {self.task.name} has {actions.space}. Leave it off."
            )
        if actions.kind == "joint":
            return JointActor(encoder, net, std, actions.choices)
        return CategoricalActor(encoder, net)

    def make_critic(self, encoder: nn.Module, size: int) -> nn.Module:
        sizes = size, self.critic_sizes(self._settings.critic_hidden_sizes), 1
        return nn.Sequential(
            encoder, orthogonal_mlp(*sizes, gain=1.0, activation=self.make_activation)
        )

    def samples_per_step(self) -> int:
        return 1

    @abstractmethod
    def update(self, batch: Samples) -> Mapping[str, Tensor | float]:
        """Learn from a whole rollout, and return scalars to log."""

    def act(self, obs: Any, explore: bool) -> Tensor:
        policy = self.actor(obs)
        action: Tensor = policy.sample() if explore else policy.mode()
        return action

    def imitation_loss(self, obs: Any, action: Tensor) -> Tensor:
        memory = torch.zeros(len(action), self.memory_size, device=self.device)
        policy = self.actor(self.inputs_for(obs, memory))
        if self.spaces.actions.choices:  # with enough doubt left to go on exploring
            loss: Tensor = -(policy.log_prob(action) + 0.3 * policy.entropy()).mean()
        else:
            loss = (policy.mode() - action).abs().mean()
        return loss

    def after_imitating(self) -> None:
        """The usual noise would drown it."""
        if (log_std := getattr(self.actor, "log_std", None)) is not None:
            log_std.data += math.log(min(1.0, IMITATED_STD / self._settings.initial_std))

    def value(self, obs: Any) -> Tensor:
        values: Tensor = self.critic(obs)
        return values.squeeze(-1)

    def minibatches(self, batch: Samples) -> Iterator[Samples]:
        """``epochs`` shuffled passes, in parts of nearly equal size."""
        size = len(batch.action)
        parts = math.ceil(size / self.minibatch_size)
        for _ in range(self.epochs):
            order = torch.randperm(size).to(self.device)
            if isinstance(batch.obs, Tensor) and rows_per_piece(batch.obs) >= size:
                # One shuffled copy is quicker, where it is small.
                yield from map(
                    Samples, *(part.tensor_split(parts) for part in rows_of(batch, order))
                )
            else:
                yield from (rows_of(batch, rows) for rows in order.tensor_split(parts))

    def full_precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, enabled=False)

    def extension_names(self) -> list[str]:
        return ["gsde"] * bool(self.gsde)

    def rows_per_step(self) -> int:
        return min(self.minibatch_size, self.batch_size * self.samples_per_step())

    def make_rollout_size(self) -> RolloutSize:
        return FixedRolloutSize(self.batch_size)

    def compile_step(self, step: Callable[..., Any], ranks: Ranks) -> None:
        """Offer the step on a minibatch for compiling. Call it before ``make_experience``."""
        updates_per_step = self.epochs * self.samples_per_step() / self.rows_per_step() / ranks.size
        asked = self._settings.compile
        asked = asked if self.device.type == "cpu" else bool(asked)  # on a GPU, only if asked
        if compilation := compilation_for(self, self._optimizers, asked, updates_per_step):
            self._captured_update = CapturedUpdate(step, compilation)

    def make_experience(self, collector: Collector, ranks: Ranks, seed: int) -> RolloutExperience:
        self.rollout_size, self._vitals = self.make_rollout_size(), Vitals(self)
        if self.num_envs >= MANY_ENVIRONMENTS and self.batch_size < SHORT_ROLLOUT * self.num_envs:
            say(
                f"With {self.num_envs:,} environments, a batch_size of {self.batch_size:,} is too "
                "few steps of each to learn well. Set rollout_length and max_minibatches, as the "
                "fast presets do."
            )
        acts_here = isinstance(collector.envs, VectorBatch | TensorBatch) or self._acts_here()
        explorer = Explorer(
            collector,
            self.exploration_policy,
            None if acts_here else Actors(self, None),
            seed=ranks.own_seed(self.seed),  # unlike the environments', the same on a resume
            noise_lasts=self.gsde.resample_every if self.gsde else 1,
        )
        copy_weights = self._copy_weights if self.overlap else None
        sizes = self.rollout_size, self.progress, self.gamma, ranks.size
        return RolloutExperience(
            explorer, *sizes, copy_weights, Layout.of(self.spaces).reward_shape
        )

    def _acts_here(self) -> bool:
        """Convolutions suit a batch in torch better than one environment at a time."""
        return not self.overlap and any(isinstance(part, Camera) for part in self.modules())

    def _returns_seen(self, rollout: Rollout) -> Tensor:
        return rollout.running_return.flatten()

    def _copy_weights(self) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in self.state_dict().items()}

    def learn(self, batch: Rollout) -> dict[str, Tensor | float]:
        began = time.perf_counter()
        rollout = batch.to(self.device)
        if self.return_normalizer is not None:
            self.return_normalizer.observe(self._returns_seen(rollout))
            reward = (rollout.reward / self.return_normalizer.std).clamp(-CLIP, CLIP)
            rollout = rollout._replace(reward=reward)
        vitals = self._check_vitals(rollout)
        # The statistics move only afterwards, so that the update sees what the policy saw.
        later = self._statistics_after(rollout)
        with torch.no_grad(), self.full_precision():
            samples = self.samples_from(rollout)
        if self.progress.began_by_imitating and self.progress.updates < CRITICS_HEAD_START:
            samples = samples._replace(advantage=torch.zeros_like(samples.advantage))
        metrics = self.update(samples)
        for now, new in zip(self.normalizer.buffers(), later, strict=True):
            now.copy_(new)
        self.rollout_size.record(episode.score for episode in rollout.episodes)
        return {
            **metrics,
            **vitals,
            "time/rollout_seconds": rollout.seconds,
            "time/learning_seconds": time.perf_counter() - began,
        }

    def _check_vitals(self, rollout: Rollout) -> dict[str, float]:
        size = rollout.done.numel()
        if not self._vitals or self.progress.updates % math.ceil(STEPS_BETWEEN_CHECKS / size):
            return {}
        obs = each(lambda rows: rows.flatten(0, 1)[:: math.ceil(size / ROWS)], rollout.obs)
        vitals: dict[str, float] = self._vitals.check(self.normalizer(obs))
        return vitals

    def _run_critics(self, obs: Any, action: Tensor) -> None:
        memory = torch.zeros(len(action), self.memory_size, device=self.device)
        self.value(self.inputs_for(obs, memory))

    def _statistics_after(self, rollout: Rollout) -> list[Tensor]:
        if not isinstance(self.normalizer, RunningNormalizer):
            return []
        normalizer, vectors = copy.deepcopy(self.normalizer), vector_of(rollout.obs).flatten(0, 1)
        for piece in vectors.split(rows_per_piece(vectors)):
            normalizer.observe(piece)
        return list(normalizer.buffers())

    def _pieces(self, obs: Any, memory: Tensor) -> Iterator[tuple[slice, Any]]:
        """Rows, and the networks' inputs there. A large ``obs`` is normalised in place."""
        size = rows_per_piece(obs)
        for rows in (slice(start, start + size) for start in range(0, len(memory), size)):
            piece = self.normalizer(each(operator.itemgetter(rows), obs))
            if self.normalize_obs:
                vector_of(obs)[rows] = vector_of(piece)
            yield rows, self.inputs_for(piece, memory[rows])

    def samples_from(self, rollout: Rollout) -> Samples:
        obs, finals, ends = rollout.obs, rollout.final_obs, rollout.ends
        if self.normalize_obs and rows_per_piece(obs) >= len(ends):  # a copy costs little
            obs, finals = (each(torch.clone, part) for part in (obs, finals))
        value, log_prob = torch.empty_like(rollout.reward), self._earlier_log_probs(rollout)
        for rows, inputs in self._pieces(obs, rollout.memory):
            value[rows] = self.value(inputs)
            if not rollout.acted_with:
                log_prob[rows] = self.actor(inputs).log_prob(rollout.action[rows])
        next_value, last = value.roll(-1, 0), self._pieces(finals, rollout.next_memory[ends])
        next_value[ends] = torch.cat([self.value(inputs) for _, inputs in last])
        advantage = generalized_advantages(
            reward=rollout.reward,
            value=value,
            next_value=next_value,
            terminated=rollout.terminated,
            done=rollout.done,
            gamma=self.gamma,
            gae_lambda=self.gae_lambda,
        )
        columns = (obs, rollout.action, log_prob, advantage, value + advantage)
        return Samples._make(each(lambda part: part.flatten(0, 1), column) for column in columns)

    def _earlier_log_probs(self, rollout: Rollout) -> Tensor:
        """Under the weights and statistics that acted, if those are not today's. Else empty."""
        log_prob = torch.empty_like(rollout.reward)
        if rollout.acted_with:
            with undone(list(self.state_dict().values())):
                self.load_state_dict(rollout.acted_with)
                for rows, inputs in self._pieces(each(torch.clone, rollout.obs), rollout.memory):
                    log_prob[rows] = self.actor(inputs).log_prob(rollout.action[rows])
        return log_prob

    def inputs_for(self, obs: Any, memory: Tensor) -> Any:
        """What the actor and the critic take."""
        return obs


def rows_of(batch: Samples, rows: Tensor) -> Samples:
    return Samples._make(each(lambda values: values.index_select(0, rows), part) for part in batch)


def averaged(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The mean of each metric over some minibatches."""
    return {name: sum(row[name] for row in rows) / len(rows) for name in rows[0]}
