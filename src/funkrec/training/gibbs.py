"""The Gibbs sampler behind `BayesianMF`. A row is its factors and then its bias."""

import numpy as np

from funkrec.linalg.csr import CSR, sort_triplets
from funkrec.linalg.dense import cross
from funkrec.linalg.least_squares import Regression, padded
from funkrec.training.drift import Timelines
from funkrec.training.priors import Design

STARTING_SPREAD = 0.2
PRIOR_ROWS = 4  # for each factor: how many rows the Wishart prior counts as
STARTING_SCATTER = 8.0  # that prior's sum of squares per factor, in standardised units
NOISE_PRIOR_RATINGS = 20.0  # how many ratings the typical noise counts as, in each user's
STARTING_RIDGE = 10.0
LEARNS_DRIFT_IN = 6, 8, 10, 13, 18, 30  # these sweeps: any sooner, it would take the biases' place


class Hyperprior:
    """One side's rows are normal around a linear function of their features.

    Each group of features has its own ridge, which is sampled too: one that says nothing fades out.
    """

    def __init__(self, design: Design, size: int, random: "np.random.Generator") -> None:
        self.design, self._size, self._random = design, size, random
        self._ridges = np.full(design.groups.max() + 1, STARTING_RIDGE)
        self._scatter = np.full(size, STARTING_SCATTER)

    @property
    def _curvatures(self) -> np.ndarray:
        self._ridges[0] = 1  # of the mean
        return (self.design.squares + self._ridges[self.design.groups])[:, None]

    def weights_for(self, rows: np.ndarray) -> np.ndarray:
        """The mean weights, given some padded rows."""
        return self.design.overlaps(rows) / self._curvatures

    def draw(self, samples: np.ndarray, threads: int | None) -> tuple[np.ndarray, np.ndarray]:
        """The rows' precision, and each one's padded mean times that."""
        size, random, groups = self._size, self._random, self.design.groups
        weights = self.weights_for(samples)[:, :size]
        scatter = cross(samples, samples, threads)[:size, :size] + np.diag(self._scatter)
        scatter -= weights.T @ (weights * self._curvatures)
        # Bartlett's construction of a Wishart draw.
        triangle = np.tril(random.standard_normal((size, size)), -1)
        np.fill_diagonal(
            triangle, random.chisquare(len(samples) + PRIOR_ROWS * size - np.arange(size)) ** 0.5
        )
        root = np.linalg.solve(np.linalg.cholesky(scatter).T, triangle)
        # Its scale is drawn too: a fixed one would outweigh a side of a few hundred rows.
        precisions, freedom = np.square(root).sum(axis=1), PRIOR_ROWS * size
        self._scatter[:-1] = random.gamma(freedom * (size - 1) / 2, 2 / precisions[:-1].sum())
        self._scatter[-1] = random.gamma(freedom / 2, 2 / precisions[-1])
        whitened = weights @ root + random.standard_normal(weights.shape) / self._curvatures**0.5
        is_used = self.design.squares > 0
        squares = np.bincount(groups, np.square(whitened).sum(axis=1) * is_used)
        self._ridges = random.gamma(
            1 + size * np.bincount(groups, is_used) / 2, 2 / (squares + 1e-3)
        )
        return root @ root.T, self.design.means(whitened @ root.T)


