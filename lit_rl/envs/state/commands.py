"""``call``, ``get_attr`` and ``set_attr`` on running environments, kept for a resume to repeat."""

import copy
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from gymnasium import Wrapper
from gymnasium.vector import SyncVectorEnv, VectorEnv

from lit_rl.envs.state.attributes import capture_attributes, is_same
from lit_rl.envs.state.layers import INNER, LIBRARIES, Layers
from lit_rl.storage.plain_state import pack
from lit_rl.support.messages import UserError, did_you_mean, say

MOST_KEPT = 10_000
MOST_COMPARED = 2_000
"""The cost of an attribute beyond which we do not look whether a call changed it."""
OURS_TO_CALL = ("step", "close")


class Command(NamedTuple):
    verb: str
    """Either call or set."""
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def is_reset(self) -> bool:
        return self.verb == "call" and self.name == "reset"

    def with_seed(self, seed: int) -> "Command":
        """This reset, with a seed if it has none."""
        if self.args or self.kwargs.get("seed") is not None:
            return self
        return self._replace(kwargs={**self.kwargs, "seed": seed})


class Answer(NamedTuple):
    result: Any
    has_changed: bool = False
    """Whether the environment may be other than it was."""
    has_reset: bool = False


class Missing(NamedTuple):
    """An answer and not an error, so that a worker lives on."""

    message: str


def carry_out(layers: Layers, command: Command) -> Answer:
    verb, name, args, kwargs = command
    owner = layers.owner_of(name)
    if verb == "set":
        if owner is None:
            say(f"set_attr: the environment had no '{name}', and now has.{_hint(layers, name)}")
        setattr(layers.all[-1] if owner is None else owner, name, copy.deepcopy(args[0]))
        return Answer(None, has_changed=True)
    if owner is None:
        return Answer(Missing(f"The environment has no attribute '{name}'.{_hint(layers, name)}"))
    if not callable(found := getattr(owner, name)):
        return Answer(found)
    before = _attributes_of(owner)
    with _noting_resets(layers) as resets:
        result = found(*args, **kwargs)
    has_reset = command.is_reset or bool(resets)
    has_changed = has_reset or result is None or not is_same(before, _attributes_of(owner))
    return Answer(result, has_changed, has_reset)


def _attributes_of(owner: Any) -> dict[str, Any]:
    return capture_attributes(owner, INNER, most_cost=MOST_COMPARED).attributes


@contextmanager
def _noting_resets(layers: Layers) -> Iterator[list[None]]:
    """Gives a list that gains an item whenever the environment, or one of a vector's, is reset."""
    resets: list[None] = []
    inner = layers.all[-1]
    members = [member.unwrapped for member in inner.envs] if type(inner) is SyncVectorEnv else []
    envs: list[Any] = [
        env for env in (inner, *members) if "reset" not in getattr(env, "__dict__", ["reset"])
    ]
    for env in envs:
        env.reset = partial(_note_and_call, resets, env.reset)
    try:
        yield resets
    finally:
        for env in envs:
            del env.reset


def _note_and_call(calls: list[None], function: Any, /, *args: Any, **kwargs: Any) -> Any:
    calls.append(None)
    return function(*args, **kwargs)


def is_repeatable(layers: Layers, command: Command) -> bool:
    """A stored command may be a stranger's, so it reaches only what a user's class offers."""
    verb, name, args, _ = command
    owner = layers.owner_of(name)
    if isinstance(owner, VectorEnv) and name in ("call", "set_attr"):
        return not str(args[0]).startswith("_") and not hasattr(Wrapper, args[0])
    if verb == "set":
        is_librarys = type(owner).__module__.startswith(LIBRARIES)
        return not name.startswith("__") and not (is_librarys and isinstance(args[0], str))
    method = getattr(type(owner), name, None)
    is_general = name in ("get_wrapper_attr", "set_wrapper_attr") or name.startswith("__")
    return inspect.isfunction(method) and not is_general


def require_repeatable(layers: Layers, command: Command) -> Command:
    if not is_repeatable(layers, command):
        raise UserError(
            f"The checkpoint would repeat a {command.verb} of '{command.name}', which is no "
            "method or setting of this environment. Start from it with init_from instead."
        )
    return command


