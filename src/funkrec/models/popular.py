"""The list to beat."""

import numpy as np

from funkrec.data.ratings import Ratings
from funkrec.estimator.estimator import Traits
from funkrec.estimator.model import Model
from funkrec.ranking.query import Query
from funkrec.ranking.ranker import Items, for_everyone


class Popular(Model):
    """Recommends to everyone what most people rated. An item's score is that number of people."""

    traits = Traits(needs_seen=False, takes_item_rows=True)

    def learn(self, ratings: Ratings) -> None:
        """The trainset has the counts already."""

    def score(self, query: Query, items: Items) -> np.ndarray:
        return for_everyone(query, self.trainset.item_counts[items])

    def rate_pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.where(items < 0, 0, self.trainset.item_counts[items]).astype(np.float32)

    def score_stranger(self) -> np.ndarray:
        return self.trainset.item_counts.whole.astype(np.float32)
