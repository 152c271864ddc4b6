"""Flags such as ``--model.optimizer.init_args.weight_decay``, gathered into one mapping.

jsonargparse does this only for an argument that is typed as a class. Ours are plain data, so that
a checkpoint can hold them.
"""

from dataclasses import dataclass, field
from typing import Any

from lit_rl.support.messages import UserError

DEFAULT_CLASSES = {"optimizer": "Adam"}


@dataclass
class Recipe:
    """Single settings outlast a later choice of class, so that a grid can vary the class alone."""

    name: str
    whole: Any = None
    settings: dict[str, Any] = field(default_factory=dict)

    def set(self, key: str, value: Any) -> None:
        """``key`` is what follows the argument's name in the flag."""
        if key == "class_path":
            self.whole = {**self._as_mapping(), key: value}
        elif key == "init_args":
            self.whole, self.settings = {**self._as_mapping(), key: value}, {}
        elif key:
            self.settings[key.removeprefix("init_args.")] = value
        else:
            self.whole = value
            for name in list(self.settings) if value is None else self._arguments():
                self.settings.pop(name, None)

    def value(self) -> Any:
        if not self.settings and not isinstance(self.whole, dict):
            return self.whole
        recipe = {"class_path": DEFAULT_CLASSES.get(self.name), **self._as_mapping()}
        if recipe["class_path"] is None:
            raise UserError(f"{self.name} has settings but no class. Add --model.{self.name} NAME.")
        return recipe | ({"init_args": self._arguments() | self.settings} if self.settings else {})

    def _as_mapping(self) -> dict[str, Any]:
        if isinstance(self.whole, dict | None):
            return self.whole or {}
        return {"class_path": self.whole}

    def _arguments(self) -> dict[str, Any]:
        arguments = self._as_mapping().get("init_args") or {}
        if not isinstance(arguments, dict):
            raise UserError(f"{self.name}.init_args must be a mapping, not {arguments!r}.")
        return arguments
