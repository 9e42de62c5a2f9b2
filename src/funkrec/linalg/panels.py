"""Dot products of queries with many items at once."""

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np

from funkrec import kernels
from funkrec.core.arrays import aligned_zeros, distinct
from funkrec.core.parallel import parallel_map, spans
from funkrec.linalg.rows import Rows


class Panels:
    """Item factors, as they come or in another order, laid out for the scoring kernel."""

    def __init__(self, factors: np.ndarray, order: np.ndarray | None = None) -> None:
        size = kernels.scoring.PANEL_ITEMS
        items, rank = factors.shape
        self.array = aligned_zeros(-(-items // size), rank * size).reshape(-1, rank, size)

        def fill(at: slice) -> None:
            rows = slice(at.start * size, at.stop * size)
            kernels.scoring.fill_panels(
                factors[rows if order is None else order[rows]], self.array[at]
            )

        parallel_map(fill, spans(len(self.array), 256))

    def scores(self, queries: np.ndarray, offsets: np.ndarray, item_offsets: Any) -> np.ndarray:
        """Each query's dot product with each item, plus the query's and the item's offset."""
        return _scores([self], queries, offsets, item_offsets)


def _scores(
    blocks: Sequence[Panels], queries: np.ndarray, offsets: np.ndarray, item_offsets: np.ndarray
) -> np.ndarray:
    """For items whose factors are those of some blocks side by side. Missing rows are zeros."""
    size, items = kernels.scoring.PANEL_ITEMS, len(item_offsets)
    scores = np.empty((len(queries), -(-items // size) * size), np.float32)
    arrays = [block.array for block in blocks]
    kernels.scoring.score_items(queries, offsets, arrays, item_offsets, scores)
    return scores[:, :items]


class ItemRows:
    """Item factors that give dot products with all items or, at no more cost than theirs, some.

    They are some blocks side by side. Each block's panels outlive an update of a few rows.
    """

    def __init__(self, *blocks: Rows) -> None:
        self.blocks = blocks
        self._changed = reduce(np.union1d, [block.changed_places for block in blocks])

    @property
    def is_compact(self) -> bool:
        return all(block.is_compact for block in self.blocks)

    @property
    def whole(self) -> np.ndarray:
        return self._at(slice(None))

    def _at(self, items: np.ndarray | slice) -> np.ndarray:
        parts = [block[items] for block in self.blocks]
        return np.hstack(parts) if len(parts) > 1 else parts[0]

    @cached_property
    def _changed_panels(self) -> Panels:
        return Panels(self._at(self._changed))

    def scores(
        self, queries: np.ndarray, offsets: np.ndarray, item_offsets: np.ndarray, items: Any
    ) -> np.ndarray:
        """As `Panels.scores`, for a slice of all, some indices, or a line of them for each."""
        if isinstance(items, slice):
            panels = [block.from_base(Panels) for block in self.blocks]
            scores = _scores(panels, queries, offsets, item_offsets)
            if len(changed := self._changed):
                own = item_offsets[changed]
                scores[:, changed] = self._changed_panels.scores(queries, offsets, own)
            return scores
        if items.ndim == 1:
            return Panels(self._at(items)).scores(queries, offsets, item_offsets[items])
        if len(self.blocks) == 1 and self.is_compact:
            rows, places = self.whole, items.ravel()
        else:
            items_used, places = distinct(items.ravel())
            rows, item_offsets = self._at(items_used), item_offsets[items_used]
        lines = np.arange(len(items), dtype=np.int32).repeat(items.shape[1])
        scores = np.empty(items.shape, np.float32)
        parts = queries, rows, offsets, item_offsets
        kernels.scoring.predict_pairs(*parts, 0, lines, places, scores.ravel())
        return scores


def unit_rows(factors: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(factors, axis=1, keepdims=True)
    return factors / np.maximum(norms, np.finfo(np.float32).tiny)
