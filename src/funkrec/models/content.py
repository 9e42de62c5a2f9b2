"""`ContentBased`: items that resemble those a user liked."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from funkrec.data.ratings import Ratings
from funkrec.linalg.csr import CSR
from funkrec.models.cataloged import CatalogModel
from funkrec.ranking.panels import score_spans


@dataclass(kw_only=True, eq=False, repr=False)
class ContentBased(CatalogModel):
    """Scores an item by its cosine with a profile of what the user rated above or below average.

    It can recommend items that nobody has rated. Popularity is added with a weight of
    1 / (1 + the user's ratings).
    """

    learnt: ClassVar = {"ratings": "rows users items", "features": "rows items terms"}

    @property
    def predicts_ratings(self) -> bool:
        return False

    def _fit(self, ratings: Ratings) -> None:
        from funkrec.data.features import feature_matrix

        features = feature_matrix(self.catalog)
        features.resize(len(self.catalog) + 1, features.shape[1])  # an empty row for -1
        self.features = CSR.from_scipy(features[self.catalog.rows_of(self.item_vocabulary)])
        self.ratings = ratings.matrix

    @cached_property
    def _items_by_term(self) -> CSR:
        return self.features.transposed()

    def _profiles(self, ratings: CSR) -> CSR:
        """Each person's taste over the terms, as a row of length 1."""
        weights = np.ones(ratings.size)
        if self.has_values:
            # From a little below the mean, so that an average rating still speaks for an item.
            weights = (ratings.values - self.mean_rating) / self.deviation + 0.5
        tastes = ratings.with_values(weights).to_scipy() @ self.features.to_scipy()
        norms = np.sqrt(tastes.power(2).sum(axis=1)).clip(1e-12)
        tastes.data /= np.repeat(norms, np.diff(tastes.indptr))
        return CSR.from_scipy(tastes)

    def _scores_for(self, profile: CSR, rank_by: str) -> np.ndarray:
        scores = self._popularity / (1 + profile.row_counts()[:, None].astype(np.float32))
        return self._profiles(profile).add_product(self._items_by_term, scores)

    def _scores(self, users: np.ndarray, rank_by: str) -> np.ndarray:
        return self._scores_for(self.ratings.take(users), rank_by)

    def _predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        predictions = np.append(self._popularity, np.float32(0))[items]
        known = np.flatnonzero((users >= 0) & (items >= 0))
        known = known[users[known].argsort()]
        people, lines = np.unique(users[known], return_inverse=True)
        for at in score_spans(len(people), self.features.height):
            pairs = slice(*lines.searchsorted([at.start, at.stop]))
            scores = self._scores(people[at], "relevance")
            predictions[known[pairs]] = scores[lines[pairs] - at.start, items[known[pairs]]]
        return predictions

    def _item_similarities(self, items: np.ndarray) -> np.ndarray:
        cosines = np.zeros((len(items), self.features.height), np.float32)
        return self.features.take(items).add_product(self._items_by_term, cosines)
