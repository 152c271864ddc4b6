"""The YAML of settings: ``1e6`` is a number, and text is quoted wherever it could be misread."""

import re
import sys
from typing import Any

import yaml

from lit_rl.settings.stored_forms import to_stored

FLOAT, INT, TEXT, TIMESTAMP = (
    f"tag:yaml.org,2002:{name}" for name in ("float", "int", "str", "timestamp")
)
EXPONENT = re.compile(r"^[-+]?(\d[\d_]*\.?[\d_]*|\.\d+)[eE][-+]?\d+$")


class Loader(yaml.SafeLoader):
    """Unlike YAML 1.1, reads ``1e6`` and ``3e-4`` as numbers, and dates and times as text."""

    def construct_int_or_time(self, node: yaml.ScalarNode) -> int | str:
        return node.value if ":" in node.value else self.construct_yaml_int(node)


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.Node:
        return self.represent_scalar(TEXT, text, style=None if text.isprintable() else '"')


Loader.add_implicit_resolver(FLOAT, EXPONENT, list("-+0123456789."))
Loader.add_constructor(INT, Loader.construct_int_or_time)
Loader.add_constructor(TIMESTAMP, lambda loader, node: node.value)
_Dumper.add_implicit_resolver(FLOAT, EXPONENT, list("-+0123456789."))
_Dumper.add_representer(str, _Dumper.represent_text)


def as_document(config: Any, only_ascii: bool = False) -> str:
    return yaml.dump(config, Dumper=_Dumper, sort_keys=False, allow_unicode=not only_ascii)


def as_flag_text(value: Any) -> str:
    """What to type after a flag to give a setting this value."""
    is_path = isinstance(value, str) and re.fullmatch(r"[A-Za-z_][\w.]*:\w[\w/.-]*", value)
    return str(value) if is_path else as_line(to_stored(value))  # YAML would quote module:Name


def as_line(value: Any) -> str:
    """The value on one line, as it would follow a flag."""
    text: str = yaml.dump(
        [value],
        Dumper=_Dumper,
        default_flow_style=True,
        sort_keys=False,
        allow_unicode=True,
        width=sys.maxsize,
    )
    return text.strip()[1:-1]
