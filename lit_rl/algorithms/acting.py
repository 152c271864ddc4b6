"""From an algorithm's ``act`` to the actors that explore and are evaluated for it."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from lit_rl.experience.actor import Actor, Policy
from lit_rl.graphs.c import compiler, library
from lit_rl.graphs.c.rewrites import rewrite
from lit_rl.graphs.compilation import Compilation
from lit_rl.graphs.graph import Call
from lit_rl.graphs.python_state import tensors_only
from lit_rl.graphs.runner import Program
from lit_rl.graphs.tracing import trace
from lit_rl.networks.modes import EvalMode
from lit_rl.support.messages import first_line, say
from lit_rl.support.named_arrays import arrays_of

if TYPE_CHECKING:
    from lit_rl.algorithms.base import Algorithm

STEPS_BEFORE_COMPILING = 1_000
"""Until then an actor runs through torch, which takes about as long as the compiler would."""


def acting(model: "Algorithm", like: Any, explores: bool) -> Callable[..., list[Tensor]]:
    """The model's policy, from the parts of an observation ``like`` this, memory and level."""

    def act(*tensors: Tensor) -> list[Tensor]:
        *parts, memory, level = tensors
        obs = dict(zip(like, parts, strict=True)) if isinstance(like, dict) else parts[0]
        with torch.no_grad(), EvalMode(model), tensors_only(model):
            return list(model._explore_at(obs, memory, level) if explores else model(obs, memory))

    return act


class Actors:
    """Called with an example of its inputs, it gives the model's actor as it is now.

    The model is traced anew each time, unless ``compilation`` vouches that nothing has changed.
    """

    def __init__(
        self, model: "Algorithm", compilation: Compilation | None, explores: bool = True
    ) -> None:
        self.model, self.explores, asked = model, explores, model._settings.compile
        is_watched = compilation and compilation.on_cpu and not model.has_users_code()
        self._compilation = compilation if is_watched else None
        self._first_compiled_step = 0 if asked else STEPS_BEFORE_COMPILING
        self.may_compile = asked is not False and compiler.find_compiler() is not None
        self._compiled: tuple[list[Call], Program] | None = None
        self._lasting: Actor | None = None

    def __call__(self, obs: Any, memory: np.ndarray, steps: int = 0) -> Actor:
        """``steps`` is how many it is wanted for."""
        lasts = self._compilation is not None and self._compilation.is_usable()
        is_due = lasts or self.model.progress.steps + steps > self._first_compiled_step
        actor = (lasts and self._lasting) or self._traced(obs, memory, is_due and self.may_compile)
        self._lasting, actor.level = actor if lasts else None, self.model._scheduled_level()
        return actor

    def _traced(self, obs: Any, memory: np.ndarray, compiles: bool) -> Actor:
        model = self.model if self.model.device.type == "cpu" else copy.deepcopy(self.model).cpu()
        act = acting(model, obs, self.explores)

        def for_one(*values: Tensor) -> list[Tensor]:
            return [rows[0] for rows in act(*(one[None] for one in values[:-1]), values[-1])]

        example = [torch.tensor(rows[0]) for rows in (*arrays_of(obs), memory)]
        example.append(torch.tensor(self.model._scheduled_level(), dtype=torch.float32))
        graph, state = trace(for_one, example, rewrite) if compiles else trace(for_one, example)
        if graph.written:
            raise RuntimeError("it changes one of the model's tensors")
        if compiles and (self._compiled is None or self._compiled[0] != graph.calls):
            try:
                self._compiled = (
                    graph.calls,
                    library.checked_library(graph, state, for_one, example),
                )
            except Exception as error:
                say(f"The policy is not compiled: {first_line(error)}.")
                self.may_compile = False
                return self._traced(obs, memory, compiles=False)
        program = self._compiled[1] if compiles and self._compiled else graph
        return Actor(program, [tensor.numpy() for tensor in state])


def evaluation_policies(model: "Algorithm") -> Callable[[], Policy]:
    """A function that gives the policy for each evaluation: a compiled actor, where that pays."""
    actors = Actors(model, None, explores=False)

    def for_one_evaluation() -> Policy:
        is_small = model.device.type == "cpu" and "images" not in model.spaces.needs()
        is_small &= not model.environments.eval_task.simulator
        is_due = actors.may_compile and model.progress.steps > STEPS_BEFORE_COMPILING
        if not (is_small and is_due and model.eval_deterministic) or model.has_users_code():
            return model.evaluation_policy
        made: list[Policy] = []

        def policy(obs: Any, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            if not made:
                made.append(actors(obs, memory).policy(len(memory)))
            action, memory = made[0](obs, memory)
            return model._as_evaluated(action, obs), memory

        return policy

    return for_one_evaluation


class CompiledExploration:
    """A policy for one step at a time. It is the model's own while no graph may be used."""

    def __init__(self, model: "Algorithm", compilation: Compilation) -> None:
        self.model, self.compilation = model, compilation
        self._policy: Policy | None = None

    def __call__(self, obs: Any, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.compilation.is_usable():
            return self.model.exploration_policy(obs, memory)
        if self._policy is None:
            make = self._on_cpu if self.compilation.on_cpu else self._on_cuda
            self._policy = make(obs, memory) or self.model.exploration_policy
        return self._policy(obs, memory)

    def _on_cpu(self, obs: Any, memory: np.ndarray) -> Policy | None:
        actor = (actors := Actors(self.model, self.compilation))(obs, memory)
        policy, level = actor.policy(len(memory)), self.model._scheduled_level

        def act(obs: Any, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            actor.level = level()
            return policy(obs, memory)

        return act if actors.may_compile else None

    def _on_cuda(self, obs: Any, memory: np.ndarray) -> Policy | None:
        """One graph for all the environments, since each launch costs more than its arithmetic."""
        level, device = self.model._scheduled_level, self.compilation.device
        on_host = [torch.tensor(one) for one in (*arrays_of(obs), memory, np.float32(level()))]
        on_host = [tensor.contiguous() for tensor in on_host]
        rooms, inputs = [one.numpy() for one in on_host], [one.to(device) for one in on_host]
        explore = acting(self.model, obs, explores=True)
        if (run := self.compilation.runner("the policy", explore, inputs)) is None:
            return None

        def act(obs: Any, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            for room, values in zip(rooms, (*arrays_of(obs), memory, level()), strict=True):
                room[...] = values
            action, after = run(*on_host)
            return action.numpy(force=True), after.numpy(force=True)

        return act
