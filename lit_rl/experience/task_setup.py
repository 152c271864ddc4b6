"""From a task's arguments to its environments, refusing the arguments that do not fit them."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from lit_rl.envs.adapters.environment import Spaces
from lit_rl.envs.adapters.single_agent import AgentSpaces
from lit_rl.envs.diagnose.text import filter_for_constant_text
from lit_rl.envs.simulators import opening
from lit_rl.envs.spaces.images import AUTO, Layout, layouts_of
from lit_rl.envs.spaces.observations import Observations, View
from lit_rl.envs.spaces.space_data import NoFixedSize
from lit_rl.envs.task import Task
from lit_rl.experience.environments import Environments
from lit_rl.settings.checks import count
from lit_rl.settings.limits import MOST_SINGLE_ENVIRONMENTS
from lit_rl.settings.task import TaskSettings
from lit_rl.support.messages import UserError, say


@dataclass(frozen=True)
class Wants:
    """What an algorithm asks of its task, besides the user's arguments."""

    images_of_any_type: bool = True
    info_to_keep: Callable[[Task], dict[str, list[int]]] = lambda task: {}
    bounds: bool = False
    state: bool = False


def critic_only_keys(settings: TaskSettings) -> list[str]:
    keys = settings.critic_only
    return sorted({keys} if isinstance(keys, str) else set(keys))


def environments_for(
    settings: TaskSettings, saved_spaces: Spaces | None = None, wants: Wants | None = None
) -> Environments:
    """With ``saved_spaces``, those of a model that is being loaded, none is opened yet."""
    if settings.env is None and saved_spaces is None:
        raise UserError("Name an environment: --model.env Pendulum-v1, or env= in Python.")
    wants, private = wants or Wants(), critic_only_keys(settings)
    view = View(settings.image_layout, wants.images_of_any_type, bool(settings.action_masks))
    task = Task(
        settings.env,
        settings.env_kwargs or {},
        [*settings.env_wrappers],
        settings.max_episode_steps,
        [*settings.train_wrappers],
        replace(view, critic_only=private, state=wants.state),
        instances=settings.env_instances,
        action_limit=settings.action_limit,
        needs_bounds=wants.bounds,
    )
    if saved_spaces is None:
        opening.begin_a_new_task()
        task.view = replace(task.view, info_shapes=wants.info_to_keep(task))
    else:
        task.view = saved_spaces.view
    eval_task = task.for_evaluation(settings.eval_env, settings.eval_env_kwargs or {})
    environments = Environments(task, eval_task, saved_spaces, settings.env_timeout)
    if isinstance(saved_spaces, AgentSpaces):
        _require_layout(saved_spaces.observations, settings.image_layout)
    if bool(settings.action_masks) != environments.spaces.has_mask:
        raise UserError(
            f"action_masks is for discrete actions, and is fixed when a model is made. This "
            f"one has {environments.spaces}."
        )
    if private != sorted(saved := environments.spaces.view.critic_only):
        raise UserError(
            f"critic_only is fixed when a model is made, and this one has {list(saved)}. Leave it "
            "out, or start a new run."
        )
    return environments


def with_any_masks(settings: TaskSettings, wants: Wants | None = None) -> Environments:
    """With masks where the task has them. It is tried so first, since it may fail without."""
    with suppress(UserError):  # it has none, or is wrong in a way that is said below
        return environments_for(replace(settings, action_masks=True), None, wants)
    opening.offer_to_the_next()
    return environments_for(replace(settings, action_masks=False), None, wants)


def as_the_choice_takes(settings: TaskSettings, says_masks: bool) -> Environments:
    """With any masks unless the user has said, and without any text that never changes."""
    opened = environments_for if says_masks else with_any_masks
    try:
        return opened(settings)
    except NoFixedSize:
        bare = Task(settings.env, settings.env_kwargs or {}, [], settings.max_episode_steps)
        if settings.env_wrappers or not (wrapper := filter_for_constant_text(bare)):
            raise
    return opened(replace(settings, env_wrappers=[wrapper]))


def number_of(environments: Environments, settings: TaskSettings) -> int:
    """How many collect side by side: ``num_envs``, or the size of a vector environment."""
    facts, number = environments.facts, settings.num_envs
    if facts and facts.size:
        if number not in (1, facts.size) and facts.device:  # perhaps a preset's, for other tasks
            say(f"num_envs is the simulator's own {facts.size:,}. Its env_kwargs may change that.")
        elif number not in (1, facts.size):
            raise UserError(f"env is a vector of {facts.size} environments. Leave out num_envs.")
        if facts.is_vector and settings.num_workers:
            raise UserError("env is a vector environment that steps as one. Leave out num_workers.")
        number = facts.size
    if facts and not facts.is_vector:
        count("num_envs without a vector environment", number, at_most=MOST_SINGLE_ENVIRONMENTS)
    if settings.num_workers > number:
        raise UserError(
            f"num_workers must be from 0 to num_envs ({number}), not {settings.num_workers}: "
            "each worker needs an environment. Raise num_envs."
        )
    return number


def _require_layout(saved: Observations, given: Layout) -> None:
    """A loaded model's networks are made for the images that it had."""
    asked = given if isinstance(given, Mapping) else dict.fromkeys(saved.layouts, given)
    layouts = layouts_of(saved.leaves, given, any_type=False)
    if any(asked[name] != AUTO and layouts[name] != saved.layouts[name] for name in asked):
        raise UserError(
            f"image_layout counts only when a run begins, and this one has {saved.layouts}. "
            "Leave it out, or start a new run."
        )
