"""Dense linear algebra on the scoring kernel. Unlike BLAS, its bits ignore the thread count."""

from functools import partial

import numpy as np

from funkrec import kernels
from funkrec.core.arrays import LINE, aligned_zeros
from funkrec.core.parallel import parallel_map, spans
from funkrec.kernels import _jacobi
from funkrec.linalg.panels import Panels

BLOCK = 64  # small enough that LAPACK inverts it on one thread
LINES = 192
MOST_ROTATED = 96  # rows, above which LAPACK is the quicker even so


def times_transposed(left: np.ndarray, right: np.ndarray, threads: int | None) -> np.ndarray:
    product = aligned_zeros(len(left), len(right))
    panels = Panels(np.ascontiguousarray(right, np.float32))
    zeros = np.zeros(len(right), np.float32)

    def fill(at: slice) -> None:
        lines = np.ascontiguousarray(left[at], np.float32)
        product[at] = panels.scores(lines, np.zeros(len(lines), np.float32), zeros)

    parallel_map(fill, spans(len(left), max(LINES, (1 << 17) // len(right))), threads)
    return product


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


def eigen(symmetric: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `np.linalg.eigh`, after which OpenBLAS would keep a core busy for a tenth of a second."""
    if len(symmetric) > MOST_ROTATED:
        return np.linalg.eigh(symmetric)
    matrix, axes = (symmetric.astype(float) + symmetric.T) / 2, np.eye(len(symmetric))
    _jacobi.diagonalise(matrix := np.ascontiguousarray(matrix), axes, 1e-11 * np.abs(matrix).max())
    order = np.argsort(matrix.diagonal(), kind="stable")
    return matrix.diagonal()[order], axes[order].T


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
    """Invert a positive definite matrix in place. Its size must be a multiple of `BLOCK`.

    This is block Gauss-Jordan elimination in the form that keeps the matrix symmetric, so that
    only the lower triangle is worked on. It ends with minus the inverse.
    """
    blocks = spans(len(matrix), BLOCK)

    def eliminate(own: slice, factors: np.ndarray, panels: Panels) -> None:
        kernels.scoring.add_products(factors[own], panels.array, matrix[own, : own.stop])

    for at in blocks:
        columns = np.concatenate([matrix[at, : at.start].T, matrix[at.start :, at]])
        pivot = np.linalg.inv(columns[at].astype(np.float64))
        factors, panels = times_transposed(columns, -(pivot + pivot.T) / 2, 1), Panels(columns)
        each = partial(eliminate, factors=factors, panels=panels)
        parallel_map(each, spans(len(matrix), 3 * BLOCK)[::-1], threads)
        factors[at] = (pivot + pivot.T) / 2
        matrix[at, : at.start], matrix[at.start :, at] = (
            -factors[: at.start].T,
            -factors[at.start :],
        )

    def mirror(at: slice) -> None:
        matrix[at, : at.stop] *= -1
        matrix[: at.start, at] = matrix[at, : at.start].T

    parallel_map(mirror, blocks, threads)
    return matrix


def second_moment(features: np.ndarray, weights: np.ndarray, threads: int | None) -> np.ndarray:
    """The weighted mean of f f' over some rows f."""
    return gram(features * np.sqrt(weights / weights.sum(), dtype=np.float32)[:, None], threads)
