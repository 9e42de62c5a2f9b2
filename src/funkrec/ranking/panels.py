"""Dot products of queries with many items at once."""

from typing import Any

import numpy as np

from funkrec import kernels
from funkrec.core.arrays import aligned_zeros
from funkrec.core.parallel import parallel_map, spans


class Panels:
    """Item factors, laid out for the scoring kernel."""

    def __init__(self, factors: np.ndarray) -> None:
        size = kernels.scoring.PANEL_ITEMS
        self.items, rank = factors.shape
        self._panels = aligned_zeros(-(-self.items // size), rank * size).reshape(-1, rank, size)

        def fill(at: slice) -> None:
            kernels.scoring.fill_panels(factors[at.start * size : at.stop * size], self._panels[at])

        parallel_map(fill, spans(len(self._panels), 256))

    def scores(self, queries: np.ndarray, offsets: np.ndarray, item_offsets: Any) -> np.ndarray:
        """Each query's dot product with each item, plus the query's and the item's offset."""
        scores = np.empty((len(queries), self._panels.shape[0] * self._panels.shape[2]), np.float32)
        kernels.scoring.score_items(queries, offsets, self._panels, item_offsets, scores)
        return scores[:, : self.items]


def unit_rows(factors: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(factors, axis=1, keepdims=True)
    return factors / np.maximum(norms, np.finfo(np.float32).tiny)
