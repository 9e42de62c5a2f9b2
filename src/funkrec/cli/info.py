"""The info command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import funkrec as fr
from funkrec.cli.models import catalog_of
from funkrec.cli.options import Form, Plot, with_groups
from funkrec.cli.output import check_outputs, emit
from funkrec.cli.reading import CatalogOptions
from funkrec.core.parallel import thread_count


@with_groups
def info(
    catalog: CatalogOptions,
    path: Annotated[Path | None, Argument(help="A model file or a store.")] = None,
    plot: Plot = None,
    form: Form = None,
) -> None:
    """Describe this installation, a model or a store. --plot maps a model's items.

    \b
    Examples:
      funkrec info
      funkrec info model.safetensors --plot map.png --items movies.csv
    """
    check_outputs([plot], [path, *catalog.paths])
    facts: dict[str, Any] = {
        "version": fr.__version__,
        "instruction set": fr.kernels.INSTRUCTION_SET,
        "available": " ".join(fr.kernels.instruction_sets()),
        "threads": thread_count(),
    }
    subject = path and (fr.open_store(path) if path.is_dir() else fr.load(path))
    if isinstance(subject, fr.Store):
        facts = {"ratings": len(subject), "held out": len(subject.test or ())}
    elif subject:
        facts = {"model": type(subject).__name__} | subject.get_params()
        facts |= {"ratings": subject.item_counts.sum(), "seen items": subject.seen is not None}
    if subject:
        for side in (subject.user_vocabulary, subject.item_vocabulary):
            facts |= {
                f"{side.what}s": len(side),
                f"{side.what} ids": "str" if side.is_text else "int",
            }
        facts["scale"] = "{:g} to {:g}".format(*subject.scale) if subject.has_values else None
    if plot:
        fr.plots.item_map(subject, plot, catalog=catalog_of(subject, catalog))
    shown = {name: str(value) for name, value in facts.items() if value is not None}
    emit([{"property": list(shown), "value": list(shown.values())}], form)
