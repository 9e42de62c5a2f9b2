"""Scores that are dot products plus sparse parts, in a form that can be searched as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from funkrec import kernels
from funkrec.linalg.csr import CSR
from funkrec.linalg.panels import ItemRows
from funkrec.linalg.products import add_product, values_at
from funkrec.ranking.ranker import EVERY, Items


class QueryVectors(NamedTuple):
    """The people's half of the scores: each part has a line for each person."""

    vectors: np.ndarray
    offsets: np.ndarray
    history_weights: Sequence[CSR] = ()  # for each matrix, the weights of its rows
    bonuses: CSR | None = None

    def take(self, at: slice) -> "QueryVectors":
        rows = np.arange(at.start, at.stop, dtype=np.int32)
        weights = [one.take(rows) for one in self.history_weights]
        bonuses = None if self.bonuses is None else self.bonuses.take(rows)
        return QueryVectors(self.vectors[at], self.offsets[at], weights, bonuses)


@dataclass(frozen=True, eq=False)
class Index:
    """The items' half of `vector . row + both offsets + gain * saturate(matrix rows) + bonus`."""

    rows: ItemRows
    offsets: np.ndarray
    matrices: Sequence[CSR] = ()
    gain: float = 0.0
    has_bonuses: bool = False

    @property
    def width(self) -> int:
        return len(self.offsets)

    @property
    def is_dense(self) -> bool:
        return not (self.matrices or self.has_bonuses)

    def scores(self, queries: QueryVectors, items: Items) -> np.ndarray:
        scores = self.rows.scores(queries.vectors, queries.offsets, self.offsets, items)
        if self.matrices:
            sums = np.zeros(scores.shape, np.float32)
            for weights, matrix in zip(queries.history_weights, self.matrices, strict=True):
                add_product(weights, matrix, sums, items)
            kernels.products.add_saturated(sums, self.gain, scores)
        if (bonuses := queries.bonuses) is not None:
            if items is EVERY:
                scores[bonuses.rows_at(), bonuses.columns] += bonuses.values
            else:
                scores += values_at(bonuses, items)
        return scores
