"""A simulator that takes and gives tensors in the networks' units, on its own device."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lit_rl.envs.adapters.environment import Environment, Feedback
from lit_rl.envs.adapters.single_agent import AgentSpaces
from lit_rl.envs.adapters.team_spaces import TeamSpaces
from lit_rl.envs.simulators.conventions import Outcome, Simulator
from lit_rl.envs.simulators.declared import within
from lit_rl.envs.spaces.observations import View
from lit_rl.support.devices import on_host, send, where
from lit_rl.support.messages import UserError
from lit_rl.support.named_arrays import ACTING, MASK, each, mask_of


class TensorEnvironment(Environment):
    """After a step, ``obs`` is what to act on. The feedback's is where the actions led.

    Where an episode ended and the simulator did not show how, that is the last one it did show.
    """

    spaces: Any
    size: int
    reuses_one_instance = True
    notice = ""
    lost: Tensor | None = None
    """Where the latest step was a time-out of that kind."""

    def __init__(self, simulator: Simulator, view: View, action_limit: float | None) -> None:
        super().__init__(simulator.env)
        self.simulator, self.size, self.time_limit = simulator, simulator.size, simulator.time_limit
        pairs = [
            (obs, within(actions, action_limit) if action_limit else actions)
            for obs, actions in simulator.spaces
        ]
        if simulator.agents:
            self.spaces = TeamSpaces.of(dict(zip(simulator.agents, pairs, strict=True)), view)
        else:
            self.spaces = AgentSpaces(*pairs[0], view=view)
        self.device = simulator.device

    def reset(self, seed: int) -> Any:
        if self.simulator.start is not None:  # else an earlier run would have left its traces
            self.simulator.restore(self.simulator.start)
        return self.read_reset(self.simulator.reset(seed % 2**30))

    def read_reset(self, result: Any) -> Any:
        self._seen, self.info = result
        self.obs = self._read(self._seen, self.info)
        return self.obs

    def random_action(self, generator: np.random.Generator, obs: Any) -> np.ndarray:
        actions: np.ndarray = self.spaces.random_actions(
            generator, self.size, on_host(mask_of(obs))
        )
        return actions

    def step(self, action: Any) -> Feedback:
        outcome = self.simulator.step(self._decoded(send(action, self.device)))
        reward, terminated, done = self._outcomes(outcome)
        before, self._seen, info, self.lost = self.obs, outcome.obs, outcome.info, None
        self.obs = reached = self._read(self._seen, info)
        if not self.simulator.resets_itself:
            info = {key: one.clone() for key, one in info.items() if isinstance(one, Tensor)}
            if done.any():
                self.read_reset(self.simulator.reset_ended(done))
                self.obs = where(done, self.obs, reached)
        elif outcome.final_obs is None:
            reached, self.lost = where(done, before, reached), done & ~terminated
        else:
            reached = where(done, self._read_final(outcome.final_obs, info), reached)
        if self.spaces.agents:
            terminated = terminated[:, None].expand_as(reward)
        by_env: Any = done
        return Feedback(reached, reward, reward, terminated, by_env, info.get("final_info", info))

    def _read_final(self, final_obs: Any, info: Mapping[str, Any]) -> Any:
        problem = "It is one tensor."
        if isinstance(final_obs, Mapping) or not isinstance(self._seen, Mapping):
            try:
                return self._read(final_obs, info)
            except UserError as error:
                problem = str(error).partition(" Make it")[0]
        raise UserError(
            f"info['final_obs'] must be like the observations, with a row for every environment. "
            f"{problem}"
        )

    def _decoded(self, action: Tensor) -> Any:
        agents = self.spaces.members if self.spaces.agents else None
        decoded = self.spaces.decode(action, agents, True)
        if self.overrule:
            seen = dict(zip(agents, self._seen, strict=True)) if agents else self._seen
            decoded = self.overrule(seen, decoded)
        return list(decoded.values()) if agents else decoded

    def _outcomes(self, outcome: Outcome) -> tuple[Tensor, Tensor, Tensor]:
        """Copies of the rewards, the terminations, and where an episode is over."""
        rewards = outcome.reward if self.spaces.agents else [outcome.reward]
        reward = torch.stack([self._column("reward", one) for one in rewards], 1).float()
        terminated = self._column("flag", outcome.terminated) != 0
        done = terminated | (self._column("flag", outcome.truncated) != 0)
        return reward if self.spaces.agents else reward[:, 0], terminated, done

    def _column(self, what: str, values: Any) -> Tensor:
        return self._checked(what, values, ()).detach()

    def _checked(self, what: str, values: Any, shape: tuple[int, ...]) -> Tensor:
        if not isinstance(values, Tensor):
            raise UserError(
                f"The simulator gives tensors, but as its {what} a {type(values).__name__}. Give "
                "observations, rewards and flags all as tensors."
            )
        if values.device != self.device:
            raise UserError(
                f"The simulator gives tensors on two devices: its {what} is on {values.device}, "
                f"and an observation on {self.device}. Put them all on one."
            )
        wanted = (self.size, *shape)
        is_column = shape in ((), (1,)) and values.shape in ((self.size,), (self.size, 1))
        if values.shape != wanted and not is_column:
            raise UserError(
                f"The simulator's {what} has shape {list(values.shape)}, but {self.size:,} "
                f"environments need {list(wanted)}. Make it agree with num_envs and the spaces."
            )
        return values.reshape(wanted)

    def _read(self, observation: Any, info: Mapping[str, Any]) -> Any:
        if not self.spaces.agents:
            return self._read_own(self.spaces, observation, info)
        members = self.spaces.members.values()
        own = [self._read_own(*pair, {}) for pair in zip(members, observation, strict=True)]
        acting = dict.fromkeys(range(len(own)), ACTING)
        return self.spaces.joined(dict(enumerate(own)), acting, self.size)

    def _read_own(self, spaces: AgentSpaces, observation: Any, info: Mapping[str, Any]) -> Any:
        given = {
            leaf.keys: self._checked(
                leaf.name("observation"), leaf.within(observation), leaf.space.shape
            ).detach()
            for leaf in spaces.observations.leaves
        }
        # Copies, since the simulator writes over its own.
        parts = each(Tensor.clone, spaces.observations.encode_leaves(given, (self.size,)))
        if spaces.has_mask:
            parts[MASK] = self._mask(observation, info, spaces.obs_shape[MASK])
        return parts if spaces.is_named else next(iter(parts.values()))

    def _mask(self, observation: Any, info: Mapping[str, Any], shape: tuple[int, ...]) -> Tensor:
        shown = observation.get(MASK, None) if isinstance(observation, Mapping) else None
        mask = self.ask_for_mask() if self.ask_for_mask else info.get(MASK, shown)
        if mask is None:
            raise UserError(
                "action_masks needs a mask: an action_masks() method, or action_mask in the info "
                "or the Dict observation."
            )
        return self._checked(MASK, mask, shape) != 0

    def render(self) -> np.ndarray:
        if (frame := self.simulator.render()) is None:
            raise UserError(
                "The simulator draws no picture. It is opened only once, so ask for pictures from "
                "the start: env_kwargs {render_mode: rgb_array}."
            )
        frames = np.asarray(on_host(frame))
        return frames[0] if frames.ndim == 4 else frames
