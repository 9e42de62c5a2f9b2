"""The commands that measure: evaluate, compare and tune."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

import funkrec as fr
from funkrec.cli.options import (
    Choice,
    Files,
    Form,
    Metrics,
    Output,
    Plot,
    Relevant,
    listed,
    needs_catalog,
    with_groups,
)
from funkrec.cli.output import check_outputs, checked_plots, emit, note
from funkrec.cli.reading import CatalogOptions, Reading
from funkrec.files.archive import is_archive
from funkrec.models.registry import OWN_MODELS, installed_models

Folds = Annotated[int, Option(help="The number of folds.")]


@with_groups
def evaluate(
    files: Annotated[list[Path], Argument(help="A model and test ratings, or ratings alone.")],
    choice: Choice,
    reading: Reading,
    catalog: CatalogOptions,
    metrics: Metrics = None,
    relevant: Relevant = None,
    folds: Folds = 5,
    output: Output = None,
    form: Form = None,
) -> None:
    """Measure a saved model on test ratings, or cross-validate a kind of model.

    \b
    Examples:
      funkrec evaluate model.safetensors test.csv --metric rmse --metric ndcg@10
      funkrec evaluate ratings.csv --model bayesian
    """
    check_outputs([output], [*files, *catalog.paths])
    options: dict[str, Any] = {"metrics": listed(metrics) or None, "relevant": relevant}
    if is_archive(files[0]):
        machine: dict[str, Any] = {"threads": choice.threads, "device": choice.device}
        if len(files) < 2 or catalog.paths or choice != Choice(**machine):
            raise ValueError("after a saved model, give the test ratings and no model options")
        model, test = fr.load(files[0], **machine), reading.read(files[1:])
        if isinstance(test, fr.Store) and test.test is not None:
            test = test.test
        scores = fr.evaluate(model, test, **options)
        emit([{"metric": list(scores), "value": list(scores.values())}], form, output)
        return
    model = choice.build(choice.model or "hybrid", catalog)
    runs = fr.cross_validate(model, reading.read(files), folds=folds, seed=choice.seed, **options)
    values = np.array(list(runs.values()))
    spread = {"value": values.mean(axis=1), "std": values.std(axis=1, ddof=1)}
    emit([{"metric": list(runs)} | spread], form, output)


@with_groups
def compare(
    files: Files,
    choice: Choice,
    reading: Reading,
    catalog: CatalogOptions,
    models: Annotated[
        list[str] | None, Option(help="Names, parted by commas. Default: all.")
    ] = None,
    metrics: Metrics = None,
    relevant: Relevant = None,
    folds: Folds = 5,
    plot: Plot = None,
    output: Output = None,
    form: Form = None,
) -> None:
    """Cross-validate several models on the same folds: error, list quality and time.

    Each model takes those of --rank, --epochs and --set that it has.

    \b
    Examples:
      funkrec compare ratings.csv --items movies.csv --plot comparison.png
      funkrec compare ratings.csv --models funksvd,item-knn --metric mae --format json
    """
    check_outputs([output, plot], [*files, *catalog.paths])
    plots = plot and checked_plots(plot)
    every = [
        name
        for name in [*OWN_MODELS, *installed_models()]
        if catalog.items or not needs_catalog(name)
    ]
    names = listed([*(models or []), *filter(None, [choice.model])]) or every
    built = choice.build_all(names, catalog)
    comparison = fr.compare(
        built,
        reading.read(files),
        folds=folds,
        metrics=listed(metrics),
        seed=choice.seed,
        relevant=relevant,
    )
    emit([comparison.columns()], form, output)
    if plots:
        plots.error_against_time(comparison, plot)


@with_groups
def tune(
    files: Files,
    choice: Choice,
    reading: Reading,
    catalog: CatalogOptions,
    trials: Annotated[int, Option(help="How many settings to try.")] = 30,
    metric: Annotated[str | None, Option(help="Default: rmse, or ndcg@10 for lists.")] = None,
    relevant: Relevant = None,
    output: Output = None,
    form: Form = None,
) -> None:
    """Search for better options on a validation split. The default model is funksvd.

    \b
    Example:
      funkrec tune ratings.csv --model item-knn --trials 50
    """
    from funkrec.evaluation.tuning import ranges_of

    check_outputs([output], [*files, *catalog.paths])
    name = choice.model or "funksvd"
    model = choice.build(name, catalog)
    options: dict[str, Any] = {"trials": trials, "metric": metric, "relevant": relevant}
    best = fr.tune(model, reading.read(files), seed=choice.seed, **options).get_params()
    found = {
        key: str(value)
        for key, value in best.items()
        if key in ranges_of(model) and value is not None
    }
    emit([{"option": list(found), "value": list(found.values())}], form, output)
    settings = [*(choice.settings or []), *(f"{key}={value}" for key, value in found.items())]
    note(f"Train with: --model {name} {' '.join(f'--set {one}' for one in settings)}")
