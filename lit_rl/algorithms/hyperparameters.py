"""A model's arguments as plain data, kept true to the model."""

import inspect
import numbers
import re
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any, TypeVar

from lightning import LightningModule
from torch import nn

from lit_rl.integration.module import record_hparams
from lit_rl.optim.plan import spelt_out
from lit_rl.settings.arguments import Arguments, arguments_of, defaults_of
from lit_rl.settings.common import BUDGETS
from lit_rl.settings.declaration import REQUIRED, Setting
from lit_rl.settings.plain_data import as_plain_data
from lit_rl.settings.stored_forms import to_stored, unmarked
from lit_rl.storage.identity import same_setting
from lit_rl.support.imports import FUNCTION, SCRIPTS, import_path
from lit_rl.support.messages import UserError, say

Built = TypeVar("Built")


def given_arguments(model: LightningModule, frame: FrameType | None) -> dict[str, Any]:
    """What the model's running constructors got, from the innermost one's ``frame`` outward.

    A subclass's own arguments reach none of ours, so only its frame can tell them.
    """
    given: dict[str, Any] = {}
    while frame and frame.f_code.co_name == "__init__":
        (first, *names), _, rest, values = inspect.getargvalues(frame)
        if values[first] is not model:
            break
        given |= {name: values[name] for name in names} | (values[rest] if rest else {})
        frame = frame.f_back
    return given


def call_constructor(construct: Callable[..., Built], arguments: Mapping[str, Any]) -> Built:
    """Call it without those ``arguments`` that a subclass passes to its base by itself.

    A run records all that its model was built with, and nothing else tells which those are.
    """
    try:
        return construct(**arguments)
    except TypeError as error:
        twice = re.search(r"multiple values for keyword argument '(\w+)'", str(error))
        if not twice or twice[1] not in arguments:
            raise
    return call_constructor(construct, {k: v for k, v in arguments.items() if k != twice[1]})


def function_names(given: Mapping[str, Any]) -> dict[str, str]:
    """The import paths of the functions that make its environments, for a message to name."""
    functions = {name: given.get(name) for name in ("env", "eval_env")}
    return {
        name: import_path(one)
        for name, one in functions.items()
        if inspect.isfunction(one) or inspect.isclass(one)
    }


def storable_arguments(known: Arguments, given: Mapping[str, Any]) -> dict[str, Any]:
    """Each of the ``known`` arguments: as it was given, or else its default."""
    given = {name: one.default for name, one in known.items()} | dict(given)
    if not isinstance(given.get("env", ""), str):
        given["env"] = None  # a function cannot be stored
    if not isinstance(given.get("eval_env"), str | None):
        given["eval_env"] = FUNCTION  # None would mean training's
    if callable(rule := given.get("baseline")):  # it only watches, so a run can go on without it
        is_named = inspect.isfunction(rule) and "<" not in rule.__qualname__
        given["baseline"] = rule if is_named and rule.__module__ not in SCRIPTS else None
    return {
        name: spelt_out(name, as_plain_data(name, given[name], one))
        for name, one in known.items()
        if given[name] is not REQUIRED
    }


def note_assignment(model: LightningModule, name: str, value: Any) -> None:
    """After ``model.total_steps = 160``, checkpoints must say 160."""
    if isinstance(value, nn.Module):
        return
    if all(_is_scalar(one) for one in (value, vars(model).get(name, model))):
        record_hparams(model, {name: as_plain_data(name, value, Setting(None))})
    else:
        say(f"Assigning to {name} does not rebuild the model. Use lit_rl.load(path, {name}=...).")


def _is_scalar(value: Any) -> bool:
    return isinstance(value, numbers.Real | str | None)


def conflict(model: LightningModule, saved: Mapping[str, Any], what: str) -> UserError:
    saved = {**defaults_of(arguments_of(type(model))), **saved}
    changes = [
        f"{name} (saved as {unmarked(saved[name])!r}, now {unmarked(value)!r})"
        for name, value in to_stored(model.hparams).items()
        if not same_setting(saved.get(name, value), value) and name not in BUDGETS
    ]
    remedy = (
        f"Changed: {', '.join(changes)}. Keep the saved value"
        if changes
        else "Changed: the code of the model or environment. What a script did to a model that "
        "was already made, such as spectral_norm, belongs in a subclass's __init__. Restore it"
    )
    return UserError(
        f"This would change {what} from the checkpoint's. {remedy}, or start a new run."
    )
