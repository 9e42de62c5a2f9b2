"""`tune`: a search for better options, by Optuna."""

from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np

from funkrec.core.checks import check_whole, import_extra
from funkrec.core.errors import DivergenceError
from funkrec.core.progress import Progress
from funkrec.data.ratings import Ratings, check_ratings
from funkrec.estimator.model import Model
from funkrec.evaluation.comparison import check_model, tested
from funkrec.evaluation.judging import default_metrics
from funkrec.evaluation.metrics import parse_metrics
from funkrec.evaluation.protocols import Protocol

AnyModel = TypeVar("AnyModel", bound=Model)


def ranges_of(model: Model) -> dict[str, tuple[float, float]]:
    """Those that its options declare with `tunable`."""
    return {one.name: one.metadata["tune"] for one in fields(model) if "tune" in one.metadata}


def tune(
    model: AnyModel,
    ratings: Ratings,
    *,
    trials: int = 30,
    metric: str | None = None,
    validation_size: float = 0.2,
    **protocol: Any,
) -> AnyModel:
    """An unfitted model with the best options found on a validation split of these ratings.

    Pass training ratings, and keep the test set out. The first trial is the model as given, and
    options that it sets to something other than their default stay fixed. The keywords of
    `Protocol` replace the random split; `test=` is then a validation set.
    """
    check_model("tune", model)
    check_ratings("tune", ratings)
    check_whole("trials", trials)
    metric = metric or default_metrics(model, ratings)[0]
    sign = 1 if parse_metrics(metric)[metric].is_better_lower else -1
    plan = Protocol(**protocol)
    is_sized = plan.test_size or plan.folds or plan.at is not None or plan.test is not None
    if plan.by != "last" and not is_sized:
        plan = replace(plan, test_size=validation_size)
    ranges = ranges_of(model)
    if "rank" in ranges:  # more factors than a side has rows cannot help
        low, high = ranges["rank"]
        ranges["rank"] = low, max(min(high, *ratings.matrix.shape), low)
    free = [
        f.name for f in fields(model) if f.name in ranges and getattr(model, f.name) == f.default
    ]
    if not free:
        raise ValueError(f"{model!r} has no option left to tune")
    optuna = import_extra("optuna", "tune")
    folds = list(plan.folds_of(ratings))

    def loss(options: dict[str, Any]) -> float:
        runs = (tested(replace(model, **options), fold, [metric], plan, False) for fold in folds)
        return sign * float(np.mean([judgement.figures()[metric] for judgement, _ in runs]))

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=plan.seed))
    optuna.logging.set_verbosity(verbosity)
    best: dict[str, Any] = {}
    best_loss = loss(best)
    with Progress("Tuning", trials) as progress:
        for done in range(1, trials):
            progress.show(done, f"{metric} {sign * best_loss:.4f}")
            trial = study.ask()
            options = {name: _suggest(trial, name, *ranges[name]) for name in free}
            try:
                trial_loss = loss(options)
            except DivergenceError:
                trial_loss = np.inf
            study.tell(trial, trial_loss)
            if trial_loss < best_loss:
                best_loss, best = trial_loss, options
    return replace(model, **best)


def _suggest(trial: Any, name: str, low: float, high: float) -> float:
    if isinstance(low, int):
        return trial.suggest_int(name, low, high, log=True)
    return float(f"{trial.suggest_float(name, low, high, log=True):.3g}")
