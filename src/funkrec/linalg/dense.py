"""Dense linear algebra on the scoring kernel. Unlike BLAS, its bits ignore the thread count."""

import numpy as np

from funkrec import kernels
from funkrec.core.arrays import LINE, aligned_zeros
from funkrec.core.parallel import parallel_map, spans
from funkrec.linalg.panels import Panels

BLOCK = 64  # small enough that LAPACK inverts it on one thread
LINES = 192


def times_transposed(left: np.ndarray, right: np.ndarray, threads: int | None) -> np.ndarray:
    product = aligned_zeros(len(left), len(right))
    _add_product(left, right, product, threads)
    return product


def _add_product(
    left: np.ndarray, right: np.ndarray, total: np.ndarray, threads: int | None
) -> None:
    panels = Panels(np.ascontiguousarray(right, np.float32))
    zeros = np.zeros(len(right), np.float32)

    def add(at: slice) -> None:
        lines = np.ascontiguousarray(left[at], np.float32)
        total[at] += panels.scores(lines, np.zeros(len(lines), np.float32), zeros)

    parallel_map(add, spans(len(left), max(LINES, (1 << 17) // len(right))), threads)


def cross(left: np.ndarray, right: np.ndarray, threads: int | None) -> np.ndarray:
    """`left.T @ right` for two tall matrices that are padded to whole cache lines."""

    def part(at: slice) -> np.ndarray:
        blocks = left[at].reshape(at.stop - at.start, -1, LINE).swapaxes(0, 1)
        sums = np.zeros((right.shape[1] // LINE, len(blocks), LINE, LINE), np.float32)
        for line, total in enumerate(sums):
            kernels.rows.add_overlaps(blocks, right[at, line * LINE :], total)
        return sums

    parts = parallel_map(part, spans(len(left), 2048), threads if len(left) > 1 << 14 else 1)
    return np.hstack(list(np.sum(parts, axis=0, dtype=float).reshape(-1, left.shape[1], LINE)))


def gram(tall: np.ndarray, threads: int | None) -> np.ndarray:
    def square(at: slice) -> np.ndarray:
        columns = np.ascontiguousarray(tall[at].T, np.float32)
        return times_transposed(columns, columns, 1)

    return np.array(parallel_map(square, spans(len(tall), 2048), threads), np.float64).sum(axis=0)


def balanced(
    left: np.ndarray, right: np.ndarray, rank: int, threads: int | None
) -> list[np.ndarray]:
    """The two factors of the best lower-rank form of `left @ right.T`, each with half its size."""
    roots, inverses = [], []
    for tall in (left, right):
        squares, axes = np.linalg.eigh(gram(tall, threads))
        is_kept = squares > 1e-6 * squares[-1]
        roots.append(axes * np.where(is_kept, squares, 0) ** 0.5)
        inverses.append(axes / np.where(is_kept, squares, np.inf) ** 0.5)
    u, values, vt = np.linalg.svd(np.einsum("ka,kb->ab", *roots))
    mixes = [
        np.einsum("ka,ab->bk", inverse, (side * values**0.5)[:, :rank])
        for inverse, side in zip(inverses, (u, vt.T), strict=True)
    ]
    return [
        times_transposed(tall, mix, threads) for tall, mix in zip((left, right), mixes, strict=True)
    ]


def invert(matrix: np.ndarray, threads: int | None) -> np.ndarray:
    """Invert a positive definite matrix in place, by block Gauss-Jordan elimination."""
    for at in spans(len(matrix), BLOCK):
        pivot = np.linalg.inv(matrix[at, at].astype(np.float64)).astype(np.float32)
        rows = times_transposed(matrix[at].T, pivot, 1).T
        rows[:, at] = pivot
        columns = -matrix[:, at]
        matrix[:, at] = 0
        _add_product(columns, rows.T, matrix, threads)
        matrix[at] = rows
    return matrix


def second_moment(features: np.ndarray, weights: np.ndarray, threads: int | None) -> np.ndarray:
    """The weighted mean of f f' over some rows f."""
    return gram(features * np.sqrt(weights / weights.sum(), dtype=np.float32)[:, None], threads)
