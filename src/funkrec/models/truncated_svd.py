"""`TruncatedSVD`: the leading singular vectors of the rating matrix as a recommender."""

from dataclasses import dataclass

import numpy as np

from funkrec.data.ratings import Ratings
from funkrec.linalg.csr import CSR
from funkrec.linalg.svd import svd
from funkrec.models.factors import FactorModel, other_side
from funkrec.models.updating import News

# Lists add an item's popularity, worth this many typical ratings to someone unknown.
POPULARITY_WEIGHT = 7.0
RATINGS_TO_HALVE_POPULARITY = 3


@dataclass(kw_only=True, eq=False, repr=False)
class TruncatedSVD(FactorModel):
    """The best low-rank form of the rating matrix with 0 in every missing cell.

    The zeros make it a model of what people choose: it gives good lists and no ratings. Lists add
    a little of each item's popularity, which decides for users with very few ratings.
    """

    rank: int = 32

    @property
    def predicts_ratings(self) -> bool:
        return False

    def _fit(self, ratings: Ratings) -> None:
        matrix = ratings.matrix.to_scipy()
        found = svd(matrix, min(self.rank, *matrix.shape), threads=self.threads)
        # Values that are only rounding would blow up whoever is added later.
        roots = np.sqrt(found.s * (found.s > 1e-5 * found.s[0]))
        self._set_factors(0, (found.u * roots, found.vt.T * roots))
        self.history: list[dict[str, float]] = []

    def _bonus(self, rank_by: str) -> np.ndarray:
        typical = np.hypot(self.mean_rating, self.deviation)
        return self._popularity * float(POPULARITY_WEIGHT * typical * (rank_by == "relevance"))

    def _lines(
        self, factors: np.ndarray, biases: np.ndarray, counts: np.ndarray, rank_by: str
    ) -> np.ndarray:
        if rank_by == "relevance":
            factors = factors * (
                1 + counts[:, None].astype(np.float32) / RATINGS_TO_HALVE_POPULARITY
            )
        return super()._lines(factors, biases, counts, rank_by)

    def _fold_in(self, side: str, rows: CSR) -> tuple[np.ndarray, np.ndarray]:
        other = self._side(other_side(side))[0]
        squares = np.einsum("rk,rk->k", other, other)
        factors = rows.to_scipy() @ other / np.where(squares > 0, squares, np.inf)
        return np.ascontiguousarray(factors, np.float32), np.zeros(rows.height, np.float32)

    def _adjustment(
        self, side: str, known: np.ndarray, news: News
    ) -> tuple[np.ndarray, np.ndarray]:
        # A projection is linear in the ratings. A cell that was filled already keeps its value.
        return self._fold_in(side, news.first_ratings.take(known))
