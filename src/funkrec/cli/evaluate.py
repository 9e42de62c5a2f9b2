"""The commands that measure: evaluate, compare, tune and svd."""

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
    with_groups,
)
from funkrec.cli.output import check_outputs, checked_plots, emit, note
from funkrec.cli.reading import Reading
from funkrec.core.checks import check_choice
from funkrec.core.parallel import CHUNK, spans
from funkrec.files.atomic import replacing
from funkrec.models import MODEL_NAMES

Folds = Annotated[int, Option(help="The number of folds.")]
DEFAULT_SPARSE_RANK = 50


@with_groups
def evaluate(
    files: Annotated[list[Path], Argument(help="A model and test ratings, or ratings alone.")],
    choice: Choice,
    reading: Reading,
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
    from funkrec.files.archive import is_archive

    check_outputs([output], [*files, choice.items, choice.tags])
    options: dict[str, Any] = {"metrics": listed(metrics) or None, "relevant": relevant}
    if is_archive(files[0]):
        if len(files) < 2 or choice != Choice(threads=choice.threads):
            raise ValueError("after a saved model, give the test ratings and no model options")
        model, test = fr.load(files[0]), reading.read(files[1:])
        if isinstance(test, fr.Store) and test.test is not None:
            test = test.test
        scores = fr.evaluate(model, test, **options)
        emit([{"metric": list(scores), "value": list(scores.values())}], form, output)
        return
    model = choice.build(choice.model or "hybrid")
    runs = fr.cross_validate(model, reading.read(files), folds=folds, seed=choice.seed, **options)
    values = np.array(list(runs.values()))
    spread = {"value": values.mean(axis=1), "std": values.std(axis=1, ddof=1)}
    emit([{"metric": list(runs)} | spread], form, output)


@with_groups
def compare(
    files: Files,
    choice: Choice,
    reading: Reading,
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
    check_outputs([output, plot], [*files, choice.items, choice.tags])
    plots = plot and checked_plots(plot)
    every = [name for name in MODEL_NAMES if choice.items or name not in ("content", "knowledge")]
    names = listed([*(models or []), *filter(None, [choice.model])]) or every
    built = choice.build_all(names)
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
    from funkrec.evaluation.tuning import RANGES

    check_outputs([output], [*files, choice.items, choice.tags])
    name = choice.model or "funksvd"
    model = choice.build(name)
    options: dict[str, Any] = {"trials": trials, "metric": metric, "relevant": relevant}
    best = fr.tune(model, reading.read(files), seed=choice.seed, **options).get_params()
    found = {key: str(value) for key, value in best.items() if key in RANGES and value is not None}
    emit([{"option": list(found), "value": list(found.values())}], form, output)
    settings = [*(choice.settings or []), *(f"{key}={value}" for key, value in found.items())]
    note(f"Train with: --model {name} {' '.join(f'--set {one}' for one in settings)}")


@with_groups
def svd(
    file: Annotated[Path, Argument(help="A matrix as text, .npy or .mtx; or ratings.")],
    reading: Reading,
    rank: Annotated[int | None, Option(help="How many values to keep.")] = None,
    energy: Annotated[float | None, Option(help="Or the share of energy to keep.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="The reconstruction.")] = None,
    plot: Plot = None,
    form: Form = None,
) -> None:
    """Show a matrix's singular values, their energy and the RMSE by rank.

    A file whose header names a user and an item column is taken as ratings, with 0 in the missing
    cells. The reconstruction (.csv or .npy) has the rank given, or else the 90 % rank.

    \b
    Examples:
      funkrec svd matrix.csv
      funkrec svd matrix.csv --rank 2 -o smooth.csv --plot values.png
    """
    from funkrec.data.tables.writing import write_csv
    from funkrec.files.matrices import read_matrix

    check_outputs([output, plot], [file])
    plots = plot and checked_plots(plot)
    if output:
        check_choice("the ending of --output", output.suffix.lower(), [".csv", ".txt", ".npy"])
    matrix = read_matrix(file, **reading.keywords())
    is_dense = isinstance(matrix, np.ndarray)
    found = fr.svd(matrix, None if is_dense else rank or min(DEFAULT_SPARSE_RANK, *matrix.shape))
    usual = found.rank_for(0.9)
    kept = found.truncate(
        rank if rank is not None or energy else usual or found.rank, energy=energy
    )
    shown = slice(rank)
    ranks = np.arange(1, found.rank + 1)
    table = {
        "rank": ranks,
        "value": found.s,
        "energy": found.energy,
        "cumulative": found.energy.cumsum(),
        "rmse": found.rmse_by_rank(),
        "mark": np.where(ranks == usual, "90 %", "").astype(object),
    }
    emit([{name: column[shown] for name, column in table.items()}], form)
    if output:
        rebuilt = kept.reconstruct()
        with replacing(output) as draft, draft.open("wb") as stream:
            if output.suffix.lower() == ".npy":
                np.save(stream, rebuilt)
            else:
                pieces = (
                    rebuilt[at].T for at in spans(len(rebuilt), 16 * CHUNK // rebuilt.shape[1] + 1)
                )
                write_csv(
                    ({str(n): c for n, c in enumerate(p)} for p in pieces), stream, header=False
                )
        note(f"Wrote the rank-{kept.rank} reconstruction to {output}")
    if plots:
        plots.singular_values(found, plot)
