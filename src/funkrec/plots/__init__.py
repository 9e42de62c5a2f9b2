"""Pictures, by Matplotlib. Each function returns its `Figure`, and saves it if given a path."""

from pathlib import Path
from typing import Any

import numpy as np

from funkrec.core.checks import import_extra
from funkrec.data.catalog import Catalog
from funkrec.evaluation.comparison import Comparison
from funkrec.files.atomic import PathLike, replacing
from funkrec.linalg.decomposition import Decomposition
from funkrec.linalg.svd import svd
from funkrec.models.factors import FactorModel
from funkrec.ranking.panels import unit_rows

BLUE, ORANGE, GREY = "#2a6fb0", "#d9730d", "#9aa0a6"


def new_figure(panels: int = 1, size: tuple[float, float] = (6, 4.2)) -> tuple[Any, list[Any]]:
    module = import_extra("matplotlib.figure", "plot")
    figure = module.Figure(figsize=(size[0] * panels, size[1]), layout="constrained", dpi=120)
    axes = list(figure.subplots(1, panels, squeeze=False)[0])
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
        panel.set_axisbelow(True)
    return figure, axes


def _finished(figure: Any, path: PathLike | None) -> Any:
    if path is not None:
        with replacing(path) as draft:
            figure.savefig(draft, format=Path(path).suffix[1:] or "png")
    return figure


def _line(panel: Any, values: Any, colour: str = BLUE, **style: Any) -> None:
    """Values over 1, 2, 3 and so on."""
    marker = "o" if len(values) <= 40 else None
    panel.plot(np.arange(1, len(values) + 1), values, color=colour, marker=marker, ms=3.5, **style)
    panel.xaxis.get_major_locator().set_params(integer=True)


def _label_points(panel: Any, points: Any, names: Any, *, must: bool) -> None:
    """Put each name beside its point where it covers no other. Unless it must, leave it out."""
    panel.figure.draw_without_rendering()
    frame = panel.get_window_extent()
    taken: list[Any] = []
    places = [(6, 3, "left"), (-6, 3, "right"), (6, -10, "left"), (-6, -10, "right")]
    places += [(0, rise, "center") for rise in (14, -20, 26, -32)] * must
    for point, name in zip(points, names, strict=True):
        for place in places:
            style = {"textcoords": "offset points", "ha": place[2], "size": 8, "parse_math": False}
            label = panel.annotate(name, point, place[:2], **style)
            label.set_in_layout(False)
            box = label.get_window_extent().padded(1)
            is_free = frame.x0 < box.x0 and box.x1 < frame.x1 and not box.count_overlaps(taken)
            if is_free or (must and place == places[-1]):
                taken.append(box)
                break
            label.remove()


def learning_curve(model: Any, path: PathLike | None = None) -> Any:
    """The training error by epoch, and the validation measure if there was one."""
    history = getattr(model, "history", None)
    if not history:
        raise ValueError(f"{model!r} does not learn in epochs, so it has no learning curve")
    figure, axes = new_figure(1 + ("validation_ndcg@10" in history[0]))
    axes[0].set(title="Learning curve", xlabel="Epoch", ylabel="RMSE")
    _line(axes[0], [entry["train_rmse"] for entry in history], label="training")
    for key in [key for key in history[0] if key.startswith("validation")]:
        _line(axes[-1], [entry[key] for entry in history], ORANGE, label="validation")
        axes[-1].set(xlabel="Epoch", ylabel=_metric_name(key.removeprefix("validation_")))
    for panel in axes:
        panel.legend(frameon=False)
    return _finished(figure, path)


def singular_values(decomposition: Decomposition, path: PathLike | None = None) -> Any:
    """The values, their cumulative energy with the 90 % mark, and the RMSE by rank."""
    figure, (values, energy, error) = new_figure(3, (4.4, 3.8))
    _line(values, decomposition.s)
    values.set(title="Singular values", xlabel="Rank", ylim=(0, None))
    _line(energy, 100 * decomposition.energy.cumsum())
    energy.set(title="Energy kept", xlabel="Rank", ylabel="%", ylim=(0, 103))
    rank = decomposition.rank_for(0.9)
    note = f"90 % at rank {rank}" if rank else "90 % is not reached"
    energy.axhline(90, color=ORANGE, linestyle="--", label=note)
    if rank:
        energy.axvline(rank, color=ORANGE, linestyle="--")
    energy.legend(loc="lower right", frameon=False)
    _draw_rmse(error, decomposition)
    return _finished(figure, path)


def rmse_by_rank(decomposition: Decomposition, path: PathLike | None = None) -> Any:
    figure, (panel,) = new_figure()
    _draw_rmse(panel, decomposition)
    return _finished(figure, path)


def _draw_rmse(panel: Any, decomposition: Decomposition) -> None:
    _line(panel, decomposition.rmse_by_rank())
    panel.set(title="Error of the reconstruction", xlabel="Rank", ylabel="RMSE", ylim=(0, None))


def error_against_time(comparison: Comparison, path: PathLike | None = None) -> Any:
    """Each model's result over its time, with one panel per metric."""
    table = comparison.columns()
    figure, axes = new_figure(len(comparison.metrics))
    for panel, metric in zip(axes, comparison.metrics, strict=True):
        has = ~np.isnan(table[metric])
        points = (table["fit_seconds"] + table["test_seconds"])[has], table[metric][has]
        panel.errorbar(*points, table[f"{metric}_std"][has], fmt="o", color=BLUE, ecolor=GREY)
        better = "higher" if "@" in metric else "lower"
        panel.set(xscale="log", xlabel="Seconds to fit and test")
        panel.set(title=f"{_metric_name(metric)} ({better} is better)")
        panel.margins(0.12)
        _label_points(panel, zip(*points, strict=True), table["model"][has], must=True)
    return _finished(figure, path)


def item_map(
    model: Any, path: PathLike | None = None, *, catalog: Catalog | None = None, n: int = 500
) -> Any:
    """The n most rated items along the two main directions of their factors."""
    model = getattr(model, "ranking_model", model)
    if not isinstance(model, FactorModel) or min(*model.item_factors.shape, n) < 2:
        raise ValueError("a map needs a factor model with at least two items and two factors")
    shown = np.argsort(-model.item_counts, kind="stable")[:n]
    directions = unit_rows(model.item_factors[shown])
    main = svd(directions - directions.mean(axis=0), 2)
    points, ids = main.u * main.s, model.item_ids[shown[:60]]
    titles = [""] * len(ids) if catalog is None else catalog.titles(ids)
    names = [_shortened(title or str(one)) for title, one in zip(titles, ids, strict=True)]

    figure, (panel,) = new_figure(size=(10, 7))
    panel.scatter(*points.T, s=12, color=GREY, alpha=0.4, linewidths=0)
    panel.scatter(*points[: len(names)].T, s=18, color=BLUE)
    panel.set(title=f"The {len(shown)} most rated items: near means alike", xticks=[], yticks=[])
    _label_points(panel, points[: len(names)], names, must=False)
    return _finished(figure, path)


def _shortened(name: str) -> str:
    return name if len(name) <= 32 else name[:31].rstrip() + "…"


def _metric_name(metric: str) -> str:
    return metric.upper().replace("NDCG", "nDCG") if len(metric.split("@")[0]) <= 4 else metric
