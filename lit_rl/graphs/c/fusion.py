"""Merging loops, so that values pass from one operation to the next in registers."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from lit_rl.graphs.c.steps import Check, Loop, Step
from lit_rl.graphs.graph import View

Kernel = list[Step]
"""Loops over one shape that run as one, or a single step of another kind."""


def needed(steps: Sequence[Step], kept: Collection[int]) -> list[Step]:
    """Without the steps that lead to none of the ``kept`` buffers."""
    live, found = set(kept), []
    for step in reversed(steps):
        if step.target.buffer in live or isinstance(step, Check):
            live.update(view.buffer for view in step.operands)
            found.append(step)
    return found[::-1]


def fused(steps: Sequence[Step]) -> list[Kernel]:
    """From the last step to the first, each joins the first kernel that must not come before it.

    Failing that, it joins an earlier one that reads the same elements, or starts a kernel.
    """
    kernels: list[Kernel] = []  # the last to run comes first
    touched: dict[int, int] = defaultdict(lambda: -1)
    written: dict[int, int] = defaultdict(lambda: -1)
    read: dict[View, int] = {}
    for step in reversed(steps):
        limit = max([touched[step.target.buffer], *(written[one.buffer] for one in step.operands)])
        choices = [limit, *(read.get(view, -1) for view in step.operands if any(view.strides))]
        place = next(
            (at for at in choices if at >= max(limit, 0) and _may_join(step, kernels[at])), None
        )
        if place is None:
            place = len(kernels)
            kernels.append([])
        kernels[place].insert(0, step)
        written[step.target.buffer] = place
        for view in (step.target, *step.operands):
            touched[view.buffer] = max(touched[view.buffer], place)
            read[view] = place
    return kernels[::-1]


def _may_join(step: Step, kernel: Kernel) -> bool:
    """Whether each pass of the merged loop would need only what that pass has made."""
    loops = [one for one in (step, *kernel) if isinstance(one, Loop)]
    if len(loops) <= len(kernel) or step.target.shape != kernel[0].target.shape:
        return False
    first, *others = loops
    return not any(_disturbs(first, one) or _disturbs(one, first) for one in others)


def _disturbs(writer: Loop, other: Loop) -> bool:
    shared = [one for one in (other.target, *other.operands) if one.buffer == writer.target.buffer]
    return any(writer.fold or view != writer.target for view in shared)
