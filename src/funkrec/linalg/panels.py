"""Dot products of queries with many items at once."""

from functools import cached_property
from typing import Any

import numpy as np

from funkrec import kernels
from funkrec.core.arrays import aligned_zeros
from funkrec.core.parallel import parallel_map, spans
from funkrec.linalg.rows import Rows


class Panels:
    """Item factors, as they come or in another order, laid out for the scoring kernel."""

    def __init__(self, factors: np.ndarray, order: np.ndarray | None = None) -> None:
        size = kernels.scoring.PANEL_ITEMS
        self.items, rank = factors.shape
        self.array = aligned_zeros(-(-self.items // size), rank * size).reshape(-1, rank, size)

        def fill(at: slice) -> None:
            rows = slice(at.start * size, at.stop * size)
            kernels.scoring.fill_panels(
                factors[rows if order is None else order[rows]], self.array[at]
            )

        parallel_map(fill, spans(len(self.array), 256))

    def scores(self, queries: np.ndarray, offsets: np.ndarray, item_offsets: Any) -> np.ndarray:
        """Each query's dot product with each item, plus the query's and the item's offset."""
        scores = np.empty((len(queries), self.array.shape[0] * self.array.shape[2]), np.float32)
        kernels.scoring.score_items(queries, offsets, self.array, item_offsets, scores)
        return scores[:, : self.items]


class ItemRows:
    """Item factors that give dot products with all items or, at no more cost than theirs, some."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    @property
    def whole(self) -> np.ndarray:
        return self._rows.whole

    @cached_property
    def _panels(self) -> Panels:
        return Panels(self.whole)

    def scores(
        self, queries: np.ndarray, offsets: np.ndarray, item_offsets: np.ndarray, items: Any
    ) -> np.ndarray:
        """As `Panels.scores`, for a slice of all, some indices, or a line of them for each."""
        if isinstance(items, slice):
            return self._panels.scores(queries, offsets, item_offsets)
        if items.ndim == 1:
            return Panels(self._rows[items]).scores(queries, offsets, item_offsets[items])
        lines = np.arange(len(items), dtype=np.int32).repeat(items.shape[1])
        scores = np.empty(items.shape, np.float32)
        parts = queries, self.whole, offsets, item_offsets
        kernels.scoring.predict_pairs(*parts, 0, lines, items.ravel(), scores.ravel())
        return scores


def unit_rows(factors: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(factors, axis=1, keepdims=True)
    return factors / np.maximum(norms, np.finfo(np.float32).tiny)
