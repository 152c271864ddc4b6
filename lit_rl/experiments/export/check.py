"""Trying an exported policy against ``predict``, on made-up observations."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Env, spaces
from gymnasium.wrappers import NormalizeObservation

from lit_rl.experiments.export.module import NEXT_STATE, OBSERVATION, PRESENT, STATE, WholePolicy
from lit_rl.experiments.export.normalization import Normalization
from lit_rl.support.messages import UserError

BATCH_SIZES = (1, 16, 16, 16, 16)
TOLERANCE = 1e-4
"""For float32's rounding in a large network, relative to the size of an output above 1."""
NEAR_TIES = 1
"""Observations that may disagree, since rounding can tip an argmax between equal options."""
WIDEST_PLAUSIBLE_RANGE = 1e3


def example_inputs(
    policy: WholePolicy, batch: int, generator: np.random.Generator
) -> dict[str, np.ndarray]:
    inputs = {name: _draw(space, batch, generator) for name, space in policy.inputs}
    if (seen := policy.normalization) and isinstance(seen.space, spaces.Box):
        # Like those of training: any others would saturate the policy, and show little.
        values = generator.normal(seen.mean, np.sqrt(seen.var), (batch, *seen.space.shape))
        inputs[OBSERVATION] = values.clip(seen.space.low, seen.space.high).astype(seen.space.dtype)
    for member in (one for one in policy.members if one.own.has_mask):
        choices, mask = np.array(member.own.actions.choices), inputs[member.mask_name]
        allowed = choices.cumsum() - 1 - generator.integers(choices, size=(batch, len(choices)))
        np.put_along_axis(mask.reshape(batch, -1), allowed, 1, 1)
    inputs[PRESENT] = np.ones((batch, len(policy.members)), bool)
    inputs[STATE] = np.zeros((batch, policy.model.memory_size), np.float32)
    return {name: inputs[name] for name in policy.input_names}


def _draw(space: Any, batch: int, generator: np.random.Generator) -> np.ndarray:
    shape = (batch, *space.shape)
    if not isinstance(space, spaces.Box):
        space.seed(int(generator.integers(2**31)))
        return np.stack([space.sample() for _ in range(batch)])
    low, high = space.low.astype(np.float64), space.high.astype(np.float64)
    # Bounds such as 3e38 only mean "any": values that large would saturate every unit.
    narrow = high / 2 - low / 2 < WIDEST_PLAUSIBLE_RANGE / 2
    within = generator.uniform(np.where(narrow, low, 0), np.where(narrow, high, 0), shape)
    values = np.where(narrow, within, generator.standard_normal(shape).clip(low, high))
    return (values if np.dtype(space.dtype).kind == "f" else values.round()).astype(space.dtype)


def largest_difference(policy: WholePolicy, run: Callable[[Any], dict[str, np.ndarray]]) -> float:
    """Between an export's outputs and ``predict``'s. Refuses if they disagree."""
    generator = np.random.default_rng(0)
    differences, state = [], None
    for batch in BATCH_SIZES:
        inputs = example_inputs(policy, batch, generator)
        if state is not None:
            inputs[STATE][:] = state  # predict's, so that one tipped tie does not carry on
        actual, expected = run(inputs), _predict(policy, inputs)
        state = expected[NEXT_STATE]
        differences.append(np.max([_by_row(actual[name], expected[name]) for name in actual], 0))
    rows = np.concatenate(differences)
    agree = rows <= TOLERANCE
    if (~agree).sum() > NEAR_TIES:
        raise UserError(
            f"The exported policy disagrees with predict on {(~agree).sum()} of {len(rows)} "
            f"observations, by up to {rows.max():.3g}, so nothing was written. The policy must "
            "do all of its work in act or act_with_memory, on tensors, and draw nothing at "
            "random when explore is false."
        )
    return float(rows[agree].max())


def _by_row(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    if actual.shape != expected.shape:
        return np.full(len(expected), np.inf)
    scale = max(1.0, np.abs(expected).max()) if expected.dtype.kind == "f" else 1.0
    return np.abs(actual.astype(np.float64) - expected).reshape(len(expected), -1).max(1) / scale


def _through_the_wrapper(normalization: Normalization, observations: np.ndarray) -> np.ndarray:
    """By Gymnasium's own code, with the statistics frozen as in evaluation."""
    env: Any = Env()
    env.observation_space = normalization.space
    wrapper: Any = NormalizeObservation(env, normalization.epsilon)
    wrapper.obs_rms.mean, wrapper.obs_rms.var = normalization.mean, normalization.var
    wrapper.update_running_mean = False
    return np.stack([wrapper.observation(one) for one in observations])


def _predict(policy: WholePolicy, inputs: dict[str, np.ndarray]) -> dict[str, Any]:
    if policy.normalization is not None:
        wrapped = _through_the_wrapper(policy.normalization, inputs[OBSERVATION])
        inputs = {**inputs, OBSERVATION: wrapped}
    members, team = policy.members, policy.model.spaces.members if policy.is_team else ()
    own = [member.observation_in(inputs) for member in members]
    masks = [inputs.get(member.mask_name) if member.own.has_mask else None for member in members]
    observation, mask = (
        dict(zip(team, one, strict=True)) if team else one[0] for one in (own, masks)
    )
    mask = mask if policy.model.spaces.has_mask else None
    action, state = policy.model.predict_numbers(observation, inputs.get(STATE), action_masks=mask)
    outputs = {k: v for member in members for k, v in member.outputs_in(action).items()}
    return {NEXT_STATE: state, **outputs}
