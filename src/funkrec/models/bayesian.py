"""`BayesianMF`: matrix factorisation by Gibbs sampling."""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, ClassVar

import numpy as np

from funkrec.core.checks import check_memory, check_share, check_whole
from funkrec.core.progress import Progress
from funkrec.data.ratings import Ratings
from funkrec.linalg.decomposition import product_svd
from funkrec.linalg.least_squares import Regression
from funkrec.models.factors import FactorModel, Prior
from funkrec.training.gibbs import Average, Chain

STRETCHES = 4


@dataclass(kw_only=True, eq=False, repr=False)
class BayesianMF(FactorModel):
    """Averages many plausible factorisations, and learns its own priors and noise.

    Args:
        rank: factors in each sample. With the bias, the default fills two cache lines. The
            average is kept at twice this rank.
        sweeps: samples drawn of every user and item.
    """

    rank: int = 31
    sweeps: int = 40

    learnt: ClassVar = {"user_variances": "float32 users", "item_variances": "float32 items"}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("rank", self.rank, 1, 512)
        check_whole("sweeps", self.sweeps)

    def _fit(self, ratings: Ratings) -> None:
        rows = len(self.user_counts) + len(self.item_counts)
        check_memory(f"sampling {rows:,} users and items", 24 * STRETCHES * rows * self.rank)
        standardised = (ratings.matrix.values - self.mean_rating) / self.deviation
        chain = Chain(ratings.matrix.with_values(standardised), self.rank, self.seed, self.threads)
        burn_in = self.sweeps // 5
        # Samples drift by rotation, so factors are averaged over short stretches only.
        stretches: dict[int, Average] = {}
        self.history = []
        with Progress("Sampling", self.sweeps) as progress:
            for sweep in range(self.sweeps):
                error = chain.sweep() * self.deviation
                if sweep >= burn_in:
                    stretch = (sweep - burn_in) * STRETCHES // (self.sweeps - burn_in)
                    stretches.setdefault(stretch, Average()).add(chain)
                self.history.append({"epoch": sweep + 1, "train_rmse": error})
                progress.show(sweep + 1)
        self._summarise(list(stretches.values()))

    def _summarise(self, stretches: list[Average]) -> None:
        """One factor model that predicts the mean of the stretches' predictions."""
        means = [[stretch.mean(side) for stretch in stretches] for side in (0, 1)]
        users, items = (np.hstack([mean[:, :-1] for mean in side]) for side in means)
        items /= len(stretches)
        user_biases, item_biases = (np.mean([m[:, -1] for m in side], axis=0) for side in means)
        # Centre everything, so that zeros are the right guess for someone unknown.
        user_centre, item_centre = users.mean(axis=0), items.mean(axis=0)
        users, items = users - user_centre, items - item_centre
        biases = user_biases + users @ item_centre, item_biases + items @ user_centre
        level = user_centre @ item_centre + biases[0].mean() + biases[1].mean()

        product = product_svd(users, items)
        product = product.truncate(min(2 * self.rank, product.rank))
        roots = np.sqrt(product.s * self.deviation)
        self._set_factors(
            self.mean_rating + level * self.deviation,
            (product.u * roots, product.vt.T * roots),
            (
                (biases[0] - biases[0].mean()) * self.deviation,
                (biases[1] - biases[1].mean()) * self.deviation,
            ),
        )
        self.user_variances, self.item_variances = (
            (np.mean([s.variance(side) for s in stretches], axis=0) * self.deviation**2).astype(
                np.float32
            )
            for side in (0, 1)
        )

    def predict_interval(
        self, users: Any, items: Any, level: float = 0.9
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends, within the scale, between which this share of ratings fall."""
        check_share("level", level)
        pairs = self._pairs(users, items)
        variance = np.zeros(len(pairs[0]), np.float32)
        for side, indices in zip(("user", "item"), pairs, strict=True):
            variances = getattr(self, f"{side}_variances")
            # Rows that were not sampled get about the doubt of the least known ones that were.
            unsampled = np.quantile(variances[variances > 0], 0.9) if variances.any() else 0
            variance += np.where(
                (indices >= 0) & (variances[indices] > 0), variances[indices], unsampled
            )
        centre, reach = (
            self._predict(*pairs),
            NormalDist().inv_cdf((1 + level) / 2) * np.sqrt(variance),
        )
        return self._clipped(centre - reach), self._clipped(centre + reach)

    def _prior(self) -> Prior:
        return Prior(0, 0, 0)

    def _make_regression(self, side: str) -> Regression:
        """The prior of a new row is the spread of the rows that are well known."""
        factors, biases, counts = self._side(side)
        rows, weights = np.column_stack([factors, biases]), counts / counts.sum()
        spread = (rows.T * weights) @ rows
        spread += np.eye(len(spread)) * (1e-4 * spread.diagonal().mean() or 1e-12)
        noise = max(self.history[-1]["train_rmse"], 0.01 * self.deviation) ** 2
        return replace(super()._make_regression(side), precision=noise * np.linalg.inv(spread))
