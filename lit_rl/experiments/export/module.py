"""``predict`` as one torch module, which an exporter can trace from end to end.

The encoding and decoding mirror the NumPy ones in ``lit_rl.envs``. Each export compares the two.
"""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn.functional import pad

from lit_rl.algorithms.base import Algorithm
from lit_rl.envs.adapters.single_agent import AgentSpaces
from lit_rl.envs.adapters.team import ACTING, TeamSpaces
from lit_rl.envs.spaces.actions import BoxActions, DiscreteActions
from lit_rl.envs.spaces.leaves import Leaf, leaves_of
from lit_rl.experiments.export.normalization import Normalization
from lit_rl.support.messages import UserError
from lit_rl.support.named_arrays import MASK, VECTOR, mask_of, vector_of

OBSERVATION, PRESENT, STATE, NEXT_STATE = "observation", "present", "state", "next_state"


def _dtype(space: Any) -> torch.dtype:
    return torch.from_numpy(np.empty(0, space.dtype)).dtype


class Member(nn.Module):
    """One agent's two ends. ``keys`` is its name in a team, and empty otherwise."""

    def __init__(self, own: AgentSpaces, keys: tuple[Any, ...] = ()) -> None:
        super().__init__()
        self.keys, self.own, self.observations, self.actions = (
            keys,
            own,
            own.observations,
            own.actions,
        )
        self.inputs = [(self.name_of(leaf), leaf.space) for leaf in self.observations.leaves]
        self.outputs = {leaf.name("action", *keys): leaf for leaf in leaves_of(own.actions.space)}
        self.mask_name = self.name_of(Leaf((MASK,), None))
        shown = dict(self.inputs).get(self.mask_name)
        if own.has_mask and (shown is None or math.prod(shown.shape) != own.obs_shape[MASK][0]):
            self.mask_name = Leaf(keys, None).name(MASK)
            self.inputs.append((self.mask_name, spaces.Box(0, 1, own.obs_shape[MASK], np.bool_)))

    def name_of(self, leaf: Leaf) -> str:
        return leaf.name(OBSERVATION, *self.keys)

    def encode(self, inputs: dict[str, Tensor]) -> Any:
        parts = {}
        for name, picture in self.observations.pictures.items():
            image = inputs[self.name_of(picture.leaf)].to(_dtype(picture))
            image = image.movedim(-1, -3) if picture.channels_last else image
            parts[name] = image.reshape(-1, *picture.shape)
        if columns := self.observations.columns:
            flat = [_flat(leaf.space, inputs[self.name_of(leaf)]) for leaf, _ in columns]
            parts[VECTOR] = torch.cat(flat, 1)
        if self.own.has_mask:
            parts[MASK] = inputs[self.mask_name].flatten(1).bool()
        return parts if self.own.is_named else next(iter(parts.values()))

    def decode(self, action: Tensor) -> list[Tensor]:
        actions = self.actions
        if isinstance(actions, BoxActions):
            return [_in_bounds(actions, action)]
        if isinstance(actions, DiscreteActions):
            return [_chosen(actions.space, action)]
        return [
            _in_bounds(actions.boxes[i], action[:, actions.columns[i]])
            if i in actions.boxes
            else _chosen(leaf.space, action[:, actions.columns[i]])
            for i, leaf in enumerate(actions.leaves)
        ]


def _chosen(space: Any, index: Tensor) -> Tensor:
    start = torch.tensor(np.asarray(getattr(space, "start", 0), np.int64))
    return (index.long().reshape(-1, *space.shape) + start).to(_dtype(space))


def _in_bounds(actions: BoxActions, action: Tensor) -> Tensor:
    dtype = _dtype(actions.space)
    # Many runtimes have no float64, so it is used only where the actions need it.
    exact = torch.float32 if dtype in (torch.float16, torch.float32) else torch.float64
    center, radius, low, high = (
        torch.tensor(values, dtype=exact)
        for values in (actions.center, actions.radius, actions.low, actions.high)
    )
    scaled = (center + radius * action.to(exact)).maximum(low).minimum(high)
    if actions.whole_numbers:
        scaled = scaled.round()
    return scaled.to(dtype).reshape(-1, *actions.space.shape)


def _flat(space: Any, value: Tensor) -> Tensor:
    columns = value.reshape(-1, int(np.prod(space.shape)))
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return columns.float()
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    source = np.repeat(np.arange(len(sizes)), sizes)
    meaning = np.concatenate([np.arange(size) for size in sizes]) + np.ravel(space.start)[source]
    return (columns.index_select(1, torch.tensor(source)) == torch.tensor(meaning)).float()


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
        inputs = dict(zip(self.input_names, tensors, strict=True))
        if self.normalization is not None:
            inputs[OBSERVATION] = _normalized(self.normalization, inputs[OBSERVATION])
        encoded = [member.encode(inputs) for member in self.members]
        obs = self._stack_team(encoded, inputs[PRESENT]) if self.is_team else encoded[0]
        state = inputs[STATE] if STATE in inputs else torch.zeros(tensors[0].shape[0], 0)
        action, state = self.model(obs, state, False)
        own = self._split_team(action) if self.is_team else [action]
        pairs = zip(self.members, own, strict=True)
        actions = tuple(output for member, part in pairs for output in member.decode(part))
        return (*actions, state) if STATE in inputs else actions

    def _stack_team(self, encoded: list[Any], present: Tensor) -> Any:
        team, vectors = self.model.spaces, [vector_of(obs) for obs in encoded]
        width = team.vector_shape[-1] - 1
        rows = torch.stack([pad(row, (0, width - row.shape[1])) for row in vectors], 1)
        rows = torch.where(present[..., None], pad(rows, (0, 1), value=ACTING), 0.0)
        if not team.has_mask:
            return rows
        masks = [
            torch.ones_like(rows[:, 0, :1]) if (mask := mask_of(obs)) is None else mask.float()
            for obs in encoded
        ]
        padded = [pad(one, (0, team.action_shape[-1] - one.shape[1]), value=1.0) for one in masks]
        return {VECTOR: rows, MASK: torch.stack(padded, 1) > 0}

    def _split_team(self, action: Tensor) -> list[Tensor]:
        team = self.model.spaces
        own = [action[:, index, :size] for index, size in enumerate(team.action_sizes)]
        return [
            part.argmax(-1) if one_hot else part
            for part, one_hot in zip(own, team.discrete, strict=True)
        ]
