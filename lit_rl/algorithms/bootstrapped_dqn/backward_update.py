"""Episodic backward update (Lee et al. 2019), with OB2I's bonus (Bai et al. 2021)."""

import torch
from torch import Tensor

from lit_rl.algorithms.bootstrapped_dqn.ensemble import at_actions
from lit_rl.functional.advantages import discounted_sums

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
    """The same with no maximum over outcomes, which keeps good luck and drops bad.

    y_t = r_t + discount_t * (beta * y_(t+1) + (1 - beta) * Q[t, a*] + bonus_t), where
    ``choosing_q`` picks a*. This is the Q(lambda) of Peng and Williams (1996).
    """
    greedy = choosing_q.argmax(-1)
    value = at_actions(next_q, greedy)
    inner = (1 - beta) * value[:, :-1] + bonus[:, :-1] * (greedy[:, :-1] != action[1:])
    value = torch.cat([inner, (value + bonus)[:, -1:]], 1)
    return discounted_sums((reward + discount * value).T, beta * discount[:, None]).T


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
