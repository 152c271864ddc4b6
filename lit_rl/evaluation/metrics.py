"""The statistics of an evaluation's episodes, as torchmetrics."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torchmetrics import CatMetric, MeanMetric, Metric

# Every rank plays the same episodes, and the first one's scores count.
ALONE: dict[str, Any] = {"sync_on_compute": False, "nan_strategy": "disable"}


class StandardDeviation(CatMetric):
    """Of all the values given, without Bessel's correction."""

    def compute(self) -> Tensor:
        return super().compute().std(correction=0)


def statistics_of(columns: Mapping[str, Sequence[float]]) -> dict[str, float]:
    """Each column's mean, and as ``return_std`` the deviation of the returns."""
    means = {name: _computed(MeanMetric(**ALONE), values) for name, values in columns.items()}
    return means | {"return_std": _computed(StandardDeviation(**ALONE), columns["return"])}


def _computed(metric: Metric, values: Sequence[float]) -> float:
    metric.set_dtype(torch.float64).update(torch.tensor(values, dtype=torch.float64))
    return float(metric.compute())
