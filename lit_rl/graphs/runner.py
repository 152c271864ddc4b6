"""A graph with memory for its ports, ready to run."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from lit_rl.graphs.graph import Draw, View


class Program(Protocol):
    """A ``Graph``, or the library that was compiled from one. Either can cross to a worker."""

    @property
    def inputs(self) -> list[View]: ...

    @property
    def draws(self) -> list[Draw]: ...

    @property
    def outputs(self) -> list[View]: ...

    def bind(self, ports: Sequence[Tensor], state: Sequence[Tensor]) -> Callable[[], None]: ...


class Runner:
    """``run`` takes each row of ``inputs`` and ``noise`` to that row of ``outputs``."""

    def __init__(self, program: Program, state: Sequence[Tensor], rows: int = 1) -> None:
        views = program.inputs, [draw.view for draw in program.draws], program.outputs
        self.inputs, self.noise, self.outputs = (
            [torch.zeros(rows, *view.shape, dtype=view.dtype) for view in some] for some in views
        )
        self.run = program.bind([*self.inputs, *self.noise, *self.outputs], state)
        pairs = zip(self.noise, program.draws, strict=True)
        self._fills = [(getattr(noise, draw.method), draw.args) for noise, draw in pairs]
        self._rooms = [rows[0].numpy() for rows in self.inputs]
        self._first_outputs = [rows[0] for rows in self.outputs]

    def draw(self) -> None:
        """Take the noise from torch's generator, as the traced code would have."""
        for fill, args in self._fills:
            fill(*args)

    def __call__(self, *inputs: Tensor | np.ndarray) -> Sequence[Tensor]:
        """Like the traced function, for one row. The next call writes over the results."""
        for room, values in zip(self._rooms, inputs, strict=True):
            room[...] = values if type(values) is np.ndarray else values.numpy()  # type: ignore[union-attr]
        self.draw()
        self.run()
        return self._first_outputs
