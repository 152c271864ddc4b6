"""The arguments that a class takes: those that we declare, and those that a subclass adds."""

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Concatenate, ParamSpec

from lit_rl.settings.declaration import REQUIRED, Setting, Settings, declared_in
from lit_rl.settings.plain_data import as_plain_data
from lit_rl.settings.sb3_names import our_name_for
from lit_rl.support.messages import UserError, did_you_mean

Arguments = Mapping[str, Setting]
Keywords = ParamSpec("Keywords")


def takes(
    settings_class: Callable[Keywords, Settings],
) -> Callable[[Callable[..., None]], Callable[Concatenate[Any, Keywords], None]]:
    """Decorate ``__init__(self, **arguments)``, so that it shows and takes these arguments."""

    def decorate(constructor: Any) -> Any:
        arguments, kind = declared_in(settings_class), inspect.Parameter
        parameters = [
            kind(name, kind.KEYWORD_ONLY, default=one.default, annotation=one.annotation)
            for name, one in arguments.items()
        ]
        helps = "".join(f"    {name}: {one.help}\n" for name, one in arguments.items())
        constructor.settings_class = settings_class
        constructor.__signature__ = inspect.Signature(
            [kind("self", kind.POSITIONAL_OR_KEYWORD), *parameters]
        )
        constructor.__doc__ = f"{settings_class.__doc__}\n\nArgs:\n{helps}"
        return constructor

    return decorate


def settings_class_of(cls: type) -> Any:
    """That of the nearest constructor with ``takes``, or None."""
    found = (getattr(one, "settings_class", None) for one in _constructors(cls))
    return next(filter(None, found), None)


def _constructors(cls: type) -> list[Any]:
    return [vars(base)["__init__"] for base in cls.__mro__ if "__init__" in vars(base)]


def arguments_of(cls: type) -> dict[str, Setting]:
    """Every argument of a constructor, following ``**kwargs`` up to the base classes."""
    if dataclasses.is_dataclass(cls):
        return declared_in(cls)
    settings_class = settings_class_of(cls)
    ours = declared_in(settings_class) if settings_class else {}
    found: dict[str, Setting] = {}
    for constructor in _constructors(cls):
        if hasattr(constructor, "settings_class"):
            return found | {name: one for name, one in ours.items() if name not in found}
        _, *parameters = inspect.signature(constructor).parameters.values()
        for one in parameters:
            if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL) and one.name not in found:
                declared = ours.get(one.name, Setting(None, is_passed_on=True))
                found[one.name] = replace(
                    declared, default=one.default, annotation=one.annotation, is_users=True
                )
        if not any(one.kind is one.VAR_KEYWORD for one in parameters):
            break
    return found


def defaults_of(arguments: Arguments) -> dict[str, Any]:
    """With lists for tuples, and an extension's under such names as ``ere.eta``."""
    defaults = {}
    for name, declared in arguments.items():
        inner = declared_in(declared.extension) if declared.extension else {}
        for key, one in [(name, declared), *((f"{name}.{k}", v) for k, v in inner.items())]:
            if one.default is not REQUIRED:
                with suppress(UserError):
                    defaults[key] = as_plain_data(name, one.default, Setting(None, names=one.names))
    return defaults


def refuse_unknown(owner: str, given: Iterable[str], known: Iterable[str]) -> None:
    names = list(known)
    for key in given:
        if key not in names:
            hint = our_name_for(key, names) or _in_an_extension(key, known)
            hint = hint or did_you_mean(key, names)
            raise UserError(f"{owner} has no argument '{key}'.{hint}")


def _in_an_extension(key: str, known: Iterable[str]) -> str:
    """A sentence that names the extensions with a setting of this name, or nothing."""
    declared = known.items() if isinstance(known, Mapping) else ()
    found = [
        f"{name}.{key}"
        for name, one in declared
        if one.extension and key in declared_in(one.extension)
    ]
    return f" Did you mean {' or '.join(found)}?" if found else ""
