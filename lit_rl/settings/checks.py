"""Turning what the user passed into a clean value, or refusing it by name."""

import math
import operator
import os
import sys
from collections.abc import Mapping, Sequence
from functools import cache, reduce
from types import GenericAlias, NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from lit_rl.settings.arguments import refuse_unknown
from lit_rl.settings.declaration import Code, Setting, declared_in
from lit_rl.settings.limits import DEEPEST
from lit_rl.settings.plain_data import is_data
from lit_rl.support.messages import UserError, did_you_mean

WORDS = {bool: "true or false", str: "text", dict: "a mapping", Sequence: "a list"}


def checked(name: str, value: Any, declared: Setting) -> Any:
    """The value in its clean form: an int for ``1e6``, a tuple for a list, text for a path."""
    if declared.extension:
        return _extension(name, value, declared)
    if declared.may_be_data and is_data(value):
        return value
    if declared.names is Code.WRAPPERS and not _is_list(value):
        raise UserError(f"{name} must be a list of import paths or classes, not {value!r}.")
    if declared.names:  # it is checked where it is imported
        return value
    if declared.is_passed_on:
        if not isinstance(value, Mapping | None):
            raise UserError(f"{name} must be a mapping of arguments, not {value!r}.")
        return value
    try:
        return _validator(declared).validate_python(_as_meant(value, declared), strict=True)
    except ValidationError as error:
        raise UserError(_refusal(name, value, declared, error.errors())) from None


def count(name: str, value: Any, at_least: int = 1, at_most: int | None = None) -> int:
    """Check a whole number that is no argument of a model's, however it is spelt (``1e6``)."""
    return int(checked(name, value, Setting(1, annotation=int, at_least=at_least, at_most=at_most)))


def _extension(name: str, value: Any, declared: Setting) -> Any:
    """Its settings: the standard ones for true, and none for false."""
    cls, known = declared.extension, declared_in(declared.extension)
    value = bool(value) if isinstance(value, np.bool_) else value
    if value is None or value is False or isinstance(value, cls):
        return value
    if "source" in known and (isinstance(value, str | os.PathLike) or is_data(value)):
        value = {"source": value}
    if value is not True and not isinstance(value, Mapping):
        raise UserError(f"{name} must be true, false or a mapping of its settings, not {value!r}.")
    refuse_unknown(name, given := {} if value is True else value, known)
    return cls(**{key: checked(f"{name}.{key}", one, known[key]) for key, one in given.items()})


def _is_list(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _as_meant(value: Any, declared: Setting) -> Any:
    """With the truth values that Python programs use: 0, 1 and None, and False for none."""
    value, kinds = _plain(value), declared.kinds
    if bool in kinds and float not in kinds and value in (0, 1):
        return bool(value)
    if kinds == (bool,) and value is None:
        return False
    return 0 if value is False and int in kinds and declared.at_least == 0 else value


def _plain(value: Any) -> Any:
    """As one of Python's own types, which is all that a strict check accepts."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if _is_list(value):
        return tuple(map(_plain, value))
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        return math.inf  # which is refused, where arithmetic on it would overflow
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


@cache
def _validator(declared: Setting) -> TypeAdapter[Any]:
    return TypeAdapter(reduce(operator.or_, (_in_range(one, declared) for one in declared.kinds)))


def _in_range(kind: Any, declared: Setting) -> Any:
    if kind in (int, float):
        bounds = Field(ge=_least(kind, declared), gt=declared.above, le=declared.at_most)
        return Annotated[kind, bounds, Field(allow_inf_nan=False) if kind is float else None]
    if kind == Sequence[int]:
        widths: Any = GenericAlias(tuple, (_in_range(int, declared), ...))
        return Annotated[widths, Field(min_length=1, max_length=DEEPEST)]
    return kind


def _least(kind: type, declared: Setting) -> Any:
    least = int(kind is int) if declared.at_least is None else declared.at_least
    return None if least == -math.inf else least


def _refusal(name: str, value: Any, declared: Setting, errors: list[Any]) -> str:
    failed = {error["type"]: error["input"] for error in errors}
    is_widths = Sequence[int] in declared.kinds
    if "too_long" in failed:
        return f"{name} may list at most {DEEPEST} layers, not {len(value):,}."
    if is_widths and not (_is_list(value) and len(value)):
        return f"{name} must list one or more widths, such as [64, 64], not {value!r}."
    if is_widths:
        name, value = f"each of {name}", errors[0]["input"]
    if "less_than_equal" in failed and float not in declared.kinds:
        return f"{name} may be at most {declared.at_most:,}, not {failed['less_than_equal']:,}."
    kinds = [int] if is_widths else [kind for kind in declared.kinds if kind is not NoneType]
    options = [option for kind in kinds if get_origin(kind) is Literal for option in get_args(kind)]
    number = "a finite number" if "finite_number" in failed else "a number"
    wanted = " or ".join(_describe(kind, declared, number) for kind in kinds)
    hint = did_you_mean(str(value), options)
    if value is True and not hint:  # it was taken for a switch, so say what it is
        hint = f" {declared.help}".rstrip()
    return f"{name} must be {wanted}, not {value!r}.{hint}"


def _describe(kind: Any, declared: Setting, number: str) -> str:
    """``number`` is what to call a float."""
    least, most = _least(kind, declared), declared.at_most
    if kind is int:
        return f"a whole number of at least {least}"
    if kind is float and declared.above is not None:
        return f"{number} above {declared.above:g}" + (f" and at most {most:g}" if most else "")
    if kind is float and most is None:
        return number if least is None else f"{number} of at least {least:g}"
    if kind is float and least is None:
        return f"{number} of at most {most:g}"
    if kind is float:
        return f"{number} from {least:g} to {most:g}"
    if get_origin(kind) is Literal:
        return f"one of {', '.join(get_args(kind))}"
    return WORDS[get_origin(kind) or kind]
