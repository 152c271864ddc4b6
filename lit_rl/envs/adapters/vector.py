"""A simulator that is already vectorised, stepped as one."""

import copy
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import iterate

from lit_rl.envs.adapters.environment import Environment, Feedback, require_finite
from lit_rl.envs.adapters.single_agent import AgentSpaces
from lit_rl.envs.spaces.observations import View
from lit_rl.support.messages import UserError
from lit_rl.support.named_arrays import MASK, arrays_of, each, put, stack


class VectorEnvironment(Environment):
    """After a step, ``obs`` is what to act on. The feedback's is where the actions led."""

    spaces: AgentSpaces
    size: int

    def __init__(self, env: gym.vector.VectorEnv[Any, Any, Any], view: View) -> None:
        super().__init__(env)
        self.size = int(env.num_envs)
        self.spaces = AgentSpaces(env.single_observation_space, env.single_action_space, view=view)
        passes_on = view.masks and self.layers.owner_of("call") is not None
        inner: Any = env.unwrapped
        if (
            passes_on
            and not self.ask_for_mask
            and all(inner.call("has_wrapper_attr", "action_masks"))
        ):
            self.ask_for_mask = lambda: list(inner.call("action_masks"))  # a row for each
        # The attribute first: all instances of a class may share one metadata.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self.mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        self.time_limit = _time_limit_of(inner)
        if self.mode is AutoresetMode.SAME_STEP and isinstance(inner, gym.vector.SyncVectorEnv):
            for member in inner.envs:
                vars(member)["step"] = partial(_with_a_lasting_end, member.step)

    def reset(self, seed: int) -> Any:
        return super().reset(seed % 2**30)  # it adds each one's index

    def read_reset(self, result: Any) -> Any:
        observations, self.info = result
        self.obs = self._read(observations, self.info)
        return self.obs

    def _read(self, observations: Any, info: Any, is_final: Any = False) -> Any:
        return self.spaces.read(observations, (self.size,), info, self.ask_for_mask, is_final)

    def step(self, action: np.ndarray) -> Feedback:
        result, true_reward = self.layers.step(self.spaces.actions.decode(action))
        observations, reward, terminated, truncated, info = result
        if not isinstance(info, dict):
            raise UserError("A vector environment's info must be a dict. Drop DictInfoToList.")
        reward, terminated = self._column("reward", reward), self._column("flag", terminated) > 0
        score = reward if true_reward is None else self._column("reward", true_reward)
        done = terminated | (self._column("flag", truncated) > 0)
        is_reset = self.mode is AutoresetMode.SAME_STEP
        self.obs = reached = self._read(observations, info, False if is_reset else done)
        if is_reset and done.any():
            reached, info = self._with_finals(reached, done, info), info.get("final_info", info)
        elif self.mode is AutoresetMode.DISABLED and done.any():
            observations, self.info = self.env.reset(options={"reset_mask": done.copy()})
            self.obs = self._read(observations, self.info, ~done)
            if self.spaces.has_mask:  # a partial reset gives masks only for its own
                self.obs[MASK][~done] = reached[MASK][~done]
            if not all(np.array_equal(*pair) for pair in _rows(~done, self.obs, reached)):
                raise UserError(
                    "With autoreset disabled, the vector environment's reset must leave alone the "
                    "environments that options['reset_mask'] does not name."
                )
        done_by_env: Any = done
        return Feedback(reached, reward, score, terminated, done_by_env, info)

    def _column(self, what: str, values: Any) -> np.ndarray:
        array = np.array(values, np.float64)
        if array.size != self.size:
            raise UserError(f"A {what} has shape {array.shape}, for {self.size} environments.")
        require_finite(what, array)
        return array.reshape(self.size)

    def _with_finals(self, obs: Any, done: np.ndarray, info: dict[str, Any]) -> Any:
        if (finals := info.get("final_obs")) is None:
            raise UserError("In SAME_STEP mode, a vector environment must give info['final_obs'].")
        final_info = info.get("final_info", {})
        if not (isinstance(finals, np.ndarray) and finals.dtype == object):
            finals = list(iterate(self.env.observation_space, finals))
        # The environments can no longer be asked for the masks of their final states.
        ended = stack(
            [
                self.spaces.read(finals[i], (), info_of(final_info, i, [MASK]), is_final=True)
                for i in done.nonzero()[0].tolist()
            ]
        )
        reached = each(np.copy, obs)
        put(reached, done, ended)
        return reached

    def render(self) -> np.ndarray:
        return np.asarray(self.env.render()[0])


def _rows(chosen: np.ndarray, *observations: Any) -> Any:
    return zip(*([rows[chosen] for rows in arrays_of(obs)] for obs in observations), strict=True)


def _with_a_lasting_end(step: Any, action: Any) -> Any:
    """Gymnasium's loop keeps a final observation without copying it, and a reset may reuse it."""
    obs, reward, terminated, truncated, info = step(action)
    return (
        copy.deepcopy(obs) if terminated or truncated else obs,
        reward,
        terminated,
        truncated,
        info,
    )


def _time_limit_of(env: Any) -> int | None:
    """The longest that it tells of. ``make_vec`` leaves a limit that it overrode in the spec."""
    limits = [getattr(env, "max_episode_steps", None)]
    if isinstance(env, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv):
        is_limited = all(env.call("has_wrapper_attr", "_max_episode_steps"))
        limits += env.call("_max_episode_steps") if is_limited else []
    known = [int(limit) for limit in limits if isinstance(limit, int | np.integer)]
    return max(known, default=getattr(env.spec, "max_episode_steps", None))


def info_of(info: dict[str, Any], index: int, keys: Any) -> dict[str, Any]:
    """One environment's part of a vector environment's info."""
    given = (key for key in keys if key in info and info.get(f"_{key}", {index: True})[index])
    return {key: _row_of(info[key], index) for key in given}


def _row_of(value: Any, index: int) -> Any:
    if isinstance(value, dict):
        return info_of(value, index, value.keys() - {f"_{key}" for key in value})
    return tuple(_row_of(part, index) for part in value) if type(value) is tuple else value[index]
