"""Each agent's advantages, from its own rewards and endings. Tensors are [time, env, agent]."""

import torch
from torch import Tensor

from lit_rl.functional.advantages import discounted_sums, generalized_advantages
from lit_rl.support.named_arrays import ABSENT, ACTING, CUT_SHORT


def team_advantages(
    *,
    reward: Tensor,
    value: Tensor,
    next_value: Tensor,
    status: Tensor,
    next_status: Tensor,
    terminated: Tensor,
    done: Tensor,
    gamma: float,
    gae_lambda: float,
    takes_turns: bool,
) -> tuple[Tensor, Tensor]:
    """The advantages, and where one is that of a whole transition.

    A transition runs from an agent's move to its next. The steps between only hand on their
    rewards: they have no value, and gamma and lambda count only its own moves.
    """
    acts, is_seen = status == ACTING, next_status > ABSENT
    done = done[..., None] | (next_status == CUT_SHORT)
    waits = ~(is_seen | terminated | done)
    # The rollout's end leaves open the moves of those who wait. In a game the very last move counts
    # as open too, since keeping it only where it ends the game would favour moves that win.
    open_at_the_end = torch.zeros_like(reward)
    open_at_the_end[-1] = waits[-1] | (acts[-1] & takes_turns)
    is_open = discounted_sums(open_at_the_end, waits.float()) > 0
    value = value * acts
    advantage = generalized_advantages(
        reward=torch.where(is_open, value, reward),
        value=value,
        next_value=next_value * is_seen,
        terminated=terminated | is_open,
        done=done,
        gamma=torch.where(is_seen, gamma, 1.0),
        gae_lambda=torch.where(is_seen, gae_lambda, 1.0),
    )
    return advantage, acts & ~is_open
