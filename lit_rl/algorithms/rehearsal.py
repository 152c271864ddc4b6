"""Refusing settings whose update cannot fit in memory, by rehearsing it on shapes alone."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lit_rl.algorithms.base import Algorithm
from lit_rl.algorithms.on_policy import Samples
from lit_rl.envs.spaces.arrays import torch_type
from lit_rl.experience.replay.lookback import Lookback
from lit_rl.experience.replay.storage import Layout
from lit_rl.experience.replay.transitions import Transitions
from lit_rl.experience.rollouts import rows_per_piece
from lit_rl.integration.module import trainer_of
from lit_rl.networks.hooks import GLOBAL_HOOKS
from lit_rl.networks.memory import History
from lit_rl.optim.footprint import Footprint, meta_copy
from lit_rl.optim.plan import OptimizerPlan
from lit_rl.settings.arguments import arguments_of
from lit_rl.settings.declaration import names_where, turned_on
from lit_rl.support import machine
from lit_rl.support.messages import UserError
from lit_rl.support.named_arrays import arrays_of, each
from lit_rl.support.seeding import globals_untouched

MOST_BYTES_PER_VALUE = 64
MOST_VALUES_PER_INPUT = 16  # a convolution's channels


def require_room_for_replay_update(model: Any, layout: Layout, history: Lookback | None) -> None:
    """For an off-policy algorithm's ``update``."""
    size, length = model.batch_size, history.length if history else 1

    def observed() -> Any:
        if history is None:
            return blank_observations(layout, size)
        return blank_history(layout, size, length, history.state_size)

    def remembered() -> Tensor | None:
        return blank(size, layout.memory_size) if layout.memory_size and not history else None

    def update(copy: Any) -> None:
        batch = Transitions(
            obs=observed(),
            action=blank(size, *layout.action_shape, dtype=layout.action_dtype),
            reward=blank(size, *layout.reward_shape),
            discount=blank(size, *layout.reward_shape),
            next_obs=observed(),
            weight=blank(size),
            memory=remembered(),
            next_memory=remembered(),
        )
        copy.update(copy.prepare(batch), **copy.update_options())

    require_room_for("One update", model, size * length, update)


