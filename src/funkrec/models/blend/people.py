"""`People`: histories as a blend reads them."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from funkrec.data.trainset import Trainset
from funkrec.linalg.csr import CSR
from funkrec.ranking.query import Query

# Below this preference, a rating counts against its item more and more steeply.
LUKEWARM = 0.75
DISLIKE_SLOPE = 2.5
SHORT_HISTORY = 8


def opinions(preferences: CSR, are_ratings: bool) -> CSR:
    """With low ratings as dislikes, in a history that is short or holds little else.

    Among many others, a low rating still tells what kind of thing someone picks.
    """
    if not are_ratings:
        return preferences
    shortfalls = np.maximum(LUKEWARM - preferences.values, 0)
    owners, lengths = preferences.rows_at(), preferences.row_counts().clip(1)
    low_shares = np.bincount(owners, shortfalls > 0, len(lengths)) / lengths
    slopes = DISLIKE_SLOPE * np.maximum(low_shares**3, 1 / (1 + (lengths / SHORT_HISTORY) ** 2))
    return preferences.with_values(preferences.values - slopes[owners] * shortfalls)


@dataclass(frozen=True, eq=False)
class People:
    """Each person's distinct items, oldest first, with preferences as the values."""

    history: CSR
    weights: np.ndarray  # for each entry: how much happened
    times: np.ndarray | None = None
    is_ordered: bool = False
    are_new: bool = False

    @classmethod
    def of(cls, query: Query, trainset: Trainset) -> Self:
        histories = query.histories
        rows, order = histories.matrix, histories.oldest_first()
        values = rows.values[order]
        history = CSR(
            rows.offsets, rows.columns[order], trainset.to_preferences(values), rows.width
        )
        weights = np.ones_like(values) if trainset.has_values else values
        times = None if histories.times is None else histories.times[order]
        return cls(
            opinions(history, trainset.has_values),
            weights,
            times,
            histories.steps is not None,
            query.users is None,
        )

    def __len__(self) -> int:
        return self.history.height

    def take(self, rows: np.ndarray, latest: np.ndarray | None = None) -> "People":
        """These people, or only so many of the latest items of each."""
        history = self.history
        stops = history.offsets[rows + 1]
        lengths = stops - history.offsets[rows]
        lengths = lengths if latest is None else np.minimum(lengths, latest)
        offsets = np.append(0, lengths.cumsum())
        at = np.repeat(stops - offsets[1:], lengths) + np.arange(offsets[-1])
        history = CSR(offsets, history.columns[at], history.values[at], history.width)
        times = None if self.times is None else self.times[at]
        return replace(self, history=history, weights=self.weights[at], times=times)


def later_entries(history: CSR) -> np.ndarray:
    """How many entries of its row come after each."""
    return np.repeat(history.offsets[1:] - 1, history.row_counts()) - np.arange(history.size)


def sum_lines(lines: np.ndarray) -> np.ndarray:
    """`lines.sum(axis=0)`, but added in one order whatever the shape."""
    return reduce(np.add, lines)
