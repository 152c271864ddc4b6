"""A graph's operations as three kinds of step: loops, lookups and matrix products."""

import math
import string
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from lit_rl.graphs.c import formulas
from lit_rl.graphs.graph import CHECK, Call, Graph, Unsupported, View, operator_named, replaced

OUT_OF_RANGE, NOT_FINITE = 1, 2
"""What the C function returns where torch would raise."""
NARROWEST_PRODUCT = 3
"""A matrix with fewer rows or columns would leave most of a product's tile empty."""


@dataclass(frozen=True)
class Step:
    target: View
    operands: tuple[View, ...]


@dataclass(frozen=True)
class Loop(Step):
    """The target is set to a formula of the operands, or with ``fold`` takes in its values.

    All the views have one shape, so a reduction's target has strides of 0.
    """

    formula: str
    fold: str = ""
    """sum, max or min."""


@dataclass(frozen=True)
class Lookup(Step):
    """A C statement that runs for one element after another. ``{0}`` is the target's."""

    statement: str


class Check(Lookup):
    """One that is there for the fault that it may report, and so is always needed."""


class Product(Step):
    """[batch, m, k] times [batch, k, n], in float32."""


class Lowering:
    """``numbers`` gets the graph's scalars, so that its C does not depend on their values."""

    def __init__(self, graph: Graph, has_products: bool) -> None:
        self.has_products, self._first_free = has_products, len(graph.sizes)
        self._numbers: dict[torch.dtype, list[Any]] = defaultdict(list)
        self.steps = [step for call in graph.calls for step in self._steps_of(call)]

    @property
    def numbers(self) -> dict[int, Tensor]:
        """By buffer."""
        kinds = enumerate(self._numbers.items(), self._first_free)
        return {buffer: _tensor_of(values, dtype) for buffer, (dtype, values) in kinds}

    def _number(self, value: float, dtype: torch.dtype) -> View:
        (values := self._numbers[dtype]).append(value)
        buffer = self._first_free + list(self._numbers).index(dtype)
        return View(buffer, dtype, (), (), len(values) - 1)

    def _steps_of(self, call: Call) -> Iterator[Step]:
        name, target = call.name.partition(".")[0], call.results[0] if call.results else None
        schema = operator_named(call.name)._schema.arguments
        defaults = {one.name: one.default_value for one in schema}
        args = defaults | dict(zip(defaults, call.args, strict=False)) | call.kwargs
        replaced([args, call.results], View, _require_known_type)
        if call.name == CHECK:
            yield Check(args["self"], (args["self"],), f"if (!{{0}}) fault = {NOT_FINITE};")
        elif name in formulas.EMPTY or (target and 0 in target.shape):
            return
        elif target is None:
            raise Unsupported(call.name)
        elif name.removesuffix("_") in formulas.FORMULAS:
            changed = {key for key, value in args.items() if value != defaults[key]}
            yield self._elementwise(name.removesuffix("_"), target, args, changed)
        elif name in formulas.REDUCTIONS:
            yield from self._reduction(name, target, args["self"], args.get("dim"))
        elif name in ("mm", "bmm"):
            yield from self._product(*(_with_axes(one, 3) for one in (target, *call.args)))
        elif name in ("gather", "scatter", "scatter_add") and "reduce" not in args:
            yield from _lookups(name, target, args)
        else:
            raise Unsupported(call.name)

    def _elementwise(
        self, name: str, target: View, args: dict[str, Any], changed: set[str]
    ) -> Loop:
        formula, dtype = formulas.FORMULAS[name], target.dtype
        fields = [field for _, field, _, _ in string.Formatter().parse(formula) if field]
        used = {field: args[field] for field in fields if field in args}
        if left_out := changed - used.keys() - formulas.OF_THE_RESULT:
            raise Unsupported(f"{name} with {left_out.pop()}")
        if name in formulas.TESTS:
            dtype = _common_type(*used.values())
        elif name in formulas.ON_FLOATS and not dtype.is_floating_point:
            raise Unsupported(f"{name} on whole numbers")
        elif wider := [v for v in used.values() if getattr(v, "dtype", 0) == torch.float64]:
            dtype = torch.float64 if any(view.shape for view in wider) else dtype  # in place
        operands: list[View] = []
        texts = {"T": formulas.C_TYPES[dtype], "f": "f" * (dtype == torch.float32)}
        for field, value in used.items():
            if field in ("alpha", "beta") and value == 1:
                texts[field] = "1"  # which the compiler leaves out
                continue
            view = value if isinstance(value, View) else self._number(value, dtype)
            is_as_it_is = field in ("condition", "mask") or view.dtype == dtype
            texts[field] = _cast(f"{{{len(operands)}}}", None if is_as_it_is else dtype)
            operands.append(_broadcast(view, target.shape))
        return _loop(target, operands, formula.format(**texts))

    def _reduction(self, name: str, target: View, source: View, dim: Any) -> Iterator[Loop]:
        rank, fold = len(source.shape), formulas.REDUCTIONS[name]
        axes = [dim] if isinstance(dim, int) else dim or range(rank)
        folded = {axis % max(rank, 1) for axis in axes}
        kept = [stride for axis, stride in enumerate(target.strides) if target.shape[axis] != 1]
        strides = [
            0 if axis in folded or n == 1 else kept.pop(0) for axis, n in enumerate(source.shape)
        ]
        start = self._number(_neutral(fold, target.dtype), target.dtype)
        yield _loop(target, [_broadcast(start, target.shape)], "{0}")
        if 0 not in source.shape:
            wide = replace(target, shape=source.shape, strides=tuple(strides))
            yield _loop(wide, [source], "{0}", fold, order=source.strides)

    def _product(self, target: View, a: View, b: View) -> Iterator[Step]:
        (batch, m, k), n = a.shape, b.shape[-1]
        is_narrow = min(m, n, k + 1) < NARROWEST_PRODUCT
        if self.has_products and target.dtype == torch.float32 and not is_narrow:
            yield Product(target, (a, b))
            return
        shape, (of_b, of_k, of_n) = (batch, m, n, k), b.strides
        wide = replace(target, shape=shape, strides=(*target.strides, 0))
        left = replace(a, shape=shape, strides=(*a.strides[:2], 0, a.strides[2]))
        right = replace(b, shape=shape, strides=(of_b, 0, of_n, of_k))
        if k != 1:
            yield _loop(target, [], "0")
        if k:
            yield _loop(wide, [left, right], "{0} * {1}", "sum" * (k > 1))


