"""The ``--model.*`` part of ``--help``, from the constructors' docstrings."""

import dataclasses
import inspect
import json
import textwrap
from collections.abc import Iterable

import docstring_parser

from lit_rl.arguments import parameters_of, settings_classes

WIDTH = 100


def explanations(cls: type) -> dict[str, str]:
    """Each argument's text, from the nearest class that explains it."""
    found: dict[str, str] = {}
    for owner in cls.__mro__:
        source = owner if dataclasses.is_dataclass(owner) else vars(owner).get("__init__")
        if source is not None and source.__doc__ and owner is not object:
            for parameter in docstring_parser.parse(source.__doc__).params:
                found.setdefault(
                    parameter.arg_name, " ".join((parameter.description or "").split())
                )
    return found


def describe(models: Iterable[type]) -> str:
    """Arguments grouped by the algorithms that take them, with each one's defaults."""
    defaults: dict[tuple[str, str], dict[str, str]] = {}
    lines = ["Algorithms (--model NAME; --model.help NAME shows one alone):"]
    for cls in models:
        summary = (cls.__doc__ or "").partition("\n")[0]
        lines.append(f"  {cls.__name__:<17}{summary}")
        for flag, text, default in _arguments(cls, "--model"):
            defaults.setdefault((flag, text), {})[cls.__name__] = default
    groups: dict[str, list[str]] = {}
    for (flag, text), by_model in defaults.items():
        each = "; ".join(f"{name} {default}" for name, default in by_model.items())
        default = each if len(set(by_model.values())) > 1 else next(iter(by_model.values()))
        entry = textwrap.fill(
            f"{text} (default: {default})", WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 6
        )
        groups.setdefault(", ".join(by_model), []).append(f"  {flag}\n{entry}")
    for owners in sorted(groups, key=lambda names: -names.count(",")):
        lines += ["", f"Arguments of {owners}:", *groups[owners]]
    return "\n".join(lines)


def _arguments(cls: type, prefix: str) -> Iterable[tuple[str, str, str]]:
    texts = explanations(cls)
    for name, parameter in parameters_of(cls).items():
        required = parameter.default is inspect.Parameter.empty
        default = "required" if required else json.dumps(parameter.default, default=str)
        yield f"{prefix}.{name}", texts.get(name, ""), default
        for settings in settings_classes(parameter):
            yield from _arguments(settings, f"{prefix}.{name}")
