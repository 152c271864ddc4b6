"""Reading settings files within limits, since a few bytes of YAML can stand for gigabytes."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from lit_rl.support.messages import UserError

MOST_BYTES = 2**20
MOST_VALUES = 100_000
MOST_LEVELS = 50
FastLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class TooLarge(UserError):
    pass


def read_bytes(path: Path) -> bytes:
    with open(path, "rb") as file:
        content = file.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise TooLarge(f"{path} is larger than the limit for settings, {MOST_BYTES:,} bytes.")
    return content


def read_stored(path: Path) -> Any:
    """A run's YAML or JSON as plain data. Raises ``OSError``, or ``ValueError`` for damage."""
    if path.exists() and not path.is_file():  # a pipe would never answer
        raise ValueError(f"{path} is no ordinary file.")
    content = read_bytes(path)
    try:
        if path.suffix == ".json":
            return json.loads(content)
        check_yaml(content, path.name)
        return yaml.load(content, FastLoader)
    except (yaml.YAMLError, RecursionError, AttributeError, LookupError) as error:
        raise ValueError(f"{path} is damaged.") from error  # the last two come of misused tags


@dataclass
class _Size:
    values: int = 1
    characters: int = 0
    levels: int = 0


def check_yaml(text: str | bytes, source: str, levels_above: int = 0) -> None:
    """Measure the document as it would be with its aliases written out, without building it."""
    try:
        _measure(yaml.parse(text, FastLoader), source, levels_above)
    except yaml.YAMLError:  # libyaml reads ahead, and gives up on depth before we have seen it
        _measure(yaml.parse(text, yaml.SafeLoader), source, levels_above)


def _measure(events: Iterable[yaml.Event], source: str, levels_above: int) -> None:
    total, anchors = _Size(0), dict[str, _Size]()
    opened: list[tuple[_Size, str]] = [(_Size(), "")]
    for event in events:
        size, anchor = _Size(), getattr(event, "anchor", None) or ""
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((size, anchor))
            anchors[anchor] = _Size(levels=MOST_LEVELS + 1)  # inside itself, it has no end
        elif isinstance(event, yaml.AliasEvent):
            size = anchors.get(anchor, size)
        elif isinstance(event, yaml.ScalarEvent):
            anchors[anchor] = size = _Size(characters=len(event.value))
            if event.style and event.value:  # jsonargparse parses such text again
                with suppress(yaml.YAMLError):
                    check_yaml(event.value, source, levels_above + len(opened))
        elif isinstance(event, yaml.CollectionEndEvent):
            size, anchor = opened.pop()
            anchors[anchor] = size = _Size(size.values, size.characters, size.levels + 1)
        else:
            continue
        if not isinstance(event, yaml.CollectionStartEvent):
            _add(opened[-1][0], size)
        if not isinstance(event, yaml.CollectionEndEvent):
            _add(total, size)
        if levels_above + len(opened) - 1 + size.levels > MOST_LEVELS:
            raise TooLarge(f"{source} is nested deeper than the limit of {MOST_LEVELS} levels.")
        if total.values > MOST_VALUES or total.characters > MOST_BYTES:
            raise TooLarge(
                f"{source} is past the limit of {MOST_VALUES:,} values or {MOST_BYTES:,} "
                "characters, with its aliases written out."
            )


def _add(whole: _Size, part: _Size) -> None:
    whole.values += part.values
    whole.characters += part.characters
    whole.levels = max(whole.levels, part.levels)
