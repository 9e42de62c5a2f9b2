"""Tells ratings from weights where the numbers come without a name."""

from dataclasses import replace
from typing import Literal

import numpy as np

from funkrec.core.arrays import Allocate, extremes
from funkrec.core.errors import warn
from funkrec.core.parallel import spans
from funkrec.data.events import Events

Kind = Literal["ratings", "weights"] | None
KINDS = [None, "ratings", "weights"]

AS_RATINGS, AS_WEIGHTS = 'kind="ratings" (--kind ratings)', 'kind="weights" (--kind weights)'


def _count(values: np.ndarray, compare: np.ufunc, bound: float) -> int:
    return sum(int(np.count_nonzero(compare(values[at], bound))) for at in spans(len(values)))


def has_long_tail(values: np.ndarray) -> bool:
    """Whether most lie in the lowest sixth of their range, and that is no usual scale's."""
    low, high = map(float, extremes(values))
    if high <= 10 or high == 100:
        return False
    return 2 * _count(values, np.less, low + (high - low) / 6) > len(values)


def doubt_zeros(values: np.ndarray, is_one_persons: bool) -> None:
    """Many exports write 0 for "not rated". It shows as far more zeros than other low ratings."""
    low, high = extremes(values)
    if low != 0 or high < 3:
        return
    zeros = _count(values, np.equal, 0)
    # In one person's export, only the lowest real ratings are a fair measure of the zeros.
    lukewarm = _count(values, np.less_equal, high / (5 if is_one_persons else 2)) - zeros
    if zeros < max(2 * lukewarm, len(values) / 10, 2):
        return
    doubt = (
        f"{zeros:,} of {len(values):,} ratings are 0, which may stand for no rating. If so, give "
        f"missing=0 (--missing 0); if not, scale=(0, {high:g}) (--scale 0 {high:g})"
    )
    if is_one_persons:
        raise ValueError(doubt)
    warn(doubt)


def as_weights(events: Events) -> Events:
    return events if events.values is None else replace(events, values=None, weights=events.values)


def of_matrix(events: Events, kind: Kind, is_sparse: bool, allocate: Allocate = np.empty) -> Events:
    """A matrix's entries, given as ratings, as what they are."""
    values = events.values
    if values is None or not len(values) or kind == "ratings":
        return events
    if kind is None and not _are_weights(events, values, is_sparse):
        return events
    is_nonzero = np.not_equal(values, 0, out=allocate(len(values), bool))
    return as_weights(events if is_nonzero.all() else events.where(is_nonzero, allocate))


def _are_weights(events: Events, values: np.ndarray, is_sparse: bool) -> bool:
    low, high = extremes(values)
    if low == high:
        return bool(high > 0 if is_sparse else high == 1)
    if not is_sparse and len(values) >= len(events.user_vocabulary) * len(events.item_vocabulary):
        zeros = _count(values, np.equal, 0)
        if zeros + _count(values, np.equal, 1) == len(values):
            return True
        if 2 * zeros > len(values):
            warn(
                "most of the matrix is 0, and each 0 was read as a rating. If 0 is a gap, give "
                f"missing=0 (--missing 0), or for counts {AS_WEIGHTS}; if not, {AS_RATINGS}"
            )
            return False
    if has_long_tail(values) or (is_sparse and high > 100):
        warn(
            f"the matrix's values, from {low:g} to {high:g}, were read as weights of interactions "
            f"and not as ratings. Say which they are with {AS_WEIGHTS} or {AS_RATINGS}"
        )
        return True
    return False
