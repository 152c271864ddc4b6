"""What known simulators need so that a seed and the same actions repeat an episode."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym

from lit_rl.envs.suites.minatar import MinAtarGame
from lit_rl.envs.suites.registry import silenced_native_output

MOST_BULLET_CLIENTS = 64


class NewWorldEachEpisode(gym.Wrapper[Any, Any, Any, Any]):
    """BipedalWalker keeps its physics world across resets, and a used one plays differently."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        walker: Any = self.unwrapped
        walker._destroy()
        walker.world = type(walker.world)(gravity=tuple(walker.world.gravity))
        return super().reset(seed=seed, options=options)


def made_repeatable(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    package = type(env.unwrapped).__module__
    if package.startswith("pybullet"):
        # An episode after the very first reset is rewarded differently from all later ones.
        with silenced_native_output():
            env.unwrapped.reset(seed=0)
    if package.startswith("minatar"):
        return MinAtarGame(env)
    if any(base.__module__.endswith("bipedal_walker") for base in type(env.unwrapped).__mro__):
        return NewWorldEachEpisode(env)
    return env


def bullet_clients() -> set[int]:
    bullet = sys.modules.get("pybullet")
    return {i for i in range(MOST_BULLET_CLIENTS) if bullet and bullet.isConnected(i)}


@contextmanager
def no_bullet_client_left(unless: Any) -> Iterator[None]:
    """A trial's bodies would stay in PyBullet's default world, in the way of the next robot."""
    before = bullet_clients()
    try:
        yield
    finally:
        for client in () if unless() else bullet_clients() - before:
            sys.modules["pybullet"].disconnect(client)
