"""Checks columns of ratings and weights."""

from typing import Any

import numpy as np

from funkrec.core.arrays import extremes
from funkrec.core.checks import MAX_RATING
from funkrec.core.errors import RowError

Scale = tuple[float, float]


def as_values(given: Any, what: str = "rating") -> np.ndarray:
    values = as_numbers(given, what)
    if len(values) and not all(abs(end) <= MAX_RATING for end in extremes(values)):
        row = int((np.abs(values.astype(np.float64)) <= MAX_RATING).argmin())
        raise RowError(
            row, f"the {what} {values[row]} is not a finite number within {MAX_RATING:g}"
        )
    return np.ascontiguousarray(values, np.float32)


def as_numbers(given: Any, what: str) -> np.ndarray:
    numbers = np.atleast_1d(given)
    if hasattr(numbers, "mask") and np.ma.is_masked(numbers):
        raise RowError(np.ma.getmaskarray(numbers).argmax(), f"the {what} is masked")
    if numbers.ndim != 1:
        raise ValueError(f"{what}s must be a flat sequence, not an array of shape {numbers.shape}")
    if numbers.dtype.kind in "biuf":
        return numbers
    if numbers.dtype.kind == "m":  # a duration counts in seconds, whatever its own unit
        return numbers / np.timedelta64(1, "s")
    if numbers.dtype.kind == "M":
        raise ValueError(f"{what}s must be numbers, and these are dates")
    if numbers.dtype == object and len(numbers) and hasattr(numbers[0], "total_seconds"):
        return as_numbers(numbers.astype("timedelta64[us]"), what)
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
