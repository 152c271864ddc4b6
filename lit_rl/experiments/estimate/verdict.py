"""From several fits to what may be said of a policy, which is nothing where the log cannot tell."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from lit_rl.experience.logs.steps import Steps
from lit_rl.experiments.estimate.evidence import evidence_for
from lit_rl.experiments.estimate.fitted_q import Fit, fit_q
from lit_rl.support.messages import UserError
from lit_rl.support.seeding import generator_for, globals_untouched, seed_globals

SEEDS = 4
FEWEST_STEPS, FEWEST_STARTS = 2_000, 10
MOST_UNSEEN, MOST_SHIFT, WIDEST_MARGIN = 0.1, 20.0, 0.5
DEVIATIONS = 2.5
"""For an interval of 90%. A normal one would have 1.64, but all the fits share some error."""
ERROR_OF_THE_DIFFERENCE, ERROR_OF_THE_VALUE = 0.1, 0.025
"""The shares of each that imperfect features may be out by, and that no resampling shows."""


@dataclass(frozen=True)
class Estimate:
    gamma: float
    horizon: int = 0
    logged: float = np.nan
    """The discounted return of whatever made the log."""
    value: float = np.nan
    margin: float = np.nan
    difference_margin: float = np.nan
    declined: str = ""
    """Why there is no figure, if there is none."""
    unseen_share: float = np.nan
    shift: float = np.nan

    def __str__(self) -> str:
        of_log = (
            f"The discounted return, with gamma {self.gamma:g} over up to {self.horizon:,} steps:\n"
            f"  what made the log  {self.logged:.4g}\n"
        ) * bool(self.horizon)
        if self.declined:
            return (
                f"{of_log}The data can't tell what this policy would earn: {self.declined}\nMore "
                "episodes with varied actions would help, or a policy nearer the log's (for IQL, "
                "a lower beta)."
            )
        lead, margin = self.value - self.logged, self.difference_margin
        verdict = "The data can't tell which is better."
        if abs(lead) > margin:
            verdict = f"The policy is {'better' if lead > 0 else 'worse'} than what made the log."
        return (
            f"{of_log}"
            f"  this policy        {self.value:.4g} ({_interval(self.value, self.margin)})\n"
            f"  the difference     {lead:+.4g} ({_interval(lead, margin)})\n{verdict}\n"
            "Intervals are of 90%. They hold only if the observations show all that the log's "
            "controller acted on."
        )


def _interval(middle: float, margin: float) -> str:
    return f"{middle - margin:.4g} to {middle + margin:.4g}"


@globals_untouched()
def estimate(model: Any, steps: Steps) -> Estimate:
    if "images" in model.spaces.needs() or getattr(model, "recurrent", None):
        raise UserError("estimate is for policies without memory, on observations without images.")
    if len(steps.done) < FEWEST_STEPS:
        return Estimate(model.gamma, declined=f"the log has fewer than {FEWEST_STEPS:,} steps.")
    evidence, fits = evidence_for(model, steps), list[Fit]()
    logged = float(evidence.logged_returns.mean())
    known = Estimate(model.gamma, int(evidence.horizons.max()), logged)
    if len(evidence.first_fold.unique()) < FEWEST_STARTS:
        few = f"the log has fewer than {FEWEST_STARTS} episodes, or stretches of that length."
        return replace(known, declined=few)
    for seed in range(SEEDS):
        seed_globals(generator_for(seed, "estimate"))
        fits.append(fit_q(evidence))
    values = np.array([fit.value for fit in fits])
    value, unseen = float(values.mean()), float(np.mean([fit.unseen_share for fit in fits]))
    shift = float(np.median([fit.shift for fit in fits]))
    resampled = torch.cat([fit.resampled for fit in fits]).numpy()
    floor = np.hypot(ERROR_OF_THE_DIFFERENCE * (value - logged), ERROR_OF_THE_VALUE * value)
    margin, of_difference = (
        float(DEVIATIONS * np.hypot(one.std(), floor))
        for one in (resampled[:, 0], resampled[:, 0] - resampled[:, 1])
    )
    known = replace(known, unseen_share=unseen, shift=shift)
    scale = max(abs(logged) + float(evidence.logged_returns.std()), abs(value))
    if declined := _objection(unseen, shift, margin / (scale or 1.0)):
        return replace(known, declined=declined)
    return replace(known, value=value, margin=margin, difference_margin=of_difference)


def _objection(unseen: float, shift: float, relative_margin: float) -> str:
    if unseen > MOST_UNSEEN:
        return (
            f"in {unseen:.0%} of the log's situations it acts unlike anything that the log tried."
        )
    if not shift <= MOST_SHIFT:
        return "it would lead to situations of which the log holds too few."
    if not relative_margin <= WIDEST_MARGIN:
        return "fits to different parts of the log disagree too widely."
    return ""
