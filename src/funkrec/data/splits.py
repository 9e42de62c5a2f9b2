"""Chooses what to hold out. Each function returns a mask that leaves neither part empty."""

from typing import Any, Literal

import numpy as np

from funkrec.core.arrays import Allocate, count_keys, extremes
from funkrec.core.checks import MAX_IDS, check_share, check_whole
from funkrec.core.parallel import parallel_map, spans
from funkrec.data.baskets import basket_keys, basket_numbers
from funkrec.data.events import Events
from funkrec.data.times import as_moments, describe, on_clock, typical_time
from funkrec.kernels import _totals
from funkrec.linalg.csr import CSR

SplitBy = Literal["random", "user", "time", "last", "last_basket", "new_users", "new_items"]
OF_LAST = "last", "last_basket"


def at_random(
    matrix: CSR, share: float, seed: int, per_user: bool = False, allocate: Allocate = np.empty
) -> np.ndarray:
    """A share of the pairs, so that a pair's events stay together."""
    wanted = _count_of(share, matrix.size)
    check_whole("seed", seed, 0)
    mask = allocate(matrix.size, bool)
    mask.fill(False)
    if per_user:
        parallel_map(lambda at: _mark_per_user(mask, matrix, at, share, seed), matrix.row_spans())
    else:
        parallel_map(lambda at: _mark_random(mask, at, wanted, seed), spans(matrix.size))
    return _checked(mask, f"too few ratings to hold out {share:g}")


def latest(times: Any, share: float, at: Any) -> np.ndarray:
    """The events from a time on, or the latest share. Those of one moment stay together."""
    if at is not None:
        first = on_clock(as_moments(at), typical_time(times), may_be_later=True)[0]
        span = " to ".join(map(describe, extremes(times)))
        return _checked(times >= first, f"all events lie on one side of {at}: they run from {span}")
    wanted = _count_of(share, len(times))
    first = np.partition(times, -wanted)[-wanted]
    mask = times >= first if times.min() < first else times > first
    return _checked(mask, f"too few distinct times to hold out {share:g}")


def last(events: Events, count: Any, by_basket: bool) -> np.ndarray:
    """So many of each user's last events or baskets, or that share of them, but never the first."""
    unit = "baskets" if by_basket else "events"
    if not (is_share := isinstance(count, float) and 0 < count < 1):
        check_whole(f"for each user's last {unit}, test_size is a share or counts them, and", count)
    users, height = events.user_indices, len(events.user_vocabulary)
    if by_basket:
        numbers, lengths = basket_numbers(users, basket_keys(events), events.times, height)
    else:
        numbers, lengths = np.empty(len(events), np.int64), count_keys(users, height)
        numbers[np.lexsort((np.asarray(events.times), users))] = np.arange(len(events))
    count = np.rint(count * lengths).clip(1).astype(int) if is_share else count
    first_held_out = lengths.cumsum() - np.minimum(count, lengths - 1)
    return _checked(numbers >= first_held_out[users], f"too few {unit}: nobody has two")


def whole_rows(keys: np.ndarray, counts: np.ndarray, share: float, seed: int) -> np.ndarray:
    """All the pairs of a random share of the users or of the items, given each pair's own."""
    check_whole("seed", seed, 0)
    rated, is_taken = np.flatnonzero(counts), np.zeros(len(counts), bool)
    is_taken[np.random.default_rng(seed).choice(rated, _count_of(share, len(rated)), False)] = True
    return _checked(is_taken[keys], "there are too few to hold some out")


def core(matrix: CSR, least: int) -> np.ndarray:
    """What is left when users and items with fewer pairs are taken away, again and again."""
    check_whole("the core's size", least, 1, MAX_IDS)
    by_item = matrix.transposed()
    user_counts, item_counts = matrix.row_counts(), by_item.row_counts()
    _totals.peel(
        matrix.offsets, matrix.columns, by_item.offsets, by_item.columns, least,
        user_counts, item_counts,
    )  # fmt: skip
    mask = np.repeat(user_counts >= least, matrix.row_counts())
    mask &= (item_counts >= least)[matrix.columns]
    if not mask.any():
        raise ValueError(f"the {least}-core is empty: no users and items have that many pairs")
    return mask


def _count_of(share: float, size: int) -> int:
    check_share("test_size", share)
    return min(max(round(share * size), 1), size - 1)


def _checked(mask: np.ndarray, problem: str) -> np.ndarray:
    if mask.all() or not mask.any():
        raise ValueError(problem)
    return mask


def _mark_random(mask: np.ndarray, at: slice, wanted: int, seed: int) -> None:
    quota = wanted * at.stop // len(mask) - wanted * at.start // len(mask)
    random = np.random.default_rng([seed, at.start])
    mask[at][random.choice(at.stop - at.start, quota, replace=False, shuffle=False)] = True


def _mark_per_user(mask: np.ndarray, matrix: CSR, rows: slice, share: float, seed: int) -> None:
    offsets = matrix.offsets[rows.start : rows.stop + 1]
    counts = np.diff(offsets)
    random = np.random.default_rng([seed, rows.start])
    # Rounding at random keeps the overall share right when users have few ratings.
    quotas = np.minimum(np.floor(share * counts + random.random(len(counts))), counts - 1)
    users = np.repeat(np.arange(len(counts)), counts)
    shuffled = offsets[0] + np.argsort(users + random.random(len(users)) / 2)
    mask[shuffled] = np.arange(offsets[0], offsets[-1]) - offsets[users] < quotas[users]
