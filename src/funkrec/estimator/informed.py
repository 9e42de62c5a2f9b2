"""What any fitted model knows of its ratings: ids, counts, the scale and popularity."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from funkrec.core.errors import warn
from funkrec.data.ids import as_ids
from funkrec.data.ratings import Ratings
from funkrec.data.values import as_values, checked_scale
from funkrec.data.vocabulary import Vocabulary
from funkrec.estimator.options import Estimator
from funkrec.linalg.csr import CSR

ITEM_DAMPING = 5.0  # an item's mean counts this many average ratings besides its own
PREFERENCE_PER_DEVIATION = 1 / 3


@dataclass(kw_only=True, eq=False, repr=False)
class Informed(Estimator):
    learnt: ClassVar = {
        "user_vocabulary": "ids users",
        "item_vocabulary": "ids items",
        "seen": "pattern users items",
        "user_counts": "int64 users",
        "item_counts": "int64 items",
        "item_sums": "float64 items",
        "mean_rating": "float",
        "deviation": "float",
        "scale": None,
        "has_values": None,
    }

    def _take_stock(self, ratings: Ratings) -> None:
        self.user_vocabulary: Vocabulary = ratings.user_vocabulary
        self.item_vocabulary: Vocabulary = ratings.item_vocabulary
        self.seen: CSR | None = ratings.matrix.pattern()
        self.user_counts: np.ndarray = ratings.matrix.row_counts()
        self.item_counts: np.ndarray = ratings.summary.item_counts
        self.item_sums: np.ndarray = ratings.summary.item_sums
        self.mean_rating: float = ratings.summary.mean
        self.deviation: float = ratings.summary.deviation
        self.scale: tuple[float, float] = ratings.scale
        self.has_values: bool = ratings.has_values

    @property
    def user_ids(self) -> np.ndarray:
        return self.user_vocabulary.ids

    @property
    def item_ids(self) -> np.ndarray:
        return self.item_vocabulary.ids

    def _pairs(self, users: Any, items: Any) -> tuple[np.ndarray, np.ndarray]:
        rows = self.user_vocabulary.find(as_ids(users, "user"))
        columns = self.item_vocabulary.find(as_ids(items, "item"))
        if len(rows) != len(columns):
            if 1 not in (len(rows), len(columns)):
                raise ValueError(f"there are {len(rows)} users but {len(columns)} items")
            rows, columns = (side.copy() for side in np.broadcast_arrays(rows, columns))
        return rows, columns

    def _profile(self, ratings: Any) -> CSR:
        if not hasattr(ratings, "items"):
            liked = self.scale[1] if self.has_values else 1
            ratings = dict.fromkeys(np.asarray(as_ids(ratings, "item")).tolist(), liked)
        ratings = dict(ratings.items())
        columns = self.item_vocabulary.find(as_ids(list(ratings), "item"))
        values = as_values(list(ratings.values()))
        if len(values):
            self._check_on_scale(values.min(), values.max())
        if unknown := int((columns < 0).sum()):
            example = list(ratings)[columns.argmin()]
            message = (
                f"left out {unknown} item(s) that the model does not know, such as {example!r}"
            )
            warn(message)
        order = columns.argsort()[unknown:]
        offsets = np.array([0, len(order)], np.int64)
        return CSR(offsets, columns[order], values[order], len(self.item_vocabulary))

    def _check_on_scale(self, low: float, high: float) -> None:
        # A scale that was only inferred may be a little narrow; far outside it lies another scale.
        margin = (self.scale[1] - self.scale[0]) / 2 or np.inf
        if self.has_values and (low < self.scale[0] - margin or high > self.scale[1] + margin):
            checked_scale(self.scale, low, high)

    @cached_property
    def _item_effects(self) -> np.ndarray:
        """How far each item's damped mean lies above the mean, and a last 0 for unknown ones."""
        return np.append(self.item_sums / (self.item_counts + ITEM_DAMPING), 0).astype(np.float32)

    def _preference_line(self) -> tuple[float, float]:
        """The gain and offset from a rating to how much it speaks for an item: 1 on average."""
        farthest = max(abs(end - self.mean_rating) for end in self.scale)
        gain = self.has_values / max(self.deviation / PREFERENCE_PER_DEVIATION, farthest / 2)
        return gain, 1 - gain * self.mean_rating

    def _preference(self, values: np.ndarray) -> np.ndarray:
        gain, offset = self._preference_line()
        return values * gain + offset

    @cached_property
    def _popularity(self) -> np.ndarray:
        """From 0 to 1: how many people chose each item, weighted by how much they liked it."""
        gain, _ = self._preference_line()
        popularity = np.maximum(self.item_counts + gain * self.item_sums, 0)
        return (popularity / (popularity.max() or 1)).astype(np.float32)
