"""Which interface the user's object has, and where it has none of ours, what is wrong."""

import inspect
from typing import Any, Literal

import gymnasium as gym

from lit_rl.envs.state.layers import layers_of
from lit_rl.support.messages import UserError

OLD_API = (
    "The environment follows the old Gym API ({}). Port it to Gymnasium, or wrap it with "
    "shimmy's GymV21CompatibilityV0."
)


def kind_of(env: Any) -> Literal["single", "vector", "team", "turns"]:
    name, packages = type(env).__name__, {c.__module__.partition(".")[0] for c in type(env).__mro__}
    if isinstance(env, gym.vector.VectorEnv):
        return "vector"
    if hasattr(env, "agent_iter"):
        return "turns"
    by_agent = inspect.ismethod(getattr(env, "action_space", None))
    if by_agent or "pettingzoo" in packages or hasattr(env, "possible_agents"):
        return "team"
    if isinstance(env, gym.Env):
        for space in ("observation_space", "action_space"):
            if getattr(env, space, None) is None:
                raise UserError(f"{name} has no {space}. Set one in its constructor.")
        return "single"
    if "gym" in packages:
        raise UserError(OLD_API.format(f"{name} is a gym.Env"))
    if "stable_baselines3" in packages:
        raise UserError(
            f"env gives Stable-Baselines3's {name}. Give one environment and num_envs, or a "
            "gymnasium.vector.VectorEnv."
        )
    if hasattr(env, "step"):
        raise UserError(f"{name} must subclass gymnasium.Env, or PettingZoo's ParallelEnv.")
    raise UserError(f"env and its wrappers must return an environment, but gave {env!r}.")


def require_seeded_reset(env: Any) -> None:
    """Wrappers pass ``options`` on as well."""
    layers = layers_of(env)
    for outer, layer in zip([None, *layers], layers, strict=False):
        names = ["seed", *["options"] * (type(outer).__module__.startswith("gymnasium."))]
        try:
            inspect.signature(layer.reset).bind(**dict.fromkeys(names))
        except TypeError:
            wanted = f"{type(layer).__name__}.reset must take {' and '.join(names)}"
            raise UserError(
                OLD_API.format(wanted) if isinstance(layer, gym.Env) else f"{wanted}."
            ) from None


def from_reset(result: Any) -> tuple[Any, Any]:
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise UserError(OLD_API.format("reset does not return an observation and an info dict"))
    return result


def from_step(result: Any) -> Any:
    if (count := len(result) if isinstance(result, tuple | list) else 1) == 4:
        raise UserError(OLD_API.format("step returns four values"))
    if count != 5:
        raise UserError("step must return observation, reward, terminated, truncated and info.")
    return result
