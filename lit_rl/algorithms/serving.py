"""Refusing a task that an algorithm cannot learn, and naming those that can."""

from typing import Any

import lit_rl
from lit_rl.algorithms.catalog import SETTINGS_BY_NAME
from lit_rl.settings.declaration import declared_in
from lit_rl.support.messages import UserError

NEEDS = {
    "bounded": ("Box actions", ""),
    "unbounded": (
        "Box actions without finite bounds",
        "Give the action space bounds; RescaleAction can then map another range onto them.",
    ),
    "discrete": ("Discrete actions", ""),
    "vectors": ("vector observations", ""),
    "joint": ("several actions at once", ""),
    "masks": ("action masks", "Leave out action_masks."),
    "images": (
        "image observations",
        "Put make_encoder() in front of the networks, or flatten them with image_layout: flat.",
    ),
    "critic_only": ("parts that only critics see", "Leave out critic_only."),
    "turns": ("agents that take turns", "If all act in each cycle, use its parallel_env."),
    "agents": ("several agents", ""),
    "one agent": ("a single agent", ""),
}


def refuse_unserved(algorithm: Any, base: type, needs: set[str], task: str) -> None:
    """``algorithm`` is a subclass of ``base``, and says what it ``serves``."""
    for need in sorted(needs - algorithm.serves):
        able = able_to_serve(base, needs)
        what, fix = NEEDS[need]
        sentences = [f"{algorithm.__name__} cannot learn {task}, which has {what}."]
        sentences += [f"Algorithms that can: {', '.join(able)}."] if able else []
        raise UserError(" ".join(filter(None, [*sentences, fix])))


def able_to_serve(base: type, needs: set[str]) -> list[str]:
    """The names of our subclasses of ``base`` that can learn a task with these needs."""
    needs = needs - {"images"} if "one agent" in needs else needs  # make_encoder sees to them
    online = [name for name, own in SETTINGS_BY_NAME.items() if "dataset" not in declared_in(own)]
    models = {name: getattr(lit_rl, name) for name in sorted(online)}
    return [name for name, cls in models.items() if issubclass(cls, base) and needs <= cls.serves]
