"""What a traced update must not depend on: a graph would keep it as it was, without a word."""

import operator
import pickle
import random
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NoReturn

import numpy as np
from torch import Tensor, nn

from lit_rl.networks.hooks import GLOBAL_HOOKS, hooks_of

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
PLAIN = int | float | np.number | str
_hooks_of = operator.attrgetter("_backward_hooks")


class Attributes:
    """The numbers and tensors that a model and its modules hold now."""

    def __init__(self, model: nn.Module) -> None:
        self.entries: list[tuple[dict[str, Any], str, Any]] = [
            (holder, name, value)
            for module in model.modules()
            for holder in (vars(module), module._buffers)
            for name, value in holder.items()
            if isinstance(value, int | float | np.number | Tensor) and name != "training"
        ]

    def reassigned(self) -> str | None:
        for holder, name, value in self.entries:
            now = holder.get(name)
            if now is not value and (isinstance(value, Tensor) or now != value):
                return name
        return None

    def restore(self) -> None:
        for holder, name, value in self.entries:
            holder[name] = value


class Frozen:
    """All that a graph takes for granted: settings, modules, and where each tensor lies.

    It is checked at every step, so the usual answer is found without a loop in Python.
    """

    def __init__(self, model: nn.Module, unread: Collection[str] = ()) -> None:
        modules, skipped = list(model.modules()), {*unread, "training"}
        entries = [
            (holder, name, value)
            for module in modules
            for holder in (vars(module), module._buffers, module._parameters, module._modules)
            for name, value in holder.items()
            if name not in (skipped if module is model else {"training"})
            and (name[0] != "_" or isinstance(value, int | float | np.number | Tensor))
        ]
        self._holders, self._names, self._values = map(list, zip(*entries, strict=True))
        self._tensors = dict([*model.named_parameters(), *model.named_buffers()])
        self._addresses = self._find_addresses()
        self._weights = [weight for weight in model.parameters() if weight.requires_grad]
        self._hooks = [*GLOBAL_HOOKS, *(table for one in modules for table in hooks_of(one))]

    def _find_addresses(self) -> list[int]:
        return list(map(Tensor.data_ptr, self._tensors.values()))

    def changed(self) -> str | None:
        if (addresses := self._find_addresses()) != self._addresses:
            pairs = zip(self._tensors, addresses, self._addresses, strict=True)
            return next(f"{name}.data" for name, now, before in pairs if now != before)
        now = list(map(dict.get, self._holders, self._names))
        if all(map(operator.is_, now, self._values)):
            return None
        for name, value, before in zip(self._names, now, self._values, strict=True):
            is_plain = all(isinstance(one, PLAIN) for one in (value, before))
            if value is not before and not (is_plain and value == before):
                return str(name)
        self._values = now
        return None

    def has_hooks(self) -> bool:
        return any(self._hooks) or any(map(_hooks_of, self._weights))


class _Unreadable:
    def __init__(self, name: str) -> None:
        self._name = name.lstrip("_")

    def __getattr__(self, name: str) -> NoReturn:
        raise RuntimeError(f"it reads {self._name}.{name}")


def _refuse_hook(name: str, *_: Any) -> NoReturn:
    raise RuntimeError(f"{name} has a hook")


@contextmanager
def _no_hooks_called(model: nn.Module) -> Iterator[None]:
    """Raises just before a hook would run, so that none sees a tracer's values."""
    if any(GLOBAL_HOOKS):
        _refuse_hook("every module")
    with ExitStack() as stack:
        for name, module in model.named_modules():
            if any(hooks_of(module)):
                refuse = partial(_refuse_hook, name or "the model")
                stack.enter_context(module.register_forward_pre_hook(refuse, prepend=True))
        yield


@contextmanager
def tensors_only(model: nn.Module, unreadable: Sequence[str] = ()) -> Iterator[None]:
    """Raises if the code inside does what a replay of its tensor operations would leave out.

    That is: call a hook, assign an attribute, read one of those named, or draw outside torch.
    """
    attributes, generators = Attributes(model), _other_generators(model)
    hidden = {name: vars(model)[name] for name in unreadable}
    vars(model).update({name: _Unreadable(name) for name in unreadable})
    try:
        with _no_hooks_called(model):
            yield
        if name := attributes.reassigned():
            raise RuntimeError(f"it assigns to {name}")
        if _other_generators(model) != generators:
            raise RuntimeError("it draws random numbers from Python or NumPy")
    finally:
        vars(model).update(hidden)
        attributes.restore()


def _other_generators(model: nn.Module) -> Any:
    held = [value for module in model.modules() for value in vars(module).values()]
    own = [pickle.dumps(value) for value in held if isinstance(value, GENERATORS)]
    return random.getstate(), pickle.dumps(np.random.get_state(legacy=False)), own
