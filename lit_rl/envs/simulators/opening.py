"""Telling a tensor simulator from other environments, and keeping it open.

Some take minutes to open, and can be opened only once in a process. So the latest stays open:
for the model that follows the choice of settings, and for checkpoints that are loaded. Any other
new model opens its own, since the code that makes it may have changed.
"""

import weakref
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from lit_rl.envs.simulators.conventions import (
    RslSimulator,
    Simulator,
    attribute,
    declared_autoreset,
)
from lit_rl.envs.simulators.vmas import VmasSimulator
from lit_rl.envs.state.layers import Layers, layers_of
from lit_rl.support.devices import on_host, send
from lit_rl.support.seeding import globals_untouched


@dataclass
class _Latest:
    recipe: Any = None
    simulator: Simulator | None = None
    closing: Any = None
    """Closes it once nobody holds it any more."""
    is_offered: bool = False


_latest = _Latest()


def offer_to_the_next(is_offered: bool = True) -> None:
    _latest.is_offered = is_offered


def begin_a_new_task() -> None:
    if not _latest.is_offered:
        _latest.recipe = None
    _latest.is_offered = False


def kept_for(recipe: Any) -> Simulator | None:
    return _latest.simulator if _latest.recipe == recipe else None


def keep(recipe: Any, env: Any) -> Simulator:
    kind = Simulator
    if hasattr(env, "reset_at") and hasattr(env, "scenario"):
        kind = VmasSimulator
    elif hasattr(env, "get_observations") and (
        hasattr(env, "num_actions") or attribute(env, "single_action_space") is None
    ):
        kind = RslSimulator
    with globals_untouched():
        simulator = kind(env)
    if _latest.simulator and _latest.simulator.layers.all[-1] is simulator.layers.all[-1]:
        _latest.closing.detach()  # the user's function hands out the same one again
    _latest.recipe, _latest.simulator = recipe, simulator
    _latest.closing = weakref.finalize(simulator, getattr(env, "close", bool))
    return simulator


def gives_tensors(env: Any) -> bool:
    """A vector environment that names no device is reset once, to see."""
    if not (hasattr(env, "step") and attribute(env, "num_envs") is not None):
        return False
    if not isinstance(env, VectorEnv):
        is_batch = not isinstance(env, gym.Env) or attribute(env, "single_action_space") is not None
        return is_batch and (attribute(env, "device") is not None or hasattr(env, "num_actions"))
    modules = [type(layer).__module__ for layer in layers_of(env)]
    if all(name.startswith(("gymnasium.", "ale_py")) for name in modules):
        return any("torch" in name for name in modules)
    with globals_untouched(), suppress(Exception):  # training will meet it too, and show it
        start = (layers := Layers(env)).state()
        obs = env.reset(seed=0)[0]
        layers.go_back(start)
        parts = tree_leaves(dict(obs.items()) if hasattr(obs, "items") else obs)
        return any(isinstance(part, Tensor) for part in parts)
    return False


def spends_steps_on_resets(env: Any) -> bool:
    return isinstance(env, VectorEnv) and declared_autoreset(env) is AutoresetMode.NEXT_STEP


class OnTheHost(VectorWrapper):
    """Tensors as NumPy's arrays. Steps that only reset can be left out only on the host."""

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        result = self.env.reset(seed=seed, options=options)
        self._data_device = tree_leaves(result[0])[0].device
        return tree_map_only(Tensor, on_host, result)

    def step(self, actions: Any) -> Any:
        sent = tree_map_only(np.ndarray, lambda a: send(a, self._data_device), actions)
        return tree_map_only(Tensor, on_host, self.env.step(sent))
