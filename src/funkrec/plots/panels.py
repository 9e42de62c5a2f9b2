"""What the pictures share: figures, lines and labels."""

from pathlib import Path
from typing import Any

import numpy as np

from funkrec.core.checks import import_extra
from funkrec.storage.atomic import PathLike, replacing

BLUE, ORANGE, GREY = "#2a6fb0", "#d9730d", "#9aa0a6"


def new_figure(
    panels: int = 1, size: tuple[float, float] = (6, 4.2), ax: Any = None
) -> tuple[Any, list[Any]]:
    """A figure and its panels; or those of the caller's axes, whose style is left alone."""
    if ax is not None:
        if len(axes := list(np.ravel(ax))) != panels:
            raise ValueError(f"this picture has {panels} panel(s), and ax has {len(axes)}")
        return axes[0].figure.figure, axes
    module = import_extra("matplotlib.figure", "plot")
    figure = module.Figure(figsize=(size[0] * panels, size[1]), layout="constrained", dpi=120)
    axes = list(figure.subplots(1, panels, squeeze=False)[0])
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
        panel.set_axisbelow(True)
    return figure, axes


def finished(figure: Any, path: PathLike | None) -> Any:
    if path is not None:
        with replacing(path) as draft:
            figure.savefig(draft, format=Path(path).suffix[1:] or "png")
    return figure


def line(panel: Any, values: Any, colour: str = BLUE, **style: Any) -> None:
    """Values over 1, 2, 3 and so on."""
    marker = "o" if len(values) <= 40 else None
    panel.plot(np.arange(1, len(values) + 1), values, color=colour, marker=marker, ms=3.5, **style)
    panel.xaxis.get_major_locator().set_params(integer=True)


def label_points(panel: Any, points: Any, names: Any, *, must: bool) -> None:
    """Put each name beside its point where it covers no other. Unless it must, leave it out."""
    panel.figure.figure.draw_without_rendering()
    frame, points = panel.get_window_extent(), list(points)
    box_type, reach = import_extra("matplotlib.transforms", "plot").Bbox, 3 * panel.figure.dpi / 72
    # Nor may it cover a point that is to be named.
    taken = [
        box_type([at - reach, at + reach])
        for at in panel.transData.transform(np.reshape(points, (-1, 2)))
    ]
    places = [(6, 3, "left"), (-6, 3, "right"), (6, -10, "left"), (-6, -10, "right")]
    places += [(0, rise, "center") for rise in (14, -20, 26, -32)] * must
    for point, name in zip(points, names, strict=True):
        for place in places:
            style = {"textcoords": "offset points", "ha": place[2], "size": 8, "parse_math": False}
            label = panel.annotate(name, point, place[:2], **style)
            label.set_in_layout(False)
            box = label.get_window_extent().padded(reach / 2)
            is_inside = frame.contains(*box.min) and frame.contains(*box.max)
            is_free = is_inside and not box.count_overlaps(taken)
            if is_free or (must and place == places[-1]):
                taken.append(box)
                break
            label.remove()
