"""Discrete choices that gradients pass through (Jang et al. 2017)."""

import torch
from torch import Tensor


def one_hot_choice(logits: Tensor, sample: bool) -> Tensor:
    """The most likely option, or a straight-through Gumbel-softmax sample. [..., option]."""
    if sample:
        # Contiguous, or the draws would fall otherwise for logits that were transposed.
        uniform = torch.rand_like(logits, memory_format=torch.contiguous_format)
        logits = logits - (-uniform.clamp(min=1e-20).log()).log()
    options = torch.arange(logits.shape[-1], device=logits.device)
    hard = (logits.argmax(-1, keepdim=True) == options).to(logits.dtype)
    if not logits.requires_grad:
        return hard
    soft = logits.softmax(-1)
    return hard + (soft - soft.detach())
