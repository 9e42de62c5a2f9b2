"""The Gibbs sampler behind `BayesianMF`. A row is its factors and then its bias."""

import numpy as np

from funkrec.linalg.csr import CSR
from funkrec.linalg.least_squares import Regression, padded

STARTING_SPREAD = 0.12
PRIOR_SCATTER = 5.0  # the Wishart prior's sum of squares per factor, in standardised units
NOISE_PRIOR_RATINGS = 10.0  # how many ratings the typical noise counts as, in each user's


class Chain:
    """The current sample of the users (side 0), the items (side 1) and the noise."""

    def __init__(self, by_user: CSR, rank: int, seed: int, threads: int | None) -> None:
        self._matrices = by_user, by_user.transposed()
        self._threads = threads
        self._random = np.random.default_rng(seed)
        self._user_counts = by_user.row_counts()
        self._samples = [
            padded(
                STARTING_SPREAD
                * self._random.standard_normal((matrix.height, rank + 1), np.float32)
            )
            for matrix in self._matrices
        ]
        self.rows = [samples[:, : rank + 1] for samples in self._samples]
        self.user_precisions = np.ones(by_user.height)  # of the noise in each user's ratings
        self._typical_variance = 1.0

    def sweep(self) -> float:
        """Draw everything once more. Returns the sample's RMSE on the training ratings."""
        self._draw_rows(1, 1.0, self.user_precisions)
        losses = self._draw_rows(0, self.user_precisions, np.ones(len(self.rows[1])))
        # Some people rate more erratically than others; each is drawn towards what is typical.
        shapes = (NOISE_PRIOR_RATINGS + self._user_counts) / 2
        self.user_precisions = self._random.gamma(
            shapes, 2 / (NOISE_PRIOR_RATINGS * self._typical_variance + losses)
        )
        self._typical_variance = max(1 / self.user_precisions.mean(), 1e-3)
        self.user_precisions = np.minimum(self.user_precisions, 1e3)
        return float(np.sqrt(losses.sum(dtype=np.float64) / self._matrices[0].size))

    def _draw_rows(
        self, side: int, row_weights: np.ndarray | float, column_weights: np.ndarray
    ) -> np.ndarray:
        mean, precision = self._draw_prior(self.rows[side])
        other, features = self.rows[1 - side], self._samples[1 - side]
        biases = other[:, -1].copy()
        regression = Regression(
            features,
            column_offsets=biases,
            column_weights=column_weights,
            precision=np.zeros_like(precision),
            scaled_precision=precision,
            pull=precision @ mean,
        )
        key = int(self._random.integers(1, 2**63))
        other[:, -1] = 1  # for the moment, the feature that this side's bias multiplies
        losses = regression.resample(
            self._matrices[side], row_weights, self._samples[side], key, self._threads
        )
        other[:, -1] = biases
        return losses

    def _draw_prior(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows' mean and precision, from their normal-Wishart posterior."""
        count, size = rows.shape
        mean = np.ones(count, np.float32) @ rows / (count + 1)
        scatter = (
            (rows.T @ rows).astype(float)
            - (count + 1) * np.outer(mean, mean)
            + PRIOR_SCATTER * np.eye(size)
        )
        # Bartlett's construction of a Wishart draw.
        triangle = np.tril(self._random.standard_normal((size, size)), -1)
        np.fill_diagonal(triangle, self._random.chisquare(count + size - np.arange(size)) ** 0.5)
        root = np.linalg.solve(np.linalg.cholesky(scatter).T, triangle)
        doubt = np.linalg.solve(root.T, self._random.standard_normal(size)) / (count + 1) ** 0.5
        return mean + doubt, root @ root.T


class Average:
    """Running moments of some consecutive samples."""

    def __init__(self) -> None:
        self._count = 0
        self._sums: list[np.ndarray] = []  # of each side, of each side's squares, and of the noise

    def add(self, chain: Chain) -> None:
        terms = [*chain.rows, *map(np.square, chain.rows), 1 / chain.user_precisions]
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
        return spread @ others + (self._sums[4] / self._count if side == 0 else 0)
