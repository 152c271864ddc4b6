"""What a column of times says about a table's order: where a row does not follow the one before."""

import numpy as np

from lit_rl.experience.logs.files import pandas
from lit_rl.support.messages import UserError

LONGEST_INTERVAL = 1.5
"""Times the usual one. A single missing row makes it 2."""
MOST_BREAKS = 1 / 3


def as_seconds(values: np.ndarray) -> np.ndarray:
    """NaN for what is not in ISO 8601, since 01/02 could be either of two days."""
    if values.dtype.kind in "iuf":
        return values
    times = pandas().to_datetime(values, format="ISO8601", utc=True, errors="coerce")
    seconds: np.ndarray = (times - pandas().Timestamp(0, tz="UTC")).total_seconds().to_numpy()
    return seconds


def cut_at_breaks(times: np.ndarray, is_last: np.ndarray, column: str) -> list[str]:
    """Mark in ``is_last`` each row that the next does not follow. Returns remarks."""
    intervals = np.diff(times).astype(np.float32)
    intervals[is_last[:-1]] = np.nan
    if not (known := int(np.count_nonzero(intervals == intervals))):
        unread = f"The rows' order is not checked, as {column!r} is not like 2031-12-24 08:00."
        return [unread] * bool(np.isnan(times).any())
    ignoring = "To take the rows as they stand, set times to ''."
    if np.count_nonzero(intervals < 0) > MOST_BREAKS * known:
        raise UserError(f"{column!r} often runs backwards. Sort the rows, oldest first. {ignoring}")
    if np.count_nonzero(intervals <= 0) > MOST_BREAKS * known:
        raise UserError(
            f"Many rows have the same {column!r} as the row before. If they are of several "
            f"machines, name the column that tells them apart as episodes. {ignoring}"
        )
    usual = np.median(intervals[intervals > 0], overwrite_input=True)
    breaks = (intervals <= 0) | (intervals > LONGEST_INTERVAL * usual)
    if (count := int(breaks.sum())) > MOST_BREAKS * known:
        raise UserError(f"{column!r} has unequal intervals. Resample the log. {ignoring}")
    is_last[:-1] |= breaks
    return [f"Episodes are cut where {column!r} jumps, at {count:,} of the rows."] * bool(count)
