"""The arguments that say where a model trains and where it is scored."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from lit_rl.settings.declaration import Code, Role, Settings, setting, settings

Wrappers = Sequence[str | dict[str, Any] | Callable[..., Any]]
Layout = Literal["auto", "channels_first", "channels_last", "flat"]


@settings
class TaskSettings(Settings):
    """The task."""

    env: str | Callable[..., Any] | None = setting(
        None,
        "A Gymnasium id (my_module:MyEnv-v0 imports the module first), or in Python a function "
        "that makes an environment, a vector environment or a simulator in torch tensors.",
        role=Role.TASK,
        names=Code.ENVIRONMENT,
    )
    env_kwargs: dict[str, Any] | None = setting(
        None, "Keyword arguments for the environment.", role=Role.TASK, is_passed_on=True
    )
    env_wrappers: Wrappers = setting(
        (),
        "Wrappers to apply, innermost first. Each is an import path, a mapping with class_path "
        "and init_args, or in Python a class.",
        role=Role.TASK,
        names=Code.WRAPPERS,
    )
    train_wrappers: Wrappers = setting(
        (),
        "More wrappers around those, for training only. Scores leave out what they add to the "
        "reward.",
        role=Role.TASK,
        names=Code.WRAPPERS,
    )
    eval_env: str | Callable[..., Any] | None = setting(
        None,
        "Evaluate on this environment, which has the same spaces.",
        role=Role.EVALUATION_TASK,
        names=Code.ENVIRONMENT,
    )
    eval_env_kwargs: dict[str, Any] | None = setting(
        None,
        "Arguments for evaluation's environment, laid over env_kwargs.",
        role=Role.EVALUATION_TASK,
        is_passed_on=True,
    )
    max_episode_steps: int | None = setting(
        None,
        "Truncate episodes after this many steps, in place of the environment's own limit.",
        role=Role.TASK,
    )
    num_envs: int = setting(1, "Environments that collect experience side by side.", at_most=2**20)
    num_workers: int = setting(
        0,
        "Processes that step the environments; 0 steps them in this one.",
        at_least=0,
        at_most=1_024,
        role=Role.SPEED,
    )
    env_instances: Literal["auto", "independent", "processes", "same"] = setting(
        "auto",
        "Whether instances of the environment disturb each other. With auto a short trial finds "
        "out. With independent they do not, with processes each needs a process of its own, and "
        "with same there is one simulator or object, which is never closed.",
        role=Role.SPEED,
    )
    env_timeout: float = setting(
        300.0,
        "Warn of a step or reset that takes more seconds than this; 0 never does.",
        role=Role.WATCHING,
    )
    action_masks: bool = setting(
        False,
        "Never choose what the environment's mask forbids: its action_masks() method, or "
        "action_mask in its info or its Dict observation.",
    )
    critic_only: Sequence[str] | str = setting(
        (),
        "Keys of a Dict observation that only critics see. predict and exports do not need them.",
    )
    action_limit: float | None = setting(
        None,
        "Keep a tensor simulator's Box actions within plus and minus this. By default its own "
        "bounds, or 1 where it has none and the algorithm needs some.",
        above=0,
    )
    image_layout: Layout | dict[str, Layout] = setting(
        "auto",
        "With auto, images and their layout are told from the shape and type. With "
        "channels_first or channels_last, any Box of two to four axes is an image; with flat, "
        "none is. A mapping says it for parts of the observation by name.",
    )
