"""Settings that go round jsonargparse: all that we declare, and any that it would change.

It reads the text inside a mapping as YAML again, so that "007" becomes 7. It makes lists of
tuples, and it imports a class_path wherever it meets one. It is left with a subclass's own.
"""

import re
from collections.abc import Sequence
from typing import Any

from lit_rl.cli.config_files import parse_flag
from lit_rl.cli.recipes import Recipe
from lit_rl.settings.arguments import Arguments
from lit_rl.settings.declaration import REQUIRED, Code, Setting, declared_in
from lit_rl.settings.plain_data import as_plain_data
from lit_rl.settings.stored_forms import from_stored, simplified, to_stored
from lit_rl.support.messages import UserError

FLAG = "--verbatim="
"""Carries these settings from ``resolve`` to the parser, which never sees it."""
MAY_HOLD_TEXT = re.compile(r"\b(Any|str|_empty)\b|'(dict|list|tuple)'")


class ModelArguments:
    """A model's arguments, gathered from files and flags in their order."""

    def __init__(self, known: Arguments) -> None:
        self._known = known
        self._values: dict[str, Any] = {}
        self._recipes: dict[str, Recipe] = {}
        self._verbatim: set[str] = set()

    def set(self, key: str, value: Any) -> None:
        """``key`` is what follows ``--model.``: a name, a dotted path into one, or either and +."""
        name, *path = key.removesuffix("+").split(".")
        declared, appends = self._known.get(name, Setting(None)), key.endswith("+")
        if declared.names in (Code.ENCODER, Code.OPTIMIZER, Code.SCHEDULER):
            self._recipes.setdefault(name, Recipe(name)).set(".".join(path), value)
            self._verbatim.add(name)
            return
        if not path and not appends:
            self._verbatim.discard(name)
        is_into_a_mapping = path and "dict" in str(declared.annotation)
        is_ours = not declared.is_users or declared.names
        if is_ours or is_into_a_mapping or _would_change(declared, value):
            self._verbatim.add(name)
        held = self._values.get(name, declared.default if appends or is_into_a_mapping else None)
        if declared.extension and str in declared.kinds:  # text is its source, beside its columns
            if isinstance(held, str) and (path or isinstance(value, dict)):
                held = {"source": held}
            elif isinstance(held, dict) and isinstance(value, str) and not path:
                value = {"source": value}
        if declared.extension and not path and isinstance(held, dict) and isinstance(value, dict):
            value = held | value
        self._values[name] = _with(held, path, value, appends, declared.names is Code.WRAPPERS)

    def set_from_flag(self, key: str, text: str) -> None:
        """As ``set``. Where only text would do, what looks like a number is text."""
        name, _, field = key.partition(".")
        declared, value = self._known.get(name), from_stored(parse_flag(text, f"model.{key}"))
        if declared and field:
            declared = declared.extension and declared_in(declared.extension).get(field)
        kinds = set(declared.kinds if declared else ())
        is_text = str in kinds and not kinds & {int, float} and type(value) in (int, float)
        self.set(key, text if is_text else value)

    def is_for_the_parser(self, key: str) -> bool:
        """Whether the parser is to see what was just set. It insists on a required argument."""
        name = key.removesuffix("+").partition(".")[0]
        return name not in self._verbatim or self._known[name].default is REQUIRED

    def all(self) -> dict[str, Any]:
        return self._values | {name: recipe.value() for name, recipe in self._recipes.items()}

    def verbatim(self) -> dict[str, Any]:
        """Those that the parser does not get, with ours checked and in their clean forms."""
        own = (pair for pair in self.all().items() if pair[0] in self._verbatim)
        return {name: _cleaned(name, value, self._known[name]) for name, value in own}


def _cleaned(name: str, value: Any, declared: Setting) -> Any:
    """An extension's mapping is completed, so that config.yaml has all of its settings."""
    from lit_rl.settings.checks import checked  # --help does without pydantic

    if declared.is_users:
        return value
    clean = checked(name, value := _unquoted(value, declared), declared)
    is_spelt_out = declared.is_plain or (declared.extension and isinstance(value, dict))
    return as_plain_data(name, clean, declared) if is_spelt_out else value


def _unquoted(value: Any, declared: Setting) -> Any:
    """Where text cannot be meant, ``"16"`` is 16, as a template or a spreadsheet may write it."""
    if declared.extension and isinstance(value, dict):
        known = declared_in(declared.extension)
        return {k: _unquoted(one, known[k]) if k in known else one for k, one in value.items()}
    if str in declared.kinds or not {int, float, bool, Sequence[int]} & set(declared.kinds):
        return value
    if isinstance(value, list):
        return [_unquoted(item, declared) for item in value]
    return parse_flag(value, "model") if isinstance(value, str) else value


def _would_change(declared: Setting, value: Any) -> bool:
    may_hold_text = MAY_HOLD_TEXT.search(str(declared.annotation))
    is_marked = repr(to_stored(value)) != repr(simplified(value))
    return is_marked or bool(may_hold_text and _holds_misreadable_text(value))


def _with(held: Any, path: list[str], value: Any, appends: bool, names_code: bool) -> Any:
    """A copy of ``held`` with the value at this path. In a list, a path means the last entry."""
    if not path:
        if not appends:
            return value
        earlier = list(held) if isinstance(held, list | tuple) else [held] * (held is not None)
        return earlier + (value if isinstance(value, list) else [value])
    if names_code:
        if not held or not isinstance(held, list):
            raise UserError(f"{'.'.join(path)} belongs to no wrapper. Name the wrapper first.")
        last = held[-1] if isinstance(held[-1], dict) else {"class_path": held[-1]}
        path = path if path[0] in ("class_path", "init_args") else ["init_args", *path]
        return [*held[:-1], _with(last, path, value, appends, False)]
    mapping = held if isinstance(held, dict) else {}
    return {**mapping, path[0]: _with(mapping.get(path[0]), path[1:], value, appends, False)}


def _holds_misreadable_text(value: Any) -> bool:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return any(map(_holds_misreadable_text, items))
    return isinstance(value, str) and parse_flag(value, "model") != value
