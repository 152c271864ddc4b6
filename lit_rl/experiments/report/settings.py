"""The settings of a run that can change its score, in a form that compares equal when they do."""

import dataclasses
import json
import re
from collections.abc import Set
from typing import Any

from lit_rl.algorithms.catalog import SETTINGS_BY_NAME
from lit_rl.settings.arguments import Arguments
from lit_rl.settings.common import COMMON
from lit_rl.settings.declaration import Code, Role, Setting, declared_in, names_in_role, names_where
from lit_rl.settings.learning import OffPolicySettings
from lit_rl.storage.callbacks import listed_callbacks

TRAINER = {"precision": "32-true", "devices": 1, "num_nodes": 1}
LIMITS = ("max_steps", "max_epochs")
CALLBACK = "callback "
NOT_TEXT = re.compile(r'["[{]|(-?[\d.]+(e[-+]?\d+)?|true|false|null)$')
PRECISION_NAMES = {"32": "32-true", "16": "16-mixed", "bf16": "bf16-mixed"}

Settings = dict[tuple[str, ...], Any]
"""Values by their keys. A mapping is true under its own name, with its entries below that."""


def learning_settings(
    class_path: str, arguments: dict[str, Any], trainer: dict[str, Any]
) -> Settings:
    """With defaults filled in, so that ``true`` equals an extension's standard settings."""
    complete, known = dict(arguments), _arguments(class_path) or _of_nearest(arguments.keys())
    for name, declared in known.items():
        value = complete.setdefault(name, declared.default)
        if declared.extension and (value is True or isinstance(value, dict)):
            complete[name] = _field_defaults(declared.extension) | ({} if value is True else value)
        elif declared.extension and value is None:
            complete[name] = False
    own: dict[str, Any] = {key: trainer.get(key) or usual for key, usual in TRAINER.items()}
    own["precision"] = PRECISION_NAMES.get(str(own["precision"]), own["precision"])
    if isinstance(own["devices"], list):
        own["devices"] = len(own["devices"])
    elif str(own["devices"]).isdecimal():
        own["devices"] = int(own["devices"])
    complete.update({f"trainer.{name}": value for name, value in own.items()})
    for name, given in listed_callbacks(trainer.get("callbacks")):
        key = f"{CALLBACK}{name}"
        while key in complete:  # a second one of the class
            key += "'"
        complete[key] = given
    ignored = names_where({**COMMON, **known}, _is_no_variant)
    return _flatten({name: value for name, value in complete.items() if name not in ignored})


def _is_no_variant(declared: Setting) -> bool:
    """Another task has its own section. Wrappers are compared within one, as shaping is."""
    is_task = declared.role in (Role.TASK, Role.EVALUATION_TASK)
    return declared.role in (Role.WATCHING, Role.SPEED) or (
        is_task and declared.names is not Code.WRAPPERS
    )


def limit_settings(trainer: dict[str, Any]) -> Settings:
    """The Trainer's limits, which in a sweep are budgets like ``total_steps``."""
    given = [name for name in LIMITS if trainer.get(name) not in (None, -1)]
    return {(f"trainer.{name}",): _plain(trainer[name]) for name in given}


def extension_names(class_path: str) -> list[str]:
    return names_where(_arguments(class_path), lambda declared: declared.extension)


def default_settings(class_path: str) -> Settings:
    """Also those inside each extension, as they are when it is turned on."""
    extensions = dict.fromkeys(extension_names(class_path), True)
    return learning_settings(class_path, extensions, {}) | learning_settings(class_path, {}, {})


def task_settings(arguments: dict[str, Any]) -> dict[str, str]:
    """What makes two environments of one id different tasks."""
    limit = arguments.get("max_episode_steps")
    log = arguments.get("dataset")
    log = (
        {k: v for k, v in log.items() if v and v != "auto"}
        if isinstance(log, dict)
        else {"source": log}
    )
    given = {
        **({"dataset": log if len(log) > 1 else log["source"]} if log.get("source") else {}),
        **(arguments.get("env_kwargs") or {}),
        **({"max_episode_steps": limit} if limit else {}),
        **{
            name: arguments[name]
            for name in names_in_role(COMMON, Role.EVALUATION_TASK)
            if arguments.get(name)
        },
    }
    return dict(sorted((str(name), as_text(_plain(value))) for name, value in given.items()))


def as_text(value: Any) -> str:
    """As it would be typed after a flag. Text that spells another value has quotes."""
    if isinstance(value, str) and not NOT_TEXT.match(value):
        return value
    return json.dumps(value, ensure_ascii=False, default=str)


def _arguments(class_path: str) -> Arguments:
    """Of our own classes only: reading a run should import nobody's code."""
    package, _, name = class_path.rpartition(".")
    is_ours = package == "lit_rl" and name in SETTINGS_BY_NAME
    return declared_in(SETTINGS_BY_NAME[name]) if is_ours else {}


def _of_nearest(names: Set[str]) -> Arguments:
    """Of the class that a user's own seems to extend, whose new arguments it gets too."""
    candidates = map(declared_in, [OffPolicySettings, *SETTINGS_BY_NAME.values()])
    return min((own for own in candidates if "env" in own), key=lambda own: len(own.keys() ^ names))


def _field_defaults(settings: Any) -> dict[str, Any]:
    return {field.name: field.default for field in dataclasses.fields(settings)}


def _flatten(mapping: dict[Any, Any], above: tuple[str, ...] = ()) -> Settings:
    flat: Settings = {}
    for name, value in mapping.items():
        keys = (*above, str(name))
        if isinstance(value, dict):
            flat |= {keys: True, **_flatten(value, keys)}
        elif keys[-1].endswith(("_path", "_dir", "init_from")) and keys[-1] != "class_path":
            flat[keys] = bool(value)  # that a file is used matters; where it lies does not
        else:
            flat[keys] = _plain(value)
    return flat


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
