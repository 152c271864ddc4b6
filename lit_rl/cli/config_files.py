"""Finding and reading configuration files, however an editor saved them."""

import os
import textwrap
from pathlib import Path
from typing import Any

import webencodings
import yaml

from lit_rl.settings.presets import presets
from lit_rl.settings.yaml_text import Loader
from lit_rl.storage.bounded import TooLarge, check_yaml, read_bytes
from lit_rl.support.messages import UserError, did_you_mean, first_line

SUFFIXES = (".yaml", ".yml", ".json")
NULLS = ("null", "Null", "NULL", "~")


def parse_yaml(text: str, source: str) -> Any:
    try:
        check_yaml(text, source)
        return yaml.load(text, Loader)
    except TooLarge:
        raise
    except (yaml.YAMLError, ValueError, AttributeError, LookupError) as error:  # or a misused tag
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or first_line(error)
        raise UserError(f"{source}{where} is not valid YAML: {problem}.{_unseen(text)}") from None


def _unseen(text: str) -> str:
    """A sentence on the first character that looks like a space but is none to YAML."""
    for number, line in enumerate(text.splitlines(), 1):
        for character, name in (("\t", "a tab"), ("\xa0", "a no-break space")):
            if character in line.partition("#")[0]:
                return f" Line {number} has {name}: use plain spaces."
    return ""


def parse_flag(text: str, flag: str) -> Any:
    """A flag's value. jsonargparse parses it again, and for the Trainer reads a file named."""
    try:
        if flag.startswith("trainer") and text.endswith(SUFFIXES) and os.path.isfile(text):
            parse_yaml(_read(Path(text)), text)
        value = parse_yaml(text, f"--{flag}")
    except TooLarge:
        raise
    except UserError:
        return text  # plain text need not be YAML
    if type(value) is int and text.isdecimal():
        return int(text)  # YAML would take 010 for 8
    return text if _is_plain_text(text, value) else value


def is_quoted(text: str) -> bool:
    return len(text) > 1 and text[0] == text[-1] and text[0] in "'\""


def _is_plain_text(text: str, parsed: Any) -> bool:
    """YAML would cut ``a #1`` short, and see a comment in ``#fff`` and a mapping in ``{name}``."""
    if isinstance(parsed, dict) and parsed and all(item is None for item in parsed.values()):
        return not any(null in text for null in NULLS)
    return text not in NULLS if parsed is None else isinstance(parsed, str) and not is_quoted(text)


def read_config(name: str) -> dict[str, Any]:
    """From a file, a preset's name, or YAML given in place."""
    text = name if name.lstrip().startswith("{") else _read(_find(name))
    name = textwrap.shorten(name, 200, placeholder=" ...") if text is name else name
    config = parse_yaml(text, name) or {}
    if "\ufffd" in repr(config):  # harmless in a comment, but here its letters would be a guess
        raise UserError(f"{name} is not UTF-8 text. Save it as UTF-8.")
    if not isinstance(config, dict):
        raise UserError(f"{name} must hold a mapping with keys such as model and trainer.")
    if isinstance(config.get("name"), int | float):  # as it is spelt: 007, 3e-4, 12:30 or no
        config["name"] = yaml.load(text, yaml.BaseLoader).get("name", str(config["name"]))
    return config


def with_its_bases(config: dict[str, Any]) -> list[dict[str, Any]]:
    """The presets that it ``extends``, and then itself: in the order in which they are laid."""
    if (base := config.pop("extends", None)) is None:
        return [config]
    if (name := _short(str(base))) not in (shipped := presets()):
        raise UserError(
            f"extends takes the name of one preset, and there is none called '{base}'."
            f"{did_you_mean(name, shipped)} To build on a file, give --config twice."
        )
    return [*with_its_bases(read_config(str(shipped[name]))), config]


def _short(name: str) -> str:
    return name.removeprefix("configs/").removesuffix(".yaml")


def _find(name: str) -> Path:
    path = Path(name).expanduser()
    if os.path.exists(path) and not path.is_dir():  # Path.exists raises for an overlong name
        return path
    if (short := _short(name)) not in (shipped := presets()):
        raise UserError(
            f"There is no config file or preset '{name}'.{did_you_mean(short, shipped)}"
        )
    return shipped[short]


def _read(path: Path) -> str:
    try:
        return str(webencodings.decode(read_bytes(path), "utf-8")[0])
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