def _lookups(name: str, target: View, args: dict[str, Any]) -> Iterator[Step]:
    index, table = args["index"], args["self"] if name == "gather" else target
    if not table.shape or len(index.shape) != len(table.shape):
        raise Unsupported(f"{name} on a scalar")
    dim = args["dim"] % len(table.shape)
    strides = tuple(0 if axis == dim else one for axis, one in enumerate(table.strides))
    first = replace(table, shape=index.shape, strides=strides)
    place = f"[{{1}} * {table.strides[dim]}]"
    guard = f"if ({{1}} < 0 || {{1}} >= {table.shape[dim]}) fault = {OUT_OF_RANGE}; else"
    if name == "gather":
        yield Lookup(target, (index, first), f"{guard} {{0}} = (&{{2}}){place};")
        return
    yield _loop(target, [args["self"]], "{0}")
    sign = "=" if name == "scatter" else "|=" if target.dtype == torch.bool else "+="
    if 0 not in index.shape:
        values = replace(args["src"], shape=index.shape)
        yield Lookup(first, (index, values), f"{guard} (&{{0}}){place} {sign} {{2}};")


def _loop(
    target: View, operands: Sequence[View], formula: str, fold: str = "", order: Any = None
) -> Loop:
    """With its axes in the order of their strides, so that loops over like memory look alike."""
    axes = [axis for axis, size in enumerate(target.shape) if size > 1]
    if order or not fold:
        axes.sort(key=lambda axis: -(order or target.strides)[axis])
    shape = tuple(target.shape[axis] for axis in axes)
    target, *rest = (
        replace(view, shape=shape, strides=tuple(view.strides[axis] for axis in axes))
        for view in (target, *operands)
    )
    return Loop(target, tuple(rest), _cast(f"({formula})", target.dtype), fold)


def _cast(text: str, dtype: torch.dtype | None) -> str:
    if dtype is None:
        return text
    return f"({text} != 0)" if dtype == torch.bool else f"(({formulas.C_TYPES[dtype]}){text})"


def _with_axes(view: View, rank: int) -> View:
    missing = rank - len(view.shape)
    return replace(view, shape=(1,) * missing + view.shape, strides=(0,) * missing + view.strides)


def _broadcast(view: View, shape: tuple[int, ...]) -> View:
    view = _with_axes(view, len(shape))
    pairs = zip(view.shape, view.strides, strict=True)
    return replace(view, shape=shape, strides=tuple(stride * (n > 1) for n, stride in pairs))


def _common_type(first: Any, second: Any = False) -> torch.dtype:
    def stand_in(view: View) -> Tensor:
        return torch.empty((0,) * bool(view.shape), dtype=view.dtype)

    return torch.result_type(*replaced([first, second], View, stand_in))


def _neutral(fold: str, dtype: torch.dtype) -> float:
    """What a reduction starts from."""
    if fold == "sum" or dtype == torch.bool:
        return fold == "min"
    if dtype.is_floating_point:
        return math.inf if fold == "min" else -math.inf
    return torch.iinfo(dtype).max if fold == "min" else torch.iinfo(dtype).min


def _tensor_of(values: list[Any], dtype: torch.dtype) -> Tensor:
    """Cast as torch casts an operation's scalar: what does not fit wraps round or is infinite."""
    if dtype.is_floating_point or dtype == torch.bool:
        return torch.tensor(values, dtype=torch.float64).to(dtype)
    return torch.tensor([int(value) for value in values]).to(dtype)


def _require_known_type(view: View) -> None:
    if view.dtype not in formulas.C_TYPES:
        raise Unsupported(str(view.dtype))
