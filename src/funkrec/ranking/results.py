"""What the models return: flat arrays, best first within each user or query."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from funkrec.data.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class Recommendations(Table):
    users: np.ndarray | None  # None for a list that is for nobody in the training data
    items: np.ndarray
    scores: np.ndarray
    ratings: np.ndarray | None = None  # the predicted rating of each item, from a `Hybrid`

    def columns(self) -> dict[str, Any]:
        every = {
            "user": self.users,
            "item": self.items,
            "score": self.scores,
            "rating": self.ratings,
        }
        return {name: column for name, column in every.items() if column is not None}


@dataclass(frozen=True, eq=False, repr=False)
class Similar(Table):
    queries: np.ndarray
    items: np.ndarray
    scores: np.ndarray

    def columns(self) -> dict[str, Any]:
        return {"query": self.queries, "item": self.items, "score": self.scores}


@dataclass(frozen=True, eq=False, repr=False)
class SimilarUsers(Table):
    queries: np.ndarray
    users: np.ndarray
    scores: np.ndarray

    def columns(self) -> dict[str, Any]:
        return {"query": self.queries, "user": self.users, "score": self.scores}


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Table):
    """The baseline plus the neighbours' contributions is the unclipped prediction."""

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
