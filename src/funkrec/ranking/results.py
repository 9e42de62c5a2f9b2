"""What the models return: flat arrays, best first within each user or query."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from funkrec.data.table import Table


class Arrays(Table):
    """A dataclass whose arrays are its columns."""

    def _take(self, rows: Any) -> Self:
        arrays = {name: one for name, one in vars(self).items() if isinstance(one, np.ndarray)}
        return replace(self, **{name: one[rows] for name, one in arrays.items()})  # type: ignore[type-var]


@dataclass(frozen=True, eq=False, repr=False)
class Recommendations(Arrays):
    """Lists, one after another, each best first.

    Attributes:
        users: whom each item is for, or None for one list for someone new.
        items: the items.
        scores: what they are ordered by.
        ratings: from a `Hybrid`, the predicted rating of each.
    """

    users: np.ndarray | None
    items: np.ndarray
    scores: np.ndarray
    ratings: np.ndarray | None = None

    def columns(self) -> dict[str, Any]:
        every = {
            "user": self.users,
            "item": self.items,
            "score": self.scores,
            "rating": self.ratings,
        }
        return {name: column for name, column in every.items() if column is not None}


@dataclass(frozen=True, eq=False, repr=False)
class Similar(Arrays):
    """For each of the `queries`, the `items` most like it and their `scores`."""

    queries: np.ndarray
    items: np.ndarray
    scores: np.ndarray

    def columns(self) -> dict[str, Any]:
        return {"query": self.queries, "item": self.items, "score": self.scores}


@dataclass(frozen=True, eq=False, repr=False)
class SimilarUsers(Arrays):
    """For each of the `queries`, the `users` most like them and their `scores`."""

    queries: np.ndarray
    users: np.ndarray
    scores: np.ndarray

    def columns(self) -> dict[str, Any]:
        return {"query": self.queries, "user": self.users, "score": self.scores}


@dataclass(frozen=True, eq=False, repr=False)
class Audience(Arrays):
    """For each of the `items`, the `users` who are most likely to choose it, and their `scores`."""

    items: np.ndarray
    users: np.ndarray
    scores: np.ndarray

    def columns(self) -> dict[str, Any]:
        return {"item": self.items, "user": self.users, "score": self.scores}


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Table):
    """The baseline plus the neighbours' contributions is what `predict` gives, unclipped."""

    baseline: float
    neighbours: np.ndarray
    similarities: np.ndarray
    ratings: np.ndarray
    contributions: np.ndarray

    @property
    def prediction(self) -> float:
        return self.baseline + float(self.contributions.sum())

    def columns(self) -> dict[str, Any]:
        return {
            "neighbour": self.neighbours,
            "similarity": self.similarities,
            "rating": self.ratings,
            "contribution": self.contributions,
        }


# A signal, the index of a past item or -1 for none, and what they add to a score.
Reason = tuple[str, int, float]


@dataclass(frozen=True, eq=False, repr=False)
class Reasons(Arrays):
    """The parts of an item's score in a list, the largest first.

    Attributes:
        signals: where each part comes from.
        items: the past item behind it, or None.
        contributions: what it adds.
    """

    signals: np.ndarray
    items: np.ndarray
    contributions: np.ndarray

    @property
    def score(self) -> float:
        """The sum of the parts."""
        return float(self.contributions.sum())

    def columns(self) -> dict[str, Any]:
        return {"signal": self.signals, "item": self.items, "contribution": self.contributions}
