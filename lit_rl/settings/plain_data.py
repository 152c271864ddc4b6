"""An argument as data that a checkpoint and a config file can hold."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

from lit_rl.settings.declaration import Code, Setting
from lit_rl.support.imports import import_path
from lit_rl.support.messages import UserError

STORED_DTYPES = "?efdU" + np.typecodes["AllInteger"]
PASSED_ON = Setting(None, is_passed_on=True)
IN_MEMORY = "<data>"
"""Stands in for a table that was given in Python."""


def is_data(value: Any) -> bool:
    """Whether it is a DataFrame, or a mapping of arrays or of lists of numbers."""
    if not isinstance(value, Mapping):
        return hasattr(value, "columns") and hasattr(value, "to_numpy")
    firsts = (one[:1] if isinstance(one, list) else one for one in value.values())
    is_array = (
        getattr(one, "ndim", 0) or (isinstance(one, list) and one and type(one[0]) is not str)
        for one in firsts
    )
    return "source" not in value and any(is_array)


def as_plain_data(name: str, value: Any, declared: Setting) -> Any:
    """A copy with classes by name, and sequences as lists.

    Tuples, arrays and paths keep their kind in what we only pass on, such as any ``init_args``.
    """
    exactly = declared.is_passed_on
    if value is None or type(value) in (bool, int, float, str):
        return value
    if str in declared.kinds and declared.extension and is_data(value):
        return IN_MEMORY
    if declared.names not in (None, Code.ENVIRONMENT):
        if isinstance(value, partial) and not value.args:
            value = {"class_path": value.func, "init_args": value.keywords}
        if isinstance(value, type | FunctionType):
            return import_path(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = dataclasses.asdict(value)
    if isinstance(value, Mapping):
        return {
            as_plain_data(name, key, PASSED_ON): (
                as_plain_data(f"{name}: init_args", item, PASSED_ON)
                if key == "init_args"
                else as_plain_data(name, item, declared)
            )
            for key, item in value.items()
        }
    if isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray):
        items = [as_plain_data(name, item, declared) for item in value]
        return tuple(items) if exactly and isinstance(value, tuple) else items
    if exactly and isinstance(value, np.ndarray | np.generic) and value.dtype.char in STORED_DTYPES:
        return np.array(value) if isinstance(value, np.ndarray) else value
    if exactly and hasattr(value, "detach") and not value.is_complex():
        return value.detach().cpu().clone()
    if hasattr(value, "tolist") and type(listed := value.tolist()) is not type(value):
        return as_plain_data(name, listed, declared)
    if isinstance(value, os.PathLike):
        return Path(value) if exactly else os.fspath(value)
    raise UserError(
        f"{name} holds a {type(value).__name__}, which a checkpoint cannot store. Use numbers, "
        "strings, lists, tuples, mappings, arrays and paths"
        + (", or pass env as a function that builds the environment." if "env" in name else ".")
    )
