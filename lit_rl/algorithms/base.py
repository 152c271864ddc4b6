"""What all algorithms share: a task, a policy that acts in it, and how long to train and watch."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from lit_rl.algorithms.acting import evaluation_policies
from lit_rl.algorithms.encoders import make_encoder
from lit_rl.algorithms.module import LearningModule, load
from lit_rl.algorithms.offline.handover import imitate, require_teachable
from lit_rl.algorithms.serving import refuse_unserved
from lit_rl.algorithms.warm_start import (
    read_for_init,
    refuse_new_beginnings,
    standardises_a_log,
    take_weights,
)
from lit_rl.envs.batch.protocol import GroupPlan
from lit_rl.envs.diagnose.facts import Facts
from lit_rl.envs.diagnose.normalization import describe_normalization
from lit_rl.envs.state.commands import Controls
from lit_rl.envs.task import Task
from lit_rl.evaluation.scoring import EpisodeScorer, NoEpisodes
from lit_rl.experience.collector import Collector
from lit_rl.experience.environments import Environments
from lit_rl.experience.replay.storage import Layout
from lit_rl.experience.stream import Experience
from lit_rl.experience.task_setup import Wants, environments_for, number_of
from lit_rl.integration.module import record_hparams
from lit_rl.networks.activations import Activation
from lit_rl.networks.board import BoardEncoder
from lit_rl.networks.hooks import is_ours
from lit_rl.networks.modes import EvalMode
from lit_rl.networks.normalizer import ObservationNormalizer, TeamNormalizer
from lit_rl.settings.arguments import arguments_of, takes
from lit_rl.settings.declaration import names_where
from lit_rl.settings.learning import AlgorithmSettings
from lit_rl.storage.checkpoints import KEY
from lit_rl.storage.launch import command_for
from lit_rl.support import machine
from lit_rl.support.devices import arrays_in, device_in, send
from lit_rl.support.imports import import_object, import_recipe
from lit_rl.support.messages import UserError, did_you_mean, say
from lit_rl.support.named_arrays import VECTOR, each, rows_in
from lit_rl.support.ranks import Ranks
from lit_rl.support.seeding import globals_untouched

BYTES_PER_HIDDEN_UNIT = 16  # its value and its gradient, in two networks
MANY_ENVIRONMENTS = 256
FEWEST_STEPS_BETWEEN = {"log_every": 32, "eval_every": 1_000, "checkpoint_every": 1_000}
"""Of each of so many environments. The usual intervals would come at nearly every step."""


class Algorithm(LearningModule):
    """A subclass says which networks it has, how it acts, and how it updates from a batch."""

    serves: ClassVar[set[str]] = {"one agent", "vectors", "bounded"}
    """The kinds of task that the algorithm can learn: keys of ``NEEDS``."""
    builds_on_encoders: ClassVar[bool] = False
    """Whether each network takes images in some way, and so need not have floats flattened."""
    memory_size: int = 0
    """Floats that the policy carries from step to step. They start at zero in each episode."""
    scales_rewards = False
    overlap = False
    """Whether a worker collects the next round while this one is learned from."""
    step_unit, monitor_mode = "steps", "max"
    _traced_level: Tensor | None = None
    _settings: AlgorithmSettings

    @takes(AlgorithmSettings)
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        settings = self._settings
        self.environments = self._make_environments()
        self.task, self.spaces = self.environments.task, self.environments.spaces
        self.num_envs, self.num_workers = (
            number_of(self.environments, settings),
            settings.num_workers,
        )
        if self.num_envs != settings.num_envs:
            record_hparams(self, {"num_envs": self.num_envs})
        self.check_task = settings.check_task
        self.init_from = self._init_from_to_load = settings.init_from
        self._keep_budget_and_watching(settings)
        self.gamma, self.batch_size = settings.gamma, settings.batch_size
        self.hidden_sizes = tuple(settings.hidden_sizes)
        self.lr_decay, self.num_threads = float(settings.lr_decay), settings.num_threads
        self._has_activations = False
        self._prepare_inputs(settings)

    def _make_environments(self) -> Environments:
        return environments_for(self._settings, self.saved_spaces, self._wants())

    def _wants(self) -> Wants:
        return Wants(
            self.takes_images_of_any_type(), self.info_to_keep, "unbounded" not in self.serves
        )

    def _keep_budget_and_watching(self, settings: AlgorithmSettings) -> None:
        """As attributes, which a script or a callback may change later."""
        self.total_steps, self.total_episodes = settings.total_steps, settings.total_episodes
        self.eval_every, self.eval_episodes = settings.eval_every, settings.eval_episodes
        self.eval_max_steps, self.log_every = settings.eval_max_steps, settings.log_every
        self.checkpoint_every = settings.checkpoint_every or 0
        self.snapshot_every = settings.snapshot_every or 0
        if self.num_envs >= MANY_ENVIRONMENTS:
            for name, steps in FEWEST_STEPS_BETWEEN.items():
                if getattr(self, name) == arguments_of(type(settings))[name].default > 1:
                    setattr(self, name, max(getattr(self, name), steps * self.num_envs))
            usual = arguments_of(type(settings))["eval_episodes"].default
            if self.task.simulator and self.eval_episodes == usual:  # these cost no more
                self.eval_episodes = MANY_ENVIRONMENTS
                record_hparams(self, {"eval_episodes": MANY_ENVIRONMENTS})
        self.eval_deterministic = settings.eval_deterministic
        self.render, self.render_fps = settings.render, settings.render_fps
        keys = settings.log_info_keys
        self.log_info_keys = [keys] if isinstance(keys, str) else [*keys]
        if taken := {"return", "length", "return_std"}.intersection(self.log_info_keys):
            raise UserError(f"log_info_keys: '{taken.pop()}' is a metric of ours. Rename the key.")
        self.monitor = settings.monitor
        if self.monitor == "eval/return" and not self.eval_episodes:
            self.monitor = "train/return_avg100"
        if self.monitor not in (names := self._episode_metrics()):
            raise UserError(
                f"monitor must be one of {', '.join(names)}, not {self.monitor!r}."
                + did_you_mean(self.monitor, names)
            )

    def _prepare_inputs(self, settings: AlgorithmSettings) -> None:
        """Decide on an encoder and a normaliser, and find the size of what the networks get."""
        encoder, normalize_obs, spaces = settings.encoder, settings.normalize_obs, self.spaces
        is_new = settings.init_from and not (self.saved_spaces or normalize_obs or spaces.agents)
        if is_new and spaces.observations.columns and standardises_a_log(str(settings.init_from)):
            say("normalize_obs is on, as it was for the policy in init_from.")
            record_hparams(self, {"normalize_obs": (normalize_obs := True)})
        self.normalize_obs = normalize_obs
        # An algorithm that serves images takes a lone one as it is.
        needs_ours = "images" in spaces.needs() and "images" not in self.serves
        self.has_encoder = encoder is not None or (
            not spaces.agents and (spaces.is_named or needs_ours or bool(spaces.view.critic_only))
        )
        # Stored bounds that count as none today only stand in the way of training.
        self._refuse_unserved(but={"unbounded"} if self.saved_spaces else set())
        with globals_untouched():
            first_encoder = self.make_encoder()
            of_critic = self.make_critic_encoder() if spaces.view.critic_only else first_encoder
        self._uses_encoder, shape = False, spaces.obs_shape
        shape = shape.get(VECTOR) if isinstance(shape, dict) else shape
        self.obs_size: int = getattr(first_encoder, "out_size", shape and shape[-1]) or 0
        """The length of an observation after ``make_encoder``'s module."""
        self.critic_obs_size: int = getattr(of_critic, "out_size", self.obs_size)
        self.normalizer: nn.Module = nn.Identity()
        if normalize_obs and spaces.obs_dtype == np.uint8:
            raise UserError("normalize_obs is for vectors; images are scaled anyway. Leave it off.")
        if normalize_obs and shape is None:
            say("normalize_obs has no effect: it is for vectors, and here are only images.")
        self.normalize_obs = normalize_obs and shape is not None
        if self.normalize_obs:
            self.normalizer = (TeamNormalizer if spaces.agents else ObservationNormalizer)(shape)

    def finish_building(self) -> None:
        if self.has_encoder and not self._uses_encoder and self._settings.encoder is None:
            refuse_unserved(type(self), Algorithm, self.spaces.needs(), self.task.name)
        # A model that is about to get a checkpoint's weights can do without a missing file.
        if self.init_from and Path(self.init_from).expanduser().exists():
            self._load_init_from(may_take_long=False)

    def _load_init_from(self, may_take_long: bool = True) -> None:
        """Once, unless a resume has brought newer weights."""
        if not (path := self._init_from_to_load):
            return
        checkpoint = read_for_init(path)
        if "dataset" in checkpoint["hyper_parameters"] and "dataset" not in self.hparams:
            require_teachable(self, teacher := load(path))
            if not may_take_long:
                return
            imitate(self, teacher)
        else:
            self.environments.start_from(take_weights(self, checkpoint, path)["environments"])
        self._init_from_to_load = None

    def _refuse_unserved(self, but: set[str]) -> None:
        encodes = self.has_encoder and not self.spaces.agents
        needs = self.spaces.needs() - but - ({"images"} if encodes else set())
        refuse_unserved(type(self), Algorithm, needs, self.task.name)

    def _episode_metrics(self) -> list[str]:
        of_agents = [f"return/{agent}" for agent in self.spaces.agents]
        names = ["return", "length", *of_agents, *self.log_info_keys]
        stages = ["eval"] * bool(self.eval_episodes) + ["train"]
        of_both = [f"{stage}/{name}" for stage in stages for name in names]
        return [*of_both, "train/return_avg100"]

    # Building networks.

    def make_encoder(self) -> nn.Module:
        """A new module to put in front of a network: the user's ``encoder``, ours, or nothing."""
        return self._encoder(for_critic=False)

    def make_critic_encoder(self) -> nn.Module:
        """The same, but it sees the ``critic_only`` parts too, and gives ``critic_obs_size``."""
        return (
            self._encoder(for_critic=True) if self.spaces.view.critic_only else self.make_encoder()
        )

    def _encoder(self, for_critic: bool) -> nn.Module:
        if not self.has_encoder or self.spaces.agents:
            return nn.Identity()
        self._uses_encoder, users = True, self._settings.encoder
        return make_encoder(self.spaces.observations, users, self.normalize_obs, for_critic)

    def takes_images_of_any_type(self) -> bool:
        """Whether floats and wide integers can be an image unasked, or are flattened."""
        return self.builds_on_encoders and not self._has_users_encoder()

    def _has_users_encoder(self) -> bool:
        encoder = self._settings.encoder
        return bool(encoder and import_recipe(encoder, "encoder")[0] is not BoardEncoder)

    def info_to_keep(self, task: Task) -> dict[str, list[int]]:
        """The shapes of those entries of ``info`` that are stored with each observation."""
        return {}

    def make_activation(self, width: int, members: int | None = None) -> Activation:
        """A new module to follow a hidden layer, by ``activation`` and ``layer_norm``."""
        self._has_activations = True
        return Activation(width, members, self._settings.activation, self._settings.layer_norm)

    def critic_sizes(self, given: Sequence[int] | None) -> tuple[int, ...]:
        return tuple(given or self.hidden_sizes)

    @property
    def action_size(self) -> int:
        """The number of action dimensions, or of discrete actions."""
        return int(self.spaces.actions.size)

    # Acting.

    def act(self, obs: Any, explore: bool) -> Tensor:
        """Actions for a batch of observations: within [-1, 1], or indices from 0."""
        raise NotImplementedError(f"{type(self).__name__} must define act.")

    def act_with_memory(self, obs: Any, memory: Tensor, explore: bool) -> tuple[Tensor, Tensor]:
        """Override this in place of ``act`` to carry a state, [batch, memory_size]."""
        return self.act(obs, explore), memory

    def forward(self, obs: Any, memory: Tensor, explore: bool = False) -> tuple[Tensor, Tensor]:
        """The whole policy, from encoded observations to actions in the networks' units."""
        return self.act_with_memory(self.normalizer(obs), memory, explore)

    def policy(
        self, obs: Any, memory: np.ndarray, explore: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """``forward`` in eval mode: on arrays, or on a simulator's tensors."""
        device = self.device
        if isinstance(memory, Tensor):
            with torch.no_grad(), EvalMode(self):
                inputs = each(lambda part: send(part, device), obs)
                action, after = self(inputs, send(memory, device), explore)
            return action.to(memory.device), after.to(memory.device)
        with torch.inference_mode(), EvalMode(self):
            inputs = each(lambda array: send(torch.tensor(array), device), obs)
            action, after = self(inputs, send(torch.tensor(memory), device), explore)
        return action.cpu().numpy(), after.cpu().numpy()

    @property
    def training_memory_size(self) -> int:
        """Of the memory that ``exploration_policy`` gets."""
        return self.memory_size

    def exploration_policy(self, obs: Any, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.policy(obs, memory, explore=True)

    def _scheduled_level(self) -> float:
        """How much to explore by now, where that follows the run's progress."""
        return 0.0

    def _exploration_level(self) -> float | Tensor:
        """A graph may not read the progress, so it gets the schedule's value as an input."""
        return self._scheduled_level() if self._traced_level is None else self._traced_level

    def _explore_at(self, obs: Any, memory: Tensor, level: Tensor) -> Any:
        self._traced_level = level
        try:
            return self(obs, memory, True)
        finally:
            del self._traced_level

    def evaluation_policy(self, obs: Any, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        action, memory = self.policy(obs, memory, explore=not self.eval_deterministic)
        return self._as_evaluated(action, obs), memory

    def _as_evaluated(self, action: np.ndarray, obs: Any) -> np.ndarray:
        """The policy's actions, with any noise that only evaluation adds."""
        return action

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """Act on one observation or a batch, given as the environment gives them.

        Returns actions ready for ``env.step``, and the state to pass to the next call (None
        for a policy without one). Tensors get tensors. ``episode_start`` clears the state where it
        is true. ``action_masks`` is needed under that argument, unless the observation holds it.
        """
        self._load_init_from()
        if (device := device_in(observation)) is not None:
            given = arrays_in([observation, state, episode_start, deterministic, action_masks])
            kinds, answer = (np.ndarray, np.generic), Algorithm.predict(self, *given)
            return tree_map_only(kinds, lambda one: send(one, device), answer)
        if action_masks is not None and not self.spaces.has_mask:
            raise UserError("predict got a mask, but the model was made without action_masks.")
        obs, batched = self.spaces.encode(observation, action_masks)
        memory = np.zeros((rows_in(obs), self.memory_size), np.float32)
        if state is not None and self.memory_size:
            memory[:] = np.reshape(state, memory.shape)
            if episode_start is not None:
                memory[np.broadcast_to(np.asarray(episode_start, bool), len(memory))] = 0
        action, memory = self.policy(obs, memory, explore=not deterministic)
        state = memory if self.memory_size else None
        return self.spaces.decode(action, observation, batched), state

    def predict_numbers(self, *given: Any, **options: Any) -> tuple[Any, Any]:
        """``predict`` as an export does it, which has numbers for any labels."""
        return self.predict(*given, **options)

    def _run_critics(self, obs: Any, action: Tensor) -> None:
        """Call the networks that acting does not, so that their dormant units are counted."""

    def _annotate(self, frame: np.ndarray, env: Any, memory: np.ndarray) -> np.ndarray:
        """A rendered frame, with what the policy has in mind."""
        return frame

    # Reaching the environments.

    @property
    def train_envs(self) -> Controls:
        """While a Trainer fits: ``call``, ``get_attr`` and ``set_attr`` for training's."""
        self._open_early()
        return self.environments.training_controls()

    @property
    def eval_envs(self) -> Controls:
        """The same for evaluation's."""
        self._open_early()
        return self.environments.evaluation_controls()

    def stuck_for(self) -> float:
        watchdog = self.environments.watchdog
        return watchdog.stuck_for() if watchdog else 0.0

    def _open_early(self) -> None:
        if self.run_driver is not None:
            self.run_driver.open()

    # What the driver asks.

    def write_header(self, checkpoint: dict[str, Any]) -> None:
        super().write_header(checkpoint)
        checkpoint[KEY]["environments"] = self.environments.state_dict()
        environment = self.environments.evaluation
        if environment and environment.layers.statistics():  # for an export
            checkpoint[KEY]["normalization"] = describe_normalization(environment.layers.all)

    def read_header(self, checkpoint: dict[str, Any], path: Path) -> None:
        super().read_header(checkpoint, path)
        refuse_new_beginnings(self, checkpoint)
        self.environments.load_state_dict(checkpoint[KEY]["environments"])
        self._init_from_to_load = None

    def make_experience(self, collector: Collector, ranks: Ranks, seed: int) -> Experience:
        raise NotImplementedError(f"{type(self).__name__} must define make_experience.")

    @contextmanager
    def open_experience(self, ranks: Ranks, seed: int) -> Iterator[Experience]:
        is_plain = self._settings.activation == "relu" and not self._settings.layer_norm
        if not (is_plain or self._has_activations):
            raise UserError(
                f"{type(self).__name__} does not use activation or layer_norm. Leave them out, or "
                "follow each hidden layer with self.make_activation(width)."
            )
        self._refuse_unserved(but=set())
        if self.overlap and cast(Facts, self.environments.facts).is_vector:
            raise UserError(
                "overlap needs a worker, and env is a vector environment, which steps in the main "
                "process. Leave overlap off, or name a single environment and set num_envs."
            )
        self._require_memory_for_a_batch()
        self._load_init_from()
        environments, answered = self.environments, self.extension_names()
        scaling = {"normalize_obs": self.normalize_obs, "normalize_reward": self.scales_rewards}
        answered += [name for name, is_on in scaling.items() if is_on]
        plan = GroupPlan(
            self.task, self.num_envs, seed, self.log_info_keys, environments.statistics()
        )
        evaluates = self.eval_episodes > 0
        workers = max(self.num_workers, self.overlap)
        with environments.open_training(plan, workers, evaluates, answered) as envs:
            self._adapt_to_simulator()
            experience = self.make_experience(
                Collector(envs, self.training_memory_size), ranks, seed
            )
            environments.experience = experience
            yield experience

    def _adapt_to_simulator(self) -> None:
        if (device := cast(Facts, self.environments.facts).device) is None:
            return
        if device.type != self.device.type:
            say(
                f"The simulator is on {device} and the networks on {self.device}, so every step "
                "is copied across. Give the simulator its device, or set trainer.accelerator."
            )
        if self.eval_episodes and (how := self.environments.how_it_is_scored()):
            say(how)
        if self.environments.follows_training():
            own = self.monitor.replace("eval/", "train/")
            self.monitor = "train/return_avg100" if self.monitor == "eval/return" else own

    def _require_memory_for_a_batch(self) -> None:
        stored = self.batch_size * Layout.of(self.spaces).bytes_per_transition
        needed = stored + self.rows_per_step() * BYTES_PER_HIDDEN_UNIT * sum(self.hidden_sizes)
        machine.require_room(f"A batch of {self.batch_size:,}", needed, "Lower batch_size")

    def open_scorer(self, may_render: bool) -> EpisodeScorer | NoEpisodes:
        self._load_init_from()
        environments = self.environments
        if not self.eval_episodes or (environments.training and environments.follows_training()):
            return NoEpisodes()
        return self._scorer(
            environments=self.environments,
            make_policy=evaluation_policies(self),
            memory_size=self.memory_size,
            seed=lambda: self.seed,
            arguments=self.evaluation_arguments,
            longest_episode=lambda: self.progress.longest_episode,
            info_keys=self.log_info_keys,
            render=self.render if may_render else None,
            render_fps=self.render_fps,
            annotate=self._annotate,
            baseline=self._baseline_rule(),
        )

    def _scorer(self, **arguments: Any) -> EpisodeScorer:
        return EpisodeScorer(**arguments)

    def _baseline_rule(self) -> Any:
        rule = self._settings.baseline
        rule = import_object(rule, "baseline") if isinstance(rule, str) else rule
        if not (rule is None or callable(rule)):
            raise UserError(f"baseline must be a function or its import path, not {rule!r}.")
        return rule

    def changed_tasks(self) -> list[str]:
        return self.environments.changed_tasks(self.eval_episodes > 0, self.check_task)

    def evaluation_arguments(self) -> dict[str, Any]:
        """Those that a score depends on. When one changes, the best score starts anew."""
        names = names_where(arguments_of(type(self)), lambda one: one.restarts_best)
        return {name: getattr(self, name) for name in names}

    def reached_limit(self) -> tuple[str, int] | None:
        if self.progress.steps >= self.total_steps:
            return "total_steps", self.progress.steps
        if self.progress.episodes >= (self.total_episodes or math.inf):
            return "total_episodes", self.progress.episodes
        return None

    def has_users_code(self) -> bool:
        """Whether any of the user's code runs in the model: a subclass, a module or a hook."""
        return not all(map(is_ours, self.modules())) or self._has_users_encoder()

    def obstacle_to_ranks(self) -> str | None:
        return None

    def thread_count(self) -> int:
        return self.num_threads or machine.automatic_threads(self.work_per_update())

    def rows_per_step(self) -> int:
        """How many transitions an optimizer's step learns from."""
        return self.batch_size

    def work_per_update(self) -> float:
        """About how many multiplications an update takes, for choosing a thread count."""
        return self.rows_per_step() * sum(parameter.numel() for parameter in self.parameters())

    @property
    def variant_name(self) -> str:
        """The default name of the run's folder."""
        return "-".join([type(self).__name__, *self.extension_names()])

    def extension_names(self) -> list[str]:
        return []

    def folder_names(self) -> tuple[str, str]:
        return self.task.name, self.launch.name or self.variant_name

    def how_to_use(self, best: Path) -> str:
        more = [] if self.eval_episodes else ["--model.eval_episodes", "5"]
        return f"Evaluate with: {command_for('validate', best, *more)}"
