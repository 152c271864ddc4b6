"""``predict`` as one torch module, which an exporter can trace from end to end."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from lit_rl.algorithms.base import Algorithm
from lit_rl.envs.adapters.single_agent import AgentSpaces
from lit_rl.envs.adapters.team_spaces import TeamSpaces
from lit_rl.envs.spaces.leaves import Leaf, leaves_of, nested
from lit_rl.experiments.export.normalization import Normalization
from lit_rl.support.messages import UserError
from lit_rl.support.named_arrays import ACTING, MASK, vector_of, with_vector

OBSERVATION, PRESENT, STATE, NEXT_STATE = "observation", "present", "state", "next_state"


class Member:
    """The names of one agent's inputs and outputs. ``keys`` is its name in a team, or empty."""

    def __init__(self, own: AgentSpaces, keys: tuple[Any, ...] = ()) -> None:
        self.keys, self.own = keys, own
        leaves = own.observations.shown_leaves
        self.inputs = [(leaf.name(OBSERVATION, *keys), leaf.space) for leaf in leaves]
        self.outputs = {leaf.name("action", *keys): leaf for leaf in leaves_of(own.actions.space)}
        self.mask_name = Leaf((MASK,), None).name(OBSERVATION, *keys)
        shown = dict(self.inputs).get(self.mask_name)
        if own.has_mask and (shown is None or math.prod(shown.shape) != own.obs_shape[MASK][0]):
            self.mask_name = Leaf(keys, None).name(MASK)
            self.inputs.append((self.mask_name, spaces.Box(0, 1, own.obs_shape[MASK], np.bool_)))

    def observation_in(self, inputs: dict[str, Any]) -> Any:
        """In the structure of its space."""
        return nested(self.own.observations.shown_space, (inputs[name] for name, _ in self.inputs))

    def encode(self, inputs: dict[str, Tensor], rows: int) -> Any:
        observations = self.own.observations
        values = {
            one.keys: inputs[one.name(OBSERVATION, *self.keys)] for one in observations.shown_leaves
        }
        parts = observations.encode_leaves(values, (rows,))
        if self.own.has_mask:
            parts[MASK] = inputs[self.mask_name].flatten(1).bool()
        return parts if self.own.is_named else next(iter(parts.values()))

    def outputs_in(self, action: Any) -> dict[str, Any]:
        """Its parts of what ``predict`` returns, by name."""
        own = action[self.keys[0]] if self.keys else action
        return {name: leaf.within(own) for name, leaf in self.outputs.items()}


def _normalized(normalization: Normalization, value: Tensor) -> Tensor:
    """In float32 where that holds the input. The mean is then two numbers, to keep its digits."""
    exact = np.float32 if np.can_cast(normalization.space.dtype, np.float32) else np.float64
    mean = normalization.mean.astype(np.float64)
    deviation = np.sqrt(normalization.var.astype(np.float64) + normalization.epsilon)
    coarse, fine, scale = (
        torch.tensor(np.asarray(part, exact))
        for part in (mean, mean - mean.astype(exact), deviation)
    )
    return ((value.to(coarse.dtype) - coarse - fine) / scale).float()


class WholePolicy(nn.Module):
    """From batches of ``input_names`` to batches of ``output_names``, without exploration."""

    def __init__(self, model: Algorithm, normalization: Normalization | None = None) -> None:
        super().__init__()
        self.normalization = normalization
        self.model, self.is_team = model, isinstance(model.spaces, TeamSpaces)
        self.members = (
            [Member(own, (agent,)) for agent, own in model.spaces.members.items()]
            if self.is_team
            else [Member(model.spaces)]
        )
        self.inputs = [entry for member in self.members for entry in member.inputs]
        if normalization is not None:  # so there is one agent, whose observation is one array
            self.inputs[0] = OBSERVATION, normalization.space
        self.input_names = [name for name, _ in self.inputs] + [PRESENT] * self.is_team
        self.action_names = [name for member in self.members for name in member.outputs]
        self.output_names = list(self.action_names)
        if model.memory_size:
            self.input_names.append(STATE)
            self.output_names.append(NEXT_STATE)
        for name in self.input_names:
            if self.input_names.count(name) > 1:
                raise UserError(
                    f"Two parts of the observation would both be the input '{name}'. "
                    "Rename the key that has a dot in it."
                )

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        inputs, rows = dict(zip(self.input_names, tensors, strict=True)), tensors[0].shape[0]
        if self.normalization is not None:
            inputs[OBSERVATION] = _normalized(self.normalization, inputs[OBSERVATION])
        own, spaces = [member.encode(inputs, rows) for member in self.members], self.model.spaces
        obs = own[0]
        if self.is_team:
            obs = spaces.joined(dict(enumerate(own)), dict.fromkeys(range(len(own)), ACTING), rows)
            obs = with_vector(obs, torch.where(inputs[PRESENT][..., None], vector_of(obs), 0.0))
        action, state = self.model(obs, inputs.get(STATE, torch.zeros(rows, 0)), False)
        decoded = spaces.decode(action, spaces.members if self.is_team else None, True)
        actions = [one for member in self.members for one in member.outputs_in(decoded).values()]
        return (*actions, state) if STATE in inputs else tuple(actions)
