"""A team's observations and actions, as arrays with an agent axis."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import gymnasium as gym
import numpy as np

from lit_rl.envs.adapters.environment import Spaces
from lit_rl.envs.adapters.single_agent import AgentSpaces
from lit_rl.envs.spaces.arrays import filled
from lit_rl.envs.spaces.leaves import leaves_of
from lit_rl.envs.spaces.observations import View, require_keys
from lit_rl.support.messages import UserError
from lit_rl.support.named_arrays import ACTING, MASK, STATE, VECTOR, arrays_of, rows_in

OF_ALL = "common"
"""The one key of PettingZoo's observations that may name no agent."""


class TeamSpaces(Spaces):
    """Vectors are [agent, widest + 1] and actions [agent, widest], padded with zeros.

    A discrete action is one-hot. Images are [agent, ...], and zero for an agent without them.
    """

    kind = "team"
    action_dtype = np.dtype(np.float32)

    def __init__(
        self, members: Mapping[Any, AgentSpaces], state_size: int = 0, takes_turns: bool = False
    ) -> None:
        """``state_size`` is that of the environment's ``state()``, if a critic reads it."""
        self.members, self.state_size, self.takes_turns = dict(members), state_size, takes_turns
        self.agents, own = tuple(map(str, members)), list(members.values())
        self.action_sizes = [one.actions.size for one in own]
        self.discrete = [one.actions.kind == "discrete" for one in own]
        self.action_shape = (len(own), max(self.action_sizes))
        self.vector_shape = (len(own), max(one.observations.size for one in own) + 1)
        self.has_mask = any(one.has_mask for one in own)
        self.view = View(
            {name: how for one in own for name, how in one.observations.layouts.items()},
            masks=self.has_mask,
            critic_only=tuple(sorted({key for one in own for key in one.view.critic_only})),
            state=state_size > 0,
        )
        parts: dict[str, Any] = {VECTOR: (self.vector_shape, self.action_dtype)}
        self.picture_names = [self._add_pictures(index, parts) for index in range(len(own))]
        """For each agent, from its own name for an image to the team's."""
        parts |= {MASK: (self.action_shape, np.dtype(bool))} if self.has_mask else {}
        parts |= {STATE: ((state_size,), self.action_dtype)} if state_size else {}
        self._parts = parts
        self.obs_shape, self.obs_dtype = (
            {name: part[i] for name, part in parts.items()}
            if parts.keys() - {VECTOR}
            else parts[VECTOR][i]
            for i in (0, 1)
        )

    def _add_pictures(self, index: int, parts: dict[str, Any]) -> dict[str, str]:
        names = {}
        for name, picture in list(self.members.values())[index].observations.pictures.items():
            layout = (len(self.members), *picture.shape), picture.dtype
            alike = (k for k in parts if k.partition("@")[0] == name and parts[k] == layout)
            names[name] = next(alike, f"{name}@{index}")
            parts[names[name]] = layout
        return names

    @classmethod
    def of(cls, pairs: Mapping[Any, tuple[Any, Any]], view: View, **facts: Any) -> Self:
        """From each agent's observation and action spaces. A view names what any of them has."""
        keys = {agent: set(getattr(pair[0], "keys", list)()) for agent, pair in pairs.items()}
        require_keys(view.critic_only, set().union(*keys.values()))
        members = {}
        for agent, (observations, actions) in pairs.items():
            layout = view.layout
            if isinstance(layout, Mapping) and isinstance(observations, gym.Space):
                names = {leaf.name() for leaf in leaves_of(observations) if leaf.space.shape[1:]}
                layout = {name: layout[name] for name in layout if name in names}
            private = tuple(key for key in view.critic_only if key in keys[agent])
            own = replace(view, layout=layout, critic_only=private, info_shapes={})
            members[agent] = AgentSpaces(observations, actions, view=own)
        return cls(members, **facts)

    def joined(self, own: Mapping[int, Any], status: Mapping[int, float], *batch: int) -> Any:
        """The team's input, from those of the agents that are there, by their indices."""
        like = arrays_of(next(iter(own.values()), None))[0]
        team = {
            name: filled((*batch, *shape), name == MASK, dtype, like)
            for name, (shape, dtype) in self._parts.items()
        }
        members, leading = list(self.members.values()), (slice(None),) * len(batch)
        for index, obs in own.items():
            team[VECTOR][..., index, -1] = status[index]
            for name, part in members[index].by_name(obs).items():
                if name in (VECTOR, MASK):
                    team[name][..., index, : part.shape[-1]] = part
                else:
                    team[self.picture_names[index][name]][(*leading, index)] = part
        return team if len(team) > 1 else team[VECTOR]

    def __str__(self) -> str:
        return "; ".join(f"{agent} with {own}" for agent, own in self.members.items())

    @property
    def has_numbered_moves(self) -> bool:
        """Whether agents take turns, with Discrete actions, so that a person can type a move."""
        return self.takes_turns and all(self.discrete)

    def kinds(self) -> list[int]:
        """Agents are of one kind if their spaces match, and their names but for a number."""
        return self.grouped_by([re.sub(r"\d+$", "", agent) for agent in self.agents])

    def grouped_by(self, names: list[Any]) -> list[int]:
        """A number for each agent, which is the same where names and spaces are."""
        traits = list(zip(names, (own.to_data() for own in self.members.values()), strict=True))
        distinct = [trait for i, trait in enumerate(traits) if trait not in traits[:i]]
        return [distinct.index(trait) for trait in traits]

    def families(self) -> list[str]:
        """Each agent's name before its last underscore."""
        return [agent.rpartition("_")[0] or agent for agent in self.agents]

    def sides(self) -> list[int] | None:
        """0 or 1 for each agent, if there are two agents or two families."""
        names = list(self.agents) if len(self.agents) == 2 else self.families()
        return [int(name != names[0]) for name in names] if len(set(names)) == 2 else None

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        members = {agent: AgentSpaces.from_data(own) for agent, own in data["members"]}
        return cls(members, data.get("state_size", 0), data.get("takes_turns", False))

    def to_data(self) -> dict[str, Any]:
        members = [[agent, own.to_data()] for agent, own in self.members.items()]
        facts = {"state_size": self.state_size, "takes_turns": self.takes_turns}
        return {"kind": self.kind, "members": members} | {k: v for k, v in facts.items() if v}

    def needs(self) -> set[str]:
        of_members = set().union(*(own.needs() for own in self.members.values()))
        return of_members - {"one agent"} | {"agents", *["turns"] * self.takes_turns}

    def encode(self, observation: Any, mask: Any = None) -> tuple[Any, bool]:
        observation, mask = self._by_agent(observation), self._by_agent(mask)
        given = observation.keys() - {OF_ALL} if isinstance(observation, Mapping) else set()
        if (strangers := given - self.members.keys()) or not given:
            raise UserError(
                f"predict takes a dict of observations by agent: {', '.join(self.agents)}."
                + "".join(f" There is no agent {name!r}." for name in sorted(strangers, key=str))
            )
        encoded = {}
        for index, (agent, member) in enumerate(self.members.items()):
            try:
                if agent in observation:
                    encoded[index] = member.encode(observation[agent], (mask or {}).get(agent))
            except UserError as error:
                raise UserError(f"For {agent}: {error}") from None
        rows, batched = next(iter(encoded.values()))
        own = {index: obs for index, (obs, _) in encoded.items()}
        return self.joined(own, dict.fromkeys(own, ACTING), rows_in(rows)), batched

    def _by_agent(self, values: Any) -> Any:
        """Gymnasium's teams, and VMAS, have an entry for each agent in their order."""
        is_listed = isinstance(values, tuple | list) and len(values) == len(self.members)
        return dict(zip(self.members, values, strict=True)) if is_listed else values

    def decode(self, actions: Any, observation: Any, batched: bool) -> Any:
        """For the agents that ``observation`` names, and in its form."""
        decoded = {}
        for index, (agent, own) in enumerate(self.members.items()):
            if isinstance(observation, tuple | list) or agent in observation:
                action = actions[:, index, : (own.action_shape or (own.actions.size,))[0]]
                action = action.argmax(-1) if self.discrete[index] else action
                decoded[agent] = own.decode(action, None, batched)
        is_listed = isinstance(observation, tuple | list)
        return type(observation)(decoded.values()) if is_listed else decoded

    def random_actions(
        self, generator: np.random.Generator, count: int, mask: Any = None
    ) -> np.ndarray:
        actions = np.zeros((count, *self.action_shape), np.float32)
        for index, own in enumerate(self.members.values()):
            options = sum(own.actions.choices)
            allowed = mask[..., index, :options] if own.has_mask and mask is not None else None
            drawn = own.random_actions(generator, count, allowed)
            drawn = np.eye(options)[drawn] if self.discrete[index] else drawn
            actions[:, index, : drawn.shape[1]] = drawn
        return actions
