"""The part of an algorithm that knows its task and acts in it, with or without a Trainer."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from lit_rl.algorithms.stored import StoredModule
from lit_rl.arguments import as_plain_data, optional_count, parameters_of, refuse_unknown
from lit_rl.devices import send
from lit_rl.envs.environment import Spaces
from lit_rl.envs.registry import import_recipe
from lit_rl.envs.task import Task
from lit_rl.messages import UserError
from lit_rl.networks.encoder import Encoder
from lit_rl.networks.normalizer import RunningNormalizer
from lit_rl.runs.checkpoint import KEY
from lit_rl.seeding import globals_untouched

NEEDS = {
    "bounded": ("Box actions", ""),
    "unbounded": (
        "Box actions without finite bounds",
        "Give the action space bounds; RescaleAction can then map another range onto them.",
    ),
    "discrete": ("Discrete actions", ""),
    "vectors": ("vector observations", ""),
    "images": (
        "image observations",
        "Give it an encoder, or to flatten them on purpose add "
        "gymnasium.wrappers.FlattenObservation to env_wrappers.",
    ),
    "agents": ("several agents", ""),
    "one agent": ("a single agent", ""),
}


class Agent(StoredModule):
    serves: ClassVar[set[str]] = {"one agent", "vectors", "bounded"}
    """The kinds of task that the algorithm can learn: keys of ``NEEDS``."""
    memory_size: int = 0
    """Floats that the policy carries from step to step. They start at zero in each episode."""

    def __init__(
        self,
        *,
        env: str | Callable[..., Any] | None = None,
        env_kwargs: dict[str, Any] | None = None,
        env_wrappers: Sequence[str | dict[str, Any]] = (),
        max_episode_steps: int | None = None,
        normalize_obs: bool = False,
        encoder: str | dict[str, Any] | None = None,
        **unknown: Any,
    ) -> None:
        """The task.

        Args:
            env: A Gymnasium id (my_module:MyEnv-v0 imports the module first), or in Python a
                function that makes an environment.
            env_kwargs: Keyword arguments for the environment.
            env_wrappers: Wrappers to apply, innermost first. Each is an import path, or a
                mapping with class_path and init_args.
            max_episode_steps: Truncate episodes after this many steps, in place of the
                environment's own limit.
            normalize_obs: Standardise observations by their running mean and deviation, which
                are saved with the policy.
            encoder: Your own torch module, from observations to features, as an import path or
                a mapping with class_path and init_args. Each network gets its own in front.
        """
        refuse_unknown(type(self).__name__, unknown, parameters_of(type(self)))
        if isinstance(env_wrappers, str) or not all(
            isinstance(w, str | dict) for w in env_wrappers
        ):
            raise UserError("env_wrappers must be a list of import paths, so that it can be saved.")
        if not isinstance(env_kwargs, Mapping | None):
            raise UserError(f"env_kwargs must be a mapping of arguments, not {env_kwargs!r}.")
        super().__init__()
        limit = optional_count("max_episode_steps", max_episode_steps)
        self.task = Task(env, env_kwargs or {}, env_wrappers, limit)
        if header := self.header_being_loaded():
            self.spaces: Any = Spaces.restore(header["spaces"])
        elif env is None:
            raise UserError("Name an environment: --model.env Pendulum-v1, or env= in Python.")
        else:
            self.spaces = self.task.probe()
        self.has_encoder, self._encoder = encoder is not None, as_plain_data("encoder", encoder)
        self._refuse_unserved()
        with globals_untouched():
            first_encoder = self.make_encoder()
        self.obs_size: int = getattr(first_encoder, "out_size", self.spaces.obs_shape[-1])
        """The length of an observation after ``make_encoder``'s module."""
        if normalize_obs and self.spaces.obs_dtype != np.float32:
            raise UserError("normalize_obs is for vectors; images are scaled anyway. Leave it off.")
        self.normalizer: nn.Module = (
            RunningNormalizer(self.spaces.obs_shape) if normalize_obs else nn.Identity()
        )
        self.normalize_obs = normalize_obs

    def _refuse_unserved(self) -> None:
        needs = self.spaces.needs() - ({"images"} if self.has_encoder else set())
        for need in sorted(needs - self.serves):
            able = sorted(cls.__name__ for cls in _algorithms(Agent) if needs <= cls.serves)
            what, fix = NEEDS[need]
            advice = [f"Algorithms that can: {', '.join(able)}."] if able else []
            raise UserError(
                " ".join(
                    [f"{type(self).__name__} cannot learn {self.task.name}, which has {what}."]
                    + advice
                    + [fix] * bool(fix)
                )
            )

    def make_encoder(self) -> nn.Module:
        """A new module to put in front of a network: the user's ``encoder``, or the identity."""
        if not self.has_encoder or self.spaces.agents:
            return nn.Identity()
        cls, arguments = import_recipe(self._encoder, "encoder")
        return Encoder(cls, arguments, self.spaces.obs_shape, self.spaces.observations.brightest)

    @property
    def action_size(self) -> int:
        """The number of action dimensions, or of discrete actions."""
        return int(self.spaces.actions.size)

    def act(self, obs: Tensor, explore: bool) -> Tensor:
        """Actions for a batch of observations: within [-1, 1], or indices from 0."""
        raise NotImplementedError(f"{type(self).__name__} must define act.")

    def act_with_memory(self, obs: Tensor, memory: Tensor, explore: bool) -> tuple[Tensor, Tensor]:
        """Override this in place of ``act`` to carry a state, [batch, memory_size]."""
        return self.act(obs, explore), memory

    def forward(self, obs: Tensor, memory: Tensor, explore: bool = False) -> tuple[Tensor, Tensor]:
        """The whole policy, from encoded observations to actions in the networks' units."""
        return self.act_with_memory(self.normalizer(obs), memory, explore)

    def policy(
        self, obs: np.ndarray, memory: np.ndarray, explore: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """``forward`` on arrays."""
        device = self.device
        with torch.inference_mode():
            inputs = send(torch.tensor(obs), device), send(torch.tensor(memory), device)
            action, after = self.forward(*inputs, explore)
        return action.cpu().numpy(), after.cpu().numpy()

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
    ) -> tuple[Any, Any]:
        """Act on one observation or a batch, given as the environment gives them.

        Returns actions ready for ``env.step``, and the state to pass to the next call (None
        for a policy without one). ``episode_start`` clears the state where it is true.
        """
        obs, batched = self.spaces.encode(observation)
        memory = np.zeros((len(obs), self.memory_size), np.float32)
        if state is not None and self.memory_size:
            memory[:] = np.reshape(state, memory.shape)
            if episode_start is not None:
                memory[np.broadcast_to(np.asarray(episode_start, bool), len(obs))] = 0
        action, memory = self.policy(obs, memory, explore=not deterministic)
        return self.spaces.decode(
            action, observation, batched
        ), memory if self.memory_size else None

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[KEY]["spaces"] = self.spaces.to_data()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._check_class(checkpoint)
        if checkpoint[KEY]["spaces"] != self.spaces.to_data():
            raise self.conflict_with(checkpoint, "the environment's spaces")
        super().on_load_checkpoint(checkpoint)


def _algorithms(base: type[Agent]) -> set[type[Agent]]:
    """Our own concrete algorithms."""
    found = {cls for child in base.__subclasses__() for cls in _algorithms(child)}
    concrete = base.__module__.startswith("lit_rl.") and not getattr(base, "__abstractmethods__", 1)
    return found | {base} if concrete else found
