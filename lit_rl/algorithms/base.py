"""What all algorithms share: Lightning's hooks, evaluation, logging and resuming."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback
from torch import Tensor, nn
from torch.utils.data import DataLoader

from lit_rl.algorithms.agent import Agent
from lit_rl.arguments import choice, count, layer_sizes, optional_count, positive, within
from lit_rl.callbacks.saving import exit_if_interrupted
from lit_rl.data.statistics import TrainingStatistics, diverged
from lit_rl.data.stream import Experience, ExperienceStream, Round, loader_over
from lit_rl.envs.group import EnvGroup
from lit_rl.envs.workers import WorkerPool
from lit_rl.messages import UserError, say
from lit_rl.networks.normalizer import RunningNormalizer
from lit_rl.ranks import Ranks
from lit_rl.runs.checkpoint import KEY
from lit_rl.runs.progress import Progress, crossed
from lit_rl.training import machine
from lit_rl.training.adam import UPDATES_BETWEEN_FLUSHES, Adam
from lit_rl.training.descent import Descent
from lit_rl.training.run import TrainingRun
from lit_rl.training.scoring import Scorer
from lit_rl.training.summary import mend_summary, say_finished
from lit_rl.training.trainer_setup import (
    prepare_trainer,
    ranks_of,
    training_skipped,
)

Metrics = dict[str, Tensor]


class Algorithm(Agent, ABC):
    """A subclass says which networks it has, how it acts, and how it updates from a batch."""

    def __init__(
        self,
        *,
        total_steps: int = 1_000_000,
        total_episodes: int | None = None,
        num_envs: int = 1,
        num_workers: int = 0,
        gamma: float = 0.99,
        hidden_sizes: Sequence[int] = (256, 256),
        batch_size: int = 256,
        lr_decay: bool | float = False,
        num_threads: int | None = None,
        eval_every: int = 10_000,
        eval_episodes: int = 5,
        eval_max_steps: int | None = None,
        monitor: str = "eval/return",
        log_every: int = 500,
        log_info_keys: Sequence[str] = (),
        checkpoint_every: int = 50_000,
        snapshot_every: int = 0,
        render: str | None = None,
        render_fps: float | None = None,
        **kwargs: Any,
    ) -> None:
        """Learning and watching. Steps are environment steps, summed over all environments.

        Args:
            total_steps: Train for this many steps. Raise it on a resume to go on.
            total_episodes: Also stop once this many training episodes have ended.
            num_envs: Environments that collect experience side by side.
            num_workers: Processes that step the environments; 0 steps them in this one.
            gamma: The discount factor.
            hidden_sizes: Widths of the networks' hidden layers.
            batch_size: Transitions in each update.
            lr_decay: Lower the learning rates linearly over the run: true goes to zero, a
                number takes off that share (0.9 ends at a tenth).
            num_threads: Threads for torch. By default one for small networks, else up to 8.
            eval_every: Steps between evaluations; 0 leaves only the final one.
            eval_episodes: Episodes in each evaluation.
            eval_max_steps: Cut evaluation episodes at this length. By default the
                environment's time limit, or 10,000 if it has none.
            monitor: The metric whose highest value picks best.ckpt.
            log_every: Steps between rows of training metrics.
            log_info_keys: Entries of each episode's last info to log, such as is_success.
            checkpoint_every: Steps between saves of last.ckpt, besides those at evaluations;
                0 for none.
            snapshot_every: Steps between kept copies of the policy; 0 for none.
            render: Record evaluations as gif or mp4, or show them in a window with human.
            render_fps: Frames a second for render. By default the environment's own rate.
        """
        self.total_steps = count("total_steps", total_steps)
        self.total_episodes = optional_count("total_episodes", total_episodes)
        self.num_envs = count("num_envs", num_envs)
        self.num_workers = count("num_workers", num_workers, 0)
        if self.num_workers > self.num_envs:
            raise UserError(
                f"num_workers must be from 0 to num_envs ({num_envs}), not {num_workers}: "
                "each worker needs an environment. Raise num_envs."
            )
        self.gamma = within("gamma", gamma, 0, 1)
        self.hidden_sizes = layer_sizes("hidden_sizes", hidden_sizes)
        self.batch_size = count("batch_size", batch_size)
        share = float(lr_decay) if isinstance(lr_decay, bool) else lr_decay
        self.lr_decay = within("lr_decay", share, 0, 1)
        self.num_threads = optional_count("num_threads", num_threads)
        self.eval_every = count("eval_every", eval_every, 0)
        self.eval_episodes = count("eval_episodes", eval_episodes)
        self.eval_max_steps = optional_count("eval_max_steps", eval_max_steps)
        self.log_every = count("log_every", log_every)
        self.log_info_keys = [log_info_keys] if isinstance(log_info_keys, str) else [*log_info_keys]
        self.checkpoint_every = count("checkpoint_every", checkpoint_every or 0, 0)
        self.snapshot_every = count("snapshot_every", snapshot_every or 0, 0)
        self.render = choice("render", render, (None, "gif", "mp4", "human"))
        self.render_fps = None if render_fps is None else positive("render_fps", render_fps)
        super().__init__(**kwargs)
        self.monitor = choice("monitor", monitor, self._episode_metrics())

        self.automatic_optimization = False
        self.progress, self.ranks = Progress(), Ranks()
        self.statistics = TrainingStatistics()
        self.training_run: Any = None
        self.adams: dict[str, Adam] = {}
        self._adam_recipes: dict[str, dict[str, Any]] = {}
        self._saved_run: Any = None
        self._cleanup = ExitStack()

    def _episode_metrics(self) -> list[str]:
        of_agents = [f"return/{agent}" for agent in self.spaces.agents]
        names = ["return", "length", *of_agents, *self.log_info_keys]
        of_both = [f"{stage}/{name}" for stage in ("eval", "train") for name in names]
        return [*of_both, "train/return_avg100"]

    # What a subclass defines, and what it calls.

    @abstractmethod
    def make_experience(self, envs: EnvGroup | WorkerPool, seed: int) -> Experience: ...

    @abstractmethod
    def learn(self, batch: Any) -> Mapping[str, Tensor | float]:
        """Update from one batch of a round, and return what to log."""

    def add_optimizer(
        self,
        name: str,
        *modules: nn.Module,
        lr: float,
        eps: float = 1e-8,
        max_grad_norm: float | None = None,
    ) -> None:
        """Declare an Adam over these modules' trainable parameters, for ``optimize``."""
        parameters = [p for module in modules for p in module.parameters() if p.requires_grad]
        if max_grad_norm is not None:
            positive("max_grad_norm", max_grad_norm)
        settings = {"lr": lr, "eps": eps, "max_grad_norm": max_grad_norm}
        self._adam_recipes[name] = {"parameters": parameters, **settings}

    def optimize(self, name: str, loss: Tensor) -> None:
        """Backward, clip and step, under any precision."""
        self.descent.step(self.adams[name], loss)

    @property
    def variant_name(self) -> str:
        """The default name of the run's folder."""
        return "-".join([type(self).__name__, *self.extension_names()])

    def extension_names(self) -> list[str]:
        return []

    def obstacle_to_ranks(self) -> str | None:
        return None

    def exploration_policy(
        self, obs: np.ndarray, memory: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        action, memory = self.policy(obs, memory, explore=True)
        if not np.isfinite(action).all():  # else the environment would get the blame
            self.statistics.check_finite(self.progress.steps)
            raise diverged("the policy's action", self.progress.steps)
        return action, memory

    def evaluation_policy(
        self, obs: np.ndarray, memory: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.policy(obs, memory)

    def work_per_update(self) -> float:
        """About how many multiplications an update takes, for choosing a thread count."""
        return self.batch_size * sum(parameter.numel() for parameter in self.parameters())

    # The run's course.

    @property
    def is_finished(self) -> bool:
        progress = self.progress
        return progress.steps >= self.total_steps or progress.episodes >= (
            self.total_episodes or math.inf
        )

    def _is_evaluation_due(self) -> bool:
        steps, evaluated_at = self.progress.steps, self.progress.evaluated_at
        ending = self.is_finished or self.training_run.clock.is_stopping()
        return steps > evaluated_at and (ending or crossed(evaluated_at, steps, self.eval_every))

    def _rounds_in_epoch(self) -> int:
        """Up to the next evaluation, save or change of the round's size."""
        steps, experience = self.progress.steps, self.training_run.experience
        intervals = filter(None, (self.eval_every, self.checkpoint_every, self.snapshot_every))
        end = min([self.total_steps, *((steps // every + 1) * every for every in intervals)])
        rounds = math.ceil((end - steps) / experience.steps_per_round)
        return max(1, min(rounds, experience.rounds_until_resize() or rounds))

    def _evaluate_for_training(self) -> dict[str, float] | None:
        self.training_run.check_finite()
        interrupts = self.training_run.interrupts
        # Every rank plays, so that none waits out a timeout; the first one's score counts.
        scores = self.ranks.together(lambda: self._scorer.score("training", interrupts.is_pending))
        if (metrics := scores[0]) is None or None in scores:
            return None
        self.training_run.log(metrics)
        monitored = metrics.get(self.monitor, self.trainer.callback_metrics.get(self.monitor))
        self.progress.record_evaluation(metrics, None if monitored is None else float(monitored))
        return metrics

    def _join_ranks(self) -> None:
        """Start from the first rank's seed and weights, and pool what normalisers see."""
        self.ranks = ranks_of(self.trainer)
        for module in self.modules():
            if isinstance(module, RunningNormalizer):
                module.pool = self.ranks.concatenate
        if self.ranks.size > 1:
            weights = {name: value.cpu() for name, value in self.state_dict().items()}
            self.seed, weights = self.trainer.strategy.broadcast((self.seed, weights))
            self.load_state_dict(weights)

    def release(self) -> None:
        """Close the environments, the workers and the run."""
        self.training_run = self._saved_run = None
        self._cleanup.close()

    # Lightning's hooks, in the order in which it calls them.

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_current_fx_name":  # set twenty times a round, and nn.Module's way is slow
            self.__dict__[name] = value
        else:
            super().__setattr__(name, value)

    def configure_callbacks(self) -> list[Callback]:
        prepare_trainer(self.trainer)
        return []

    def setup(self, stage: str) -> None:
        self._cleanup.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(self.num_threads or machine.automatic_threads(self.work_per_update()))
        machine.keep_freed_memory()
        self._join_ranks()
        self._scorer = self._cleanup.enter_context(closing(Scorer(self)))
        self._cleanup.callback(delattr, self, "_scorer")

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.progress = Progress(**checkpoint[KEY]["progress"])
        if self._trainer is None:
            return
        self.note_origin(Path(self.trainer.ckpt_path))
        self._saved_run = checkpoint[KEY].get("run")
        saved_envs = checkpoint["hyper_parameters"].get("num_envs", self.num_envs)
        if self._saved_run and self.trainer.state.fn == "fit" and saved_envs != self.num_envs:
            raise self.conflict_with(checkpoint, "the replay's shape")
        # Our own counters say where the run stands; a policy-only file gets new optimizers.
        checkpoint.pop("loops", None)
        # max_time limits one call of fit: a restored clock would stop the resumed run at once.
        checkpoint.get("callbacks", {}).pop("Timer", None)
        checkpoint.setdefault("optimizer_states", [])
        checkpoint.setdefault("lr_schedulers", [])

    def configure_optimizers(self) -> list[Adam]:
        self.adams = {name: Adam(**recipe) for name, recipe in self._adam_recipes.items()}
        self.descent = Descent(self.trainer)
        return list(self.adams.values())

    def on_fit_start(self) -> None:
        checkpoint = Path(path) if (path := self.trainer.ckpt_path) else None
        scored = self.progress.evaluated_at == self.progress.steps
        if self.is_finished and (scored or not self.trainer.enable_validation):
            mend_summary(self, checkpoint)
            say_finished(self, checkpoint)
            self._cleanup.enter_context(training_skipped(self.trainer))
            return
        self.statistics = TrainingStatistics()
        self.training_run = TrainingRun(self, self._cleanup, checkpoint, self._saved_run)
        self._saved_run = None
        if self.lr_decay == 1 and self.total_steps > self.progress.schedule_steps:
            say(
                f"lr_decay brings the learning rates to zero at step "
                f"{self.progress.schedule_steps:,}. To learn after that, lower lr_decay."
            )

    def train_dataloader(self) -> DataLoader[Round]:
        return loader_over(ExperienceStream(self.training_run.experience, self._rounds_in_epoch()))

    def val_dataloader(self) -> DataLoader[int]:
        return loader_over([self.eval_episodes])

    def on_train_start(self) -> None:
        trainer = self.trainer
        if self._is_evaluation_due() and trainer.enable_validation and not trainer.fast_dev_run:
            self._evaluate_for_training()
        if self.is_finished:
            self.training_run.clock.stop()

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        return batch  # a round's batches move one by one, in learn

    def training_step(self, round: Round, batch_idx: int) -> None:
        progress, run = self.progress, self.training_run
        if episodes := self.ranks.join(round.episodes):
            progress.episodes += len(episodes)
            self.statistics.add_episodes(episodes)
        if self.lr_decay:
            done_before = min(1, (progress.steps - round.steps) / progress.schedule_steps)
            for optimizer in self.adams.values():
                optimizer.scale_lr(1 - self.lr_decay * done_before)
        for batch in round.batches:
            self.statistics.add(self.learn(batch))
            progress.updates += 1
            if progress.updates % UPDATES_BETWEEN_FLUSHES == 0:
                for optimizer in self.adams.values():
                    optimizer.flush()
        run.clock.advance_to(progress.steps)
        if crossed(run.logged_at, progress.steps, self.log_every):
            run.log_training()

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        run = self.training_run
        # At max_steps Lightning would leave without the final evaluation.
        if self.is_finished or run.clock.is_stopping():
            run.clock.stop()
        due = self._is_evaluation_due()
        if due and run.logged_at < self.progress.steps:
            run.log_training()
        run.clock.validate_after_this_round(due)

    def validation_step(self, episodes: int, batch_idx: int) -> None:
        fitting = self.training_run is not None
        metrics = self._evaluate_for_training() if fitting else self._scorer.score("validation")
        if metrics is None:  # interrupted: save and leave before anything looks for a score
            exit_if_interrupted(self)
        logger = False if fitting else None
        self.log_dict(metrics or {}, logger=logger, batch_size=episodes, sync_dist=True)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[KEY]["progress"] = dataclasses.asdict(self.progress)
        if self.training_run is not None and self.training_run.state_being_saved is not None:
            checkpoint[KEY]["run"] = self.training_run.state_being_saved

    def teardown(self, stage: str) -> None:
        self.release()
