"""Chooses the ratings to hold out."""

import numpy as np

from funkrec.core.arrays import Allocate
from funkrec.core.checks import check_choice, check_share, check_whole
from funkrec.core.parallel import parallel_map, spans
from funkrec.linalg.csr import CSR


def hold_out(
    matrix: CSR,
    times: np.ndarray | None,
    share: float,
    seed: int,
    by: str,
    allocate: Allocate = np.empty,
) -> np.ndarray:
    """A mask of the test ratings, which leaves neither part empty."""
    check_share("test_size", share)
    check_whole("seed", seed, 0)
    check_choice("by", by, ["random", "user", "time"])
    mask = allocate(matrix.size, bool)
    mask.fill(False)
    wanted = min(max(round(share * matrix.size), 1), matrix.size - 1)
    if by == "random":
        parallel_map(lambda at: _mark_random(mask, at, wanted, seed), spans(matrix.size))
    elif by == "user":
        parallel_map(
            lambda rows: _mark_per_user(mask, matrix, rows, share, seed), matrix.row_spans()
        )
    elif times is None:
        raise ValueError('a split by "time" needs ratings with times')
    elif wanted:
        # Ratings of one moment stay together, so that no training rating is as late as a test one.
        first_test = np.partition(times, -wanted)[-wanted]
        mask[:] = times >= first_test if times.min() < first_test else times > first_test
    if not mask.any():
        raise ValueError(f"too few ratings, or distinct times, to hold out {share:g} by {by!r}")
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
