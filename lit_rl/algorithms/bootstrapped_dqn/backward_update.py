"""Episodic backward update (Lee et al. 2019), with OB2I's bonus (Bai et al. 2021)."""

from torch import Tensor

from lit_rl.algorithms.bootstrapped_dqn.ensemble import at_actions
from lit_rl.functional.advantages import discounted_sums

NO_OTHER_ACTION = -1e30  # finite, since it is multiplied by factors that underflow to zero


def backward_targets(
    next_q: Tensor,
    action: Tensor,
    reward: Tensor,
    discount: Tensor,
    beta: float,
    bonus: Tensor,
    is_last: Tensor,
) -> Tensor:
    """The targets y of episodes that are laid end to end, [head, time].

    y_t = r_t + discount_t * (max_a Q~[t, a] + bonus_t), where Q~[t] is ``next_q`` [head, time,
    action] with its entry for a_(t+1) moved the share beta of the way to y_(t+1). ``bonus``
    [head, time] counts only where the head's greedy action is not a_(t+1), since y_(t+1) holds it
    already. ``action``, ``reward``, ``discount`` and ``is_last`` are [time].
    """
    next_action, share = action.roll(-1), beta * ~is_last
    taken = at_actions(next_q, next_action)
    index = next_action.expand(taken.shape).unsqueeze(-1)
    others = next_q.scatter(-1, index, NO_OTHER_ACTION).amax(-1)
    gained = reward + discount * _not_yet_held(bonus, next_q.argmax(-1), action, is_last)
    return _solve(
        floor=gained + discount * others,
        offset=gained + discount * (1 - share) * taken,
        slope=discount * share,
    )


def double_backward_targets(
    next_q: Tensor,
    choosing_q: Tensor,
    action: Tensor,
    reward: Tensor,
    discount: Tensor,
    beta: float,
    bonus: Tensor,
    is_last: Tensor,
) -> Tensor:
    """The same with no maximum over outcomes, which keeps good luck and drops bad.

    y_t = r_t + discount_t * (beta * y_(t+1) + (1 - beta) * Q[t, a*] + bonus_t), where
    ``choosing_q`` picks a*. This is the Q(lambda) of Peng and Williams (1996).
    """
    greedy, share = choosing_q.argmax(-1), beta * ~is_last
    value = (1 - share) * at_actions(next_q, greedy) + _not_yet_held(bonus, greedy, action, is_last)
    return discounted_sums((reward + discount * value).T, (share * discount)[:, None]).T


def _not_yet_held(bonus: Tensor, greedy: Tensor, action: Tensor, is_last: Tensor) -> Tensor:
    return bonus * (is_last | (greedy != action.roll(-1)))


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
