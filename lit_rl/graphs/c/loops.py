"""The C of one kernel: nested loops, of which the compiler can vectorise the innermost."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import torch

from lit_rl.graphs.c.formulas import C_TYPES
from lit_rl.graphs.c.steps import Lookup, Loop
from lit_rl.graphs.graph import View

TYPICAL_LANES = 8
COST_OF_FOLDING_LANES = 10
TAKE_IN = {"sum": "{0} + {1}", "max": "LARGER({0}, {1})", "min": "SMALLER({0}, {1})"}


@dataclass
class Axis:
    size: int
    strides: dict[View, int]


class Nest:
    """Loops over some views of one shape. ``pointer`` gives a view's array and first index."""

    def __init__(self, views: Sequence[View], pointer: Callable[[View], tuple[str, int]]) -> None:
        self.pointer = pointer
        self.axes: list[Axis] = []
        for axis, size in enumerate(views[0].shape):
            strides = {view: view.strides[axis] for view in views}
            if self.axes and all(self.axes[-1].strides[v] == size * strides[v] for v in views):
                size *= self.axes.pop().size
            self.axes += [Axis(size, strides)] * (size > 1)

    def element(self, view: View) -> str:
        name, offset = self.pointer(view)
        strides = enumerate(axis.strides[view] for axis in self.axes)
        terms = [f"i{depth} * {stride}" for depth, stride in strides if stride]
        return f"{name}[{' + '.join([*terms, str(offset)])}]"

    def around(self, body: list[str], first: int = 0, stop: int | None = None) -> list[str]:
        for depth, axis in reversed(list(enumerate(self.axes))[first:stop]):
            head = f"for (long i{depth} = 0; i{depth} < {axis.size}; i{depth}++) {{"
            body = [head, *(f"  {line}" for line in body), "}"]
        return body


def lookup_code(step: Lookup, pointer: Callable[[View], tuple[str, int]]) -> list[str]:
    nest = Nest(views := [step.target, *step.operands], pointer)
    return nest.around([step.statement.format(*map(nest.element, views))])


def loop_code(
    loops: Sequence[Loop],
    pointer: Callable[[View], tuple[str, int]],
    stored: Collection[int],
    is_vectorised: bool,
) -> list[str]:
    """Only the buffers that are ``stored`` are in memory. The others' values are variables."""
    views = [view for loop in loops for view in (loop.target, *loop.operands)]
    nest = Nest([view for view in views if view.buffer in stored] or views, pointer)
    innermost = min(reversed(nest.axes), key=lambda axis: _cost(axis, loops), default=None)
    nest.axes.sort(key=lambda axis: axis is innermost)
    body: list[str] = []
    before: list[str] = []
    after: list[str] = []
    clauses: list[str] = []
    values: dict[View, str] = {}

    def variable(view: View, text: str) -> str:
        name = f"v{len(body)}"
        body.append(f"{_type_of_variable(view)} {name} = {text};")
        return name

    for loop in loops:
        for view in (one for one in loop.operands if one not in values):
            values[view] = variable(view, nest.element(view))
        target = loop.target
        value = variable(target, loop.formula.format(*(values[one] for one in loop.operands)))
        if not loop.fold:
            values[target] = value
            continue
        total = nest.element(target)
        if not nest.axes or nest.axes[-1].strides[target]:
            body.append(f"{total} = {_taken_in(loop, total, value)};")
            continue
        # The innermost loop folds, so each lane keeps a part of the result.
        part, is_sum = f"part{len(before)}", loop.fold == "sum" and target.dtype != torch.bool
        before.append(f"{_type_of_variable(target)} {part} = {0 if is_sum else total};")
        sign = "<" if loop.fold == "min" else ">"
        clauses.append(f"reduction({'+' if is_sum else 'min' if sign == '<' else 'max'}: {part})")
        body.append(
            f"{part} += {value};"
            if is_sum
            else f"{part} = {value} {sign} {part} ? {value} : {part};"
        )
        if target.dtype.is_floating_point and not is_sum:  # a comparison passes over a NaN
            before.append(f"int nan_{part} = 0;")
            clauses.append(f"reduction(|: nan_{part})")
            body.append(f"nan_{part} |= {value} != {value};")
            after.append(f"if (nan_{part}) {part} = NAN;")
        after.append(f"{total} = {_taken_in(loop, total, part)};")
    results = dict.fromkeys(loop.target for loop in loops if not loop.fold)
    body += [f"{nest.element(one)} = {values[one]};" for one in results if one.buffer in stored]
    pragma = [" ".join(["#pragma omp simd", *clauses])] * (is_vectorised and bool(nest.axes))
    return nest.around([*before, *pragma, *nest.around(body, -1), *after], 0, -1)


def _taken_in(loop: Loop, total: str, value: str) -> str:
    is_any = loop.fold == "sum" and loop.target.dtype == torch.bool
    return TAKE_IN["max" if is_any else loop.fold].format(total, value)


def _type_of_variable(view: View) -> str:
    """A byte would have the compiler take four times as many elements at once."""
    return "int" if view.dtype == torch.bool else C_TYPES[view.dtype]


def _cost(axis: Axis, loops: Sequence[Loop]) -> float:
    """About how long an element takes if this axis is the innermost."""
    lanes = TYPICAL_LANES if axis.size >= TYPICAL_LANES else 1
    scattered = sum(stride > 1 for stride in axis.strides.values())
    folds = sum(not axis.strides[loop.target] for loop in loops if loop.fold)
    work = len(axis.strides) + len(loops)
    return work / lanes + scattered + (1 + COST_OF_FOLDING_LANES * folds) / axis.size
