"""The base of the algorithms that learn from a log alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from lit_rl.algorithms.compiling import compilation_for
from lit_rl.algorithms.from_batches import FromBatches
from lit_rl.algorithms.offline.scoring import LogScorer
from lit_rl.algorithms.offline.settings import OfflineSettings
from lit_rl.envs.adapters.environment import Spaces
from lit_rl.envs.adapters.logged import LoggedSpaces
from lit_rl.envs.spaces.observations import View
from lit_rl.experience.environments import Environments
from lit_rl.experience.logs.experience import LogExperience, split
from lit_rl.experience.logs.log import Log, naming
from lit_rl.experience.logs.roles import shown
from lit_rl.experience.logs.sources import open_log
from lit_rl.experience.logs.steps import Steps, as_replay
from lit_rl.experience.replay.n_step import gather
from lit_rl.experience.replay.sampler import Sampler
from lit_rl.experience.replay.storage import Layout, Replay
from lit_rl.experience.replay.transitions import Transitions
from lit_rl.experience.stream import Experience
from lit_rl.experience.task_setup import critic_only_keys, environments_for
from lit_rl.graphs.capture import CapturedUpdate
from lit_rl.integration.module import record_hparams
from lit_rl.networks.mlp import MLP
from lit_rl.networks.normalizer import RunningNormalizer
from lit_rl.networks.stochastic_actors import CategoricalActor, FlooredGaussianActor
from lit_rl.settings.arguments import takes
from lit_rl.settings.common import HELD_OUT
from lit_rl.settings.declaration import turned_on
from lit_rl.settings.plain_data import IN_MEMORY
from lit_rl.storage.checkpoints import KEY
from lit_rl.storage.launch import command
from lit_rl.support.devices import send
from lit_rl.support.messages import UserError, say
from lit_rl.support.ranks import Ranks
from lit_rl.support.seeding import generator_for

ROWS_FOR_STATISTICS, ROWS_HELD_OUT = 200_000, 8_192
INITIAL_STD = 0.5


class Offline(FromBatches):
    """Has an ``actor``. Subclasses add optimizers, and define ``update``."""

    serves: ClassVar[set[str]] = {
        "one agent",
        "vectors",
        "bounded",
        "unbounded",
        "discrete",
        "masks",
    }
    builds_on_encoders = True
    step_unit = "updates"
    n_step = 1
    _settings: OfflineSettings
    _log: Log | None = None
    _checksum: int | None = None
    """Of the log that the run has learned from so far."""

    @takes(OfflineSettings)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.total_updates = self._settings.total_updates
        net = MLP(
            self.obs_size, self.hidden_sizes, self.action_size, activation=self.make_activation
        )
        if self.spaces.actions.choices:
            self.actor: torch.nn.Module = CategoricalActor(self.make_encoder(), net)
        else:
            self.actor = FlooredGaussianActor(self.make_encoder(), net, INITIAL_STD)
        if not self.has_env and self.monitor in ("eval/return", "train/return_avg100"):
            self.monitor = HELD_OUT
            record_hparams(self, {"monitor": HELD_OUT})
        if self.monitor == HELD_OUT and not self._settings.held_out_share:
            raise UserError("With no env, held-out episodes score the run. Raise held_out_share.")

    @property
    def total_steps(self) -> int:
        return self.total_updates

    @total_steps.setter
    def total_steps(self, count: int) -> None:
        self.total_updates = count

    @property
    def has_env(self) -> bool:
        return bool(self.eval_episodes and self.environments.eval_task.env)

    def _episode_metrics(self) -> list[str]:
        return [HELD_OUT, *super()._episode_metrics()]

    def _prepare_inputs(self, settings: Any) -> None:
        has_vector = bool(self.spaces.observations.columns)
        super()._prepare_inputs(
            replace(settings, normalize_obs=settings.normalize_obs and has_vector)
        )

    # The log.

    @property
    def log_of_dataset(self) -> Log:
        if self._log is None:
            if (dataset := turned_on(self._settings.dataset)) is None:
                raise UserError("Name a log: --model.dataset FILE, or dataset= in Python.")
            try:
                self._log = open_log(dataset)
            except UserError as error:
                raise UserError(f"dataset: {error}") from None
        return self._log

    def _make_environments(self) -> Environments:
        settings = self._settings
        if self.saved_spaces:
            return super()._make_environments()
        log = self.log_of_dataset
        if settings.env is not None:
            return super()._make_environments()
        if settings.baseline or settings.render:
            raise UserError("baseline and render need an env to play in. Name one, or drop them.")
        private = critic_only_keys(settings)
        view = View(settings.image_layout, True, settings.action_masks, critic_only=private)
        with naming(log.name):
            return environments_for(settings, log.own_spaces(view), self._wants())

    def logged_steps(self) -> tuple[Steps, Replay]:
        steps = self.log_of_dataset.steps(self.spaces)
        return steps, as_replay(steps, Layout.of(self.spaces))

    def __getstate__(self) -> dict[str, Any]:
        return {name: one for name, one in super().__getstate__().items() if name != "_log"}

    def changed_tasks(self) -> list[str]:
        before, self._checksum = self._checksum, self.log_of_dataset.steps(self.spaces).checksum()
        return ["dataset"] * (self.check_task and before not in (None, self._checksum))

    def write_header(self, checkpoint: dict[str, Any]) -> None:
        super().write_header(checkpoint)
        checkpoint[KEY]["log_checksum"] = self._checksum

    def read_header(self, checkpoint: dict[str, Any], path: Path) -> None:
        super().read_header(checkpoint, path)
        self._checksum = checkpoint[KEY]["log_checksum"]

    def _refuse_misfit(self, checkpoint: dict[str, Any]) -> None:
        """Weights are in the units of the log that they were learned from, so those stay."""
        if (saved := Spaces.restore(checkpoint[KEY]["spaces"])).stands_in_for(self.spaces):
            self.spaces = self.environments.spaces = saved
        elif isinstance(saved, LoggedSpaces) and isinstance(self.spaces, LoggedSpaces):
            for name, now in self.spaces.legend.labels.items():
                if (before := saved.legend.labels.get(name, now)) != now:
                    raise UserError(
                        f"The log's {name!r} held {shown(before)}, and now holds {shown(now)}. "
                        "Keep the words that the policy knows, or start a new run."
                    )
        super()._refuse_misfit(checkpoint)

    # Learning.

    @contextmanager
    def open_experience(self, ranks: Ranks, seed: int) -> Iterator[Experience]:
        self._require_memory_for_a_batch()
        self._load_init_from()
        (steps, replay), log = self.logged_steps(), self.log_of_dataset
        learned, held_out = split(steps, self._settings.held_out_share)
        for remark in log.remarks:
            say(remark)
        if log.clipped:
            say(f"{log.clipped:,} logged actions lay outside the bounds, and are clipped to them.")
        say(f"Learning from {learned.count:,} steps of {log.name}; {held_out.count:,} held out.")
        if isinstance(self.normalizer, RunningNormalizer) and not self.normalizer.count:
            for positions in np.array_split(learned.spread(ROWS_FOR_STATISTICS), 16):
                if len(positions):
                    self.normalizer.observe(send(replay.vectors.at(positions), self.device))
        self.take_scales(steps)
        sampling: Any = {"batch_size": self.batch_size, "gamma": self.gamma, "n_step": self.n_step}
        source = Sampler(replay, generator_for(seed, "sampling"), priorities=learned, **sampling)
        if compilation := compilation_for(self, self._optimizers, self._settings.compile, 1.0):
            self._captured_update = CapturedUpdate(
                self._update_from_raw, compilation, self._on_device
            )
            source.gives_arrays = not self.has_users_code()
        yield LogExperience(source, self.progress)

    def take_scales(self, steps: Steps) -> None:
        """Called before the first update of each fit."""

    def act(self, obs: Any, explore: bool) -> Tensor:
        policy = self.actor(obs)
        action: Tensor = policy.sample() if explore else policy.mode()
        return action

    def reached_limit(self) -> tuple[str, int] | None:
        steps = self.progress.steps
        return ("total_updates", steps) if steps >= self.total_updates else None

    def obstacle_to_ranks(self) -> str:
        return f"{type(self).__name__} trains in one process"

    # Scoring and using it.

    def copying_weights(self, batch: Transitions) -> Tensor:
        """How much each logged action counts."""
        return batch.weight

    @torch.no_grad()
    def held_out_scores(self, batch: Transitions) -> dict[str, float]:
        batch = self.prepare(batch)
        policy, weight = self.actor(batch.obs), self.copying_weights(batch)
        scores = {HELD_OUT: (weight * policy.log_prob(batch.action)).sum() / weight.sum()}
        if self.spaces.actions.choices:
            scores["eval/held_out_agreement"] = (policy.mode() == batch.action).float().mean()
        return {name: float(value) for name, value in scores.items()}

    def open_scorer(self, may_render: bool) -> Any:
        if self.has_env and self.run_driver and self.trainer.state.fn != "fit":
            return super().open_scorer(may_render)  # which does without the log
        steps, replay = self.logged_steps()
        positions = split(steps, self._settings.held_out_share)[1].spread(ROWS_HELD_OUT)
        batch = gather(
            replay, positions, np.ones(len(positions), np.float32), self.gamma, self.n_step
        )
        on_episodes = super().open_scorer(may_render) if self.has_env else None
        return LogScorer(lambda: self.held_out_scores(batch) if len(positions) else {}, on_episodes)

    def predict(self, observation: Any, *given: Any, **options: Any) -> tuple[Any, Any]:
        """For a table, it also takes the columns by name, and takes and gives any labels."""
        if (legend := getattr(self.spaces, "legend", None)) is None:
            return super().predict(observation, *given, **options)
        rows = legend.structured(legend.side_by_side(observation))
        action, state = super().predict(rows, *given, **options)
        return legend.labelled(action), state

    def predict_numbers(self, *given: Any, **options: Any) -> tuple[Any, Any]:
        return super().predict(*given, **options)

    def folder_names(self) -> tuple[str, str]:
        name = self.task.name if self.task.env else Path(self.log_of_dataset.name).stem
        return name, self.launch.name or self.variant_name

    def how_to_use(self, best: Path) -> str:
        if self.has_env or not self.log_of_dataset.has_rewards:
            return super().how_to_use(best)
        words = ["estimate", "--ckpt_path", str(best)]
        words += ["--dataset", "FILE"] * (IN_MEMORY in str(self.hparams["dataset"]))
        return f"Compare it with what made the log: {command(*words)}"
