"""A use of each operation that becomes C, on two matrices and an index of one shape."""

import torch
from torch.nn import functional as F

from lit_rl.networks.activations import FUNCTIONS

UNARY = "exp expm1 log log1p tanh atanh sin cos erf sqrt floor ceil trunc round reciprocal rsqrt"
UNARY += " sigmoid neg abs sign isnan logical_not nan_to_num clone square"
BINARY = "add sub mul div maximum minimum eq ne lt le gt ge logical_and logical_or pow"


def with_gradient(function):
    def both(a, b, i):
        with torch.enable_grad():
            x = a.detach().requires_grad_()
            y = function(x, b, i)
            return y.detach(), *torch.autograd.grad(y, x, y.detach() * 0.5 + 1)

    return both


def in_place(a, b, i):
    c = a.clone()
    c[0].mul_(2).add_(b[-1], alpha=3)
    c.clamp_(-1, 1).lerp_(b, 0.75).masked_fill_(i == 0, 7).addcdiv_(a, b, value=2)
    return c, c.T.contiguous()


def shifted_over_itself(a, b, i):
    c = a + b
    c[1:] = c[:-1] * 2 + c[1:]
    return c - c[:1]


def layer_norm(x, b, i):
    return F.layer_norm(x * 3 + torch.arange(x.shape[1]), x.shape[1:], b[0], b[-1], eps=0.1)


ELEMENTS = {
    **{name: lambda a, b, i, name=name: getattr(a, name)() for name in UNARY.split()},
    **{f"{name}2": lambda a, b, i, name=name: getattr(a, name)(b) for name in BINARY.split()},
    "broadcast": lambda a, b, i: (a[:1] * b[:, :1], 2 - a, a.addcmul(a, b[0], value=-2)),
    "clamps": lambda a, b, i: (a.clamp(-0.5, 1), a.clamp(min=b), a.clamp(max=0), a.relu()),
    "powers": lambda a, b, i: (a**0.5, a**3, a**-1.5, a.lerp(b, 0.25)),
    "choices": lambda a, b, i: (torch.where(a > b, a, 2.0), ~(a > 0) & (b < 1) | (i == 1)),
    "integers": lambda a, b, i: (i * 3 - 1, i / 2, i > 0.5, (i + 1).to(torch.uint8) * 200, ~i),
    "casts": lambda a, b, i: (a.bool(), a.double() * b, (a > 0).float(), (a > 0) + (b > 0)),
    "literals": lambda a, b, i: (torch.tensor([1.5]).mul_(a[0, :1]), torch.eye(3) + a[0, 0]),
    "fills": lambda a, b, i: (torch.ones_like(a), a.new_full((2,), 3), torch.zeros(0), a[:0] + 1),
    "in place": in_place,
    "shifted": shifted_over_itself,
}
ALONG_AXES = {
    **{
        f"{name} {dim}": lambda a, b, i, name=name, dim=dim: getattr(a, name)(dim)
        for name in ("sum", "mean", "amax", "amin", "max", "min", "argmax", "argmin")
        for dim in (0, -1)
    },
    "whole": lambda a, b, i: (a.sum(), a.max(), a.argmin(), a.norm(), a.var(correction=0)),
    "kept": lambda a, b, i: (a - a.mean(0, True), a / a.norm(dim=1, keepdim=True), a[:0].sum(0)),
    "flags": lambda a, b, i: ((a > 0).any(0), (a > -1).all(1), (a > 0).sum(1), i.amax(0), i.sum()),
    "ties": lambda a, b, i: (i.float().argmax(1), i.argmin(0)),
    "joins": lambda a, b, i: (torch.cat([a, i, b[:, :1]], 1), torch.stack([a, b], 1)),
    "pads": lambda a, b, i: (F.pad(a, (2, 1, 0, 1), value=3.0), F.pad(a, (-1, 2))),
    "lookups": lambda a, b, i: (a.gather(1, i), a[:, i[0] - 1], a.index_select(1, i[:, 0])),
    "scatters": lambda a, b, i: (a.scatter_add(1, i, b), a.scatter(1, i[:, :1], 2.0)),
    "products": lambda a, b, i: (a @ b.T, a.T @ b, a @ b[0], a[0] @ b[0], a[:, :1] @ b[:1]),
    "batched": lambda a, b, i: torch.stack([a, b]) @ torch.stack([b, a]).mT,
    "doubles": lambda a, b, i: a.double() @ b.double().T,
}
GRADIENTS = {
    name: with_gradient(function)
    for name, function in {
        **{name: lambda x, b, i, one=one: one(x) for name, one in FUNCTIONS.items()},
        "squashes": lambda x, b, i: F.softplus(x * 15) + F.hardtanh(x) + x.sigmoid() + x.abs(),
        "softmax": lambda x, b, i: x.softmax(0) + x.log_softmax(-1),
        "layer_norm": layer_norm,
        "losses": lambda x, b, i: F.mse_loss(x, b) + F.huber_loss(x, b, "none", delta=0.7),
        "linear": lambda x, b, i: F.linear(x, b, b[:, 0]),
        "views": lambda x, b, i: x[0] + x[:, 1:].sum() + x.min(0).values + x.amax(0),
        "lookups": lambda x, b, i: x.gather(1, i) + x.index_select(1, i[0]),
    }.items()
}
GROUPS = {"elements": ELEMENTS, "along axes": ALONG_AXES, "gradients": GRADIENTS}


def all_of(operations):
    """One function that gives every result, and a function that names them."""
    names = []

    def function(*inputs):
        results = {name: one(*(view(*inputs))) for name, one in operations.items()}
        results = {k: v if isinstance(v, tuple) else (v,) for k, v in results.items()}
        names[:] = [name for name, some in results.items() for _ in some]
        return [tensor for some in results.values() for tensor in some]

    def view(*inputs):
        return [take(tensor) for take, tensor in zip(function.views, inputs, strict=True)]

    return function, names