def require_room_for_rollout_update(
    model: Any, step: Callable[[Any, Samples], Any], rows: int = 0, length: int | None = None
) -> None:
    """For valuing a rollout, and for a ``step`` on so many rows, or else on a minibatch.

    With a ``length``, the rows pass through the shared LSTM in sequences.
    """
    rows = rows or model.batch_size // math.ceil(model.batch_size / model.minibatch_size)
    layout = Layout.of(model.spaces)
    piece = min(model.batch_size, rows_per_piece(blank_observations(layout, 1)))

    def update(copy: Any) -> None:
        with torch.no_grad():
            obs = blank_observations(layout, piece)
            inputs = copy.inputs_for(obs, blank(piece, copy.memory_size))
            copy.value(inputs), copy.actor(inputs)
        del obs, inputs
        if length is None:
            obs = blank_observations(layout, rows)
        else:
            history = blank_history(layout, max(1, rows // length), length, copy.memory_size)
            obs = each(lambda part: part.flatten(0, 1), copy.shared.unroll(history))
        with torch.no_grad():
            action = copy.act(obs, False)
        step(copy, Samples(obs, action, *(blank(len(action)) for _ in range(3))))

    require_room_for("One update", model, max(rows, piece, length or 1), update)


def require_room_for(what: str, model: Algorithm, rows: int, work: Callable[[Any], Any]) -> None:
    """Raises if ``work``, which passes about so many rows through the networks, cannot fit.

    It gets a copy of the model on the meta device, and only if the sizes leave any doubt.
    """
    on_gpu = model.device.type == "cuda"
    total = machine.gpu_memory(model.device) if on_gpu else machine.total_memory()
    if _generous_estimate(model, rows) <= total or any(GLOBAL_HOOKS):
        return
    needed = peak_bytes(model, work)
    if (trainer := trainer_of(model)) and trainer.precision.endswith("mixed"):
        needed //= 2  # the meta device has no autocast, which at best halves every tensor
    needed += torch.cuda.memory_allocated(model.device) if on_gpu else machine.memory_in_use()
    if needed > total:
        raise UserError(
            f"{what} needs {needed / 1e9:,.1f} GB, but this {'GPU' if on_gpu else 'machine'} has "
            f"{total / 1e9:,.1f} GB of memory. {how_to_need_less(model)}."
        )


def peak_bytes(model: Algorithm, work: Callable[[Any], Any]) -> int:
    """The most that ``work`` holds at once, besides the model itself."""
    footprint = Footprint()
    # Code that reads a value, as TRPO's line search does, ends the rehearsal. What came before
    # it still counts, and a real mistake shows again in the run.
    with suppress(Exception), globals_untouched(), torch.enable_grad():
        copy: Any = meta_copy(model, shared=[model.task, model.environments, model.spaces])
        copy._optimizers = _GradientsOnly(copy.optimizer_plan)
        with footprint:
            work(copy)
    return footprint.peak


class _GradientsOnly:
    """Stands in for the optimizers, whose moments are in memory already."""

    def __init__(self, plan: OptimizerPlan) -> None:
        self.declared = plan.declared

    def step(self, name: str, loss: Tensor) -> None:
        trained = [one for one in self.declared[name].parameters if one.requires_grad]
        torch.autograd.grad(loss, trained, allow_unused=True)


def _generous_estimate(model: Algorithm, rows: int) -> int:
    """Many times what is needed. It only spares ordinary runs the rehearsal."""
    shapes = [weight.shape for weight in model.parameters() if weight.dim() > 1]
    units = sum(sum(shape[-2:]) * math.prod(shape[:-2]) for shape in shapes if len(shape) < 4)
    inputs = sum(arrays_of(each(math.prod, model.spaces.obs_shape)))
    # Agents and quantiles each pass through the layers, and meet in pairs.
    levels = [getattr(one, "passes_per_row", 1) for one in model.modules()]
    repeats = max(1, len(model.spaces.agents), *levels)
    values = MOST_VALUES_PER_INPUT * inputs + repeats * (units + repeats) + model.memory_size
    return int(MOST_BYTES_PER_VALUE * (rows * values + sum(map(math.prod, shapes))))


def how_to_need_less(model: Any) -> str:
    """Names this model's sizes. Of an extension's, only those that are above their defaults."""
    sizes, settings = [], model._settings
    arguments = arguments_of(type(settings))
    for name in arguments:
        if extension := turned_on(getattr(settings, name)):
            for field, declared in arguments_of(type(extension)).items():
                if declared.is_size and (value := getattr(extension, field)) > declared.default:
                    sizes.append(f"{name}.{field} ({value:,})")
    own = {
        name: getattr(model, name, getattr(settings, name))
        for name in sorted(names_where(arguments, lambda one: one.is_size))
    }
    sizes += [f"{name} ({value:,})" for name, value in own.items() if isinstance(value, int)]
    sizes += [name for name, value in reversed(own.items()) if isinstance(value, tuple)]
    advice = f"Lower {', '.join(sizes[:-1])} or {sizes[-1]}"
    if model.spaces.agents:
        return f"{advice}, or have fewer agents"
    return f"{advice}, or make the images smaller" if "images" in model.spaces.needs() else advice


def blank(*shape: int, dtype: Any = np.float32) -> Tensor:
    """A tensor that has a shape and no values."""
    return torch.empty(shape, dtype=torch_type(dtype), device="meta")


def blank_observations(layout: Layout, *leading: int) -> Any:
    return each(
        lambda shape, dtype: blank(*leading, *shape, dtype=dtype),
        layout.obs_shape,
        layout.obs_dtype,
    )


def blank_history(layout: Layout, size: int, length: int, state_size: int) -> History:
    obs = blank_observations(layout, size, length)
    return History(obs, blank(size, state_size), blank(size, length))
