"""`evaluate`: the error of predictions and the quality of lists."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from funkrec.core.errors import warn
from funkrec.core.parallel import spans
from funkrec.data.ratings import Ratings
from funkrec.estimator.model import Model, check_ratings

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
    low, high = model.scale
    return high - (high - low) / 4 if test.has_values and model.has_values else -np.inf


def evaluate(
    model: Model,
    test: Ratings,
    metrics: Sequence[str] | None = None,
    *,
    relevant: float | None = None,
) -> dict[str, float]:
    """Each metric by name, and as `"unknown"` the share of rows with an id new to the model.

    Args:
        metrics: `"rmse"`, `"mae"`, or one of precision, recall, ndcg, map, mrr, hit_rate and
            coverage with a cut-off, as in `"ndcg@10"`. By default RMSE and MAE, or nDCG@10 for a
            model that does not predict ratings. Lists are drawn from all unseen items.
        relevant: the least rating that counts as a hit. By default the top quarter of the scale
            counts, or every row of interactions.
    """
    check_ratings("evaluate", test)
    parsed = parse_metrics(default_metrics(model, test) if metrics is None else metrics)
    errors = {name: kind for name, (kind, k) in parsed.items() if not k}
    lists = {name: metric for name, metric in parsed.items() if name not in errors}
    if errors and not model.predicts_ratings:
        raise ValueError(f"{model!r} does not predict ratings: use a list metric such as ndcg@10")
    if errors and model.has_values != test.has_values:
        raise ValueError("an error needs ratings in both the training and the test data")
    if test.has_values:
        model._check_on_scale(*test.summary.extremes)
    scores = _measure_errors(model, test, errors)
    if lists:
        scores |= _measure_lists(model, test, lists, relevant)
    return {name: float(scores[name]) for name in [*parsed, "unknown"]}


def _measure_errors(model: Model, test: Ratings, metrics: dict[str, str]) -> dict[str, float]:
    sums: dict[str, float] = defaultdict(float)
    for users, items, values in test.indexed_by(model.user_vocabulary, model.item_vocabulary):
        sums["unknown"] += np.count_nonzero((users < 0) | (items < 0))
        if metrics:
            errors = model._clipped(model._predict(users, items)) - values
            for name, kind in metrics.items():
                sums[name] += ERROR_METRICS[kind][0](errors, dtype=np.float64).sum()
    means = {name: total / len(test) for name, total in sums.items()}
    return means | {name: ERROR_METRICS[kind][1](means[name]) for name, kind in metrics.items()}


def _warn_if_trained_on(model: Model, test: Ratings) -> None:
    users, items, _ = next(test.indexed_by(model.user_vocabulary, model.item_vocabulary, 20))
    if model.seen is not None and min(users.min(), items.min()) >= 0:
        ends = model.seen.offsets
        pairs = zip(users, items, strict=True)
        if all(item in model.seen.columns[ends[user] : ends[user + 1]] for user, item in pairs):
            warn("the model was trained on these test ratings, and its lists leave seen items out")


def _measure_lists(
    model: Model, test: Ratings, metrics: dict[str, tuple[str, int]], relevant: float | None
) -> dict[str, float]:
    if relevant is None:
        relevant = default_relevant(model, test)
    user_map = model.user_vocabulary.match(test.user_vocabulary)
    item_map = model.item_vocabulary.match(test.item_vocabulary)
    width = len(model.item_vocabulary)
    longest = min(max(k for _, k in metrics.values()), width)
    sums: dict[str, float] = defaultdict(float)
    first_place = np.full(width + 1, np.inf)  # the best place each item ever reached
    judged = 0
    _warn_if_trained_on(model, test)

    for at in spans(test.matrix.height, max(PLACES_AT_ONCE // max(longest, 16), 1)):
        rows = test.matrix.take(np.arange(at.start, at.stop))
        rows = rows.where(rows.values >= np.float32(relevant))
        counts = rows.row_counts()
        if not len(users := np.flatnonzero(counts)):
            continue
        judged += len(users)
        best, _ = model._best(user_map[at][users], longest)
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
