"""Items as short vectors, from the smoothest directions of a graph or of their terms."""

from collections.abc import Callable

import numpy as np

from funkrec.linalg.csr import CSR
from funkrec.linalg.dense import gram, times_transposed
from funkrec.linalg.panels import unit_rows
from funkrec.linalg.products import times_dense

GRAPH_RANK = 64
CONTENT_RANK = 32
ITERATIONS = 3

Product = Callable[[np.ndarray], np.ndarray]


def graph_embedding(table: CSR, seed: int, threads: int | None = None) -> np.ndarray:
    """Unit rows, which are close for items that are a few steps apart in the table."""
    sources, targets = table.rows_at(), table.columns
    degrees = sum(np.bincount(ends, table.values, table.width) for ends in (sources, targets))
    # Without the mean, each small island of items would take a direction for itself.
    scales = ((degrees + 0.3 * np.mean(degrees)).clip(1e-12) ** -0.5).astype(np.float32)
    forth = table.with_values(table.values * scales[sources] * scales[targets])
    back = forth.transposed()

    def step(block: np.ndarray) -> np.ndarray:
        return times_dense(forth, block, threads) + times_dense(back, block, threads)

    rank = min(GRAPH_RANK, table.width // 8 + 1)
    return unit_rows(_subspace(lambda block: step(step(block)), table.width, rank, seed, threads))


def content_embedding(features: CSR, seed: int, threads: int | None = None) -> np.ndarray:
    """Rows whose dot products are near the cosines of the terms, and equal with few terms."""
    by_term = features.transposed()

    def step(block: np.ndarray) -> np.ndarray:
        return times_dense(by_term, times_dense(features, block, threads), threads)

    rank = min(CONTENT_RANK, features.width)
    return times_dense(features, _subspace(step, features.width, rank, seed, threads), threads)


def _subspace(times: Product, size: int, rank: int, seed: int, threads: int | None) -> np.ndarray:
    """An orthonormal basis near the leading eigenvectors, which is all that a filter needs."""
    block = np.random.default_rng(seed).standard_normal((size, rank), np.float32)
    for _ in range(ITERATIONS):
        block = times(block)
        squares, directions = np.linalg.eigh(gram(block, threads))
        lengths = np.where(squares > 1e-6 * squares[-1], squares, np.inf) ** 0.5
        block = times_transposed(block, (directions / lengths).T, threads)
    return block