def _hint(layers: Layers, name: str) -> str:
    return did_you_mean(name, (known for layer in layers.all for known in dir(layer)))


def _name_set_by(command: Command) -> str | None:
    """A vector environment's attributes are set by a call."""
    if command.verb == "set":
        return command.name
    return str(command.args[0]) if command.name == "set_attr" and command.args else None


class Journal:
    """The commands that changed an environment, each with the time that it came at.

    A time counts the environment's steps. Commands from before ``tape_time`` are repeated all at
    once, so only their order matters.
    """

    def __init__(self, entries: Iterable[Sequence[Any]] = ()) -> None:
        self.entries = [(time, Command(*command)) for time, command in entries]
        self.tape_time = 0
        self._tidy_length, self._has_warned = len(self.entries), False

    def carry_out(self, layers: Layers, command: Command) -> Answer:
        """For an environment that keeps no tape."""
        if (answer := carry_out(layers, command)).has_changed:
            self.add(layers, command, -1)
        return answer

    def add(self, layers: Layers, command: Command, time: int) -> None:
        try:
            pack(tuple(command))
            if not is_repeatable(layers, command):
                raise TypeError
        except (UserError, TypeError):
            return self._warn(
                f"{command.name}: it repeats only the environment's methods, on plain data"
            )
        self.entries.append((time, copy.deepcopy(command)))
        if len(self.entries) > 2 * self._tidy_length:  # so that tidying costs each command alike
            self.entries = self._tidied(self.tape_time)
            self._tidy_length = len(self.entries)

    def _tidied(self, tape_time: float) -> list[tuple[int, Command]]:
        """Of earlier values that were set in turn, with no call between, the last is enough."""
        kept: list[tuple[int, Command]] = []
        overwritten: set[str] = set()
        for time, command in reversed(self.entries):
            if time >= tape_time:
                continue
            if (name := _name_set_by(command)) not in overwritten:
                kept.append((-1, command))
            overwritten = overwritten | {name} if name else set()
        if len(kept) > MOST_KEPT:
            self._warn(f"more than the last {MOST_KEPT:,} calls")
        return kept[:MOST_KEPT][::-1] + [entry for entry in self.entries if entry[0] >= tape_time]

    def repeat(self, layers: Layers) -> None:
        for _, command in self.entries:
            carry_out(layers, require_repeatable(layers, command))

    def by_time(self) -> dict[int, list[Command]]:
        commands: dict[int, list[Command]] = {}
        for time, command in self.entries:
            commands.setdefault(time, []).append(command)
        return commands

    def to_data(self, tape_time: int = 0) -> list[Any]:
        """With times from the start of a tape, and -1 for before it."""
        entries = self._tidied(tape_time)
        return [[max(time - tape_time, -1), tuple(command)] for time, command in entries]

    def values_set(self) -> dict[str, Any]:
        """The latest value of each attribute that was set."""
        return {name: one.args[-1] for _, one in self.entries if (name := _name_set_by(one))}

    def _warn(self, what: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            say(
                f"A resume cannot repeat {what}. To keep what it changes, give the environment "
                "state_dict and load_state_dict."
            )


class Controls:
    """Running environments, to be reached as those of a Gymnasium vector environment are."""

    def __init__(self, num_envs: int, send: Callable[[list[Command]], Sequence[Any]]) -> None:
        self.num_envs, self._send = num_envs, send

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Each environment's result of this method, or its value of this attribute."""
        if name in OURS_TO_CALL:
            raise UserError(f"call('{name}') would go behind the run's back. Leave that to it.")
        results = tuple(self._send([Command("call", name, args, kwargs)] * self.num_envs))
        for result in results:
            if isinstance(result, Missing):
                raise AttributeError(result.message)
        return results

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, value: Any) -> None:
        """A list or tuple holds a value for each environment."""
        values = value if isinstance(value, list | tuple) else [value] * self.num_envs
        if len(values) != self.num_envs:
            raise UserError(
                f"set_attr takes a list as one value for each environment, but got {len(values)} "
                f"for {self.num_envs}. To give all the same list, pass [value] * {self.num_envs}."
            )
        self._send([Command("set", name, (one,), {}) for one in values])
