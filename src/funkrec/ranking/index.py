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


class Probes(NamedTuple):
    """The people's half of the scores: each part has a line for each person."""

    vectors: np.ndarray
    offsets: np.ndarray
    picks: Sequence[CSR] = ()  # for each table, the weights of its rows
    bonuses: CSR | None = None


@dataclass(frozen=True, eq=False)
class Index:
    """The items' half of `vector . row + both offsets + gain * saturate(picked rows) + bonus`."""

    rows: ItemRows
    offsets: np.ndarray
    tables: Sequence[CSR] = ()
    gain: float = 0.0
    has_bonuses: bool = False

    @property
    def width(self) -> int:
        return len(self.offsets)

    @property
    def is_dense(self) -> bool:
        return not (self.tables or self.has_bonuses)

    def scores(self, probes: Probes, items: Items) -> np.ndarray:
        scores = self.rows.scores(probes.vectors, probes.offsets, self.offsets, items)
        if self.tables:
            sums = np.zeros(scores.shape, np.float32)
            for picks, table in zip(probes.picks, self.tables, strict=True):
                add_product(picks, table, sums, items)
            kernels.products.add_saturated(sums, self.gain, scores)
        if (bonuses := probes.bonuses) is not None:
            if items is EVERY:
                scores[bonuses.rows_at(), bonuses.columns] += bonuses.values
            else:
                scores += values_at(bonuses, items)
        return scores
