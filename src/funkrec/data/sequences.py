"""`Sequences`: histories from the oldest item to the newest, as the signals read them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from funkrec.core.arrays import offsets_of
from funkrec.data.histories import Histories
from funkrec.data.trainset import Trainset
from funkrec.linalg.csr import CSR


@dataclass(frozen=True, eq=False)
class Sequences:
    """A row of distinct items for each user, oldest first if `is_ordered`.

    Attributes:
        preferences: how much each entry speaks for its item: 1 on average, negative for a dislike.
        weights: for each entry, how much happened.
        times: of each entry, or None.
    """

    preferences: CSR
    weights: np.ndarray
    times: np.ndarray | None
    is_ordered: bool

    @classmethod
    def of(cls, histories: Histories, trainset: Trainset) -> Self:
        rows, order = histories.matrix, histories.oldest_first()
        values = rows.values[order]
        return cls(
            CSR(rows.offsets, rows.columns[order], trainset.to_preferences(values), rows.width),
            np.ones_like(values) if trainset.has_values else values,
            None if histories.times is None else histories.times[order],
            histories.steps is not None,
        )

    def __len__(self) -> int:
        return self.preferences.height

    @property
    def lengths(self) -> np.ndarray:
        return self.preferences.row_counts()

    def take(self, rows: np.ndarray, latest: np.ndarray | None = None) -> Self:
        """These users, or only so many of the latest items of each."""
        stops = self.preferences.offsets[rows + 1]
        lengths = stops - self.preferences.offsets[rows]
        offsets = offsets_of(lengths if latest is None else np.minimum(lengths, latest))
        places = np.repeat(stops - offsets[1:], np.diff(offsets)) + np.arange(offsets[-1])
        return self._at(offsets, places)

    def shuffled(self, random: "np.random.Generator") -> Self:
        """With each row in a random order, which says nothing."""
        rows = self.preferences
        return replace(self._at(rows.offsets, shuffled_places(rows, random)), is_ordered=False)

    def _at(self, offsets: np.ndarray, places: np.ndarray) -> Self:
        rows = self.preferences
        return replace(
            self,
            preferences=CSR(offsets, rows.columns[places], rows.values[places], rows.width),
            weights=self.weights[places],
            times=None if self.times is None else self.times[places],
        )


def shuffled_places(rows: CSR, random: "np.random.Generator") -> np.ndarray:
    """The places of the entries, each row's in a random order."""
    order = np.empty(rows.size, np.int64)
    rows.orders(random.random(rows.size), use=lambda at, own: np.add(own, at.start, out=order[at]))
    return order


def later_entries(rows: CSR) -> np.ndarray:
    """How many entries of its row come after each."""
    return np.repeat(rows.offsets[1:] - 1, rows.row_counts()) - np.arange(rows.size)


@dataclass(frozen=True)
class LowRatings:
    """Makes low ratings dislikes, in a history that is short or holds little else.

    Among many others, a low rating still tells what kind of thing someone picks.
    """

    lukewarm: float = 0.75  # the preference below which a rating starts to count against its item
    slope: float = 2.5
    short_history: int = 8

    def as_dislikes(self, preferences: CSR) -> CSR:
        shortfalls = np.maximum(self.lukewarm - preferences.values, 0)
        users, lengths = preferences.rows_at(), preferences.row_counts().clip(1)
        low_shares = np.bincount(users, shortfalls > 0, len(lengths)) / lengths
        shortness = 1 / (1 + (lengths / self.short_history) ** 2)
        slopes = self.slope * np.maximum(low_shares**3, shortness)
        return preferences.with_values(preferences.values - slopes[users] * shortfalls)
