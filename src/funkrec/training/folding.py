"""Fits rows of one side of a factor model to their ratings, while the other side stands still."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from funkrec.core.arrays import distinct
from funkrec.data.trainset import Trainset
from funkrec.linalg.csr import CSR
from funkrec.linalg.dense import second_moment, times_transposed
from funkrec.linalg.least_squares import Regression, padded
from funkrec.training.deltas import Delta
from funkrec.training.factors import Factors, other_side

# From some rows' choices among some of the other side, and which rows they are or None.
PriorMeans = Callable[[CSR, Any, Any], np.ndarray]


class NewRows(Protocol):
    """A solution is a row's factors and then its bias."""

    def solver(self, state: Any, columns: Any) -> Callable[[CSR], np.ndarray]:
        """What gives the solutions of new rows, from their values over some of the other side."""


class Folding(NewRows, Protocol):
    def after(self, before: Any, state: Any, delta: Delta) -> np.ndarray:
        """The solutions of rows that have further or other values than `before`."""


class Population(NamedTuple):
    """A model's rows, for sums over all of a side. Above a size, a sample stands for them."""

    state: Factors
    trainset: Trainset
    size: float

    def of(self, side: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Factors, biases, counts of ratings, and how many rows each stands for."""
        rows, weights = self.trainset.sample(side, self.size)
        factors, biases = self.state.side(side)
        return factors[rows], biases[rows], self.trainset.counts(side)[rows], weights


def _as_they_are(counts: np.ndarray) -> np.ndarray:
    return counts


@dataclass
class Ridge:
    """The regression that training converges to, for a row x with targets t on features f:

    minimise the sum of (t - f.x)^2, plus (x - m)'P(x - m) around its prior mean m or 0, plus
    exposure(count) * (x'Sx - 2 pull.x).
    """

    side: str
    population: Population
    targets: Callable[[np.ndarray], np.ndarray]  # from ratings or weights
    precision: np.ndarray  # P
    scaled_precision: np.ndarray  # S
    pull: np.ndarray
    threads: int | None
    has_bias: bool = True
    nonnegative: bool = False
    exposure: Callable[[np.ndarray], np.ndarray] = _as_they_are
    means: PriorMeans | None = None
    # What P gains as a row's choices come to tell as much as a typical row's, and that row's count.
    # It takes the place of S for a row that is fitted anew.
    tightening: tuple[np.ndarray, float] | None = None

    def _features(self, factors: np.ndarray) -> np.ndarray:
        return padded(factors, np.full(len(factors), self.has_bias))

    def _floors(self, solutions: np.ndarray) -> np.ndarray | None:
        """The least that may be added to these, if there is a limit."""
        if not self.nonnegative:
            return None
        return np.column_stack([-solutions[:, :-1], np.full(len(solutions), -np.inf)])

    def solver(self, state: Factors, columns: Any, ids: Any = None) -> Callable[[CSR], np.ndarray]:
        factors, biases = (part[columns] for part in state.side(other_side(self.side)))
        scaled, typical = self.tightening or (self.scaled_precision, 0)
        regression = Regression(
            *(self._features(factors), state.global_mean + biases, np.ones(len(factors))),
            *(self.precision, scaled, self.pull),
        )

        def solve(rows: CSR) -> np.ndarray:
            floors = self._floors(np.zeros((rows.height, len(self.pull))))
            targets = rows.with_values(self.targets(rows.values))
            scales, pulls = self.exposure(rows.row_counts()), None
            if self.means:
                means = self.means(rows, columns, ids)
                pulls = times_transposed(means, self.precision, 1)
                if typical:
                    scales = np.minimum(rows.row_counts() / typical, 1) ** 2
                    pulls += times_transposed(means * scales[:, None], scaled, 1)
            return regression.solve(targets, scales, floors, self.threads, pulls)

        return solve

    def after(self, before: Factors, state: Factors, delta: Delta) -> np.ndarray:
        if not delta.earlier_counts.any():
            return self.solver(state, delta.columns, delta.rows)(delta.matrix)
        # One Newton step. The earlier ratings were in balance, and as many typical ones stand in
        # for their hold on the row. A changed rating's old error was part of that balance.
        others, _, counts, weights = self.population.of(other_side(self.side))
        typical = second_moment(
            self._features(others)[:, : len(self.pull)], counts * weights, self.threads
        )
        pairs, earlier = delta.pairs(self.side), self.targets(delta.earlier)
        balanced = state.predict(*pairs, self.threads)
        if not np.isnan(earlier).all():
            balanced += np.nan_to_num(earlier - before.predict(*pairs, self.threads))
        features = self._features(state.side(other_side(self.side))[0][delta.columns])
        regression = Regression(
            *(features, np.zeros(len(features)), np.ones(len(features))),
            *(self.precision, self.scaled_precision + typical, 0 * self.pull),
        )
        current = np.column_stack([part[delta.rows] for part in state.side(self.side)])
        further = self.exposure(delta.counts) - self.exposure(delta.earlier_counts)
        return current + regression.solve(
            delta.matrix.with_values(self.targets(delta.matrix.values) - balanced),
            row_scales=self.exposure(delta.counts),
            floors=self._floors(current),
            threads=self.threads,
            row_pulls=further[:, None] * (self.pull - current @ self.scaled_precision),
        )


@dataclass(frozen=True, eq=False)
class FoldIn:
    """Gives the factors, and then the bias, of users with some histories."""

    folding: NewRows
    state: Factors

    @cached_property
    def _among_all(self) -> Callable[[CSR], np.ndarray]:
        return self.folding.solver(self.state, slice(None))

    def __call__(self, histories: CSR) -> np.ndarray:
        items = self.state.item_factors
        if items.is_compact or 8 * histories.size > len(items):
            return self._among_all(histories)
        # After an update, a request must not pay for laying out every item again.
        used, places = distinct(np.append(histories.columns, np.int32(0)))
        among_used = replace(histories, columns=places[:-1], width=len(used))
        return self.folding.solver(self.state, used)(among_used)
