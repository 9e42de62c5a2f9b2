"""`tune`: a search for better options, by Optuna."""

from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np

from funkrec.core.checks import check_whole, import_extra
from funkrec.core.errors import DivergenceError
from funkrec.core.progress import Progress
from funkrec.data.ratings import Ratings, check_ratings
from funkrec.estimator.model import Model
from funkrec.estimator.options import Options
from funkrec.evaluation.comparison import check_model, tested
from funkrec.evaluation.evaluating import default_metrics
from funkrec.evaluation.metrics import MetricLike, parse_metrics
from funkrec.evaluation.protocols import Protocol

AnyModel = TypeVar("AnyModel", bound=Model)
Tuned = TypeVar("Tuned", bound=Options)
Address = tuple[Any, ...]  # an option's name; or a list's name, a place in it, and so on


def ranges_of(tuned: Options) -> dict[str, tuple[float, float]]:
    """Those that its options declare with `tunable`."""
    return {one.name: one.metadata["tune"] for one in fields(tuned) if "tune" in one.metadata}


def _free_ranges(tuned: Options, within: Address = ()) -> dict[Address, tuple[float, float]]:
    """Of the options that are at their defaults, also in the signals that were given as objects."""
    ranges, free = ranges_of(tuned), {}
    for option in fields(tuned):
        value = getattr(tuned, option.name)
        if option.name in ranges and value == option.default:
            free[*within, option.name] = ranges[option.name]
        for place, part in enumerate(value if isinstance(value, list | tuple) else ()):
            if isinstance(part, Options):
                free |= _free_ranges(part, (*within, option.name, place))
    return free


def _with_options(tuned: Tuned, options: dict[Address, float]) -> Tuned:
    for (name, *rest), value in options.items():
        changed: Any = value
        if rest:
            changed = list(getattr(tuned, name))
            changed[rest[0]] = _with_options(changed[rest[0]], {tuple(rest[1:]): value})
        tuned = replace(tuned, **{name: changed})
    return tuned


def tune(
    model: AnyModel,
    ratings: Ratings,
    *,
    trials: int = 30,
    metric: MetricLike | None = None,
    validation_size: float = 0.2,
    **protocol: Any,
) -> AnyModel:
    """An unfitted model with the best options found on a validation split of these ratings.

    Pass training ratings, and keep the test set out. The first trial is the model as given, and
    options that it sets to something other than their default stay fixed. A `Hybrid`'s
    signals are tuned too, if they are given as objects. The keywords of
    `Protocol` replace the random split; `test=` is then a validation set.
    """
    check_model("tune", model)
    check_ratings("tune", ratings)
    check_whole("trials", trials)
    ((name, parsed),) = parse_metrics(metric or default_metrics(model, ratings)[0]).items()
    sign = 1 if parsed.is_better_lower else -1
    plan = Protocol(**protocol)
    is_sized = plan.test_size or plan.folds or plan.at is not None or plan.test is not None
    if plan.by != "last" and not is_sized:
        plan = replace(plan, test_size=validation_size)
    free = _free_ranges(model)
    if ("rank",) in free:  # more factors than a side has rows cannot help
        low, high = free["rank",]
        free["rank",] = low, max(min(high, *ratings.matrix.shape), low)
    if not free:
        raise ValueError(f"{model!r} has no option left to tune")
    optuna = import_extra("optuna", "tune")
    folds = list(plan.folds_of(ratings))

    def loss(options: dict[Address, float]) -> float:
        runs = (tested(_with_options(model, options), fold, [name], plan, False) for fold in folds)
        return sign * float(np.mean([evaluation.figures()[name] for evaluation, _ in runs]))

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=plan.seed))
    optuna.logging.set_verbosity(verbosity)
    best: dict[Address, float] = {}
    best_loss = loss(best)
    with Progress("Tuning", trials) as progress:
        for done in range(1, trials):
            progress.show(done, f"{name} {sign * best_loss:.4f}")
            trial = study.ask()
            options = {at: _suggest(trial, ".".join(map(str, at)), *free[at]) for at in free}
            try:
                trial_loss = loss(options)
            except DivergenceError:
                trial_loss = np.inf
            study.tell(trial, trial_loss)
            if trial_loss < best_loss:
                best_loss, best = trial_loss, options
    return _with_options(replace(model), best)


def _suggest(trial: Any, name: str, low: float, high: float) -> float:
    if isinstance(low, int):
        return trial.suggest_int(name, low, high, log=True)
    return float(f"{trial.suggest_float(name, low, high, log=True):.3g}")
