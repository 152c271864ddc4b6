"""A simulator as training's batch. Nothing in a step waits for its device."""

from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from lit_rl.envs.batch.episodes import Episode
from lit_rl.envs.batch.protocol import BatchFeedback, EnvBatch, Result
from lit_rl.envs.batch.vector_batch import command_vector
from lit_rl.envs.simulators.environment import TensorEnvironment
from lit_rl.envs.simulators.ledger import Ledger
from lit_rl.envs.state.commands import Answer, Command, Journal
from lit_rl.envs.state.layers import Statistics
from lit_rl.support.seeding import draw_seed, generator_for


class TensorBatch(EnvBatch):
    def __init__(
        self,
        environment: TensorEnvironment,
        seed: int,
        info_keys: Sequence[str],
        can_go_back: bool = False,
    ) -> None:
        """``can_go_back`` says whether the simulator's state has been seen to repeat its steps."""
        self.environment, self.seed, self.info_keys = environment, seed, info_keys
        self.num_envs, self.indices = environment.size, range(environment.size)
        self.simulator, self.can_go_back = environment.simulator, can_go_back
        self.device, self.journal = self.simulator.device, Journal()
        self._restarts, self._has_failed = 0, False
        self.pulses: Any = {}

    def begin(self, seed: int | None = None) -> None:
        self.environment.reset(self.seed if seed is None else seed)
        self._open_ledger()

    def _open_ledger(self) -> None:
        agents = self.environment.spaces.agents
        self.ledger = Ledger(self.num_envs, agents, self.info_keys, self.device)
        if (ages := self.simulator.ages()) is not None:
            self.ledger.is_whole = ages.to(self.device) == 0

    def observe(self) -> Any:
        return self.environment.obs

    def step(self, actions: Any, steps_before: int, marks: bool = False) -> BatchFeedback:
        self.pulses[0] = monotonic()
        try:
            with torch.no_grad():
                step: Any = self.environment.step(actions)
            self.ledger.note(actions, step, self.observe(), steps_before)
            if actions.is_cpu:
                self.ledger.check()
        except Exception:
            self._has_failed = True
            raise
        finally:
            self.pulses[0] = 0.0
        self.lost = self.environment.lost
        return BatchFeedback(step.obs, self.observe(), step.reward, step.terminated, step.done, [])

    def late_episodes(self) -> list[Episode]:
        return [episode for _, episode in self.ledger.read()]

    def mark(self) -> None:
        """Its state is too large to copy at every step, so a failure ends all its episodes."""

    def has_failed(self) -> bool:
        return self._has_failed

    def map(self, function: Callable[..., Result], *args: Any) -> list[Result]:
        return [function(self, *args)]

    def command(self, commands: Sequence[Command]) -> list[Answer]:
        if commands[0].is_reset:
            self._restart()
            return [Answer(None, has_reset=True, has_changed=False)] * self.num_envs
        answers = command_vector(self.environment, self.journal, commands)
        if answers[0].has_reset:
            self._restart()
        return answers

    def _restart(self) -> None:
        self._restarts += 1  # with the same seed, it could fail again at the same step
        seed = draw_seed(generator_for(self.seed, "restart", self._restarts))
        self.environment.read_reset(self.simulator.reset(seed))
        self._open_ledger()

    def on_first(self, function: Callable[..., Result], *args: Any) -> Result:
        return function(self.environment.layers, *args)

    def statistics(self) -> list[Statistics]:
        return [[]]

    def state_dict(self, at_mark: bool = False) -> list[dict[str, Any]]:
        state: dict[str, Any] = {"commands": self.journal.to_data(), "restarts": self._restarts}
        if not self._has_failed:
            self.ledger.check()
            own = {"simulator": self.simulator.state(), "obs": self.observe()}
            state |= _stored(own | {"ledger": self.ledger.state_dict()})
        return [state]

    def load_state_dict(self, states: list[dict[str, Any]]) -> list[int]:
        (state,) = states
        self.journal, self._restarts = Journal(state["commands"]), state["restarts"]
        self.begin()
        self.journal.repeat(self.environment.layers)
        saved = _restored(state, self.device) if "values" in state else {}
        if saved.get("simulator") is not None:  # a curriculum is worth having even if inexact
            self.simulator.restore(saved["simulator"])
        if saved and self.can_go_back and saved["simulator"] is not None:
            self.environment.obs = saved["obs"]
            self.ledger.load_state_dict(saved["ledger"])
            return []
        self._restart()
        if saved:
            self.ledger.load_state_dict(
                self.ledger.state_dict() | {"unread": saved["ledger"]["unread"]}
            )
        return list(self.indices)

    def close(self) -> None:
        """It stays open for the next run."""


def _stored(values: Any) -> dict[str, Any]:
    """A generator's state lies on the CPU wherever the rest does, and must come back there."""
    stay = [not isinstance(one, Tensor) or one.is_cpu for one in tree_leaves(values)]
    return {"values": values, "stay": stay}


def _restored(state: dict[str, Any], device: Any) -> dict[str, Any]:
    leaves, structure = tree_flatten(state["values"])
    pairs = zip(leaves, state["stay"], strict=True)
    values: dict[str, Any] = tree_unflatten(
        [x if stay else x.to(device) for x, stay in pairs], structure
    )
    return values
