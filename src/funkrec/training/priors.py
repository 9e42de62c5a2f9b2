"""A row's prior mean as a linear function of its features.

The features are its count, what describes it, and its choices: the sum of a short vector for each
row of the other side that it meets, over the root of their number. That is SVD++'s implicit
feedback, at a cost per row and not per rating.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray

from funkrec.core.arrays import aligned_zeros, distinct, padded_width
from funkrec.linalg.csr import CSR
from funkrec.linalg.dense import cross, gram, times_transposed
from funkrec.linalg.least_squares import padded
from funkrec.linalg.products import times_dense
from funkrec.linalg.rows import Rows
from funkrec.linalg.subspace import right_directions

MOST_CHOICES = 1 << 24  # that the vectors are found from: beyond it, those of a sample of users
COUNT_FEATURES = 3  # 1, and the standardised logarithm of the count with its square
ITEM_POWER = 0.25  # of its count, by which a choice of an item is damped
HALF_KNOWN = 20  # ratings, at which a row counts half in a regression on features

Matrix = Annotated[NDArray[np.float32], None, None]


@dataclass(frozen=True, eq=False)
class Features:
    """What turns rows of choices into features. Side 0 is the users, and side 1 the items."""

    item_vectors: Annotated[Rows[np.float16], "items", "choices"]
    user_map: Annotated[NDArray[np.float32], "choices", "choices"]  # from features to a vector
    log_counts: Matrix  # each side's mean, deviation, least and most
    user_traits: Annotated[Rows[np.float32] | None, "users", None]  # from `people`
    item_traits: Annotated[Rows[np.float32] | None, "items", None]  # from the catalogue

    @classmethod
    def of(
        cls, by_user: CSR, traits: list[Any], rank: int, seed: int, threads: int | None
    ) -> tuple[Self, list[np.ndarray]]:
        """Also returns the features of each side's rows."""
        counts, step = (
            [by_user.row_counts(), by_user.column_counts()],
            by_user.size // MOST_CHOICES + 1,
        )
        some = (
            by_user.take(np.arange(0, by_user.height, step, dtype=np.int32))
            if step > 1
            else by_user
        )
        roots, damping = _power(counts[0], -0.5), _power(counts[1], -ITEM_POWER)
        weights = np.repeat(roots[::step], counts[0][::step])
        damped = some.with_values(weights * damping[some.columns])
        by_item = damped.transposed()
        vectors = right_directions(damped, rank, seed, threads, by_item) * np.float32(
            damping[:, None]
        )
        users = _summed(by_user, vectors, threads)
        unit = _size_of(users)
        users, vectors = users / unit, vectors / unit

        # A user's vector is their place in the left singular vectors, over the root of their count.
        squares, axes = np.linalg.eigh(gram(users[::step], threads))
        user_map = axes / np.where(squares > 1e-6 * squares[-1], squares, np.inf) ** 0.5
        items = times_dense(by_item, np.ascontiguousarray(users[::step]), threads)
        items = times_transposed(items, user_map.T, threads)
        items *= (step * _power(counts[1], -0.5) / damping)[:, None]
        unit = _size_of(items)

        logs = [np.log(side[side > 0]) for side in counts]
        ranges = [[side.mean(), max(side.std(), 1e-3), side.min(), side.max()] for side in logs]
        described: Any = [None if one is None else Rows(one) for one in traits]
        features = cls(
            Rows(vectors.astype(np.float16)),
            (user_map / unit).astype(np.float32),
            np.array(ranges, np.float32),
            *described,
        )
        sides = enumerate([users, items / unit])
        return features, [
            features.joined(side, counts[side], slice(None), one) for side, one in sides
        ]

    def traits(self, side: int) -> Rows | None:
        return self.item_traits if side else self.user_traits

    def group_sizes(self, side: int) -> list[int]:
        traits = self.traits(side)
        return [1, COUNT_FEATURES - 1, traits.shape[1] if traits else 0, self.item_vectors.shape[1]]

    def joined(self, side: int, counts: np.ndarray, rows: Any, choices: np.ndarray) -> np.ndarray:
        """All the features of some rows, padded. With None for the rows, they have no traits."""
        mean, deviation, least, most = self.log_counts[side]
        logs = (np.log(counts.clip(1)).clip(least, most) - mean) / deviation
        known, none = self.traits(side), np.zeros((len(logs), self.group_sizes(side)[2]))
        traits = none if known is None or rows is None else known[rows]
        return padded(np.ones(len(logs)), logs / 2, logs**2 / 4, traits, choices)

    def of_users(self, choices: CSR, items: Any, rows: Any) -> np.ndarray:
        """From their choices among some items."""
        places = choices.columns if isinstance(items, slice) else items[choices.columns]
        return self.joined(
            0, choices.row_counts(), rows, self._choices_of(replace(choices, columns=places))
        )

    def _choices_of(self, histories: CSR) -> np.ndarray:
        """In time that follows their size, and not the number of items."""
        known, places = distinct(histories.columns)
        vectors = self.item_vectors[known].astype(np.float32)
        return _summed(replace(histories, columns=places), vectors, 1)

    def of_items(self, choices: CSR, histories: CSR, rows: np.ndarray) -> np.ndarray:
        """From who chose them among some users, whose own choices are the histories."""
        users = self._choices_of(histories)
        users = times_transposed(
            users * _power(histories.row_counts(), -0.5)[:, None], self.user_map.T, 1
        )
        return self.joined(1, choices.row_counts(), rows, _summed(choices, users, 1))


