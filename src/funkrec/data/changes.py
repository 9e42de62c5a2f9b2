"""Works out what some ratings change in a trainset, in time that follows their number."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from funkrec.core.arrays import distinct
from funkrec.core.errors import warn
from funkrec.data.histories import Histories
from funkrec.data.ratings import Ratings
from funkrec.data.trainset import Trainset
from funkrec.linalg.csr import sort_triplets
from funkrec.linalg.rows import Rows


class Changes(NamedTuple):
    """The pairs that are new or have another value, by a model's indices."""

    users: np.ndarray
    items: np.ndarray
    values: np.ndarray
    earlier: np.ndarray  # each one's value until now, or NaN for a new pair
    times: np.ndarray | None  # if the model keeps them


def with_ratings(trainset: Trainset, ratings: Ratings) -> tuple[Trainset, Changes]:
    """The trainset with these ratings, or the same one if it has them all; and the changes."""
    check_alike(trainset, ratings)
    if not (ratings.matrix.row_counts().all() and ratings.summary.item_counts.all()):
        ratings = ratings.subset(np.ones(len(ratings), bool))  # an id comes only with a rating
    users = trainset.user_vocabulary.extended(ratings.user_vocabulary)
    items = trainset.item_vocabulary.extended(ratings.item_vocabulary)
    rows, columns, values = next(ratings.indexed_by(users, items, len(ratings)))
    seen, shape = trainset.seen, (len(users), len(items))
    if seen is None:
        if ((rows < trainset.shape[0]) & (columns < trainset.shape[1])).any():
            warn("this model was saved without seen items, so every pair counts as new")
        changes = Changes(rows, columns, values, np.full_like(values, np.nan), None)
    else:
        people = users.match(ratings.user_vocabulary)
        merged, changes = _merge(
            seen.take(people), ratings, (rows, columns), shape[1], trainset.latest_time
        )
        if merged is None:
            return trainset, changes
        seen = seen.with_rows(people, merged, shape)

    is_new, targets = np.isnan(changes.earlier), trainset.to_targets(changes.values)
    replaced = np.where(is_new, trainset.mean_rating, trainset.to_targets(changes.earlier))
    low, high = targets.min(initial=trainset.scale[0]), targets.max(initial=trainset.scale[1])
    if trainset.has_values and not trainset.is_scale_declared and (low, high) != trainset.scale:
        warn(
            f"the model's scale widens to {low:g} to {high:g}; a declared scale= would refuse that"
        )
    latest: Any = trainset.latest_time
    return replace(
        trainset,
        latest_time=latest if changes.times is None else float(changes.times.max(initial=latest)),
        user_vocabulary=users,
        item_vocabulary=items,
        seen=seen,
        user_counts=_added(trainset.user_counts, shape[0], changes.users, is_new),
        item_counts=_added(trainset.item_counts, shape[1], changes.items, is_new),
        item_sums=_added(trainset.item_sums, shape[1], changes.items, targets - replaced),
        scale=trainset.scale if trainset.is_scale_declared else (float(low), float(high)),
        pairs_since_fit=trainset.pairs_since_fit + len(is_new),
    ), changes


def check_alike(trainset: Trainset, ratings: Ratings) -> None:
    if ratings.has_values != trainset.has_values:
        kinds = ["interactions without ratings", "ratings"]
        raise ValueError(
            f"the model learnt from {kinds[trainset.has_values]}, "
            f"but was given {kinds[ratings.has_values]}"
        )
    trainset.check_on_scale(*ratings.summary.extremes)


def _merge(
    old: Histories, ratings: Ratings, pairs: tuple[Any, Any], width: int, now: Any
) -> tuple[Histories | None, Changes]:
    """The histories of the ratings' users with the ratings in them, unless nothing differs."""
    lines, (rows, columns) = ratings.matrix.rows_at(), pairs
    places = old.matrix.locate(lines, columns)
    earlier, last = _at(old.matrix.values, places, np.nan), _at(old.times, places, -np.inf)
    values, differs = _outcome(ratings, earlier, last)
    times = None
    if last is not None:
        times = np.where(places < 0, now, last) if ratings.times is None else ratings.times

    is_unrecorded = (places >= 0) & np.isnan(earlier)
    if count := int(is_unrecorded.sum()):
        warn(
            f"took {count:,} pair(s) that the model knows as unchanged: "
            "its file, of format 1, did not record their ratings"
        )
    at = np.flatnonzero(differs & ~is_unrecorded)
    changes = Changes(rows[at], columns[at], values[at], earlier[at], _at(times, at, 0))
    if not differs.any():
        return None, changes

    def joined(before: Any, sent: Any) -> np.ndarray:
        return np.concatenate([before, sent[differs]])

    entries = joined(old.matrix.rows_at(), lines), joined(old.matrix.columns, columns)
    # With its place as its time, a sent entry wins over an old one, and says where it came from.
    matrix, origins = sort_triplets(
        *(*entries, joined(old.matrix.values, values), (old.matrix.height, width)),
        times=np.arange(len(entries[0]), dtype=float),
    )
    origins = np.asarray(origins, np.int64)
    merged = Histories(matrix, None if times is None else joined(old.times, times)[origins])
    if old.steps is None:
        return merged, changes
    steps = Histories.of(ratings, in_order=True).steps
    arrivals = old.matrix.size + (np.arange(len(values)) if steps is None else steps)
    return merged.ordered_by(joined(old.steps, arrivals)[origins]), changes


def _outcome(ratings: Ratings, earlier: np.ndarray, last: Any) -> tuple[np.ndarray, np.ndarray]:
    """The value that each sent pair is to have, and whether that is news."""
    values, is_timed = ratings.values, last is not None and ratings.times is not None
    if ratings.has_values:
        is_stale = is_timed and (ratings.times < last) & (values != earlier)
        if count := np.count_nonzero(is_stale):
            warn(
                f"left out {count:,} rating(s) older than those that the model has for their pairs"
            )
        return values, (values != earlier) & np.logical_not(is_stale)
    if is_timed:
        totals = np.nan_to_num(earlier) + _weights_after(last, ratings)
        return totals.astype(np.float32), ratings.times > last
    # Without times, these may be some of the same events again. So nothing adds up.
    values = np.where(
        (values < 0) | (earlier < 0), np.fmin(values, earlier), np.fmax(values, earlier)
    )
    return values, values != earlier


def _weights_after(last: np.ndarray, ratings: Ratings) -> np.ndarray:
    """For each pair, the weight of its events that are later than the given time."""
    events = ratings.events
    pairs = ratings.matrix.locate(events.user_indices, events.item_indices)
    weights = 1 if events.weights is None else events.weights
    return np.bincount(pairs, weights * (events.times > last[pairs]), len(last))


def _at(array: Any, places: np.ndarray, absent: float) -> Any:
    return None if array is None else np.append(array, array.dtype.type(absent))[places]


def _added(totals: Rows, height: int, keys: np.ndarray, amounts: np.ndarray) -> Rows:
    rows, lines = distinct(keys)
    totals = totals.grown(height)
    return totals.plus(rows, np.bincount(lines, amounts).astype(totals[rows].dtype))
