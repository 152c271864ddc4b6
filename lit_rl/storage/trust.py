"""What a checkpoint may name. It may be a stranger's, so each name is checked before it is used.

A module is imported only if its source defines the name, and the name is called only if it is the
kind of thing that its argument needs.
"""

import ast
import importlib
import inspect
import re
import sys
import sysconfig
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
from lightning.pytorch import accelerators, callbacks, loggers, plugins, profilers, strategies
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lit_rl.settings.arguments import arguments_of
from lit_rl.settings.common import COMMON
from lit_rl.settings.declaration import Code, Setting
from lit_rl.settings.stored_forms import simplified
from lit_rl.storage.sources import definition_of, source_of, split
from lit_rl.support.messages import UserError

LIBRARIES = {"lit_rl", "gymnasium", "pettingzoo", "mpe2", "torch", "lightning"}
THEIR_SHELVES = re.compile(
    r"lit_rl$|lit_rl\.envs\.examples\."
    r"|gymnasium$|gymnasium\.(wrappers|envs)|pettingzoo\.|mpe2\.\w+_v\d+$|torch\.(nn|optim)"
    r"|lightning\.pytorch\.(callbacks|loggers|profilers|plugins|strategies|accelerators)"
)
"""The parts of those libraries that a run has any use for."""
PLAIN_NETWORKS = ("torch.nn.modules.", "lit_rl.networks.board")
MAKES_OTHERS = re.compile(r"GymV\d+Environment")
NAMES_OF_AN_ENV = ("env", "environment")
NAMES_OF_AN_OBSERVATION = ("obs", "observation", "state")
TRAINERS_CLASSES = ("callbacks", "logger", "plugins", "profiler", "strategy", "accelerator")
TRAINERS_PARTS = (
    *(callbacks.Callback, loggers.Logger, profilers.Profiler, accelerators.Accelerator),
    *(strategies.Strategy, plugins.Precision, plugins.CheckpointIO, plugins.ClusterEnvironment),
)
WORD = re.compile(r"[\w-]*")


class Distrusted(Exception):
    """Its text follows the name of the setting."""


def refusal(name: str, reason: Distrusted, remedy: str) -> UserError:
    """``remedy`` is the command, or the line of Python, that passes the setting again."""
    return UserError(
        f"The checkpoint's {name} {reason}, so it is not used. If you trust it, pass it "
        f"again:\n{remedy}"
    )


def _found(
    path: Any, is_plausible: Callable[[ast.AST], bool] = bool, kind: str = "that kind of thing"
) -> Any:
    """What a path names, or None where there is no such module: that fails later, plainly."""
    if not isinstance(path, str) or not re.fullmatch(r"\w+([.:][\w<>]+)*", path):
        raise Distrusted(f"holds {path!r}, which is no import path")
    if "<" in path or (place := split(path)) is None:
        return None
    module, names, spec = place
    _require_usable(module, path)
    definition = names and spec and definition_of(spec, names[0])
    is_ours = module.partition(".")[0] in LIBRARIES
    if not names or (spec and not is_ours and not (definition and is_plausible(definition))):
        raise Distrusted(f"names {path}, which {module} does not define as {kind}")
    thing: Any = importlib.import_module(module)
    for position, name in enumerate(names):
        if position and not isinstance(thing, type):
            raise Distrusted(f"names {path}, which reaches through another object")
        thing = getattr(thing, name, None)
    return thing


def _require_usable(module: str, path: str) -> None:
    package, *inner = module.split(".")
    is_off_the_shelf = package in LIBRARIES and not THEIR_SHELVES.match(module)
    if package in sys.stdlib_module_names or "__main__" in inner or is_off_the_shelf:
        raise Distrusted(f"names {path}, and no run needs anything from {module}")


def _is_class(node: ast.AST) -> bool:
    return bool(node.bases) if isinstance(node, ast.ClassDef) else isinstance(node, ast.ImportFrom)


def vet_class(path: Any, *bases: type) -> Any:
    cls = _found(path, _is_class)
    if cls is not None and not (isinstance(cls, type) and issubclass(cls, bases)):
        raise Distrusted(f"names {path}, which is no {bases[0].__name__}")
    return cls


