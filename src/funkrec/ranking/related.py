"""Items that are chosen together more often than their popularity explains."""

import numpy as np

from funkrec.data.baskets import by_basket
from funkrec.data.trainset import Trainset
from funkrec.linalg.csr import CSR
from funkrec.linalg.products import add_product
from funkrec.ranking.ranker import Best, select_best

SIZE_POWER = 0.5
CHANCE_WEIGHT = 1.0
DOUBT = 1.0
SOURCE_POWER = 1.0
FEWEST = 2


class RelatedItems:
    def __init__(self, trainset: Trainset) -> None:
        baskets = _baskets_of(trainset)
        sizes = baskets.row_counts()
        self._baskets, self._by_item = baskets, baskets.transposed()
        self._counts = self._by_item.row_counts().astype(np.float32)
        # The other places in each item's baskets, which chance would fill by popularity.
        self._places = np.bincount(baskets.columns, np.repeat(sizes - 1, sizes), baskets.width)
        self._shares = (self._places / max(self._places.sum(), 1)).astype(np.float32)

    def _excess(self, items: np.ndarray) -> np.ndarray:
        counts = np.zeros((len(items), self._baskets.width), np.float32)
        add_product(self._by_item.take(items), self._baskets, counts)
        chance = self._places[items, None].astype(np.float32) * self._shares
        excess = counts - CHANCE_WEIGHT * chance - DOUBT * np.sqrt(counts)
        return excess.clip(0) / self._counts[items, None].clip(1) ** SOURCE_POWER

    def best(
        self,
        items: np.ndarray,
        each: bool,
        n: int,
        is_allowed: np.ndarray | None,
        threads: int | None,
    ) -> Best:
        def scores_of(at: slice) -> np.ndarray:
            own = items[at] if each else np.unique(items)
            scores = self._excess(own)
            if each:
                scores[np.arange(len(own)), own] = 0
            else:
                scores = scores.sum(axis=0, keepdims=True)
                scores[:, own] = 0
            is_listed = scores > 0 if is_allowed is None else (scores > 0) & is_allowed
            return np.where(is_listed, scores, np.float32(-np.inf))

        return select_best(scores_of, len(items) if each else 1, self._baskets.width, n, threads)


def _baskets_of(trainset: Trainset) -> CSR:
    if trainset.baskets is not None:
        kept = trainset.baskets.whole
        baskets = by_basket(kept.matrix, kept.times)
        sizes = baskets.row_counts()
        if sizes[sizes > 1].sum() >= 0.2 * baskets.size:
            return baskets
    liked = trainset.preferences.where(trainset.preferences.values > 0)
    return liked.with_values(np.ones(liked.size))
