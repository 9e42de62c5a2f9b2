"""Items that are chosen together more often than their popularity explains."""

import numpy as np

from funkrec.data.baskets import by_basket, have_several
from funkrec.data.trainset import Trainset
from funkrec.linalg.csr import CSR
from funkrec.linalg.products import add_product
from funkrec.ranking.ranker import Best, score_spans, select_best

LEAST_LIFT = 1.5  # times what chance gives
PRIOR_BASKETS = 5  # without the other item, so that a rare item's few baskets say less


class RelatedItems:
    """A score is the share of an item's baskets that hold the other one beyond chance.

    One user's habit counts as one basket, however often they repeat it.
    """

    def __init__(self, trainset: Trainset) -> None:
        self._baskets = baskets = _weighted_baskets(trainset)
        self._by_item, owners = baskets.transposed(), baskets.rows_at()
        self._counts = np.bincount(baskets.columns, baskets.values, baskets.width)
        # The other places in each item's baskets, which chance would fill by popularity.
        others = np.bincount(owners, baskets.values)[owners] - baskets.values
        places = np.bincount(baskets.columns, baskets.values * others, baskets.width)
        self._places, self._shares = places, places * (LEAST_LIFT / (places.sum() or 1))

    def _scores(self, items: np.ndarray) -> np.ndarray:
        scores = np.zeros((len(items), self._baskets.width), np.float32)
        add_product(self._by_item.take(items), self._baskets, scores)
        lines, others = np.nonzero(scores > 1)
        shared, own = scores[lines, others], items[lines]
        # Less one standard error, which leaves nothing of a single basket.
        excess = shared - self._places[own] * self._shares[others] - np.sqrt(shared)
        scores.fill(0)
        scores[lines, others] = excess.clip(0) / (self._counts[own] + PRIOR_BASKETS)
        return scores

    def best(
        self,
        items: np.ndarray,
        each: bool,
        n: int,
        is_allowed: np.ndarray | None,
        threads: int | None,
    ) -> Best:
        """For each item, or for all of them together."""

        def of_each(at: slice) -> np.ndarray:
            scores = self._scores(items[at])
            scores[np.arange(len(scores)), items[at]] = 0
            return listable(scores)

        def of_all(_: slice) -> np.ndarray:
            distinct, scores = np.unique(items), np.zeros((1, width), np.float32)
            for at in score_spans(len(distinct), width):
                scores += self._scores(distinct[at]).sum(axis=0)
            scores[:, items] = 0
            return listable(scores)

        def listable(scores: np.ndarray) -> np.ndarray:
            is_listed = scores > 0 if is_allowed is None else (scores > 0) & is_allowed
            return np.where(is_listed, scores, np.float32(-np.inf))

        width = self._baskets.width
        return select_best(
            of_each if each else of_all, len(items) if each else 1, width, n, threads
        )


def _weighted_baskets(trainset: Trainset) -> CSR:
    """Or each user's liked items, if the data has no baskets."""
    if trainset.baskets is not None:
        kept = trainset.baskets.whole
        if have_several(baskets := by_basket(kept.matrix, kept.times)):
            pairs = trainset.history.locate(kept.matrix.rows_at(), kept.matrix.columns).clip(0)
            return baskets.with_values(np.bincount(pairs)[pairs] ** -0.5)
    liked = trainset.preferences.where(trainset.preferences.values > 0)
    return liked.with_values(np.ones(liked.size))