def _recipe(entry: Any) -> tuple[Any, Mapping[str, Any]]:
    if not isinstance(entry, Mapping):
        return entry, {}
    arguments = entry.get("init_args") or {}
    if not isinstance(arguments, Mapping) or entry.keys() - {"class_path", "init_args"}:
        raise Distrusted("holds more than a class_path and init_args")
    return entry.get("class_path"), arguments


def _require_inert(value: Any) -> None:
    """The command line's parser imports a class_path wherever it meets one."""
    if "class_path" in repr(value):
        raise Distrusted("holds a class_path where no class is needed")


def _require_local(value: Any, roots: list[Path]) -> None:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            _require_local(item, roots)
    elif isinstance(value, str) and not is_within(value, roots):
        raise Distrusted(f"points to {value!r}, outside the current folder and the run's")


def is_within(text: str, roots: list[Path]) -> bool:
    path = Path(text)
    if re.match(r"~|\w\w+:/|.*::|.*\0", text, re.S) or ".." in text:
        return False
    return any(path.resolve().is_relative_to(root.resolve()) for root in [Path(), *roots])


def _vet_wrappers(entries: Any) -> None:
    if not isinstance(entries, list):
        raise Distrusted("is no list")
    for path, arguments in map(_recipe, entries):
        _require_inert(arguments)
        maker = _found(path, lambda node: _is_class(node) or _takes_an_env(node))
        if maker is not None and not _wraps(maker):
            raise Distrusted(f"names {path}, which is no wrapper class or function of your own")
        if getattr(maker, "__module__", "").partition(".")[0] in LIBRARIES:
            _require_local(arguments, [])  # RecordVideo writes where it is told to


def _takes_an_env(node: ast.AST) -> bool:
    given = node.args.posonlyargs + node.args.args if isinstance(node, ast.FunctionDef) else []
    return bool(given) and given[0].arg in NAMES_OF_AN_ENV


def _wraps(maker: Any) -> bool:
    if isinstance(maker, type):
        of_teams = any(base.__name__ in ("ParallelEnv", "AECEnv") for base in maker.__mro__)
        return of_teams or issubclass(maker, gym.Wrapper | gym.vector.VectorWrapper)
    if not (inspect.isfunction(maker) and _is_users_own(maker)):
        return False
    return next(iter(inspect.signature(maker).parameters), None) in NAMES_OF_AN_ENV


