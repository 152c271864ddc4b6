"""The classes and functions that settings name."""

import importlib
import pkgutil
from collections.abc import Mapping
from functools import partial
from typing import Any

from lit_rl.support.messages import UserError, did_you_mean

FUNCTION = "<function>"
"""Stored in place of a function that has no importable name."""
SCRIPTS = ("__main__", "__mp_main__")
"""The modules of what a script or a notebook defines."""


def import_user_module(module: str, asked_by: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise  # the module exists, and one of its own imports failed
        raise UserError(
            f"{asked_by} needs the module '{module}', which cannot be found. "
            "Check its spelling, and that it is installed or in the current folder."
        ) from error


def import_object(path: str, asked_by: str, usual_module: str = "") -> Any:
    """What ``package.module.Name`` or ``module:Name`` names, or a bare name in ``usual_module``."""
    if "<" in path:
        raise _left_behind(path, asked_by)
    if path.isidentifier() and not usual_module:
        raise UserError(f"{asked_by} needs a full import path, such as my_module.{path}.")
    try:
        return pkgutil.resolve_name(f"{usual_module}.{path}" if path.isidentifier() else path)
    except (AttributeError, ImportError, ValueError) as error:
        if path.replace(":", ".").partition(".")[0] in SCRIPTS:
            raise _left_behind(path, asked_by) from None
        owner, _, name = path.replace(":", ".").rpartition(".")
        owner = owner.strip(".") or usual_module or path
        hint = did_you_mean(name, dir(import_user_module(owner, asked_by)))
        raise UserError(f"{asked_by}: the module {owner} has no '{name}'.{hint}") from error


def _left_behind(path: str, asked_by: str) -> UserError:
    """For a class or function that lived only in the process that stored its name."""
    argument, name = asked_by.partition(":")[0], path.replace(":", ".").rpartition(".")[2]
    name = name if name.isidentifier() else "your_function"
    where = "inside a function" if "<" in path else "in a script or notebook"
    in_python, flag = (
        f"lit_rl.load(path, {argument}={name})",
        f".{argument}.class_path module.{name}",
    )
    if argument == "model":
        in_python, flag = f"{name}.load_from_checkpoint(path)", f" module.{name}"
    elif argument.endswith("wrappers"):
        in_python, flag = (
            f"lit_rl.load(path, {argument}=[{name}])",
            f'.{argument} "[module.{name}]"',
        )
    return UserError(
        f"{argument} names {path}, which was defined {where} and is not here. Define it and "
        f"pass it again: in Python as {in_python}, or from a module of yours as --model{flag}."
        + f" The run's config.yaml shows the whole of {argument}."
        * (argument != "model")
    )


def import_recipe(entry: Any, argument: str, usual_module: str = "") -> tuple[Any, dict[str, Any]]:
    """A class and its arguments: from itself, its path, or a class_path with init_args."""
    if isinstance(entry, partial) and not entry.args:
        return entry.func, dict(entry.keywords)
    recipe = entry if isinstance(entry, Mapping) else {"class_path": entry}
    named, arguments = recipe.get("class_path"), recipe.get("init_args") or {}
    is_named = isinstance(named, str) or callable(named)
    if not (is_named and isinstance(arguments, Mapping)) or {*recipe} - {"class_path", "init_args"}:
        raise UserError(
            f"{argument} must be an import path, or a mapping with class_path and init_args, "
            f"not {entry!r}."
        )
    found = import_object(named, argument, usual_module) if isinstance(named, str) else named
    return found, dict(arguments)


def import_path(thing: Any) -> str:
    """Where a class or function can be imported from; ours go by their public name."""
    module = "lit_rl" if str(thing.__module__).startswith("lit_rl.algorithms") else thing.__module__
    return f"{module}.{thing.__qualname__}"