def _power(counts: np.ndarray, exponent: float) -> np.ndarray:
    return counts.clip(1).astype(np.float32) ** exponent


def _summed(choices: CSR, vectors: np.ndarray, threads: int | None) -> np.ndarray:
    sums = times_dense(choices, vectors, threads, is_weighted=False)
    sums *= _power(choices.row_counts(), -0.5)[:, None]
    return sums


def _size_of(rows: np.ndarray) -> np.float32:
    return np.float32(np.sqrt(np.einsum("rk,rk->r", rows, rows).mean(dtype=float)) or 1)


def known_share(counts: np.ndarray, half: int = HALF_KNOWN) -> np.ndarray:
    return (counts / (counts + half)).astype(np.float32)


class Design:
    """One side's features, made orthogonal group by group, so that ridge regression is a division.

    Attributes:
        columns: padded, and orthogonal under the rows' weights.
        squares: the weighted sum of squares of each.
        groups: the group of each.
    """

    def __init__(
        self, features: np.ndarray, sizes: list[int], weights: Any, threads: int | None
    ) -> None:
        size, self.weights, self._threads = sum(sizes), weights, threads
        sums = cross(self._weighted(features), features, threads)[:size, :size]
        self.groups = np.repeat(np.arange(len(sizes)), sizes)
        self._axes, self.squares = np.eye(size), np.zeros(size)
        for at in map(slice, np.cumsum([0, *sizes[:-1]]), np.cumsum(sizes)):
            # einsum, since BLAS would wake its threads even for these few numbers.
            before = self._axes[:, : at.start]
            overlaps = np.einsum("fa,fb->ab", before, sums[:, at])
            shares = overlaps / self.squares[: at.start, None].clip(1e-30)
            squares, axes = np.linalg.eigh(sums[at, at] - np.einsum("ab,ac->bc", overlaps, shares))
            rest = self._axes[:, at] - np.einsum("fa,ab->fb", before, shares)
            is_kept = squares > 1e-5 * sums[at, at].trace()
            self._axes[:, at] = np.einsum("fb,bc->fc", rest, axes * is_kept)
            self.squares[at] = squares * is_kept
        self.columns = self._times(features, self._axes)
        self.weighted_columns = self._weighted(self.columns)

    def _weighted(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.weights is None else rows * self.weights[:, None]

    def _times(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        whole = aligned_zeros(padded_width(weights.shape[1]), rows.shape[1])
        whole[: weights.shape[1], : len(weights)] = weights.T
        return times_transposed(rows, whole, self._threads)

    def overlaps(self, rows: np.ndarray) -> np.ndarray:
        """Each column's weighted dot products with those of some padded rows."""
        return cross(self.weighted_columns, rows, self._threads)[: len(self.squares)]

    def means(self, weights: np.ndarray) -> np.ndarray:
        """Padded rows, from a line of weights for each column."""
        return self._times(self.columns, weights)

    def on_features(self, weights: np.ndarray) -> np.ndarray:
        """Such weights as those of the features."""
        return np.einsum("fa,ak->fk", self._axes, weights).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Priors:
    """For each side, the weights from its features to a row's factors and bias."""

    features: Features
    weights: list[Matrix]
    spreads: list[Matrix] | None  # the rows' covariance around their means, if it was learnt

    def means(self, side: int, features: np.ndarray) -> np.ndarray:
        weights = self.weights[side]
        return times_transposed(features[:, : len(weights)], weights.T, 1)

    def mapped(self, maps: list[np.ndarray]) -> Self:
        """For rows that each side's matrix has been applied to."""
        weights = [np.float32(one @ to) for one, to in zip(self.weights, maps, strict=True)]
        spreads = [
            np.float32(to.T @ one @ to) for one, to in zip(self.spreads or [], maps, strict=False)
        ]
        return replace(self, weights=weights, spreads=spreads or None)  # type: ignore[arg-type]