def _is_users_own(function: Any) -> bool:
    shelves = (sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    is_installed = any(map(Path(function.__code__.co_filename).is_relative_to, shelves))
    return not is_installed and function.__module__.partition(".")[0] not in LIBRARIES


def _vet_env(env: Any) -> None:
    if not isinstance(env, str) or MAKES_OTHERS.search(env):
        raise Distrusted(f"is {env!r}, which could make anything")
    module, _, name = env.rpartition(":")
    is_team = not module and re.fullmatch(r"\w+(\.\w+)*", name) and name not in gym.registry
    if not (module := name if is_team else module):
        return
    if not re.fullmatch(r"\w+(\.\w+)*", module):
        raise Distrusted(f"is {env!r}, which names no module")
    if (place := split(module)) is None:
        return
    _require_usable(module, env)
    if ((spec := place[2]) is None and not place[1]) or module.partition(".")[0] in LIBRARIES:
        return
    source = source_of(spec) if spec and not place[1] else b""
    registers = re.search(rb"regist", source) and re.search(rb"gym", source)
    takes_turns = spec and re.search(rb"pettingzoo", source) and definition_of(spec, "env")
    makes_a_team = spec and source and (takes_turns or definition_of(spec, "parallel_env"))
    if not (makes_a_team if is_team else registers):
        hint = " (a parallel_env, or an env and an import from pettingzoo)" if is_team else ""
        raise Distrusted(f"names the module {module}, whose source shows no such environment{hint}")


def _vet_encoder(entry: Any) -> None:
    path, arguments = _recipe(entry)
    _require_inert(arguments)
    if (cls := vet_class(path, nn.Module)) is None:
        return
    # A LightningModule, such as one of ours, names classes of its own.
    is_model = any(base.__name__ == "LightningModule" for base in cls.__mro__)
    is_a_librarys = cls.__module__.partition(".")[0] in LIBRARIES
    if is_model or (is_a_librarys and not cls.__module__.startswith(PLAIN_NETWORKS)):
        raise Distrusted(f"names {path}, which is no plain network")


def _vet_rule(path: Any) -> None:
    def takes_an_observation(node: ast.AST) -> bool:
        given = node.args.posonlyargs + node.args.args if isinstance(node, ast.FunctionDef) else []
        return bool(given) and given[0].arg in NAMES_OF_AN_OBSERVATION

    kind = "a function whose argument is called obs, observation or state"
    if (rule := _found(path, takes_an_observation, kind)) is None:
        return
    is_example = getattr(rule, "__module__", "").startswith("lit_rl.envs.examples.")
    if not (inspect.isfunction(rule) and (is_example or _is_users_own(rule))):
        raise Distrusted(f"names {path}, which is no function of your own")
    if next(iter(inspect.signature(rule).parameters), None) not in NAMES_OF_AN_OBSERVATION:
        raise Distrusted(f"names {path}, which is not {kind}")


def _vet_with(base: type, usual_module: str) -> Callable[[Any], None]:
    def vet(entry: Any) -> None:
        path, arguments = _recipe(entry)
        _require_inert(arguments)
        vet_class(f"{usual_module}.{path}" if str(path).isidentifier() else path, base)

    return vet


RULES: dict[Code, Callable[[Any], None]] = {
    Code.ENVIRONMENT: _vet_env,
    Code.WRAPPERS: _vet_wrappers,
    Code.ENCODER: _vet_encoder,
    Code.RULE: _vet_rule,
    Code.OPTIMIZER: _vet_with(Optimizer, "torch.optim"),
    Code.SCHEDULER: _vet_with(LRScheduler, "torch.optim.lr_scheduler"),
}


def vet_argument(cls: type, name: str, value: Any) -> None:
    """One of a model's stored arguments, as ``from_stored`` gives it back."""
    value = simplified(value)  # so that a rule for text also holds for a path, and in a tuple
    if value is None:
        return
    declared = (COMMON | arguments_of(cls)).get(name)
    if declared and declared.names:
        return RULES[declared.names](value)
    _require_inert(value)
    if isinstance(value, str) and not _takes_text(declared):
        raise Distrusted("is text, which could be taken for a file or an import path")


def _takes_text(declared: Setting | None) -> bool:
    members = declared.kinds if declared else ()
    texts = re.compile(r"(^|\|)\s*(Optional\[)?str\b|Literal\[|Path|_PATH")
    return any(m in (str, Any, inspect.Parameter.empty) or texts.search(str(m)) for m in members)


def vet_trainer_setting(name: str, value: Any, bases: tuple[type, ...], roots: list[Path]) -> None:
    """``bases`` are the kinds of part that a Trainer takes, and ``roots`` where they may write."""
    for entry in value if isinstance(value, list) else [value]:
        if isinstance(entry, Mapping) and "class_path" in entry and name in TRAINERS_CLASSES:
            _vet_part(entry, bases, roots)
        elif name in TRAINERS_CLASSES and not WORD.fullmatch(str(entry)):
            raise Distrusted(f"holds {entry!r}, which is neither a plain name nor a class")
        else:
            _require_inert(entry)


def _vet_part(entry: Any, bases: tuple[type, ...], roots: list[Path]) -> None:
    path, arguments = _recipe({k: v for k, v in entry.items() if v or k != "dict_kwargs"})
    if "." not in str(path) or (cls := vet_class(path, *bases)) is None:
        raise Distrusted(f"names {path}, which cannot be found")
    parameters = arguments_of(cls)
    for name, value in arguments.items():
        hint = str(getattr(parameters.get(name), "annotation", "Callable"))
        if isinstance(value, Mapping) and "class_path" in value and "Callable" not in hint:
            _vet_part(value, bases, roots)
            continue
        _require_inert(value)
        _require_local(value, roots)
        is_text = isinstance(value, str | list) and not WORD.fullmatch("".join(map(str, value)))
        names_code = (
            value and re.search(r"Callable|[tT]ype\[", hint) and not isinstance(value, bool)
        )
        is_plain = _takes_text(parameters.get(name)) or re.search(r"\[str|timedelta", hint)
        if names_code or (is_text and not is_plain):
            raise Distrusted(f"gives {path} something to import or call, as {name}")
