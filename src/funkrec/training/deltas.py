"""An update's changes, as each side of a factor model sees them."""

from typing import NamedTuple

import numpy as np

from funkrec.core.arrays import distinct
from funkrec.data.changes import Changes
from funkrec.data.trainset import Trainset
from funkrec.linalg.csr import CSR, sort_triplets
from funkrec.training.drift import Drift

SETTLED_SHARE = 0.2  # of a user's ratings, that may change before their factors are out of date


class Delta(NamedTuple):
    """For some users or items: a row each, over just those of the other side that are in it."""

    rows: np.ndarray
    columns: np.ndarray
    matrix: CSR  # of ratings or weights
    earlier: np.ndarray  # each entry's value until now, or NaN
    counts: np.ndarray  # each row's ratings now
    earlier_counts: np.ndarray

    def pairs(self, side: str) -> tuple[np.ndarray, np.ndarray]:
        """The user and the item of each entry."""
        own, other = self.rows[self.matrix.rows_at()], self.columns[self.matrix.columns]
        return (own, other) if side == "user" else (other, own)


def delta_of(changes: Changes, trainset: Trainset, side: str, *, is_new: bool) -> Delta | None:
    """For the rows that had no ratings before, or for the others."""
    own, other = (
        (changes.users, changes.items) if side == "user" else (changes.items, changes.users)
    )
    rows, lines = distinct(own)
    counts = trainset.counts(side)[rows]
    earlier_counts = counts - np.bincount(lines, np.isnan(changes.earlier))
    is_wanted = (earlier_counts == 0) == is_new
    if not len(at := np.flatnonzero(is_wanted[lines])):
        return None
    columns, places = distinct(other[at])
    lines = (is_wanted.cumsum(dtype=np.int32) - 1)[lines[at]]
    # No pair repeats, so the earlier values can travel in the place of times.
    matrix, earlier = sort_triplets(
        *(lines, places, changes.values[at]),
        (int(is_wanted.sum()), len(columns)),
        changes.earlier[at].astype(float),
    )
    earlier = np.asarray(earlier, np.float32)
    return Delta(
        rows[is_wanted], columns, matrix, earlier, counts[is_wanted], earlier_counts[is_wanted]
    )


def whole_histories(changes: Changes, trainset: Trainset, drift: Drift | None) -> Delta | None:
    """The changed users as if they were new, if the model has kept all their ratings.

    With a drift, the ratings are as they would be at present.
    """
    if trainset.seen is None or not len(changes.users):
        return None
    rows = np.unique(changes.users)
    histories = trainset.seen.take(rows)
    history = histories.matrix
    if drift and histories.times is not None:
        past = drift.beyond_present(rows[history.rows_at()], histories.times)
        history = history.with_values(history.values - past)
    known, places = distinct(history.columns)
    matrix, counts = CSR(history.offsets, places, history.values, len(known)), history.row_counts()
    earlier = np.full(history.size, np.nan, np.float32)
    return Delta(rows, known, matrix, earlier, counts, 0 * counts)


def much_changed(users: Delta, changes: Changes) -> Delta | None:
    """Of users who count as new, those whose present factors would mislead their items."""
    rows, counts = np.unique(changes.users, return_counts=True)
    changed = counts[rows.searchsorted(users.rows)]
    if not len(lines := np.flatnonzero(changed > SETTLED_SHARE * users.counts).astype(np.int32)):
        return None
    matrix = users.matrix.take(lines)
    counts = users.counts[lines]
    earlier = users.earlier[: matrix.size]
    return Delta(users.rows[lines], users.columns, matrix, earlier, counts, 0 * counts)
