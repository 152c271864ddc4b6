"""Operations that C has no step for, written in those that it has. They run while tracing."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from lit_rl.graphs.c.formulas import FORMULAS
from lit_rl.optim.adam import adam_in_plain_ops

NO_REDUCTION, MEAN = 0, 1


def rewrite(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The operator's result by other operations, or NotImplemented to leave it as it is."""
    name = operator.overloadpacket.__name__
    if "out" in kwargs and name not in FORMULAS:
        return NotImplemented
    if function := REWRITES.get(operator.__name__) or REWRITES.get(name):
        return function(*args, **kwargs)
    if name.startswith("_foreach_"):
        return _for_each(name.removeprefix("_foreach_"), args, kwargs)
    if name in ("clamp_", "scatter_", "scatter_add_", "nan_to_num_", "pow_"):
        return args[0].copy_(getattr(torch, name[:-1])(*args, **kwargs))
    return NotImplemented


def rewrite_with_convolutions(operator: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The same for an export. Plain loops are too slow to train a convolution."""
    if operator.__name__ != "convolution.default":
        return rewrite(operator, args, kwargs)
    x, weight, bias, stride, padding, dilation, is_transposed, _, groups = args
    if x.dim() != 4 or is_transposed or groups > 1 or max(dilation) > 1:
        return NotImplemented
    x = _pad(x, [padding[-1], padding[-1], padding[0], padding[0]]) if any(padding) else x
    patches = x.unfold(2, weight.shape[2], stride[0]).unfold(3, weight.shape[3], stride[-1])
    sums = (patches[:, None] * weight[:, :, None, None]).sum((2, 5, 6))
    return sums if bias is None else sums + bias[:, None, None]


def _for_each(method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    columns = (one if isinstance(one, list) else [one] * len(args[0]) for one in args)
    results = [getattr(x, method)(*rest, **kwargs) for x, *rest in zip(*columns, strict=True)]
    return None if method.endswith("_") else results


def _literal(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For what depends on no tensor: it is worked out now, and kept as a constant."""

    def made_once(*args: Any, **options: Any) -> Tensor:
        with torch.utils._python_dispatch._disable_current_modes():
            constant = make(*args, **options)
        return constant.clone()

    return made_once


# Products and elements.


def _biased(bias: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Any:
    product = a.mm(b) if a.dim() == 2 else a.bmm(b)
    return product + bias if (beta, alpha) == (1, 1) else NotImplemented


def _clamp(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    x = x if min is None else x.clamp_min(min)
    return x if max is None else x.clamp_max(max)


def _power(x: Tensor, exponent: float) -> Any:
    if not x.is_floating_point() or exponent not in (0.5, 1, 2, 3):
        return NotImplemented
    return x.sqrt() if exponent == 0.5 else math.prod([x] * int(exponent))


def _nan_to_num(x: Tensor, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Tensor:
    largest = torch.finfo(x.dtype).max if x.is_floating_point() else 0
    y = x.masked_fill(x == math.inf, largest if posinf is None else posinf)
    y = y.masked_fill(x == -math.inf, -largest if neginf is None else neginf)
    return y.masked_fill(x.isnan(), nan or 0)


def _elu_backward(grad: Tensor, alpha: float, *scales_and_x: Any) -> Any:
    *plain, x = scales_and_x
    if plain != [1, 1, False]:
        return NotImplemented
    return torch.where(x <= 0, grad * alpha * x.exp(), grad)


def _reduced(losses: Tensor, reduction: int) -> Tensor:
    return (
        losses
        if reduction == NO_REDUCTION
        else losses.mean()
        if reduction == MEAN
        else losses.sum()
    )


def _through_reduction(grad: Tensor, slope: Tensor, reduction: int) -> Tensor:
    return slope * (grad / slope.numel() if reduction == MEAN else grad)


def _huber(x: Tensor, target: Tensor, reduction: int = MEAN, delta: float = 1.0) -> Tensor:
    error = (x - target).abs()
    losses = torch.where(error < delta, 0.5 * error * error, delta * (error - 0.5 * delta))
    return _reduced(losses, reduction)


# Reductions.


def _count(x: Tensor, dim: Sequence[int] | None) -> int:
    return math.prod(x.shape[axis] for axis in dim) if dim and x.dim() else x.numel()


def _mean(x: Tensor, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    return x.sum(dim, keepdim, dtype=dtype) / _count(x, dim)


def _variance(x: Tensor, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Tensor:
    distance, freedom = x - x.mean(dim, True), _count(x, dim)
    freedom -= 1 if correction is None else correction
    return (distance * distance).sum(dim, keepdim) / max(freedom, 0)


def _norm(
    x: Tensor, ord: float = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Any:
    return (x * x).sum(dim, keepdim).sqrt() if ord == 2 and dtype is None else NotImplemented


def _positions(x: Tensor, dim: int) -> Tensor:
    """Each element's index along an axis, to be broadcast."""
    return torch.arange(x.shape[dim]).view(-1, *[1] * (x.dim() - 1 - dim % x.dim()))


def _with_index(extreme: Callable[..., Tensor]) -> Callable[..., Any]:
    """``max`` or ``min`` along an axis. As in torch, the first wins a tie, and a NaN wins."""

    def find(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        x, dim = (x.flatten(), 0) if dim is None or not x.dim() else (x, dim)
        values = extreme(x, dim, True)
        is_it = (x == values) | x.isnan()
        index = torch.where(is_it, _positions(x, dim), x.shape[dim] - 1).amin(dim, keepdim)
        return values.view(index.shape), index

    return find


def _softmax(x: Tensor, dim: int, to_float: bool) -> Tensor:
    powers = (x - x.amax(dim, True)).exp()
    return powers / powers.sum(dim, True)


def _log_softmax(x: Tensor, dim: int, to_float: bool) -> Tensor:
    shifted = x - x.amax(dim, True)
    return shifted - shifted.exp().sum(dim, True).log()


def _layer_norm(x: Tensor, shape: list[int], weight: Any, bias: Any, eps: float) -> Any:
    axes = list(range(-len(shape), 0))
    mean = x.mean(axes, True)
    scale = ((x - mean).square().mean(axes, True) + eps).rsqrt()
    y = (x - mean) * scale  # subtracting twice is quicker than keeping the difference
    y = y if weight is None else y * weight
    return y if bias is None else y + bias, mean, scale


def _layer_norm_backward(grad: Tensor, x: Tensor, shape: list[int], *saved: Any) -> Any:
    mean, scale, weight, _, wanted = saved
    axes, standard = list(range(-len(shape), 0)), (x - mean) * scale
    own = grad if weight is None else grad * weight
    shift, tilt = own.mean(axes, True), (own * standard).mean(axes, True)
    of_x = (own - shift - (x - mean) * (scale * tilt)) * scale
    of_weight, of_bias = (one.reshape(-1, *shape).sum(0) for one in (grad * standard, grad))
    pairs = zip((of_x, of_weight, of_bias), wanted, strict=True)
    return tuple(gradient if is_wanted else None for gradient, is_wanted in pairs)


# Moving elements about.


def _cat(parts: list[Tensor], dim: int = 0) -> Tensor:
    dtype = parts[0].dtype
    for part in parts:
        dtype = torch.promote_types(dtype, part.dtype)
    parts = [part for part in parts if part.shape != (0,)] or parts[:1]
    shape, widths = list(parts[0].shape), [part.shape[dim] for part in parts]
    shape[dim] = sum(widths)
    whole = torch.empty(shape, dtype=dtype)
    for room, part in zip(whole.split(widths, dim), parts, strict=True):
        room.copy_(part)
    return whole


def _pad(x: Tensor, widths: list[int], value: float = 0) -> Tensor:
    for axis, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True), 1):
        start, stop = max(-before, 0), x.shape[-axis] + min(after, 0)  # a negative width cuts
        ends = [[*x.shape] for _ in "12"]
        ends[0][-axis], ends[1][-axis] = max(before, 0), max(after, 0)
        first, last = (x.new_full(shape, value) for shape in ends)
        x = torch.cat([first, x.narrow(-axis, start, stop - start), last], -axis)
    return x


def _zeros_around(take: Any) -> Callable[..., Tensor]:
    """The gradient of a view."""

    def backward(grad: Tensor, shape: list[int], *place: int) -> Tensor:
        take(whole := grad.new_zeros(shape), *place).copy_(grad)
        return whole

    return backward


def _spread(index: Tensor, shape: Sequence[int], dim: int) -> Tensor:
    """Indices along one axis, as ``gather`` and ``scatter`` take them."""
    shape, after = list(shape), len(shape) - 1 - dim % len(shape)
    shape[dim] = index.numel()
    return index.long().reshape(-1, *[1] * after).expand(shape)


def _index(x: Tensor, indices: list[Tensor | None]) -> Any:
    *before, index = indices
    if any(one is not None for one in before) or index is None or index.dtype != torch.int64:
        return NotImplemented
    dim = len(before)
    rows = x.index_select(dim, torch.where(index < 0, index + x.shape[dim], index).flatten())
    return rows.view(*x.shape[:dim], *index.shape, *x.shape[dim + 1 :])


REWRITES: dict[str, Callable[..., Any]] = {
    **{name: _literal(getattr(torch, name)) for name in ("arange", "eye", "linspace")},
    **dict.fromkeys(("addmm", "baddbmm"), _biased),
    "dot": lambda a, b: (a * b).sum(),
    "mv": lambda a, b: (a * b).sum(-1),
    "clamp.default": _clamp,
    "clamp.Tensor": _clamp,
    "pow.Tensor_Scalar": _power,
    "nan_to_num": _nan_to_num,
    "bitwise_not": lambda x: x.logical_not() if x.dtype == torch.bool else -1 - x,
    "elu_backward": _elu_backward,
    "leaky_relu_backward": lambda grad, x, slope, _: torch.where(x > 0, grad, grad * slope),
    "mse_loss": lambda x, y, reduction=MEAN: _reduced((x - y).square(), reduction),
    "mse_loss_backward": lambda grad, x, y, how: _through_reduction(grad, 2 * (x - y), how),
    "huber_loss": _huber,
    "huber_loss_backward": lambda grad, x, y, how, delta: _through_reduction(
        grad, (x - y).clamp(-delta, delta), how
    ),
    "mean": _mean,
    "var.correction": _variance,
    "std.correction": lambda *args, **options: _variance(*args, **options).sqrt(),
    "linalg_vector_norm": _norm,
    "max.default": torch.amax,
    "min.default": torch.amin,
    "max.dim": _with_index(torch.amax),
    "min.dim": _with_index(torch.amin),
    "argmax": lambda *args: _with_index(torch.amax)(*args)[1],
    "argmin": lambda *args: _with_index(torch.amin)(*args)[1],
    "_softmax": _softmax,
    "_log_softmax": _log_softmax,
    "_softmax_backward_data": lambda grad, y, dim, _: y * (grad - (grad * y).sum(dim, True)),
    "_log_softmax_backward_data": lambda grad, y, dim, _: grad - y.exp() * grad.sum(dim, True),
    "native_layer_norm": _layer_norm,
    "native_layer_norm_backward": _layer_norm_backward,
    "cat": _cat,
    "stack": lambda parts, dim=0: _cat([part.unsqueeze(dim) for part in parts], dim),
    "constant_pad_nd": _pad,
    "select_backward": _zeros_around(torch.ops.aten.select.int),
    "slice_backward": _zeros_around(torch.ops.aten.slice.Tensor),
    "scatter.value": lambda x, dim, index, value: x.scatter(
        dim, index, x.new_full(index.shape, value)
    ),
    "index_select": lambda x, dim, index: x.gather(dim, _spread(index, x.shape, dim)),
    "index_add": lambda x, dim, index, parts, alpha=1: x.scatter_add(
        dim, _spread(index, parts.shape, dim), alpha * parts
    ),
    "index.Tensor": _index,
    "_fused_adam_.tensor_lr": adam_in_plain_ops,
}
"""By an operator's name, with or without its overload's."""
