"""Dense linear algebra on the scoring kernel. Unlike BLAS, its bits ignore the thread count."""

import numpy as np

from funkrec.core.parallel import parallel_map, spans
from funkrec.linalg.panels import Panels

BLOCK = 64  # small enough that LAPACK inverts it on one thread
LINES = 192


def times_transposed(left: np.ndarray, right: np.ndarray, threads: int | None) -> np.ndarray:
    product = np.zeros((len(left), len(right)), np.float32)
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


def gram(tall: np.ndarray, threads: int | None) -> np.ndarray:
    def square(at: slice) -> np.ndarray:
        columns = np.ascontiguousarray(tall[at].T, np.float32)
        return times_transposed(columns, columns, 1)

    return np.array(parallel_map(square, spans(len(tall), 2048), threads), np.float64).sum(axis=0)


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
