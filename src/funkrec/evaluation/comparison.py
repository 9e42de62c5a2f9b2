"""Cross-validation of one model, or of several on the same folds."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from funkrec.core.checks import check_whole
from funkrec.core.progress import Progress
from funkrec.data.ratings import Ratings, check_ratings
from funkrec.data.table import Table
from funkrec.estimator.model import Model
from funkrec.evaluation.metrics import evaluate, parse_metrics

Folds = dict[str, np.ndarray]
TIMES = ("fit_seconds", "test_seconds")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Table):
    """A row per model, with each metric's mean and standard deviation over the folds.

    `comparison[name]` is that model's result from `cross_validate`.
    """

    results: dict[str, Folds]
    metrics: list[str]

    def __getitem__(self, key: Any) -> Any:
        is_model = isinstance(key, str) and key in self.results
        return self.results[key] if is_model else super().__getitem__(key)

    def columns(self) -> dict[str, Any]:
        columns: dict[str, Any] = {"model": np.array(list(self.results), dtype=object)}
        for metric in [*self.metrics, *TIMES]:
            folds = np.array([result[metric] for result in self.results.values()])
            columns[metric] = folds.mean(axis=1)
            if metric in self.metrics:
                columns[f"{metric}_std"] = folds.std(axis=1, ddof=1)
        return columns


def cross_validate(
    model: Model,
    ratings: Ratings,
    *,
    folds: int = 5,
    metrics: Sequence[str] | None = None,
    seed: int = 0,
    relevant: float | None = None,
) -> Folds:
    """`evaluate`'s results, `"fit_seconds"` and `"test_seconds"`, each with a value per fold.

    Fresh copies are fitted; the model itself is not changed.
    """
    parse_metrics(metrics or [])
    return _run_folds({"": model}, {"": metrics}, ratings, folds, seed, relevant)[""]


def compare(
    models: Mapping[str, Model] | Sequence[Model],
    ratings: Ratings,
    *,
    folds: int = 5,
    metrics: Sequence[str] | None = None,
    seed: int = 0,
    relevant: float | None = None,
) -> Comparison:
    """Cross-validate models on the same folds; by default for RMSE and nDCG@10.

    A model that does not predict ratings gets NaN for an error.
    """
    check_ratings("compare", ratings)
    named = (
        dict(models) if isinstance(models, Mapping) else {repr(model): model for model in models}
    )
    if not named:
        raise ValueError("there are no models to compare")
    if not all(isinstance(model, Model) for model in named.values()):
        raise TypeError("compare takes models, such as Popular(), and not their classes")
    parsed = parse_metrics(metrics or ["rmse"] * ratings.has_values + ["ndcg@10"])
    lists = [name for name, (_, k) in parsed.items() if k]
    if not lists and not ratings.has_values:
        raise ValueError("interactions have no ratings to predict: use a metric such as ndcg@10")
    own_metrics = {
        name: list(parsed) if model.predicts_ratings and ratings.has_values else lists
        for name, model in named.items()
    }
    results = _run_folds(named, own_metrics, ratings, folds, seed, relevant)
    blank = dict.fromkeys(parsed, np.full(folds, np.nan))
    return Comparison({name: blank | result for name, result in results.items()}, list(parsed))


def _run_folds(
    models: dict[str, Model],
    metrics: Mapping[str, Sequence[str] | None],
    ratings: Ratings,
    folds: int,
    seed: int,
    relevant: float | None,
) -> dict[str, Folds]:
    check_ratings("cross-validation", ratings)
    check_whole("folds", folds, 2, max(len(ratings), 2))
    fold_of = np.resize(np.arange(folds, dtype=np.min_scalar_type(folds)), len(ratings))
    np.random.default_rng(seed).shuffle(fold_of)
    scores: dict[str, list[dict[str, float]]] = {name: [] for name in models}
    with Progress("Cross-validating", folds * len(models)) as progress:
        for fold in range(folds):
            train, test = ratings.apart_from(fold_of == fold), ratings.subset(fold_of == fold)
            for name, model in models.items():
                progress.show(sum(map(len, scores.values())), name)
                started = time.perf_counter()
                fitted = replace(model).fit(train)
                fitted_at = time.perf_counter()
                row = evaluate(fitted, test, metrics[name], relevant=relevant)
                times = fitted_at - started, time.perf_counter() - fitted_at
                scores[name].append(row | dict(zip(TIMES, times, strict=True)))
    return {
        name: {key: np.array([row[key] for row in rows]) for key in rows[0]}
        for name, rows in scores.items()
    }
