"""Playing many steps with the weights as they are now."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from lit_rl.experience.actor import Actor, Policy
from lit_rl.experience.ahead import Played
from lit_rl.experience.collector import Collector
from lit_rl.support.messages import first_line, say
from lit_rl.support.seeding import draw_seed, generator_for


@dataclass
class Explorer:
    """Sends an actor to where the environments are. Failing that, ``policy`` acts from here."""

    collector: Collector
    policy: Policy
    actor_for: Callable[[Any, np.ndarray, int], Actor] | None
    """The same policy as it is now, from an example of its inputs and the steps to come."""
    seed: int
    noise_lasts: int = 1

    def start(self, length: int, steps_before: int, marks: bool = False) -> Callable[[], Played]:
        """Returns a function that waits for the steps. ``marks`` is as in ``EnvBatch.step``."""
        collector = self.collector
        if actor := self._actor(length * len(collector.memory)):
            request = self.noise_lasts, self.seed, length, steps_before, marks
            return collector.start_playing(actor, *request)
        if marks:
            collector.mark()
        policy = self.policy if self.noise_lasts == 1 else self._with_lasting_noise(steps_before)
        played = collector.play(policy, length, steps_before)
        return lambda: played

    def start_ahead(self, length: int, steps_before: int) -> None:
        """The steps are the collector's ``ahead``."""
        place = self.collector.memory, self.collector.at_episode_start
        self.collector.ahead.start(lambda: self.start(length, steps_before, marks=True), place)

    def _actor(self, steps: int) -> Actor | None:
        if self.actor_for is None:
            return None
        try:
            return self.actor_for(self.collector.obs, self.collector.memory, steps)
        except Exception as error:  # a real mistake shows again when the policy is called
            self.actor_for = None
            say(
                "The policy acts in the main process, step by step, because it cannot be "
                f"traced ({first_line(error)})."
            )
            return None

    def _with_lasting_noise(self, steps: int) -> Policy:
        calls = itertools.count()

        def policy(obs: Any, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            seeds = generator_for(self.seed, "exploration", steps, next(calls) // self.noise_lasts)
            gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
            with torch.random.fork_rng(gpus):  # by default it would start every GPU
                torch.manual_seed(draw_seed(seeds))
                return self.policy(obs, memory)

        return policy
