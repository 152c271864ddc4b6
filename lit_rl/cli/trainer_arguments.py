"""The Trainer's arguments, read from Lightning's source, since importing it takes seconds."""

import ast
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lit_rl.settings.declaration import Setting
from lit_rl.support.docstrings import explanations_in


@cache
def trainer_arguments() -> dict[str, Setting]:
    spec: Any = find_spec("lightning")  # that of a submodule would import the package
    source = Path(spec.origin).parent / "pytorch" / "trainer" / "trainer.py"
    trainer = _named("Trainer", ast.parse(source.read_bytes()))
    constructor = _named("__init__", trainer)
    texts, given = explanations_in(ast.get_docstring(constructor)), constructor.args
    return {
        one.arg: Setting(_value(default), texts.get(one.arg, ""))
        for one, default in zip(given.kwonlyargs, given.kw_defaults, strict=True)
    }


def _named(name: str, parent: Any) -> Any:
    return next(node for node in parent.body if getattr(node, "name", None) == name)


def _value(node: ast.expr) -> Any:
    with suppress(ValueError):
        return ast.literal_eval(node)
    return ast.unparse(node)
