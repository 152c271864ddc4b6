"""A copy of a vector replay on the training device, so that a batch is one gather there."""

from typing import Any

import numpy as np
import torch

from lit_rl.experience.replay.n_step import look_ahead
from lit_rl.experience.replay.sampler import Sampler
from lit_rl.experience.replay.storage import Layout, Replay
from lit_rl.experience.replay.transitions import Transitions
from lit_rl.support.devices import send

ROWS_SENT_AT_ONCE = 2**16


def fits_on(device: torch.device, replay: Replay) -> bool:
    """Whether the replay holds plain vectors, and would take at most half the free memory."""
    layout = replay.layout
    is_vector = layout.obs_dtype == np.float32 and len(layout.obs_shape) == 1
    if not is_vector or layout.reward_shape or layout.memory_size:
        return False
    return bool(4 * replay.slots * sum(_widths(layout)) < torch.cuda.mem_get_info(device)[0] / 2)


def _widths(layout: Layout) -> list[int]:
    return [layout.obs_shape[0], int(np.prod(layout.action_shape)), layout.obs_shape[0]]


class DeviceSampler(Sampler):
    """Gives ``Sampler``'s batches. The host still chooses them, and keeps the saved copy."""

    def __init__(
        self, replay: Replay, generator: np.random.Generator, device: torch.device, **sampling: Any
    ) -> None:
        super().__init__(replay, generator, **sampling)
        widths = _widths(replay.layout)
        self.table = torch.zeros(replay.slots, sum(widths), device=device)
        self.obs, self.action, self.next_obs = self.table.split(widths, 1)
        self.action_dtype = torch.from_numpy(replay.action[:0]).dtype
        self.sent = 0

    def _send_new_rows(self) -> None:
        replay = self.replay
        start = max(self.sent, replay.first)
        while start < replay.count:
            slot = start % replay.slots
            rows = min(ROWS_SENT_AT_ONCE, replay.count - start, replay.slots - slot)
            positions, slots = np.arange(start, start + rows), slice(slot, slot + rows)
            next_obs = replay.obs.after(positions, replay.done[slots])
            fields = [replay.obs.at(positions), replay.action[slots].reshape(rows, -1), next_obs]
            values = torch.from_numpy(np.concatenate(fields, 1, dtype=np.float32))
            self.table[slots].copy_(values, non_blocking=True)
            start += rows
        self.sent = replay.count

    def gather(self, positions: np.ndarray, weight: np.ndarray) -> Transitions:
        self._send_new_rows()
        replay, device = self.replay, self.table.device
        reward, discount, last = look_ahead(replay, positions, self.gamma, self.n_step)
        slots, last_slots = send(np.array([positions, last]) % replay.slots, device).unbind()
        numbers = send(np.array([reward, discount, weight]), device).unbind()
        action = self.action.index_select(0, slots).view(-1, *replay.layout.action_shape)
        return Transitions(
            obs=self.obs.index_select(0, slots),
            action=action.to(self.action_dtype),
            reward=numbers[0],
            discount=numbers[1],
            next_obs=self.next_obs.index_select(0, last_slots),
            weight=numbers[2],
        )
