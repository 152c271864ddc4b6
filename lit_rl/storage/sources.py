"""What a module's source says of it, found without importing it or its packages."""

import ast
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path


def split(path: str) -> tuple[str, list[str], ModuleSpec | None] | None:
    """The longest module that a dotted path begins with, the names after it, and its spec.

    The spec is None for a module that is imported already, and all is None if there is no module.
    """
    parts, found = path.replace(":", ".").split("."), None
    locations = None
    for length in range(1, len(parts) + 1):
        name = ".".join(parts[:length])
        if (module := sys.modules.get(name)) is not None:
            spec, locations = None, getattr(module, "__path__", None)
        elif spec := _spec_of(name, locations):
            locations = spec.submodule_search_locations
        else:
            break
        found = name, parts[length:], spec
    return found


def _spec_of(name: str, locations: object) -> ModuleSpec | None:
    if "." not in name:
        return find_spec(name)
    # By its last name: for a whole one, the finder would look for the imported parent.
    own = name.rpartition(".")[2]
    return PathFinder.find_spec(own, list(locations)) if locations else None  # type: ignore[call-overload]


def source_of(spec: ModuleSpec) -> bytes:
    is_python = spec.has_location and str(spec.origin).endswith(".py")
    return Path(str(spec.origin)).read_bytes() if is_python else b""


def definition_of(spec: ModuleSpec, name: str) -> ast.AST | None:
    """The statement that defines a name, or in a package's ``__init__`` passes it on."""
    passes_on = spec.submodule_search_locations is not None
    try:
        tree = ast.parse(source_of(spec))
    except SyntaxError:
        return None
    for node in ast.walk(tree):
        match node:
            case ast.ClassDef() | ast.FunctionDef() if node.name == name:
                return node
            case ast.ImportFrom() if passes_on or name == "parallel_env":
                if {name, "*"} & {alias.asname or alias.name for alias in node.names}:
                    return node
            case ast.Assign(targets=[ast.Name(id=assigned)]) if assigned == name == "parallel_env":
                return node
    return None
