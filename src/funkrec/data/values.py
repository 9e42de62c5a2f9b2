"""Checks columns of ratings, weights and times."""

import re
from typing import Any

import numpy as np

from funkrec.core.arrays import extremes
from funkrec.core.checks import MAX_RATING
from funkrec.core.errors import RowError

Scale = tuple[float, float]


def as_values(given: Any, what: str = "rating") -> np.ndarray:
    values = _as_numbers(given, what)
    if len(values) and not all(abs(end) <= MAX_RATING for end in extremes(values)):
        row = int((np.abs(values.astype(np.float64)) <= MAX_RATING).argmin())
        raise RowError(
            row, f"the {what} {values[row]} is not a finite number within {MAX_RATING:g}"
        )
    return np.ascontiguousarray(values, np.float32)


def as_times(given: Any) -> np.ndarray:
    """Numbers as they are, and dates as seconds since 1970."""
    times = np.asarray(given)
    if times.dtype.kind == "O" and len(times) and hasattr(times[0], "isoformat"):
        import pyarrow as pa

        times = pa.array(times, from_pandas=True).to_numpy(zero_copy_only=False)
    if times.dtype.kind == "M":
        times = (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    times = np.ascontiguousarray(_as_numbers(times, "time"), np.float64)
    if not (finite := np.isfinite(times)).all():
        raise RowError(finite.argmin(), "the time is missing or infinite")
    return times


def _as_numbers(given: Any, what: str) -> np.ndarray:
    numbers = np.atleast_1d(given)
    if hasattr(numbers, "mask") and np.ma.is_masked(numbers):
        raise RowError(np.ma.getmaskarray(numbers).argmax(), f"the {what} is masked")
    if numbers.ndim != 1:
        raise ValueError(f"{what}s must be a flat sequence, not an array of shape {numbers.shape}")
    if numbers.dtype.kind in "biuf":
        return numbers
    if numbers.dtype.kind != "c":
        try:
            return numbers.astype(np.float64)
        except (TypeError, ValueError):
            pass
    for row, one in enumerate(numbers.tolist()):
        try:
            float(one)
        except (TypeError, ValueError):
            raise RowError(row, f"the {what} {one!r} is not a number") from None
    raise ValueError(f"{what}s must be numbers, not {numbers.dtype}")


def checked_scale(scale: Scale | None, low: float, high: float) -> Scale:
    if scale is None:
        return low, high
    if np.shape(scale) != (2,) or not -MAX_RATING <= scale[0] <= scale[1] <= MAX_RATING:
        raise ValueError(f"scale must be (lowest, highest), not {scale!r}")
    if low < np.float32(scale[0]) or high > np.float32(scale[1]):
        raise ValueError(f"the ratings run from {low:g} to {high:g}, outside the scale {scale}")
    return float(scale[0]), float(scale[1])


def as_moments(given: Any) -> np.ndarray:
    """The same for one time or several, where a date may also be text such as `"2024-06-01"`."""
    times = np.atleast_1d(given)
    if times.dtype.kind == "U" and any(re.search(r"\d[-/]|\..*\.", one) for one in times[:1]):
        try:
            times = np.char.rstrip(times, "Z").astype("datetime64")
        except ValueError as error:
            raise ValueError(f"write a date as 2024-06-01 or 2024-06-01T12:30. {error}") from None
    return as_times(times)
