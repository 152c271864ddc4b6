"""An LSTM between a network's first layer and the rest."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lit_rl.networks.hooks import call
from lit_rl.support.named_arrays import each

PIECES_OF_A_REHEARSAL = 32


class History(NamedTuple):
    """Consecutive observations, [batch, time, ...], and the state that was stored before them."""

    obs: Any
    state: Any
    keep: Any
    """[batch, time]: 0 where an episode starts, so that the state is zeroed before that step."""

    def newest(self) -> Any:
        return each(lambda part: part[:, -1], self.obs)


class LSTM(nn.Module):
    """Gives its input beside its output, so that what is in plain sight need not be remembered."""

    def __init__(self, in_size: int, size: int) -> None:
        super().__init__()
        self.size, self.state_size, self.out_size = size, 2 * size, in_size + size
        self.from_input = nn.Linear(in_size, 4 * size)
        self.from_hidden = nn.Linear(size, 4 * size, bias=False)
        with torch.no_grad():
            self.from_input.bias[size : 2 * size] += 1  # it starts out forgetting slowly

    def _parts(self, joined: Tensor) -> Sequence[Tensor]:
        if joined.requires_grad:
            return joined.split(self.size, -1)
        # A recording plays slices in NumPy.
        return [joined[..., at : at + self.size] for at in range(0, joined.shape[-1], self.size)]

    def _cell(self, given: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        size, gates = self.size, (given + call(self.from_hidden, hidden)).float()
        admit, retain, show = self._parts(gates[..., : 3 * size].sigmoid())
        cell = retain * cell + admit * gates[..., 3 * size :].tanh()
        return show * cell.tanh(), cell

    def forward(
        self, features: Tensor, state: Tensor, keep: Tensor | None = None, burn_in: int = 0
    ) -> tuple[Tensor, Tensor]:
        """The outputs and the next state: of one step, or with ``keep`` of a whole sequence."""
        given, (hidden, cell) = self.from_input(features), self._parts(state)
        if keep is None:
            hidden, cell = self._cell(given, hidden, cell)
            outputs = hidden
        else:
            outputs, hidden, cell = self._steps(given, hidden, cell, keep[..., None], burn_in)
        return torch.cat([features, outputs], -1), torch.cat([hidden, cell], -1)

    def unroll(self, features: Tensor, state: Tensor, keep: Tensor, burn_in: int = 0) -> Tensor:
        """The outputs, [batch, time, out_size]. No gradient reaches the first ``burn_in`` steps."""
        outputs: Tensor = call(self, features, state, keep, burn_in)[0]
        return outputs

    def _steps(
        self, inputs: Tensor, hidden: Tensor, cell: Tensor, keep: Tensor, burn_in: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Every step's output, and the two halves of the last state."""
        outputs = []
        if inputs.is_meta:  # only the memory is asked for, so many steps can go at once
            pieces = (part.chunk(PIECES_OF_A_REHEARSAL, 1) for part in (inputs, keep))
            for given, kept in zip(*pieces, strict=True):
                steps, cells = self._cell(given, kept * hidden[:, None], kept * cell[:, None])
                hidden, cell = steps[:, -1], cells[:, -1]
                outputs.append(steps)
            return torch.cat(outputs, 1), hidden, cell
        for time, (given, kept) in enumerate(zip(inputs.unbind(1), keep.unbind(1), strict=True)):
            if time == burn_in:
                hidden, cell = hidden.detach(), cell.detach()
            hidden, cell = self._cell(given, kept * hidden, kept * cell)
            outputs.append(hidden)
        return torch.stack(outputs, 1), hidden, cell
