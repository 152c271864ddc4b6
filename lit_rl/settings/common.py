"""The arguments of every algorithm, for code that has a run's settings but not its class."""

from collections.abc import Mapping
from typing import Any

from lit_rl.settings.declaration import Code, Role, declared_in, names_in_role, names_where
from lit_rl.settings.learning import AlgorithmSettings

COMMON = declared_in(AlgorithmSettings)
BUDGETS = [*names_in_role(COMMON, Role.BUDGET), "total_updates"]
HELD_OUT = "eval/held_out_log_likelihood"
"""What scores a run that has a log and no environment."""
NAMING_CODE = names_where(COMMON, lambda declared: declared.names)
"""Those that make a process import something."""
NAMING_CLASSES = names_where(
    COMMON, lambda one: one.names not in (None, Code.ENVIRONMENT, Code.RULE)
)
"""Those that hold import paths, or mappings with class_path and init_args."""


def budget_name(arguments: Mapping[str, Any]) -> str:
    """The argument that says how many steps a run has."""
    return "total_updates" if "total_updates" in arguments else "total_steps"
