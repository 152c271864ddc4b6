"""Finding an environment by its id, importing its package only when it is asked for."""

import contextlib
import ctypes
import importlib
import importlib.util
import os
import pkgutil
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from lit_rl.support.imports import import_user_module
from lit_rl.support.messages import (
    UserError,
    cannot_draw,
    did_you_mean,
    import_extra,
    missing_extra,
)

ATARI_SUFFIXES = ("NoFrameskip-v0", "NoFrameskip-v4", "Deterministic-v0", "Deterministic-v4")
TEAM_PACKAGES = {"Foraging-": "lbforaging", "rware-": "rware"}

gym.register("lit_rl/DeepSea-v0", "lit_rl.envs.examples.deep_sea:DeepSea")
gym.register("lit_rl/Battery-v0", "lit_rl.envs.examples.battery:Battery", max_episode_steps=336)
gym.register("lit_rl/Quadrotor-v0", vector_entry_point="lit_rl.envs.examples.quadrotor:Quadrotors")
gym.register(
    "lit_rl/Stockroom-v0", "lit_rl.envs.examples.stockroom:Stockroom", max_episode_steps=182
)
gym.register(
    "lit_rl/Navigation-v0", "lit_rl.envs.examples.navigation:Navigation", max_episode_steps=50
)
gym.register("lit_rl/Packing-v0", "lit_rl.envs.examples.packing:Packing")
gym.register(
    "lit_rl/CartPolePositions-v0",
    "lit_rl.envs.examples.cartpole_positions:CartPolePositions",
    max_episode_steps=500,
)


def find_spec(env_id: str) -> EnvSpec:
    module, _, name = env_id.rpartition(":")
    if module:
        import_user_module(module, f"env '{env_id}'")
    if name not in gym.registry:
        _register_package_of(name)
    if name in gym.registry:
        return gym.registry[name]
    unversioned = name.rsplit("-v", 1)[0]
    versions = [spec.id for spec in gym.registry.values() if spec.id.startswith(f"{unversioned}-v")]
    may_be_a_game = name.endswith("-v4") and not importlib.util.find_spec("ale_py")
    raise UserError(
        f"There is no environment '{env_id}'."
        + " Atari games need the atari extra." * may_be_a_game
        + did_you_mean(name, versions[-1:] or gym.registry)
        + " For your own, name its module too: my_module:MyEnv-v0."
    )


def _register_package_of(name: str) -> None:
    if "bullet" in name.lower():
        with silenced_native_output():
            importlib.import_module("pybullet_envs_gymnasium")
            importlib.import_module("pybullet")
    elif name.startswith("ALE/") or name.endswith(ATARI_SUFFIXES):
        import_extra("ale_py", "atari", name)
        _register_deterministic(name)
    elif name.startswith(("Panda", "MiniGrid-")):
        with silenced_native_output():
            import_extra("panda_gym" if name[0] == "P" else "minigrid", "robotics", name)
    elif package := next((v for k, v in TEAM_PACKAGES.items() if name.startswith(k)), None):
        import_extra(package, "multi-agent", name)
    elif name.startswith("MinAtar/") and "MinAtar/Breakout-v1" not in gym.registry:
        import_extra("minatar.gym", "atari", name).register_envs()
    elif re.fullmatch(r"[A-Za-z]+-v[04]", name) and importlib.util.find_spec("ale_py"):
        importlib.import_module("ale_py")  # the oldest Atari ids look like any other


def _register_deterministic(name: str) -> None:
    """ale-py has dropped these ids, which tutorials still use."""
    plain = gym.registry.get(name.replace("Deterministic-", "NoFrameskip-"))
    if plain is not None and name not in gym.registry:
        skip = 3 if name.startswith("SpaceInvaders") else 4  # at 4 its lasers cannot be seen
        gym.register(name, plain.entry_point, kwargs={**plain.kwargs, "frameskip": skip})


def make_from_spec(spec: EnvSpec, time_limit: int | None, kwargs: dict[str, Any]) -> Any:
    try:
        with _refusing_unknown_kwargs(spec.id), warnings.catch_warnings():
            # Box2D's and PyBullet's own bindings warn of things that a user cannot change.
            warnings.filterwarnings("ignore", message="builtin type [Ss]wig")
            warnings.filterwarnings("ignore", message=".*precision lowered by casting")
            if spec.entry_point is None:
                return _make_vector(spec, time_limit, kwargs)
            return gym.make(spec, time_limit, disable_env_checker=True, **kwargs)
    except gym.error.DependencyNotInstalled as error:
        for extra in (name for name in ("box2d", "mujoco") if name in str(spec.entry_point)):
            raise missing_extra(extra, spec.id) from error
        raise UserError(f"{spec.id} cannot be made: {error}") from error


def _make_vector(spec: EnvSpec, time_limit: int | None, kwargs: dict[str, Any]) -> Any:
    """As ``make_vec`` would, but the result need not subclass anything."""
    maker: Any = spec.vector_entry_point
    maker = load_env_creator(maker) if isinstance(maker, str) else maker
    limit = time_limit or spec.max_episode_steps
    return maker(**spec.kwargs | kwargs | ({"max_episode_steps": limit} if limit else {}))


def names_team_module(env: str) -> bool:
    """A PettingZoo module such as ``mpe2.simple_spread_v4``, rather than a Gymnasium id."""
    is_path = re.fullmatch(r"\w+(\.\w+)*", env) is not None and env not in gym.registry
    return is_path and ("." in env or importlib.util.find_spec(env) is not None)


def make_team(path: str, time_limit: int | None, kwargs: dict[str, Any]) -> Any:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    if path.rpartition(".")[0] in ("mpe2", "pettingzoo.mpe"):  # the second is where it used to be
        modules = pkgutil.iter_modules(import_extra("mpe2", "multi-agent", path).__path__)
        known = [f"mpe2.{module.name}" for module in modules if "_v" in module.name]
        if path not in known:
            raise UserError(f"There is no environment '{path}'.{did_you_mean(path, known)}")
        kwargs = {"max_cycles": time_limit, **kwargs} if time_limit else kwargs
    file = path.partition(".")[0]
    if file != path and (spec := importlib.util.find_spec(file)) and spec.parent != file:
        raise UserError(
            f"env '{path}' is neither a Gymnasium id nor a module. For a team, name the module "
            f"alone, {file}, and give it a parallel_env or env. For one agent, name the id that it "
            f"registers: {file}:MyEnv-v0."
        )
    module = import_user_module(path, f"env '{path}'")
    if (maker := getattr(module, "parallel_env", getattr(module, "env", None))) is None:
        raise UserError(
            f"env: the module {path} has no parallel_env or env, and is no Gymnasium id."
        )
    with _refusing_unknown_kwargs(path):
        return maker(**kwargs)


@contextlib.contextmanager
def _refusing_unknown_kwargs(env: str) -> Iterator[None]:
    try:
        yield
    except TypeError as error:
        if "unexpected keyword argument" not in str(error):
            raise
        cause = str(error).split(" was raised from")[0]
        if "'render_mode'" in cause:
            raise cannot_draw(env) from error
        raise UserError(f"{env} does not take these env_kwargs: {cause}") from error


@contextlib.contextmanager
def silenced_native_output() -> Iterator[None]:
    """Hide the banners that simulators print from C."""
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with open(os.devnull, "w") as nowhere:
            for descriptor in saved:
                os.dup2(nowhere.fileno(), descriptor)
            yield
    finally:
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)
        for descriptor, original in saved.items():
            os.dup2(original, descriptor)
            os.close(original)
