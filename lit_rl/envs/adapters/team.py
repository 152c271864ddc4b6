"""PettingZoo parallel environments, as arrays with an agent axis."""

import re
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from lit_rl.envs.adapters.environment import Environment, Feedback, Spaces
from lit_rl.envs.adapters.single_agent import AgentSpaces, scalar_reward
from lit_rl.envs.spaces.arrays import filled
from lit_rl.envs.spaces.images import FLAT
from lit_rl.envs.spaces.observations import View
from lit_rl.support.messages import UserError
from lit_rl.support.named_arrays import ACTING, CUT_SHORT, MASK, VECTOR, arrays_of, mask_of, rows_in


class TeamSpaces(Spaces):
    """Observations are [agent, widest + 1] and actions [agent, widest], padded with zeros.

    A discrete action is one-hot.
    """

    kind = "team"
    action_dtype = np.dtype(np.float32)

    def __init__(self, members: Mapping[Any, AgentSpaces]) -> None:
        self.members = dict(members)
        self.agents = tuple(map(str, members))
        self.action_sizes = [own.actions.size for own in members.values()]
        self.discrete = [own.actions.kind == "discrete" for own in members.values()]
        self.action_shape = (len(members), max(self.action_sizes))
        sizes = (own.observations.parts.get(VECTOR, [(0,)])[0][0] for own in members.values())
        self.vector_shape = (len(members), max(sizes) + 1)
        self.has_mask = any(own.has_mask for own in members.values())
        self.view = View(FLAT, masks=self.has_mask)  # no algorithm takes a team's images
        self.obs_shape, self.obs_dtype = self.vector_shape, self.action_dtype
        if self.has_mask:
            self.obs_shape = {VECTOR: self.vector_shape, MASK: self.action_shape}
            self.obs_dtype = {VECTOR: self.action_dtype, MASK: np.dtype(bool)}

    def joined(self, own: Mapping[int, Any], status: Mapping[int, float], *batch: int) -> Any:
        """The team's input, from those of the agents that are there, by their indices."""
        like = arrays_of(next(iter(own.values()), None))[0]
        team = filled((*batch, *self.vector_shape), 0, np.float32, like)
        masks = filled((*batch, *self.action_shape), True, bool, like)
        for index, obs in own.items():
            row = obs.get(VECTOR) if isinstance(obs, dict) else obs
            if row is not None and row.dtype == team.dtype:  # a task with images is refused
                team[..., index, : row.shape[-1]], team[..., index, -1] = row, status[index]
            if (mask := mask_of(obs)) is not None:
                masks[..., index, : mask.shape[-1]] = mask
        return {VECTOR: team, MASK: masks} if self.has_mask else team

    def __str__(self) -> str:
        return "; ".join(f"{agent} with {own}" for agent, own in self.members.items())

    def kinds(self) -> list[int]:
        """Agents are of one kind if their spaces match, and their names but for a number."""
        traits = [
            (re.sub(r"\d+$", "", str(agent)), own.to_data()) for agent, own in self.members.items()
        ]
        distinct = [trait for i, trait in enumerate(traits) if trait not in traits[:i]]
        return [distinct.index(trait) for trait in traits]

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        return cls({agent: AgentSpaces.from_data(own) for agent, own in data["members"]})

    def to_data(self) -> dict[str, Any]:
        members = [[agent, own.to_data()] for agent, own in self.members.items()]
        return {"kind": self.kind, "members": members}

    def needs(self) -> set[str]:
        of_members = set().union(*(own.needs() for own in self.members.values()))
        return of_members - {"one agent"} | {"agents"}

    def encode(self, observation: Any, mask: Any = None) -> tuple[Any, bool]:
        if not isinstance(observation, Mapping) or not self.members.keys() & observation.keys():
            raise UserError(
                f"predict takes a dict of observations by agent: {', '.join(self.agents)}."
            )
        encoded = {
            index: own.encode(observation[agent], (mask or {}).get(agent))
            for index, (agent, own) in enumerate(self.members.items())
            if agent in observation
        }
        rows, batched = next(iter(encoded.values()))
        own = {index: obs for index, (obs, _) in encoded.items()}
        return self.joined(own, dict.fromkeys(own, ACTING), rows_in(rows)), batched

    def decode(self, actions: np.ndarray, observation: Any, batched: bool) -> dict[Any, Any]:
        """For the agents that ``observation`` names."""
        decoded = {}
        for index, (agent, own) in enumerate(self.members.items()):
            if agent in observation:
                action = actions[:, index, : own.actions.size]
                action = action.argmax(-1) if self.discrete[index] else action
                decoded[agent] = own.decode(action, None, batched)
        return decoded

    def random_actions(
        self, generator: np.random.Generator, count: int, mask: Any = None
    ) -> np.ndarray:
        actions = np.zeros((count, *self.action_shape), np.float32)
        for index, own in enumerate(self.members.values()):
            size = own.actions.size
            allowed = mask[..., index, :size] if own.has_mask and mask is not None else None
            drawn = own.random_actions(generator, count, allowed)
            actions[:, index, :size] = np.eye(size)[drawn] if self.discrete[index] else drawn
        return actions


