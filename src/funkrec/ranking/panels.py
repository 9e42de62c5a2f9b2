"""Dot products with every item, and the best few of each line of scores."""

from collections.abc import Callable

import numpy as np

from funkrec import kernels
from funkrec.core.arrays import aligned_zeros
from funkrec.core.parallel import parallel_map, spans

CHUNK_SCORES = 1 << 19  # that stay near the core between being written and being searched
MOST_SCORES = 1 << 24


class Panels:
    """Item factors, laid out for the scoring kernel."""

    def __init__(self, factors: np.ndarray) -> None:
        size = kernels.scoring.PANEL_ITEMS
        self.items, rank = factors.shape
        whole, rest = divmod(self.items, size)
        self.width = (whole + bool(rest)) * size
        self._panels = aligned_zeros(self.width, rank).reshape(-1, rank, size)
        by_item = self._panels.transpose(0, 2, 1)

        def fill(at: slice) -> None:
            by_item[at] = factors[at.start * size : at.stop * size].reshape(-1, size, rank)

        parallel_map(fill, spans(whole, 256))
        by_item[whole:, :rest] = factors[whole * size :]

    def pad(self, item_offsets: np.ndarray | float) -> np.ndarray:
        padded = np.zeros(self.width, np.float32)
        padded[: self.items] = item_offsets
        return padded

    def scores(self, queries: np.ndarray, offsets: np.ndarray, padded: np.ndarray) -> np.ndarray:
        """Each query's dot product with each item, plus the query's and the item's offset."""
        scores = np.empty((len(queries), self.width), np.float32)
        kernels.scoring.score_items(queries, offsets, self._panels, padded, scores)
        return scores[:, : self.items]


def unit_rows(factors: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(factors, axis=1, keepdims=True)
    return factors / np.maximum(norms, np.finfo(np.float32).tiny)


def score_spans(queries: int, width: int) -> list[slice]:
    """Spans of queries whose scores take bounded memory."""
    size = max(CHUNK_SCORES // width, 48) // 6 * 6  # the kernel scores six queries together
    return spans(queries, max(min(size, MOST_SCORES // width), 1))


def select_best(
    score: Callable[[slice], np.ndarray], queries: int, width: int, n: int, threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The n best columns of each query, -1 where there are no more, and their scores."""
    best = np.empty((queries, min(n, width)), np.int32)
    scores = np.empty(best.shape, np.float32)
    if best.size:
        parallel_map(
            lambda at: kernels.scoring.select_best(score(at), best[at], scores[at]),
            score_spans(queries, width),
            threads,
        )
    return best, scores


def flatten(best: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The query, column and score of each place that `select_best` filled."""
    filled = best >= 0
    return filled.nonzero()[0], best[filled], scores[filled]
