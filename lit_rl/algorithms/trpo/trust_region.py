"""The natural gradient, over parameters laid end to end in one vector."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Product = Callable[[Tensor], Tensor]
"""A matrix, known only by what it does to a vector."""


def flatten(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


def assign(parameters: Sequence[Tensor], vector: Tensor) -> None:
    """The inverse of ``flatten``, in place."""
    parts = vector.split([parameter.numel() for parameter in parameters])
    with torch.no_grad():
        for parameter, part in zip(parameters, parts, strict=True):
            parameter.copy_(part.view_as(parameter))


def flat_gradient(scalar: Tensor, parameters: Sequence[Tensor], graph: bool = False) -> Tensor:
    """With ``graph``, the gradient can itself be differentiated."""
    return flatten(
        torch.autograd.grad(
            scalar, parameters, retain_graph=True, create_graph=graph, materialize_grads=True
        )
    )


def fisher_product(kl: Tensor, parameters: Sequence[Tensor], damping: float) -> Product:
    """v -> (F + damping I) v. F is the Hessian of KL(old || new) where the two are equal."""
    slope = flat_gradient(kl, parameters, graph=True)
    return lambda vector: flat_gradient(slope @ vector, parameters) + damping * vector


def conjugate_gradient(product: Product, target: Tensor, iterations: int) -> Tensor:
    """Approximately solve A x = target, for a symmetric A that is positive (semi-)definite."""
    solution, residual, direction = torch.zeros_like(target), target, target
    error = residual @ residual
    small_enough = 1e-10 * error
    for _ in range(iterations):
        image = product(direction)
        curvature = direction @ image
        if curvature <= 0:
            break
        length = error / curvature
        solution, residual = solution + length * direction, residual - length * image
        error, error_before = residual @ residual, error
        if error <= small_enough:
            break
        direction = residual + error / error_before * direction
    return solution


def natural_step(gradient: Tensor, fisher: Product, max_kl: float, iterations: int) -> Tensor:
    """x = F^-1 g, scaled so that the KL's quadratic model, x F x / 2, is ``max_kl``."""
    direction = conjugate_gradient(fisher, gradient, iterations)
    curvature = direction @ fisher(direction)
    return direction * torch.where(curvature > 0, (2 * max_kl / curvature).sqrt(), 0.0)
