"""Whether a callback, such as EarlyStopping, ended a run before its budget was spent."""

import math
from typing import Any

from lit_rl.storage.callbacks import listed_callbacks
from lit_rl.storage.folder import RunFolder
from lit_rl.storage.metrics import read_rows

STOPPED = "stopped_by_callback"
"""The key in summary.json."""


def was_stopped_by_callback(folder: RunFolder, config: Any, summary: Any) -> bool:
    """As the summary says or, where it is silent, as the config's EarlyStopping would decide."""
    if STOPPED in summary or summary["finished"]:
        return bool(summary.get(STOPPED))
    for name, rule in listed_callbacks((config.get("trainer") or {}).get("callbacks")):
        if name == "EarlyStopping" and _stops_at_the_last(rule, _seen(folder, summary, rule)):
            return True
    return False


def _seen(folder: RunFolder, summary: Any, rule: dict[str, Any]) -> list[float]:
    """The rule's metric at each evaluation, except the one before training, which it never sees."""
    monitor, latest, seen = rule["monitor"], None, {}
    for row in read_rows(folder.metrics, [monitor, "eval/return"]):
        latest = row.get(monitor) or latest
        if latest and row.get("eval/return"):
            seen[int(row["step"])] = float(latest)
    if not seen and monitor in summary["evaluation"]:  # it had no logger
        return [float(summary["evaluation"][monitor])]
    if summary["steps"] not in seen:
        return []
    return [value for step, value in seen.items() if 0 < step <= summary["steps"]]


def _stops_at_the_last(rule: dict[str, Any], values: list[float]) -> bool:
    sign = 1 if rule.get("mode") == "max" else -1
    best, waited = -math.inf, 0
    for value in values:
        improves = sign * value - rule.get("min_delta", 0) > best
        best, waited = (sign * value, 0) if improves else (best, waited + 1)
    target, floor = rule.get("stopping_threshold"), rule.get("divergence_threshold")
    return bool(values) and (
        (target is not None and sign * values[-1] > sign * target)
        or (floor is not None and sign * values[-1] < sign * floor)
        or waited >= max(1, rule.get("patience", 3))
    )