class Chain:
    """The current sample of the users (side 0), the items (side 1), the drift and the noise."""

    def __init__(
        self,
        by_user: CSR,
        designs: list[Design],
        timelines: Timelines | None,
        rank: int,
        seed: int,
        threads: int | None,
    ) -> None:
        """With timelines, the users' rows must be in their order."""
        self._random, self._threads, self.timelines = (
            np.random.default_rng(seed),
            threads,
            timelines,
        )
        by_item, origins = sort_triplets(
            *(by_user.columns, by_user.rows_at(), by_user.values, (by_user.width, by_user.height)),
            times=None if timelines is None else np.arange(by_user.size, dtype=float),
        )
        self._matrices, self._ratings = [by_user, by_item], by_user.values
        self._origins = None if origins is None else origins.astype(np.int64)
        self._user_counts = by_user.row_counts()
        self.priors = [Hyperprior(design, rank + 1, self._random) for design in designs]
        self._samples = [
            padded(STARTING_SPREAD * self._random.standard_normal((height, rank + 1), np.float32))
            for height in by_user.shape
        ]
        self.rows = [samples[:, : rank + 1] for samples in self._samples]
        self.errors = np.empty(by_user.size, np.float32)  # what the rows leave of each rating
        self.user_precisions = np.ones(by_user.height)  # of the noise in each user's ratings
        self.drift_doubt = 1.0  # times the noise's variance, with what is unknown of the drift
        self._typical_variance, self._sweeps = 1.0, 0

    def sweep(self) -> float:
        """Draw everything once more. Returns the sample's RMSE on the training ratings."""
        self._sweeps += 1
        self._draw_rows(1, 1.0, self.user_precisions, None)
        self._draw_rows(0, self.user_precisions, np.ones(len(self.rows[1])), self.errors)
        noise = self.errors if self.timelines is None else self._draw_drift(self.timelines)
        losses, is_rated = np.zeros(len(self._user_counts)), self._user_counts > 0
        losses[is_rated] = np.add.reduceat(noise * noise, self._matrices[0].offsets[:-1][is_rated])
        # Some people rate more erratically than others; each is drawn towards what is typical.
        shapes = (NOISE_PRIOR_RATINGS + self._user_counts) / 2
        self.user_precisions = self._random.gamma(
            shapes, 2 / (NOISE_PRIOR_RATINGS * self._typical_variance + losses)
        )
        self._typical_variance = max(1 / self.user_precisions.mean(), 1e-3)
        self.user_precisions = np.minimum(self.user_precisions, 1e3)
        return float(np.sqrt(losses.sum() / len(noise)))

    def _key(self) -> int:
        return int(self._random.integers(1, 2**62))

    def _draw_rows(
        self,
        side: int,
        row_weights: np.ndarray | float,
        column_weights: np.ndarray,
        errors: np.ndarray | None,
    ) -> None:
        samples, other = self._samples[side], self.rows[1 - side]
        precision, pulls = self.priors[side].draw(samples, self._threads)
        biases = other[:, -1].copy()
        regression = Regression(
            self._samples[1 - side],
            column_offsets=biases,
            column_weights=column_weights,
            precision=np.zeros_like(precision),
            scaled_precision=precision,
            pull=np.zeros(len(precision)),
        )
        other[:, -1] = 1  # for the moment, the feature that this side's bias multiplies
        regression.resample(
            self._matrices[side], row_weights, pulls, samples, self._key(), self._threads, errors
        )
        other[:, -1] = biases

    def _draw_drift(self, timelines: Timelines) -> np.ndarray:
        """Take a new drift from the ratings that the rows are drawn for. Returns the noise."""
        by_user, by_item = self._matrices
        self.errors += self._ratings - by_user.values
        roots = np.repeat(np.sqrt(self.user_precisions, dtype=np.float32), self._user_counts)
        if self._sweeps in LEARNS_DRIFT_IN:
            self.drift_doubt = timelines.learn_variances(self.errors * roots, steps=1)
        noise = timelines.noise_in(self.errors * roots, self._key()) / roots
        targets = self._ratings - self.errors + noise
        self._matrices = [by_user.with_values(targets), by_item.with_values(targets[self._origins])]
        return noise


class Average:
    """Running moments of some consecutive samples."""

    def __init__(self) -> None:
        self._count = 0
        self._sums: list[np.ndarray] = []  # of each side, of each side's squares, and of the noise

    def add(self, chain: Chain) -> None:
        terms = [
            *chain.rows,
            *map(np.square, chain.rows),
            chain.drift_doubt / chain.user_precisions,
        ]
        self._sums = self._sums or [np.zeros_like(term) for term in terms]
        for total, term in zip(self._sums, terms, strict=True):
            total += term
        self._count += 1

    def mean(self, side: int) -> np.ndarray:
        return self._sums[side] / self._count

    def variance(self, side: int) -> np.ndarray:
        """What each row's doubt adds to a rating's variance. The users' includes the noise."""
        spread = (self._sums[2 + side] / self._count - self.mean(side) ** 2).clip(0)
        # The doubt of both sides multiplies too, and each side takes half of that.
        others = (self._sums[3 - side] / self._count + self.mean(1 - side) ** 2).mean(axis=0) / 2
        others[-1] = 1
        noise = self._sums[4] / self._count if side == 0 else 0
        return np.einsum("rk,k->r", spread, others) + noise
