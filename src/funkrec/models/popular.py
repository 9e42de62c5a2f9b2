"""The list to beat."""

from dataclasses import dataclass

import numpy as np

from funkrec.data.ratings import Ratings
from funkrec.estimator.model import Model


@dataclass(kw_only=True, eq=False, repr=False)
class Popular(Model):
    """Recommends to everyone what most people rated. An item's score is that number of people."""

    @property
    def predicts_ratings(self) -> bool:
        return False

    def _fit(self, ratings: Ratings) -> None:
        """The base class has counted the ratings already."""

    def _predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.append(self.item_counts, 0)[items].astype(np.float32)

    def _general_scores(self, rank_by: str) -> np.ndarray:
        return self.item_counts.astype(np.float32)
