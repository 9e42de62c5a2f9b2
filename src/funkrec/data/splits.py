"""Chooses what to hold out. Each function returns a mask that leaves neither part empty."""

from typing import Any

import numpy as np

from funkrec.core.arrays import Allocate, count_keys
from funkrec.core.checks import check_share, check_whole
from funkrec.core.parallel import parallel_map, spans
from funkrec.data.events import Events
from funkrec.data.values import as_moments
from funkrec.linalg.csr import CSR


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
        first = as_moments(at)[0]
        return _checked(times >= first, f"all events lie on one side of {at}")
    wanted = _count_of(share, len(times))
    first = np.partition(times, -wanted)[-wanted]
    mask = times >= first if times.min() < first else times > first
    return _checked(mask, f"too few distinct times to hold out {share:g}")


def last(events: Events, count: Any) -> np.ndarray:
    """Each user's last events, but never their first."""
    check_whole('with by="last", test_size counts events and', count)
    order = np.lexsort((np.asarray(events.times), events.user_indices))
    lengths = count_keys(events.user_indices, len(events.user_vocabulary))
    first_held_out = lengths.cumsum() - np.minimum(count, lengths - 1)
    mask = np.empty(len(events), bool)
    mask[order] = np.arange(len(events)) >= np.repeat(first_held_out, lengths)
    return _checked(mask, "too few events: nobody has two")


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
