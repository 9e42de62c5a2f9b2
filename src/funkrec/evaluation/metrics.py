"""`evaluate`: the error of predictions and the quality of lists."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from funkrec.core.errors import warn
from funkrec.core.parallel import spans
from funkrec.data.ratings import Ratings, check_ratings
from funkrec.estimator.model import Model
from funkrec.ranking.query import Query

ERROR_METRICS: dict[str, tuple[Callable, Callable]] = {
    "rmse": (np.square, np.sqrt),
    "mae": (np.abs, float),
}


def _ndcg(hits: np.ndarray, relevant: np.ndarray, k: int) -> np.ndarray:
    discounts = 1 / np.log2(np.arange(2, min(k, max(hits.shape[1], relevant.max())) + 2))
    return hits @ discounts[: hits.shape[1]] / discounts.cumsum()[np.minimum(relevant, k) - 1]


def _average_precision(hits: np.ndarray, relevant: np.ndarray, k: int) -> np.ndarray:
    precisions = hits.cumsum(axis=1) / np.arange(1, hits.shape[1] + 1)
    return (precisions * hits).sum(axis=1) / np.minimum(relevant, k)


# Each user's value, from which of their first k places hit and how many items are relevant.
LIST_METRICS: dict[str, Callable[[np.ndarray, np.ndarray, int], Any]] = {
    "precision": lambda hits, relevant, k: hits.sum(axis=1) / k,
    "recall": lambda hits, relevant, k: hits.sum(axis=1) / relevant,
    "ndcg": _ndcg,
    "map": _average_precision,
    "mrr": lambda hits, relevant, k: hits.any(axis=1) / (hits.argmax(axis=1) + 1),
    "hit_rate": lambda hits, relevant, k: hits.any(axis=1),
}
PLACES_AT_ONCE = 1 << 20


def parse_metrics(metrics: str | Iterable[str]) -> dict[str, tuple[str, int]]:
    """Each metric's name, with its kind and its cut-off, which is 0 for an error."""
    parsed = {}
    for name in [metrics] if isinstance(metrics, str) else metrics:
        kind, _, k = str(name).lower().partition("@")
        is_list = kind in (*LIST_METRICS, "coverage") and re.fullmatch("[1-9][0-9]{0,8}", k)
        if not (is_list or (kind in ERROR_METRICS and not k)):
            known = [*ERROR_METRICS, *(f"{kind}@k" for kind in [*LIST_METRICS, "coverage"])]
            raise ValueError(f"the metric {name!r} is unknown; there are {', '.join(known)}")
        parsed[name] = kind, int(k or 0)
    return parsed


def default_metrics(model: Model, ratings: Ratings) -> list[str]:
    return ["rmse", "mae"] if model.predicts_ratings and ratings.has_values else ["ndcg@10"]


def default_relevant(model: Model, test: Ratings) -> float:
    if not test.has_values:
        return 0  # all but dislikes
    low, high = model.trainset.scale
    return high - (high - low) / 4 if model.trainset.has_values else -np.inf


def evaluate(
    model: Model,
    test: Ratings,
    metrics: Sequence[str] | None = None,
    *,
    relevant: float | None = None,
    exclude_seen: bool = True,
) -> dict[str, float]:
    """Each metric by name, and as `"unknown"` the share of rows with an id new to the model.

    Rows whose pair the model was trained on are left out and counted aloud. If there are no
    others, the figures are those of the training data, and a warning says so.

    Args:
        model: a fitted model.
        test: the held-out ratings or interactions.
        metrics: `"rmse"`, `"mae"`, or one of precision, recall, ndcg, map, mrr, hit_rate and
            coverage with a cut-off, as in `"ndcg@10"`. By default RMSE and MAE, or nDCG@10 for a
            model that does not predict ratings. Lists are drawn from all unseen items.
        relevant: the least rating that counts as a hit. By default the top quarter of the scale
            counts, or every interaction but a dislike.
        exclude_seen: False is for things that people choose again: lists may then hold seen
            items, and every test row counts.
    """
    check_ratings("evaluate", test)
    model = model.settled()
    parsed = parse_metrics(default_metrics(model, test) if metrics is None else metrics)
    errors = {name: kind for name, (kind, k) in parsed.items() if not k}
    lists = {name: metric for name, metric in parsed.items() if name not in errors}
    if errors and not model.predicts_ratings:
        raise ValueError(f"{model!r} does not predict ratings: use a list metric such as ndcg@10")
    if errors and not (model.trainset.has_values and test.has_values):
        raise ValueError("an error needs ratings in both the training and the test data")
    if test.has_values:
        model.trainset.check_on_scale(*test.summary.extremes)
    if exclude_seen and (count := int(np.count_nonzero(is_seen := _trained_on(model, test)))):
        if exclude_seen := count < len(test):
            warn(f"left out {count:,} of {len(test):,} test rows, which the model was trained on")
            test = test.subset(is_seen, False)
        else:
            warn("the model was trained on every test row, so this is its training error")
    scores = _measure_errors(model, test, errors)
    if lists:
        if model.looks_ahead and exclude_seen and _lies_within_histories(model, test):
            warn(
                "the test rows lie among the training ones in time, and these lists are of what "
                'comes next: fit with holdout="random" to judge them on such a split'
            )
        relevant = default_relevant(model, test) if relevant is None else relevant
        scores |= _measure_lists(model, test, lists, relevant, exclude_seen)
    return {name: float(scores[name]) for name in [*parsed, "unknown"]}


