"""The networks of a team. A squad is the agents that share weights."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from lit_rl.algorithms.ppo.remembering import Remembering
from lit_rl.envs.adapters.team_spaces import TeamSpaces
from lit_rl.support.messages import UserError
from lit_rl.support.named_arrays import ACTING, MASK, VECTOR, vector_of

AGENT, TEAM = "agent", "team"
"""Among a network's inputs: which of the squad this is, and what a central critic sees."""


def squads_of(spaces: TeamSpaces, share: str) -> list[list[int]]:
    """The indices of each squad's agents."""
    names: Any = {"kind": spaces.families(), "none": spaces.agents}.get(share)
    numbers = spaces.grouped_by(names or [""] * len(spaces.agents))
    if share == "all" and any(numbers):
        own, other = list(spaces.members.values()), numbers.index(1)
        raise UserError(
            f"share: all needs agents with the same spaces, but {spaces.agents[0]} has {own[0]}, "
            f"and {spaces.agents[other]} has {own[other]}. Use share: kind."
        )
    return [
        [i for i, one in enumerate(numbers) if one == squad] for squad in range(max(numbers) + 1)
    ]


def of_agents(values: Tensor, agents: Sequence[int]) -> Tensor:
    """From [batch, agent, ...], a row for each of these agents in each of the batch."""
    first, last = agents[0], agents[-1]
    if last - first + 1 == len(agents):
        return values[:, first : last + 1].flatten(0, 1)
    return torch.stack([values[:, agent] for agent in agents], 1).flatten(0, 1)


class Squad(nn.Module):
    """An actor, and with ``recurrent`` the layers that it shares with its critic."""

    identity: Tensor

    def __init__(
        self,
        spaces: TeamSpaces,
        agents: list[int],
        actor: nn.Module,
        shared: Remembering | None,
        index_scale: float,
    ) -> None:
        super().__init__()
        own = list(spaces.members.values())[agents[0]]
        self.agents, self.actor, self.shared = agents, actor, shared
        self.widths = {VECTOR: own.observations.size, MASK: own.has_mask * sum(own.actions.choices)}
        self.pictures = spaces.picture_names[agents[0]]
        self.options = own.actions.size if spaces.discrete[agents[0]] else 0
        self.action_width, self.widest = (own.action_shape or (0,))[0], spaces.action_shape[1]
        self.register_buffer("identity", index_scale * torch.eye(len(agents)), persistent=False)

    def inputs(self, obs: Any, only: int | None = None) -> dict[str, Tensor]:
        """Each agent's own observation as a row, or that of ``only`` this agent of the team."""
        parts = obs if isinstance(obs, dict) else {VECTOR: obs}
        agents = self.agents if only is None else [only]
        own = {name: of_agents(parts[name], agents)[:, :n] for name, n in self.widths.items() if n}
        own |= {name: of_agents(parts[shared], agents) for name, shared in self.pictures.items()}
        which = self.identity.expand(parts[VECTOR].shape[0], -1, -1)
        return own | {AGENT: of_agents(which, [self.agents.index(one) for one in agents])}

    def forward(
        self, inputs: dict[str, Tensor], memory: Tensor, explore: bool
    ) -> tuple[Tensor, Tensor]:
        """For each row, the action in the team's form, and the next memory."""
        if self.shared is not None:
            inputs, memory = self.shared(inputs, memory)
        policy = self.actor(inputs)
        action = policy.sample() if explore else policy.mode()
        if self.options:
            action = (action[:, None] == torch.arange(self.options, device=action.device)).float()
        return pad(action, (0, self.widest - action.shape[1])), memory

    def own_actions(self, actions: Tensor) -> Tensor:
        """From the team's form, [batch, agent, widest], rows as the actor's policy takes them."""
        rows = of_agents(actions, self.agents)
        return rows.argmax(-1) if self.options else rows[:, : self.action_width]


class Team(nn.Module):
    """All the squads, as one policy. Each agent's action follows from its own observation."""

    def __init__(self, squads: Sequence[Squad], state_size: int, takes_turns: bool) -> None:
        super().__init__()
        self.squads: Any = nn.ModuleList(squads)
        self.state_size, self.takes_turns = state_size, takes_turns
        self.order = [agent for squad in squads for agent in squad.agents]

    def memories(self, memory: Tensor) -> Tensor:
        """[batch, agent, state]"""
        return memory.view(memory.shape[0], len(self.order), self.state_size)

    def forward(self, obs: Any, memory: Tensor, explore: bool) -> tuple[Tensor, Tensor]:
        before = self.memories(memory) if self.state_size else memory
        outputs = [
            squad(
                squad.inputs(obs),
                of_agents(before, squad.agents) if self.state_size else memory,
                explore,
            )
            for squad in self.squads
        ]
        action = self.in_order([rows for rows, _ in outputs])
        if not self.state_size:
            return action, memory
        is_acting = vector_of(obs)[..., -1:] == ACTING
        after = self.in_order([rows for _, rows in outputs])
        # One that waits for its turn remembers. One that has left starts anew.
        return action, torch.where(is_acting, after, before * float(self.takes_turns)).flatten(1)

    def in_order(self, rows: Sequence[Tensor]) -> Tensor:
        """From each squad's rows to [batch, agent, ...]."""
        parts = [
            one.unflatten(0, (-1, len(own.agents)))
            for own, one in zip(self.squads, rows, strict=True)
        ]
        joined = torch.cat(parts, 1) if parts[1:] else parts[0]
        if self.order == sorted(self.order):
            return joined
        return torch.stack([joined[:, self.order.index(i)] for i in range(len(self.order))], 1)
