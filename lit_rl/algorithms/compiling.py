"""What ``compile`` comes to for a run. Only settings decide, so a repeat decides alike."""

from lit_rl.algorithms.base import Algorithm
from lit_rl.graphs.c import compiler
from lit_rl.graphs.compilation import Compilation
from lit_rl.integration.module import TRAINER, trainer_of
from lit_rl.integration.trainer import is_dry_run
from lit_rl.optim.optimizers import Optimizers
from lit_rl.settings.arguments import arguments_of
from lit_rl.settings.declaration import Role, names_in_role, names_where
from lit_rl.support.messages import say

UPDATES_TO_REPAY = 1_000
"""Compiling takes about as long as it saves on this many updates of a small network."""
UPDATES_TO_REPAY_INDUCTOR = 10_000
EAGER_UPDATES = 50
"""They come first, so that a trial which max_steps cuts short does not wait for the compiler."""
GAIN = "Compiled, a step is typically 2 to 8 times as fast"
RUN_STATE = ("progress", "run_driver", TRAINER)
"""What a graph may not read, since it changes from one update to the next."""
OF_THE_RUN = ("run_dir", "left_off", "rollout_size")


def compilation_for(
    model: Algorithm,
    optimizers: Optimizers | None,
    asked: bool | None,
    updates_per_step: float,
    learning_starts: int = 0,
) -> Compilation | None:
    """None for a run that is eager throughout. ``asked`` is the ``compile`` argument."""
    updates = (_most_steps(model) - learning_starts) * updates_per_step
    if asked is None and model.device.type == "cuda":
        asked = _by_default_on_cuda(model)
    is_automatic = asked is None and model.device.type == "cpu"
    if optimizers is None or not (_by_default(model, updates) if is_automatic else asked):
        return None
    compilation = Compilation(
        model,
        optimizers,
        model.device,
        model.progress,
        was_asked_for=not is_automatic,
        run_state=RUN_STATE,
        unread=(*OF_THE_RUN, *_unread_by_ours(model) * (not model.has_users_code())),
        first_step=(learning_starts + EAGER_UPDATES / updates_per_step) * is_automatic,
        is_long=not is_automatic or updates >= UPDATES_TO_REPAY_INDUCTOR,
    )
    if model.run_driver is not None:
        model.run_driver.cleanup.callback(compilation.close)
    return compilation


def _unread_by_ours(model: Algorithm) -> list[str]:
    """The arguments that a callback may change without ending a compiled update."""
    arguments = arguments_of(type(model))
    by_role = names_in_role(arguments, Role.BUDGET, Role.WATCHING, Role.SCORING)
    return by_role + names_where(arguments, lambda declared: declared.is_outside_update)


def _most_steps(model: Algorithm) -> int:
    """By either budget, where the episodes have a time limit."""
    longest = getattr(model.environments.facts, "longest_episode", None)
    by_episodes = model.total_episodes and longest and model.total_episodes * longest
    return min(model.total_steps, by_episodes or model.total_steps)


def _by_default(model: Algorithm, updates: float) -> bool:
    if (trainer := trainer_of(model)) and is_dry_run(trainer):
        return False
    progress, missing = model.progress, compiler.find_compiler() is None
    # Convolutions take the time there, and are the same calls either way.
    repays = updates >= UPDATES_TO_REPAY and "images" not in model.spaces.needs()
    if progress.compiles is None:
        # A graph keeps only tensor operations, and would leave out a user's side effects.
        progress.compiles = repays and not (missing or model.has_users_code())
    if progress.compiles and missing:
        say(
            f"This run was compiled so far, but {compiler.why_none()} It goes on eagerly, and "
            "will differ by rounding from one that was never stopped."
        )
    elif repays and missing:
        say(f"The update runs eagerly, because {compiler.why_none()} {GAIN}.")
    elif repays and not progress.compiles:
        why = "because it has code of your own" if model.has_users_code() else "as it was before"
        say(f"This run is eager, {why}. {GAIN}: try compile true.")
    return progress.compiles and not missing


def _by_default_on_cuda(model: Algorithm) -> bool:
    """Capturing takes only seconds, so a run of any length repays it."""
    if not (is_safe := not model.has_users_code()):
        say("This run is eager, because it has code of your own. For CUDA graphs try compile true.")
    return is_safe
