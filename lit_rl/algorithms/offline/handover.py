"""``init_from`` a policy that was learned from a log: an actor of any shape is fitted to it."""

from typing import Any

import numpy as np
import torch

from lit_rl.networks.normalizer import RunningNormalizer
from lit_rl.support.devices import send
from lit_rl.support.messages import UserError, say
from lit_rl.support.named_arrays import each, rows_in
from lit_rl.support.seeding import generator_for, globals_untouched, seed_globals

MOST_ROWS, MOST_BYTES = 50_000, 2**28
STEPS, BATCH_SIZE, LR = 2_000, 256, 3e-3


def require_teachable(model: Any, teacher: Any) -> None:
    own, theirs = model.spaces, teacher.spaces
    if not hasattr(model, "imitation_loss") or own.agents:
        raise UserError(
            f"init_from: a {type(teacher).__name__} can start SAC, PPO or TRPO, not "
            f"{type(model).__name__}. Give it the log as demonstrations instead."
        )
    if not (own.fits(theirs.to_data()) or theirs.stands_in_for(own)):
        has_words = bool(hasattr(theirs, "legend") and theirs.legend.labels)
        how = " Write the log's words as the environment's numbers, and learn from it again."
        raise UserError(
            f"init_from: that policy has {theirs}, but the environment has {own}.{how * has_words}"
        )


@globals_untouched()
@torch.inference_mode(False)
def imitate(model: Any, teacher: Any) -> None:
    """Actions pass through the environment's units, since a log's bounds are only its range."""
    seed_globals(generator := generator_for(model.seed, "imitation"))
    obs = _observations(teacher, generator)
    chosen = teacher.policy(obs, np.zeros((rows_in(obs), 0), np.float32))[0]
    action = model.spaces.actions.encode(np.asarray(teacher.spaces.actions.decode(chosen)))
    obs, wanted = each(lambda part: send(part, model.device), obs), send(action, model.device)
    if isinstance(model.normalizer, RunningNormalizer):
        model.normalizer.observe(obs)
    obs, trained = model.normalizer(obs), [one for one in model.parameters() if one.requires_grad]
    optimizer = torch.optim.Adam(trained, LR)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    with torch.enable_grad():
        for rows in torch.randint(len(wanted), (STEPS, BATCH_SIZE)).to(model.device):
            model.imitation_loss(each(lambda part, r=rows: part[r], obs), wanted[rows]).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
    model.progress.began_by_imitating = True
    model.after_imitating()


def _observations(teacher: Any, generator: np.random.Generator) -> Any:
    """The log's, or else vectors with its means and deviations."""
    try:
        _, replay = teacher.logged_steps()
    except UserError as error:
        if not (teacher.normalize_obs and teacher.spaces.is_plain):
            raise UserError(f"init_from needs that policy's log again. {error}") from None
        say("init_from: the log is not at hand, so the policy is copied on made-up observations.")
        mean, std = teacher.normalizer.mean.numpy(), teacher.normalizer.std.numpy()
        return generator.normal(mean, std, (MOST_ROWS, len(mean))).astype(np.float32)
    most = min(MOST_ROWS, MOST_BYTES // replay.layout.bytes_per_transition)
    return replay.obs.at(generator.integers(len(replay), size=most))
