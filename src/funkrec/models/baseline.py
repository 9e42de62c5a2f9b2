"""The error to beat."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from funkrec.core.checks import check_number
from funkrec.data.ratings import Ratings
from funkrec.estimator.model import Model
from funkrec.kernels import _totals
from funkrec.linalg.csr import CSR

SWEEPS = 4


@dataclass(kw_only=True, eq=False, repr=False)
class Baseline(Model):
    """The mean rating, plus a bias for the user and one for the item.

    Args:
        damping: each bias is estimated as if its row had this many average ratings as well.
    """

    damping: float = 3.0

    learnt: ClassVar = {"user_biases": "float32 users", "item_biases": "float32 items"}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("damping", self.damping, positive=True)

    @property
    def global_mean(self) -> float:
        return self.mean_rating

    def _fit(self, ratings: Ratings) -> None:
        self._fit_biases(ratings.matrix)

    def _fit_biases(self, matrix: CSR) -> None:
        self.user_biases = np.zeros(matrix.height, np.float32)
        item_sums = self.item_sums
        for _ in range(SWEEPS):
            self.item_biases = (item_sums / (self.item_counts + self.damping)).astype(np.float32)
            item_sums = np.zeros(matrix.width)
            _totals.sweep_biases(
                *(matrix.offsets, matrix.columns, matrix.values, self.mean_rating, self.damping),
                *(self.item_biases, self.user_biases, item_sums),
            )

    def _predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._baseline(users, items)

    def _baseline(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        user_part = np.where(users >= 0, self.user_biases[users], 0)
        return self.mean_rating + user_part + np.where(items >= 0, self.item_biases[items], 0)

    def _scores(self, users: np.ndarray, rank_by: str) -> np.ndarray:
        return self._lines(self.user_biases[users], rank_by)

    def _scores_for(self, profile: CSR, rank_by: str) -> np.ndarray:
        return self._lines(self._bias_for(profile), rank_by)

    def _lines(self, user_biases: np.ndarray, rank_by: str) -> np.ndarray:
        return (self.mean_rating + user_biases)[:, None] + (self.item_biases + self._bonus(rank_by))

    def _bias_for(self, profile: CSR) -> np.ndarray:
        excess = profile.values - self.mean_rating - self.item_biases[profile.columns]
        return np.array([excess.sum() / (profile.size + self.damping)], np.float32)