class TeamEnvironment(Environment):
    spaces: TeamSpaces

    def __init__(self, env: Any, time_limit: int | None, view: View) -> None:
        super().__init__(env)
        self.time_limit = time_limit
        agents = getattr(env, "possible_agents", None) or list(self._first(env.reset(seed=0)))
        self.spaces = TeamSpaces({agent: _spaces_of(env, agent, view) for agent in agents})

    def _first(self, result: Any) -> Any:
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise UserError("A PettingZoo environment's reset must return observations and infos.")
        observations, self.info = result
        return observations

    def read_reset(self, result: Any) -> Any:
        self._seen = observations = self._first(result)
        self._steps, self._acting = 0, list(getattr(self.env, "agents", observations))
        self._last_infos: dict[Any, Any] = {}
        return self._encode(observations, dict.fromkeys(self._acting, ACTING), self.info, set())

    def step(self, action: np.ndarray) -> Feedback:
        acting = list(getattr(self.env, "agents", self._acting))
        result, true_rewards = self.layers.step(self.spaces.decode(action[None], acting, False))
        if len(result) != 5:
            raise UserError(
                "A PettingZoo environment's step must return observations, rewards, "
                f"terminations, truncations and infos, not {len(result)} values."
            )
        observations, rewards, terminations, truncations, infos = result
        self._steps += 1
        ended = {agent for agent in acting if terminations.get(agent) or truncations.get(agent)}
        listed = getattr(self.env, "agents", None)
        playing = [agent for agent in (acting if listed is None else listed) if agent not in ended]
        self._acting, done = playing, not playing or self._steps == self.time_limit
        status = dict.fromkeys(playing, ACTING)
        for agent in ended:
            if not done and agent in (listed or ()) and agent in observations:  # it is back
                status[agent] = ACTING
            elif not terminations.get(agent):
                status[agent] = ACTING if done else CUT_SHORT
        # An agent that is cut short without a last observation is valued where it was last seen.
        self._seen = observations = {**self._seen, **observations}
        self._last_infos.update({**dict.fromkeys(acting), **(infos or {})})
        reward = self._by_agent(rewards)
        score = reward if true_rewards is None else self._by_agent(true_rewards)
        members = self.spaces.members
        dead = {agent for agent in ended if terminations.get(agent)}
        terminated = np.array([agent in dead or agent not in status for agent in members])
        info = _merge(self._last_infos, members) if done else {}
        obs = self._encode(observations, status, infos, set(status) if done else ended)
        return Feedback(obs, reward, score, terminated, done, info)

    def _by_agent(self, rewards: Mapping[Any, Any]) -> np.ndarray:
        return np.array([scalar_reward(rewards.get(agent, 0.0)) for agent in self.spaces.members])

    def _encode(
        self, observations: Any, status: Mapping[Any, float], infos: Any, ended: set[Any]
    ) -> Any:
        """Agents that have ``ended`` need no mask."""
        if strangers := status.keys() - self.spaces.members.keys():
            raise UserError(f"The agent {strangers.pop()!r} must be listed in possible_agents.")
        own, statuses = {}, {}
        masks = self.ask_for_mask() if self.spaces.has_mask and self.ask_for_mask else None
        for index, (agent, spaces) in enumerate(self.spaces.members.items()):
            if agent in status and agent in observations:
                info = {MASK: masks.get(agent)} if masks else (infos or {}).get(agent)
                own[index] = spaces.read(observations[agent], (), info, None, agent in ended)
                statuses[index] = status[agent]
        return self.spaces.joined(own, statuses)


def _spaces_of(env: Any, agent: Any, view: View) -> AgentSpaces:
    found = []
    for name in ("observation_space", "action_space"):
        method = getattr(env, name, None)
        # PettingZoo's own method only looks in the mapping, and warns.
        if callable(method) and not getattr(method, "__qualname__", "").startswith("ParallelEnv."):
            found.append(method(agent))
        elif isinstance(mapping := getattr(env, f"{name}s", None), Mapping) and agent in mapping:
            found.append(mapping[agent])
        else:
            raise UserError(f"The PettingZoo environment needs a method {name}(agent).")
    return AgentSpaces(found[0], found[1], view=View(view.layout, masks=view.masks))


def _merge(infos: Mapping[Any, Any], members: Mapping[Any, Any]) -> dict[str, Any]:
    """Each number in the agents' last infos, as its mean. An agent that lacks it counts as 0."""
    values: dict[str, list[Any]] = {}
    for info in infos.values():
        for key, value in info.items() if isinstance(info, Mapping) else ():
            if isinstance(value, int | float | np.number | np.bool_):
                values.setdefault(key, []).append(float(value))
    agents = len(infos.keys() & members.keys())
    return {key: sum(numbers) / max(agents, len(numbers)) for key, numbers in values.items()}
