"""Content: items whose features resemble each other."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from funkrec.core.checks import MAX_RANK, check_whole
from funkrec.estimator.options import tunable
from funkrec.linalg.csr import CSR
from funkrec.linalg.panels import Panels
from funkrec.linalg.products import filled
from funkrec.linalg.subspace import embedding
from funkrec.ranking.ranker import select_best
from funkrec.signals.base import Learnt, Signal
from funkrec.signals.cooccurrence import Window, affordable_reach, strongest_pairs
from funkrec.signals.log import Delta, Log

DENSE_SHARE = 0.25  # of the features that an item has, above which they are multiplied as dense
MOST_DENSE_WORK = 1 << 40


class Content(Signal):
    """Favours items that resemble a user's own, even if nobody has chosen them yet.

    Args:
        rank: the length of the short vector that stands for an item's features.
        neighbours: how many of the most alike are kept for each item.
    """

    rank: int = tunable(32, 8, 256)
    neighbours: int = tunable(200, 20, 1000)

    name = "content"
    needs = "catalog"
    _reads_events: ClassVar = False

    def __post_init__(self) -> None:
        check_whole("rank", self.rank, 1, MAX_RANK)
        check_whole("neighbours", self.neighbours)

    def learn(self, log: Log) -> Learnt:
        from funkrec.data.features import features_of  # it loads SciPy

        assert log.catalog is not None
        features = features_of(log.catalog, log.trainset.item_vocabulary)
        within_limit = replace(self, neighbours=log.affordable(self.neighbours))
        vectors = embedding(features, self.rank, log.seed, log.threads)
        return Learnt(within_limit.matrix(features, log.threads), vectors)  # type: ignore[arg-type]

    def matrix(self, features: CSR, threads: int | None) -> CSR:
        """Squared cosines of the items' unit rows. One among many alike counts for less."""
        cosines = self._nearest(features, threads)
        sources, squares = cosines.rows_at(), cosines.values**2
        totals = np.bincount(sources, squares, cosines.height)
        crowds = np.sqrt(totals / (np.median(totals) or 1)).clip(0.25).astype(np.float32)
        return cosines.with_values(squares / (crowds[sources] * crowds[cosines.columns]))

    def _nearest(self, features: CSR, threads: int | None) -> CSR:
        items, terms = features.shape
        if features.size < DENSE_SHARE * items * terms or items**2 * terms > MOST_DENSE_WORK:
            by_term, ones = features.transposed(), np.ones(items)
            window = Window.flat(affordable_reach(by_term.row_counts()))
            return strongest_pairs(by_term, window, (ones, ones), self.neighbours, threads)
        rows, zeros = features.to_scipy().toarray(), np.zeros(items, np.float32)
        panels = Panels(rows)

        def cosines_of(at: slice) -> np.ndarray:
            cosines = panels.scores(rows[at], zeros[at], zeros)
            np.fill_diagonal(cosines[:, at], 0)
            return cosines

        best, cosines = select_best(cosines_of, items, items, self.neighbours, threads)
        return filled(np.where(cosines > 0, best, np.int32(-1)), cosines, items)

    def update(self, learnt: Learnt, log: Log, delta: Delta) -> Learnt:
        return learnt
