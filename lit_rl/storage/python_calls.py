"""Opening a run again from Python: when no command can do it, and the line of code that does."""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path, PurePath
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from lit_rl.settings.common import NAMING_CLASSES
from lit_rl.settings.plain_data import IN_MEMORY
from lit_rl.storage.checkpoints import KEY, read_checkpoint
from lit_rl.storage.sources import source_of
from lit_rl.support.imports import FUNCTION, SCRIPTS
from lit_rl.support.messages import UserError

REGISTER_THEIR_OWN = re.compile(
    r"(lit_rl|ale_py|pybullet_envs_gymnasium|panda_gym|mini\w+|lbforaging|rware)\."
)
"""The packages that ``envs.suites.registry`` imports by itself for an id."""


def out_of_a_commands_reach(model: Mapping[str, Any]) -> list[str]:
    """The classes, functions and ids in a config's model that another process would not find."""
    arguments = model["init_args"]
    paths = [model["class_path"]]
    paths += [path for name in NAMING_CLASSES for path in _class_paths(arguments.get(name))]
    found = [_last_name(path) for path in paths if "<" in path or _is_the_scripts(path)]
    for name in ("env", "eval_env"):
        env = arguments.get(name, "")
        if _was_a_function(name, arguments):
            found.append(f"the function for {name}")
        elif env and (_is_the_scripts(env) or _was_registered_by_hand(env)):
            found.append(env)
    found += [f"the {name}" for name in _holds_data(arguments)]
    return list(dict.fromkeys(found))


def _class_paths(value: Any) -> Iterator[str]:
    for entry in value if isinstance(value, list) else [value]:
        if isinstance(path := entry.get("class_path") if isinstance(entry, dict) else entry, str):
            yield path


def _was_a_function(name: str, arguments: Mapping[str, Any]) -> bool:
    if name == "env" and "dataset" in arguments:  # which needs none
        return False
    return bool(arguments.get(name, "") == (None if name == "env" else FUNCTION))


def _holds_data(arguments: Mapping[str, Any]) -> list[str]:
    """The arguments that were tables in memory."""
    return [name for name in ("dataset", "demonstrations") if IN_MEMORY in str(arguments.get(name))]


def _last_name(path: str) -> str:
    return re.sub(r"\W", "", path.rpartition(".")[2]).replace("lambda", "your_function")


def _is_the_scripts(path: str) -> bool:
    """Whether it is in the running script, or in a module that only the script's folder holds."""
    package, folder = re.split("[.:]", path)[0], Path(sys.argv[0]).resolve().parent
    if package in SCRIPTS:
        return True
    loaded = getattr(sys.modules.get(package), "__spec__", None)
    beside = loaded and folder != Path.cwd() and PathFinder.find_spec(package, [str(folder)])
    return bool(loaded and beside and beside.origin == loaded.origin)


def _was_registered_by_hand(env: str) -> bool:
    if (spec := gym.registry.get(env)) is None:  # it names its module
        return False
    if f'"{env}"'.encode() in source_of(gym.envs.__spec__):
        return False
    maker = spec.entry_point or spec.vector_entry_point
    return not (isinstance(maker, str) and REGISTER_THEIR_OWN.match(maker))


def trainer_call(
    method: str,
    checkpoint: Path,
    model: Mapping[str, Any],
    overrides: Mapping[str, Any],
    trainer: Mapping[str, Any],
) -> str:
    """One line that loads the checkpoint with these overrides and gives it to a Trainer."""
    arguments, code = model["init_args"], PythonText("lightning", "lit_rl")
    passed = {
        name: code.name(_function_name(checkpoint, name))
        for name in ("env", "eval_env")
        if _was_a_function(name, arguments)
    }
    passed |= {name: name for name in _holds_data(arguments)}
    passed |= {name: code.value(value, name in NAMING_CLASSES) for name, value in overrides.items()}
    is_local = "<" in model["class_path"]
    load = f"{_last_name(model['class_path'])}.load_from_checkpoint" if is_local else "lit_rl.load"
    path = repr(str(checkpoint))
    settings = _call("lightning.Trainer", **{k: code.value(v) for k, v in trainer.items()})
    resumes = {"ckpt_path": path} if method == "fit" else {}
    return code.line(_call(f"{settings}.{method}", _call(load, path, **passed), **resumes))


def load_call(checkpoint: Path, overrides: Mapping[str, Any]) -> str:
    """One line that loads the checkpoint with these overrides."""
    code = PythonText("lit_rl")
    passed = {name: code.value(value) for name, value in overrides.items()}
    return code.line(f"model = {_call('lit_rl.load', repr(str(checkpoint)), **passed)}")


def _function_name(checkpoint: Path, argument: str) -> str:
    with suppress(UserError, KeyError, TypeError):
        path = read_checkpoint(checkpoint)[KEY]["functions"][argument]
        if re.fullmatch(r"\w+(\.(\w+|<locals>))+", path):  # so no lambda
            return str(path)
    return f"__main__.make_{argument}"


def _call(function: str, /, *arguments: str, **keywords: str) -> str:
    if not all(map(str.isidentifier, keywords)):  # a stranger's names must not become code
        return f"{function}({', '.join([*arguments, '...'])})"
    return f"{function}({', '.join([*arguments, *(f'{k}={v}' for k, v in keywords.items())])})"


class PythonText:
    """Python's text for values, and the imports that it needs."""

    def __init__(self, *modules: str) -> None:
        self._modules = set(modules)

    def line(self, statement: str) -> str:
        return f"import {', '.join(sorted(self._modules))}; {statement}"

    def name(self, path: str) -> str:
        module, _, own = path.partition(".")
        if "<" in path or module in SCRIPTS:
            return _last_name(path) if "<" in path else own
        while (longer := f"{module}.{own.partition('.')[0]}") in sys.modules and "." in own:
            module, own = longer, own.partition(".")[2]
        self._modules.add(module)
        return path

    def value(self, value: Any, names_code: bool = False) -> str:
        if isinstance(value, dict):
            items = (
                f"{self.value(key)}: {self.value(item, names_code and key == 'class_path')}"
                for key, item in value.items()
            )
            return f"{{{', '.join(items)}}}"
        if isinstance(value, list | tuple):
            inner = ", ".join(self.value(item, names_code) for item in value)
            return f"[{inner}]" if isinstance(value, list) else f"({inner}{',' * bool(value)})"
        if isinstance(value, PurePath):
            return f"{self.name('pathlib.Path')}({str(value)!r})"
        if isinstance(value, torch.Tensor):
            return f"{self.name('torch.tensor')}({self.value(value.tolist())}, dtype={value.dtype})"
        if isinstance(value, np.ndarray | np.generic):
            array = f"{self.name('numpy.array')}({self.value(value.tolist())}, '{value.dtype}')"
            return array + "[()]" * isinstance(value, np.generic)
        if isinstance(value, float) and not np.isfinite(value):
            return f"float('{value}')"
        return _last_name(value) if names_code and "<" in str(value) else repr(value)
