"""Items as short vectors, from the smoothest directions of a graph."""

import numpy as np

from funkrec.linalg.csr import CSR
from funkrec.linalg.panels import unit_rows
from funkrec.linalg.products import times_dense
from funkrec.linalg.subspace import leading_subspace

GRAPH_RANK = 64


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
    return unit_rows(
        leading_subspace(lambda block: step(step(block)), table.width, rank, seed, threads)
    )
