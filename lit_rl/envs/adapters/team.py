"""PettingZoo parallel environments, as arrays with an agent axis."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from lit_rl.envs.adapters.environment import Environment, Feedback, require_finite
from lit_rl.envs.adapters.single_agent import scalar_reward
from lit_rl.envs.adapters.team_spaces import TeamSpaces
from lit_rl.envs.spaces.observations import View
from lit_rl.support.messages import UserError
from lit_rl.support.named_arrays import ACTING, CUT_SHORT, MASK, STATE

LARGEST_STATE = 4_096
"""A larger one is a picture of the whole world, which a critic's first layer could not take."""


class TeamEnvironment(Environment):
    spaces: TeamSpaces
    takes_turns = False

    def __init__(self, env: Any, time_limit: int | None, view: View) -> None:
        super().__init__(env)
        self.time_limit = time_limit or self.layers.time_limit()
        agents = getattr(env, "possible_agents", None) or self._first_agents()
        pairs = {agent: _spaces_of(env, agent) for agent in agents}
        state_size = self._state_size() if view.state else 0
        self.spaces = TeamSpaces.of(
            pairs, view, state_size=state_size, takes_turns=self.takes_turns
        )

    def _first_agents(self) -> list[Any]:
        return list(self._first(self.env.reset(seed=0)))

    def _state_size(self) -> int:
        """0 if there is none, or it is only the observations joined, which a critic has anyway."""
        method = getattr(self.layers.all[-1], "state", None)
        if not callable(method) or _is_inherited(method):
            return 0
        first = self.env.reset(seed=0)
        try:
            state = np.asarray(self.env.state(), np.float32).ravel()
        except NotImplementedError:
            return 0
        with suppress(TypeError, ValueError):  # observations that are no plain arrays
            if np.array_equal(state, np.concatenate(list(first[0].values()), None, dtype="f4")):
                return 0
        return state.size if state.size <= LARGEST_STATE else 0

    def _decoded(self, action: np.ndarray, acting: Collection[Any]) -> Any:
        decoded = self.spaces.decode(action[None], dict.fromkeys(acting), False)
        return self.overrule(self._seen, decoded) if self.overrule else decoded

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
        result, true_rewards = self.layers.step(self._decoded(action, acting))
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
        info = merged(self._last_infos, members) if done else {}
        obs = self._encode(observations, status, infos, set(status) if done else ended)
        return Feedback(obs, reward, score, terminated, done, info)

    def _by_agent(self, rewards: Any) -> np.ndarray:
        if not isinstance(rewards, Mapping):  # from beneath the wrapper that names a tuple's agents
            rewards = dict(zip(self.spaces.members, rewards, strict=True))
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
        team = self.spaces.joined(own, statuses)
        if self.spaces.state_size and own:
            team[STATE] = np.array(self.env.state(), np.float32).reshape(self.spaces.state_size)
            require_finite("state", team[STATE])
        return team


def _is_inherited(method: Any) -> bool:
    """Whether it is only that of PettingZoo's base class."""
    return getattr(method, "__qualname__", "").startswith(("ParallelEnv.", "AECEnv."))


def _spaces_of(env: Any, agent: Any) -> tuple[Any, Any]:
    found = []
    for name in ("observation_space", "action_space"):
        method = getattr(env, name, None)
        # PettingZoo's own method only looks in the mapping, and warns.
        if callable(method) and not _is_inherited(method):
            found.append(method(agent))
        elif isinstance(mapping := getattr(env, f"{name}s", None), Mapping) and agent in mapping:
            found.append(mapping[agent])
        else:
            raise UserError(f"The PettingZoo environment needs a method {name}(agent).")
    return found[0], found[1]


def merged(infos: Mapping[Any, Any], members: Mapping[Any, Any]) -> dict[str, Any]:
    """Each number in the agents' last infos, as its mean. An agent that lacks it counts as 0."""
    values: dict[str, list[Any]] = {}
    for info in infos.values():
        for key, value in info.items() if isinstance(info, Mapping) else ():
            if isinstance(value, int | float | np.number | np.bool_):
                values.setdefault(key, []).append(float(value))
    agents = len(infos.keys() & members.keys())
    return {key: sum(numbers) / max(agents, len(numbers)) for key, numbers in values.items()}
