"""VMAS: lists over agents, and environments that are reset one at a time."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from lit_rl.envs.simulators.conventions import Outcome, Pair, Simulator
from lit_rl.envs.simulators.declared import as_gymnasium, space_showing
from lit_rl.support.messages import UserError, did_you_mean

PREFIX = "vmas/"
DEFAULTS = {"num_envs": 256, "max_steps": 100}
"""VMAS has none for either. The limit is BenchMARL's."""


def make_vmas(name: str, time_limit: int | None, kwargs: Mapping[str, Any]) -> Any:
    try:
        import vmas
    except ImportError as error:
        raise UserError(f"{name} needs VMAS: pip install vmas") from error
    known = [PREFIX + one for one in (*vmas.scenarios, *vmas.mpe_scenarios, *vmas.debug_scenarios)]
    if name not in known:
        raise UserError(f"There is no environment '{name}'.{did_you_mean(name, known)}")
    limit = {"max_steps": time_limit} if time_limit else {}
    own = {key: value for key, value in kwargs.items() if key != "render_mode"}
    return vmas.make_env(name.removeprefix(PREFIX), **DEFAULTS | own | limit)


class VmasSimulator(Simulator):
    def __init__(self, env: Any) -> None:
        env.terminated_truncated = True  # else a time-out would pass for a termination
        self.names = [agent.name for agent in env.agents]
        self.agents = tuple(self.names) if len(self.names) > 1 else ()
        super().__init__(env)
        self.time_limit = env.max_steps

    def _resets_itself(self) -> bool:
        return False

    def _spaces(self, first: Any) -> list[Pair]:
        actions = (as_gymnasium(self.env.get_agent_action_space(one)) for one in self.env.agents)
        shown = (space_showing(one, self.size) for one in (first if self.agents else [first]))
        return list(zip(shown, actions, strict=True))

    def _listed(self, values: Any) -> Any:
        values = [values[name] for name in self.names] if self.env.dict_spaces else values
        return values if self.agents else values[0]

    def reset(self, seed: int) -> tuple[Any, Mapping[str, Any]]:
        return self._listed(self.env.reset(seed=seed)), {}

    def step(self, action: Any) -> Outcome:
        obs, reward, terminated, truncated, infos = self.env.step(
            action if self.agents else [action]
        )
        info = self._listed(infos)
        if self.agents:
            shared = (key for key in info[0] if all(key in one for one in info))
            info = {
                key: sum(one[key] for one in info) / len(info)
                for key in shared
                if isinstance(info[0][key], Tensor) and info[0][key].numel() == self.size
            }
        return Outcome(self._listed(obs), self._listed(reward), terminated, truncated, info)

    def reset_ended(self, done: Tensor) -> tuple[Any, Mapping[str, Any]]:
        if done.all():
            return self._listed(self.env.reset()), {}
        *others, last = done.nonzero().flatten().tolist()
        for index in others:
            self.env.reset_at(index, return_observations=False)
        return self._listed(self.env.reset_at(last)), {}

    def state(self) -> Any:
        """It has no method for this, but keeps everything in tensors and one random state."""
        tensors = {
            path: {name: one.clone() for name, one in vars(part).items() if type(one) is Tensor}
            for path, part in _parts(self.env, "env", set())
        }
        return {"tensors": tensors, "random": deepcopy(self.env.vmas_random_state)}

    def restore(self, state: Any) -> None:
        for path, part in list(_parts(self.env, "env", set())):
            vars(part).update(deepcopy(state["tensors"].get(path, {})))
        self.env.vmas_random_state[:] = deepcopy(state["random"])

    def render(self) -> Any:
        return torch.as_tensor(self.env.render(mode="rgb_array").copy())


def _parts(thing: Any, path: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """The objects of VMAS's classes that can be reached from this one, each with its path."""
    if isinstance(thing, list | tuple | dict):
        for key, item in thing.items() if isinstance(thing, dict) else enumerate(thing):
            yield from _parts(item, f"{path}[{key if isinstance(key, str | int) else ''}]", seen)
    elif id(thing) not in seen and any(c.__module__[:5] == "vmas." for c in type(thing).__mro__):
        seen.add(id(thing))
        yield path, thing
        for name, item in list(getattr(thing, "__dict__", {}).items()):
            yield from _parts(item, f"{path}.{name}", seen)
