"""Episodic backward update (Lee et al. 2019), with OB2I's bonus (Bai et al. 2021)."""

import torch
from torch import Tensor

from lit_rl.algorithms.bootstrapped_dqn.ensemble import at_actions

NO_OTHER_ACTION = -1e30  # finite, since it is multiplied by factors that underflow to zero


def backward_targets(
    next_q: Tensor, action: Tensor, reward: Tensor, discount: Tensor, beta: float, bonus: Tensor
) -> Tensor:
    """The targets y of one episode, [head, time].

    y_t = r_t + discount_t * (max_a Q~[t, a] + bonus_t), where Q~[t] is ``next_q`` [head, time,
    action] with its entry for a_(t+1) moved the share beta of the way to y_(t+1). ``bonus``
    [head, time] counts only where the head's greedy action is not a_(t+1), since y_(t+1) holds it
    already. ``action``, ``reward`` and ``discount`` are [time].
    """
    best, greedy = next_q.max(-1)
    inner_q, next_action = next_q[:, :-1], action[1:]
    taken = at_actions(inner_q, next_action)
    index = next_action.expand(taken.shape).unsqueeze(-1)
    others = inner_q.scatter(-1, index, NO_OTHER_ACTION).amax(-1)
    gained = reward[:-1] + discount[:-1] * bonus[:, :-1] * (greedy[:, :-1] != next_action)
    last = reward[-1:] + discount[-1:] * (best + bonus)[:, -1:]
    return _solve(
        floor=torch.cat([gained + discount[:-1] * others, last], 1),
        offset=torch.cat([gained + discount[:-1] * (1 - beta) * taken, last], 1),
        slope=torch.cat([discount[:-1] * beta, discount.new_zeros(1)]),
    )


def double_backward_targets(
    next_q: Tensor,
    choosing_q: Tensor,
    action: Tensor,
    reward: Tensor,
    discount: Tensor,
    beta: float,
    bonus: Tensor,
) -> Tensor:
    """The same, but ``choosing_q``, with its entry moved alike, picks the action that counts."""
    greedy, following = choosing_q.argmax(-1), action.roll(-1)
    index = following.expand(greedy.shape).unsqueeze(-1)
    others = choosing_q.scatter(-1, index, NO_OTHER_ACTION)
    rival, rival_action = others.max(-1)
    gained = reward + discount * bonus * (greedy != following)
    columns = [
        rival - (1 - beta) * at_actions(choosing_q, following),
        gained + discount * at_actions(next_q, rival_action),
        gained + discount * (1 - beta) * at_actions(next_q, following),
        (discount * beta).expand_as(gained),
    ]
    last = (reward + discount * (at_actions(next_q, greedy) + bonus))[:, -1]
    targets = []
    # A choice by another table is no maximum, so steps do not compose as in _solve.
    for steps, value in zip(torch.stack(columns, -1)[:, :-1].tolist(), last.tolist(), strict=True):
        backward = [value]
        for threshold, otherwise, offset, slope in reversed(steps):
            value = offset + slope * value if beta * value >= threshold else otherwise
            backward.append(value)
        targets.append(backward[::-1])
    return torch.tensor(targets, dtype=next_q.dtype, device=next_q.device)


def _solve(floor: Tensor, offset: Tensor, slope: Tensor) -> Tensor:
    """y_t = max(floor_t, offset_t + slope_t * y_(t+1)), in log2(time) passes.

    Two such steps compose to one of the same form, so each pass doubles how far every t reaches.
    """
    reach = 1
    while reach < len(slope):
        near = slope[:-reach]
        floor[:, :-reach] = floor[:, :-reach].maximum(offset[:, :-reach] + near * floor[:, reach:])
        offset[:, :-reach] = offset[:, :-reach] + near * offset[:, reach:]
        slope[:-reach] = near * slope[reach:]
        reach *= 2
    return floor.maximum(offset)
