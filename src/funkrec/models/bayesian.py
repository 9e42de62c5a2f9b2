"""`BayesianMF`: matrix factorisation by Gibbs sampling."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Annotated, Any

import numpy as np

from funkrec.core.checks import check_memory, check_share, check_whole
from funkrec.core.progress import Progress
from funkrec.data.ratings import Ratings
from funkrec.estimator.estimator import tunable
from funkrec.linalg.decomposition import product_svd
from funkrec.linalg.dense import second_moment
from funkrec.linalg.rows import Rows
from funkrec.models.factors import FactorModel
from funkrec.training.factors import Factors
from funkrec.training.folding import Population, Ridge
from funkrec.training.gibbs import Average, Chain

STRETCHES = 4


@dataclass(frozen=True)
class Posterior(Factors):
    """With what each row's doubt adds to a rating's variance: 0 for a row that was not sampled."""

    user_variances: Annotated[Rows[np.float32], "users"]
    item_variances: Annotated[Rows[np.float32], "items"]


class BayesianMF(FactorModel):
    """Averages many plausible factorisations, and learns its own priors and noise.

    Args:
        rank: factors in each sample. With the bias, the default fills two cache lines. The
            average is kept at twice this rank.
        sweeps: samples drawn of every user and item.
    """

    rank: int = tunable(31, 8, 128)
    sweeps: int = 40

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("rank", self.rank, 1, 512)
        check_whole("sweeps", self.sweeps)

    def learn(self, ratings: Ratings) -> Posterior:
        trainset, rows = self.trainset, sum(self.trainset.shape)
        check_memory(f"sampling {rows:,} users and items", 24 * STRETCHES * rows * self.rank)
        standardised = (trainset.targets.values - trainset.mean_rating) / trainset.deviation
        chain = Chain(
            trainset.targets.with_values(standardised), self.rank, self.seed, self.threads
        )
        burn_in = self.sweeps // 5
        # Samples drift by rotation, so factors are averaged over short stretches only.
        stretches: dict[int, Average] = {}
        history = []
        with Progress("Sampling", self.sweeps) as progress:
            for sweep in range(self.sweeps):
                error = chain.sweep() * trainset.deviation
                if sweep >= burn_in:
                    stretch = (sweep - burn_in) * STRETCHES // (self.sweeps - burn_in)
                    stretches.setdefault(stretch, Average()).add(chain)
                history.append({"epoch": sweep + 1, "train_rmse": error})
                progress.show(sweep + 1)
        return self._summary(list(stretches.values()), history)

    def _summary(self, stretches: list[Average], history: list[dict[str, float]]) -> Posterior:
        """One factor model that predicts the mean of the stretches' predictions."""
        deviation = self.trainset.deviation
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
        roots = np.sqrt(product.s * deviation)
        variances = [
            Rows[np.float32](
                (np.mean([s.variance(side) for s in stretches], axis=0) * deviation**2).astype(
                    np.float32
                )
            )
            for side in (0, 1)
        ]
        return Posterior.of(
            self.trainset.mean_rating + level * deviation,
            (product.u * roots, product.vt.T * roots),
            [(side - side.mean()) * deviation for side in biases],
            history,
            user_variances=variances[0],
            item_variances=variances[1],
        )

    def predict_interval(
        self, users: Any, items: Any, level: float = 0.9
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends, within the scale, between which this share of ratings fall."""
        check_share("level", level)
        model = self.pinned()
        users, items = model.find_pairs(users, items)
        variance = model._variances[0][users] + model._variances[1][items]
        centre, reach = model.rate_pairs(users, items), NormalDist().inv_cdf((1 + level) / 2)
        low, high = (centre + sign * reach * np.sqrt(variance) for sign in (-1, 1))
        return model.clipped(low), model.clipped(high)

    @cached_property
    def _variances(self) -> list[np.ndarray]:
        """Of each side, with one more place for -1."""
        sides = [
            np.append(rows.whole, np.float32(0))
            for rows in (self.state.user_variances, self.state.item_variances)
        ]
        for variances in sides:
            # Rows that were not sampled get about the doubt of the least known ones that were.
            if variances.any():
                variances[variances == 0] = np.quantile(variances[variances > 0], 0.9)
        return sides

    def folding(self, side: str, population: Population) -> Ridge:
        """The prior of a new row is the spread of the rows that are well known."""
        factors, biases, counts, weights = population.of(side)
        spread = second_moment(np.column_stack([factors, biases]), counts * weights, self.threads)
        spread += np.eye(len(spread)) * (1e-4 * spread.diagonal().mean() or 1e-12)
        noise = max(self.state.history[-1]["train_rmse"], 0.01 * self.trainset.deviation) ** 2
        prior = noise * np.linalg.inv(spread), 0 * spread, 0 * spread[0]
        return Ridge(side, population, self.trainset.to_targets, *prior, self.threads)