def _indexed(model: Model, test: Ratings) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    return test.indexed_by(model.trainset.user_vocabulary, model.trainset.item_vocabulary)


def _trained_on(model: Model, test: Ratings) -> np.ndarray:
    """A mask of the test rows; empty for a model that was saved without seen items."""
    if model.trainset.seen is None:
        warn("this model was saved without seen items, so rows that it was trained on count too")
        return np.empty(0, bool)
    seen = model.trainset.history
    return np.concatenate(
        [seen.locate(users, items) >= 0 for users, items, _ in _indexed(model, test)]
    )


def _lies_within_histories(model: Model, test: Ratings) -> bool:
    """Whether most test rows come before their user's last training event, judged by a sample."""
    if test.times is None:
        return False
    at = np.arange(0, len(test), len(test) // 1000 + 1)
    owners = test.matrix.offsets.searchsorted(at, "right") - 1
    seen = model.trainset.histories.take(
        model.trainset.user_vocabulary.match(test.user_vocabulary)[owners]
    )
    lines = seen.matrix.rows_at()
    earlier = np.unique(lines[seen.times > test.times[at][lines]])
    return 2 * len(earlier) > int(np.count_nonzero(seen.matrix.row_counts()))


def _measure_errors(model: Model, test: Ratings, metrics: dict[str, str]) -> dict[str, float]:
    sums: dict[str, float] = defaultdict(float)
    done = 0
    for users, items, values in _indexed(model, test):
        times, done = (
            None if test.times is None else test.times[done:][: len(users)],
            done + len(users),
        )
        sums["unknown"] += np.count_nonzero((users < 0) | (items < 0))
        if metrics:
            errors = model.clipped(model.rate_found(users, items, times)) - values
            for name, kind in metrics.items():
                sums[name] += ERROR_METRICS[kind][0](errors, dtype=np.float64).sum()
    means = {name: total / len(test) for name, total in sums.items()}
    return means | {name: ERROR_METRICS[kind][1](means[name]) for name, kind in metrics.items()}


def _measure_lists(
    model: Model,
    test: Ratings,
    metrics: dict[str, tuple[str, int]],
    relevant: float,
    exclude_seen: bool,
) -> dict[str, float]:
    trainset = model.trainset
    user_map = trainset.user_vocabulary.match(test.user_vocabulary)
    item_map = trainset.item_vocabulary.match(test.item_vocabulary)
    width = len(trainset.item_vocabulary)
    longest = min(max(k for _, k in metrics.values()), width)
    sums: dict[str, float] = defaultdict(float)
    first_place = np.full(width + 1, np.inf)  # the best place each item ever reached
    judged = 0

    for at in spans(test.matrix.height, max(PLACES_AT_ONCE // max(longest, 16), 1)):
        rows = test.matrix.take(np.arange(at.start, at.stop, dtype=np.int32))
        rows = rows.where(rows.values >= np.float32(relevant))
        counts = rows.row_counts()
        if not len(users := np.flatnonzero(counts)):
            continue
        judged += len(users)
        best, _ = model.best_items(
            Query(trainset, user_map[at][users]), longest, exclude_seen=exclude_seen
        )
        # An item that the model does not know can never be listed, but it still counts as missed.
        wanted = np.sort(rows.rows_at().astype(np.int64) * (width + 1) + item_map[rows.columns])
        listed = users[:, None] * (width + 1) + best
        hits = (wanted[wanted[:-1].searchsorted(listed)] == listed) & (best >= 0)
        np.minimum.at(
            first_place, best.ravel(), np.tile(np.arange(longest, dtype=float), len(users))
        )
        for name, (kind, k) in metrics.items():
            if kind != "coverage":
                sums[name] += LIST_METRICS[kind](hits[:, :k], counts[users], k).sum()

    if not judged:
        raise ValueError(f"no test rating reaches {relevant:g}: give a lower value for relevant")
    return {
        name: (first_place[:width] < k).mean() if kind == "coverage" else sums[name] / judged
        for name, (kind, k) in metrics.items()
    }
