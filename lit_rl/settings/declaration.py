"""How an argument is declared. Its flag, help, checks, limit and effect on a run all follow.

@settings
class MySettings(OffPolicySettings):
    tau: float = setting(0.005, "Share of the way that the target moves.", above=0, at_most=1)
    batch_size: int = inherited(64)
"""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache
from types import UnionType
from typing import (
    Any,
    ClassVar,
    NamedTuple,
    TypeVar,
    Union,
    cast,
    dataclass_transform,
    get_args,
    get_origin,
)

AnySettings = TypeVar("AnySettings", bound="Settings")
REQUIRED = inspect.Parameter.empty


class Role(Enum):
    """What an argument does to a run."""

    TASK = "task"
    """A resume under another value goes on in a new folder, with a new replay."""
    EVALUATION_TASK = "evaluation task"
    """The same, but the replay comes along."""
    BUDGET = "budget"
    """A run with a larger one is the same run, gone further."""
    LEARNING = "learning"
    SCORING = "scoring"
    """It changes the score and not the weights."""
    WATCHING = "watching"
    """It changes neither, so a report pools runs that differ in it."""
    SPEED = "speed"
    """The same, up to rounding."""


class Code(Enum):
    """What an argument names. A checkpoint's value is checked by that kind's trust rule."""

    ENVIRONMENT = "environment"
    WRAPPERS = "wrappers"
    ENCODER = "encoder"
    OPTIMIZER = "optimizer"
    SCHEDULER = "scheduler"
    RULE = "rule"


class Between(NamedTuple):
    """A range of numbers, ends included."""

    low: Any
    high: Any


@dataclass(frozen=True)
class Setting:
    """All that is known of one argument."""

    default: Any
    help: str = ""
    annotation: Any = Any
    role: Role = Role.LEARNING
    at_least: float | None = None
    """By default 1 for a whole number, and 0 for any other."""
    above: float | None = None
    at_most: float | None = None
    """For a whole number, far past any real use: more would only hang a run."""
    names: Code | None = None
    is_passed_on: bool = False
    """It is another's data, whose tuples, arrays and paths are stored as they were given."""
    is_size: bool = False
    """An update's memory grows with it, so a refusal names it."""
    restarts_best: bool = False
    """Scores under another value do not compare, so the best one starts anew."""
    initializes: str | None = None
    """The weight whose first value it gives."""
    binds_weights: bool = False
    """Weights that were learned under one value mean nothing under another."""
    is_skipped_by_init_from: bool = False
    """It shapes a schedule that a run with ``init_from`` starts at the end of."""
    is_outside_update: bool = False
    """Though it changes learning, no update reads it, so a compiled one outlasts a new value."""
    search: Between | tuple[Any, ...] | None = None
    """Where ``tune`` looks for a better value: a range, or some choices."""
    may_be_data: bool = False
    """In Python it may hold a table itself, which is never stored."""
    is_users: bool = False
    """A subclass declares it in its own ``__init__``."""

    @property
    def kinds(self) -> tuple[Any, ...]:
        """The members of its type, if that is a union."""
        is_union = get_origin(self.annotation) in (Union, UnionType)
        return get_args(self.annotation) if is_union else (self.annotation,)

    @property
    def is_plain(self) -> bool:
        """Whether it holds only numbers, flags or text of our own."""
        return not (self.names or self.extension or self.is_passed_on)

    @property
    def extension(self) -> Any:
        """The class of an extension's settings, such as ERE in ``bool | ERE``; else None."""
        return next((kind for kind in self.kinds if dataclasses.is_dataclass(kind)), None)


def setting(default: Any, help: str, **facts: Any) -> Any:
    """Declare an argument. ``facts`` are the other fields of ``Setting``."""
    return dataclasses.field(default=default, metadata={Setting: Setting(default, help, **facts)})


def inherited(default: Any, **facts: Any) -> Any:
    """Give a base's argument another default, and perhaps other ``facts``."""
    return dataclasses.field(default=default, metadata={inherited: facts})


def dropped() -> Any:
    """Take a base's argument away. Code that reads it gets the base's default."""
    return dataclasses.field(init=False, repr=False, compare=False, metadata={dropped: True})


class Settings:
    """Checks its values when it is made, and holds them in their clean forms."""

    def __post_init__(self) -> None:
        from lit_rl.settings.checks import checked  # --help does without pydantic

        for name, declared in declared_in(cast(type, type(self))).items():
            value = checked(name, getattr(self, name), declared)
            object.__setattr__(self, name, value)
        self.check()

    def check(self) -> None:
        """Refuse values that are each in range, but make no sense together."""


@dataclass_transform(kw_only_default=True, frozen_default=True)
def settings(cls: type[AnySettings]) -> type[AnySettings]:
    """Make a class of declarations a frozen dataclass that takes them by keyword."""
    return dataclass(frozen=True, kw_only=True)(cls)


@cache
def declared_in(cls: type) -> dict[str, Setting]:
    """The arguments of a dataclass, its own first and then those of its bases."""
    above: dict[str, Setting] = {}
    for base in filter(dataclasses.is_dataclass, cls.__bases__):
        above |= {name: one for name, one in declared_in(base).items() if name not in above}
    own = {}
    for name, annotation in inspect.get_annotations(cls).items():
        field = cls.__dataclass_fields__[name]  # type: ignore[attr-defined]
        if dropped in field.metadata:
            del above[name]
            continue
        if inherited in field.metadata:
            declared = replace(above[name], default=field.default, **field.metadata[inherited])
        else:
            declared = field.metadata.get(Setting, Setting(field.default))
        if get_origin(annotation) is not ClassVar:
            own[name] = replace(declared, annotation=annotation)
    return own | {name: one for name, one in above.items() if name not in own}


def names_where(arguments: Mapping[str, Setting], test: Callable[[Setting], Any]) -> list[str]:
    return [name for name, declared in arguments.items() if test(declared)]


def names_in_role(arguments: Mapping[str, Setting], *roles: Role) -> list[str]:
    return names_where(arguments, lambda declared: declared.role in roles)


def turned_on(extension: bool | str | AnySettings | None) -> AnySettings | None:
    """An extension's checked value: its settings, or None if it is off."""
    return extension if isinstance(extension, Settings) else None
