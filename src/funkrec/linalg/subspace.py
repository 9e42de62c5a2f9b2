"""Rough leading directions of sparse matrices, in bits that do not depend on the threads."""

from collections.abc import Callable

import numpy as np

from funkrec.linalg.csr import CSR
from funkrec.linalg.dense import eigen, gram, times_transposed
from funkrec.linalg.products import times_dense

ITERATIONS = 3

Product = Callable[[np.ndarray], np.ndarray]


def right_directions(
    matrix: CSR, rank: int, seed: int, threads: int | None, transposed: CSR
) -> np.ndarray:
    """Orthonormal columns near the span of the leading right singular vectors."""

    def step(block: np.ndarray) -> np.ndarray:
        return times_dense(transposed, times_dense(matrix, block, threads), threads)

    return leading_subspace(step, matrix.width, min(rank, matrix.width), seed, threads)


def embedding(matrix: CSR, rank: int, seed: int, threads: int | None = None) -> np.ndarray:
    """Short rows whose dot products are near the matrix's rows', and equal if it is narrow."""
    directions = right_directions(matrix, rank, seed, threads, matrix.transposed())
    return times_dense(matrix, directions, threads)


def leading_subspace(
    times: Product, size: int, rank: int, seed: int, threads: int | None
) -> np.ndarray:
    """An orthonormal basis near the leading eigenvectors, which is all that a filter needs."""
    block = np.random.default_rng(seed).random((size, rank), np.float32) - np.float32(0.5)
    for _ in range(ITERATIONS):
        block = times(block)
        squares, directions = eigen(gram(block, threads))
        lengths = np.where(squares > 1e-6 * squares[-1], squares, np.inf) ** 0.5
        block = times_transposed(block, (directions / lengths).T, threads)
    return block
