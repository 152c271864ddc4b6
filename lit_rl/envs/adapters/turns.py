"""PettingZoo's turn-based games, as a team of which one agent acts at each step."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lit_rl.envs.adapters.environment import Feedback
from lit_rl.envs.adapters.team import TeamEnvironment, merged
from lit_rl.support.messages import UserError
from lit_rl.support.named_arrays import ACTING, CUT_SHORT


class TurnEnvironment(TeamEnvironment):
    """An agent that waits is absent, but not terminated. It is paid when its turn comes."""

    takes_turns = True
    after_move: Callable[[], object] = bool
    """Called while those whom the move has ended can still be observed."""

    def _first_agents(self) -> list[Any]:
        self.env.reset(seed=0)
        return list(self.env.agents)

    def read_reset(self, result: Any) -> Any:
        self._steps, self._gone, self._last_infos = 0, set[Any](), {}
        obs = self._until_a_move().obs
        if not self.env.agents:
            raise UserError("The game is over before its first move. Let reset start a new one.")
        return obs

    def step(self, action: np.ndarray) -> Feedback:
        agent = self.env.agent_selection
        self.env.step(self._decoded(action, {agent})[agent])
        self._steps += 1
        self.after_move()
        return self._until_a_move()

    def _until_a_move(self) -> Feedback:
        """Let those who have ended take their leave, and see whose turn it is."""
        env, self._seen, self.info = self.env, {}, {}
        rewards, status, dead = {}, {}, set()
        while env.agents:
            agent = env.agent_selection
            observation, rewards[agent], terminated, truncated, info = env.last()
            self.info[agent] = info
            if terminated:
                dead.add(agent)
            else:
                self._seen[agent], status[agent] = observation, CUT_SHORT if truncated else ACTING
            if not (terminated or truncated):
                self._gone.discard(agent)
                break
            self._gone.add(agent)
            env.step(None)
        if done := not env.agents or self._steps == self.time_limit:
            for agent in set(env.agents) - status.keys():  # each is valued where the game stands
                self._seen[agent], status[agent] = env.observe(agent), CUT_SHORT
        members, reward = self.spaces.members, self._by_agent(rewards)
        has_left = dead | (self._gone - status.keys())
        self._last_infos |= self.info
        ended = {agent for agent in status if done or status[agent] == CUT_SHORT}
        return Feedback(
            self._encode(self._seen, status, self.info, ended),
            reward,
            reward,
            np.array([agent in has_left for agent in members]),
            done,
            merged(self._last_infos, members) if done else {},
        )
