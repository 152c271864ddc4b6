"""The base of the algorithms that learn from a replay."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, cast

import numpy as np
import torch

from lit_rl.algorithms.acting import Actors, CompiledExploration
from lit_rl.algorithms.compiling import compilation_for
from lit_rl.algorithms.from_batches import FromBatches
from lit_rl.algorithms.rehearsal import require_room_for_replay_update
from lit_rl.algorithms.vitals import ROWS, Vitals
from lit_rl.driver.lightning.fit import Fit
from lit_rl.envs.batch.protocol import EnvBatch
from lit_rl.envs.diagnose.facts import Facts
from lit_rl.envs.goals.relabelling import Goals
from lit_rl.envs.goals.trial import info_that_rewards_need
from lit_rl.envs.task import Task
from lit_rl.experience.actor import Policy
from lit_rl.experience.collector import Collector
from lit_rl.experience.demonstrations import WithDemonstrations, read_demonstrations, refuse_beside
from lit_rl.experience.explorer import Explorer
from lit_rl.experience.horizon import Horizon
from lit_rl.experience.replay.hindsight import Hindsight
from lit_rl.experience.replay.in_tensors import TensorReplay, TensorSampler
from lit_rl.experience.replay.on_device import DeviceSampler, fits_on
from lit_rl.experience.replay.priorities import Priorities, Proportional, Uniform
from lit_rl.experience.replay.recency import WholeReplay, Window
from lit_rl.experience.replay.sampler import BatchSource, Sampler
from lit_rl.experience.replay.storage import Layout, Replay
from lit_rl.experience.replay.transitions import Transitions
from lit_rl.experience.replay_experience import ReplayExperience
from lit_rl.graphs.capture import CapturedUpdate
from lit_rl.networks.memory import History
from lit_rl.networks.normalizer import RunningNormalizer
from lit_rl.networks.reward_scale import RewardScale
from lit_rl.settings.arguments import takes
from lit_rl.settings.declaration import turned_on
from lit_rl.settings.learning import OffPolicySettings
from lit_rl.support.devices import on_host, send
from lit_rl.support.machine import require_memory, require_room_on
from lit_rl.support.messages import UserError, say
from lit_rl.support.named_arrays import each, mask_of, vector_of
from lit_rl.support.ranks import Ranks
from lit_rl.support.seeding import generator_for

UPDATES_BETWEEN_CHECKS = 500


class OffPolicy(FromBatches):
    """Subclasses build networks and optimizers, and define ``act`` and ``update``."""

    stores_memory = False
    """Whether batches bring the memory that the policy had when it acted."""
    _settings: OffPolicySettings

    @takes(OffPolicySettings)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        settings = self._settings
        self.buffer_size = settings.buffer_size
        self.learning_starts = settings.learning_starts
        self.updates_per_step = settings.updates_per_step
        self.train_freq = settings.train_freq
        self.n_step = settings.n_step
        self.overlap = settings.overlap
        self.prioritized = turned_on(settings.prioritized)
        self.her = turned_on(settings.her)
        self.goals = Goals(self.spaces) if self.her else None
        self.demonstrations = turned_on(settings.demonstrations)
        if self.demonstrations and (self.spaces.agents or self.batch_size < 2):
            raise UserError("demonstrations needs a single agent, and a batch_size of 2 or more.")
        self.reward_scale = RewardScale() if settings.normalize_reward else None

    def info_to_keep(self, task: Task) -> dict[str, list[int]]:
        her = turned_on(self._settings.her)
        return info_that_rewards_need(task, her.info_keys) if her else {}

    @property
    def scales_rewards(self) -> bool:  # type: ignore[override]
        return self.reward_scale is not None

    @property
    def compiles(self) -> bool:
        """Whether graphs were asked for, or are the device's default."""
        asked = self._settings.compile
        return self.device.type == "cuda" if asked is None else asked

    def extension_names(self) -> list[str]:
        own = [name for name in ("prioritized", "her", "demonstrations") if getattr(self, name)]
        return [f"{self.n_step}step"] * (self.n_step > 1) + own

    def make_experience(self, collector: Collector, ranks: Ranks, seed: int) -> ReplayExperience:
        replay, self._vitals = self._make_replay(ranks), Vitals(self)
        require_room_for_replay_update(self, replay.layout, self.sampling(replay).get("history"))
        schedule = self.updates_per_step, self.learning_starts
        explore: Policy = self.exploration_policy
        if compilation := compilation_for(
            self, self._optimizers, self._settings.compile, *schedule
        ):
            self._captured_update = CapturedUpdate(
                self._update_from_raw, compilation, self._on_device
            )
            if not (self.has_users_code() or self.task.simulator):
                explore = CompiledExploration(self, compilation)
        own_seed = ranks.own_seed(self.seed)
        ahead = Explorer(collector, self.exploration_policy, Actors(self, compilation), own_seed)
        source = self.make_batch_source(replay, generator_for(seed, "sampling"))
        if compilation and type(source) is Sampler and not (self.her or self.demonstrations):
            source.gives_arrays = not self.has_users_code()
        if self.demonstrations:
            origin, task = self.demonstrations, cast(Facts, self.environments.facts)
            refuse_beside(task.normalizers)
            shown = read_demonstrations(
                origin, self.spaces, replay.layout.depth, task.clips_rewards
            )
            say(f"{len(shown):,} demonstrated steps, which a resume will need again.")
            sampling = self.sampling(shown)
            sampling["batch_size"] = self.batch_size - self.own_batch_size
            sampler = Sampler(shown, generator_for(seed, "demonstrations"), **sampling)
            source = WithDemonstrations(source, sampler)
        return ReplayExperience(
            collector=collector,
            policy=partial(self._collection_policy, explore, own_seed),
            observe=self._observe if self.normalize_obs else None,
            explorer=ahead if self.overlap else None,
            store=replay,
            source=source,
            progress=self.progress,
            train_freq=self.train_freq,
            learning_starts=self.learning_starts,
            updates_per_step=self.updates_per_step,
            num_ranks=ranks.size,
            gamma=self.gamma,
            observe_returns=self.reward_scale.observe_returns if self.reward_scale else None,
            is_over=lambda: self.is_finished,
            horizon=self.make_horizon(),
            log_every=lambda: self.log_every,
        )

    def _make_replay(self, ranks: Ranks) -> Replay:
        depth = getattr(self.environments.facts, "stack_depth", None)
        layout = Layout.of(self.spaces, self.memory_size if self.stores_memory else 0, depth)
        most_steps = math.ceil(max(self.total_steps, self.progress.steps) / ranks.size)
        capacity = min(self.buffer_size, most_steps + self.train_freq * self.num_envs)
        longest = getattr(self.environments.facts, "longest_episode", None) or capacity
        each_one = layout.bytes_per_transition + layout.bytes_per_episode // longest
        if self.task.simulator and not (reason := self._why_on_host()):
            require_room_on(self.task.simulator.device, capacity, 2 * layout.bytes_per_transition)
            return TensorReplay(layout, capacity, self.num_envs, self.task.simulator.device)
        if self.task.simulator:
            say(f"With {reason} the replay lies on the host, and each step is copied there.")
        require_memory(capacity, each_one * ranks.on_this_machine)
        return Replay(layout, capacity, self.num_envs)

    def _why_on_host(self) -> str:
        """A replay on a simulator's device serves uniform batches of one agent's transitions."""
        names = ("prioritized", "demonstrations", "ere", "cea", "ebu", "adapt_horizon")
        reasons = [name for name in names if getattr(self._settings, name, None)]
        reasons += ["several agents"] * bool(self.spaces.agents) + ["memory"] * self.stores_memory
        own_source = type(self).make_batch_source.__module__.partition(".")[0] != "lit_rl"
        return " and ".join(reasons + ["your own make_batch_source"] * own_source)

    def make_batch_source(self, replay: Replay, generator: np.random.Generator) -> BatchSource:
        if isinstance(replay, TensorReplay):
            return TensorSampler(replay, generator, **self.sampling(replay))
        on_gpu = self.compiles and self.device.type == "cuda" and fits_on(self.device, replay)
        is_plain = not (self.her or self.demonstrations)
        sampler = partial(DeviceSampler, device=self.device) if on_gpu and is_plain else Sampler
        return sampler(
            replay,
            generator,
            **self.sampling(replay),
            priorities=self.make_priorities(replay.capacity),
            window=self.make_window(),
        )

    def sampling(self, replay: Replay) -> dict[str, Any]:
        """A ``Sampler``'s arguments for this store."""
        settings = {"batch_size": self.own_batch_size, "gamma": self.gamma, "n_step": self.n_step}
        if not (self.her and self.goals):
            return settings
        goals, on_first = self.goals, cast(EnvBatch, self.environments.training).on_first
        judges = partial(on_first, goals.relabel), partial(on_first, goals.verify)
        hindsight = Hindsight(self.her, replay, goals.achieved, goals.desired, *judges)
        return settings | {"hindsight": hindsight}

    @property
    def own_batch_size(self) -> int:
        """What demonstrations leave of a batch."""
        if not self.demonstrations:
            return self.batch_size
        shown = round(self.demonstrations.share * self.batch_size)
        return self.batch_size - min(max(shown, 1), self.batch_size - 1)

    def make_priorities(self, capacity: int) -> Priorities:
        if self.prioritized is None:
            return Uniform()
        return Proportional(self.prioritized, capacity, self.progress.fraction_done)

    def make_window(self) -> Window:
        return WholeReplay()

    def make_horizon(self) -> Horizon | None:
        return None

    def _observe(self, obs: Any) -> None:
        assert isinstance(self.normalizer, RunningNormalizer)
        vector = vector_of(obs)
        if self.goals:  # either may stand in the other's place, so both are scaled alike
            vector = np.concatenate([vector, self.goals.swapped(vector)])
        self.normalizer.observe(send(vector, self.device))

    def _collection_policy(
        self, explore: Policy, seed: int, obs: Any, memory: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        steps = self.progress.steps
        if steps >= self.learning_starts or self.init_from:
            return explore(obs, memory)
        if self.stores_memory:
            _, memory = explore(obs, memory)
        generator = generator_for(seed, "warm-up", steps)
        return self.spaces.random_actions(generator, len(memory), on_host(mask_of(obs))), memory

    def prepare(self, batch: Any) -> Any:
        """Move a batch to the device, and normalise it by today's statistics."""
        batch = super().prepare(batch)
        if self.reward_scale is not None and "reward" in batch._fields:
            batch = batch._replace(reward=self.reward_scale(batch.reward))
        return batch

    @property
    def batch_source(self) -> BatchSource:
        return cast(ReplayExperience, cast(Fit, self.run_driver).run.experience).source

    def learn(self, batch: Transitions) -> Mapping[str, torch.Tensor | float]:
        metrics: Any = super().learn(batch)
        if (td_error := metrics.pop("td_error", None)) is not None:
            self.batch_source.report(td_error)
        elif self.prioritized:
            raise UserError(f"prioritized needs {type(self).__name__}.update to return td_error.")
        if self.progress.updates % UPDATES_BETWEEN_CHECKS == 0 and self._vitals:
            obs = self._on_device(batch).obs
            obs = self.normalizer(obs.newest() if isinstance(obs, History) else obs)
            return {**metrics, **self._vitals.check(each(lambda rows: rows[:ROWS], obs))}
        return metrics
