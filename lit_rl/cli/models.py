"""The model that a name stands for. Ours are described without importing torch."""

import inspect
from dataclasses import replace
from typing import Any, NamedTuple

from lit_rl.algorithms.catalog import SETTINGS_BY_NAME
from lit_rl.settings.arguments import Arguments, arguments_of
from lit_rl.support.docstrings import explanations_in
from lit_rl.support.imports import import_object, import_path
from lit_rl.support.messages import UserError, did_you_mean


class Described(NamedTuple):
    name: str
    class_path: str
    summary: str
    arguments: Arguments


def described(name: str) -> Described:
    """What ``--model`` names: one of ours in any case, or a user's by its import path."""
    for known, settings in SETTINGS_BY_NAME.items():
        if name.lower() == known.lower() or name == f"lit_rl.{known}":
            return Described(known, f"lit_rl.{known}", _summary(settings), arguments_of(settings))
    if "." in name.strip(".") or ":" in name:
        cls = find_model(name)
        return Described(cls.__name__, import_path(cls), _summary(cls), _explained(cls))
    raise UserError(
        f"There is no algorithm '{name}'.{did_you_mean(name, SETTINGS_BY_NAME)} "
        f"Choose from {', '.join(SETTINGS_BY_NAME)}, or give your own as my_module.MyAlgorithm."
    )


def given_class(name: str) -> Any:
    """The class that ``--model`` names."""
    return find_model(described(name).class_path)


def find_model(class_path: str) -> Any:
    from lit_rl.algorithms.module import LearningModule

    cls = import_object(class_path, "model")
    if not (isinstance(cls, type) and issubclass(cls, LearningModule)) or inspect.isabstract(cls):
        raise UserError(f"model: {class_path} is not a complete lit_rl algorithm.")
    return cls


def _summary(cls: type) -> str:
    return (cls.__doc__ or "").partition("\n")[0]


def _explained(cls: type) -> Arguments:
    """With each argument's help from the nearest constructor whose docstring has it."""
    texts: dict[str, str] = {}
    for base in cls.__mro__:
        texts = explanations_in(getattr(vars(base).get("__init__"), "__doc__", None)) | texts
    return {
        name: replace(one, help=texts.get(name, "")) if one.is_users else one
        for name, one in arguments_of(cls).items()
    }
