"""Whether a task's numbers are too large for an algorithm that does not rescale them."""

from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from lit_rl.envs.adapters.environment import Feedback
from lit_rl.support.named_arrays import VECTOR

LARGE_OBSERVATION, LARGE_REWARD = 200.0, 50.0


@dataclass
class Scales:
    observation: float = 0.0
    """The largest size of any that was seen, images aside."""
    rewards: list[float] = field(default_factory=list)

    def see(self, step: Feedback) -> None:
        vector = step.obs.get(VECTOR) if isinstance(step.obs, dict) else step.obs
        if vector is not None and vector.dtype == np.float32:
            self.observation = max(self.observation, float(np.abs(vector).max(initial=0)))
        self.rewards.append(float(np.abs(step.reward).mean()))

    def notices(self) -> dict[str, str]:
        """By the argument that makes each needless."""
        found = {}
        if self.observation > LARGE_OBSERVATION:
            found["normalize_obs"] = (
                f"Observations reach {self.observation:,.0f}, and networks learn badly from values "
                "so far from 1. Set normalize_obs, or name no algorithm and have it chosen."
            )
        if (reward := fmean(self.rewards or [0])) > LARGE_REWARD:
            found["normalize_reward"] = (
                f"A step's reward is typically {reward:,.0f} in size, and the default settings are "
                "made for about 1. Set normalize_reward, or name no algorithm and have it chosen."
            )
        return found
