"""A rollout cut into sequences, each from the state that the policy had there."""

from typing import Any

import torch
from torch import Tensor

from lit_rl.networks.memory import History
from lit_rl.support.named_arrays import each


class Sequences:
    def __init__(
        self, obs: Any, memory: Tensor, ended: Tensor, length: int, is_used: Tensor | None = None
    ) -> None:
        """``obs`` and ``is_used`` are [time * env, ...], and the other two [time, env, ...]."""
        (steps, envs), device = ended.shape, ended.device
        length = min(length, steps)
        padded = torch.arange(-(-steps // length) * length * envs, device=device)
        rows = padded.view(-1, length, envs).transpose(1, 2).flatten(0, 1)  # [sequence, time]
        self.is_real, self.rows = rows < steps * envs, rows.clamp(max=steps * envs - 1)
        if is_used is not None:
            self.is_real &= is_used[self.rows]
            kept = self.is_real.any(1)
            self.is_real, self.rows = self.is_real[kept], self.rows[kept]
        self.steps = steps * envs if is_used is None else int(is_used.sum())
        self.obs, self.state = obs, memory.flatten(0, 1)[self.rows[:, 0]]
        self.keep = 1 - ended.flatten()[self.rows].roll(1, 1).float()
        self.keep[:, 0] = 1

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: Tensor) -> tuple[History, Tensor, Tensor]:
        """These sequences, the rollout's rows that they hold, and where in them those lie."""
        rows, (real,) = self.rows[chosen], self.is_real[chosen].flatten().nonzero(as_tuple=True)
        history = History(each(lambda v: v[rows], self.obs), self.state[chosen], self.keep[chosen])
        return history, rows.flatten()[real], real
