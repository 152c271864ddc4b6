"""Moving data to the training device."""

import numpy as np
import torch
from torch import Tensor


def send(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Without waiting for the GPU's earlier work. CUDA reads unpinned memory before it returns."""
    return torch.as_tensor(values).to(device, non_blocking=device.type == "cuda")
