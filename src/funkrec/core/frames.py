"""Columns as a data frame."""

from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from funkrec.core.checks import check_choice

FRAME_LIBRARIES = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "table"}


def make_frame(columns: Mapping[str, Any], library: str | None) -> Any:
    library = library or next(name for name in FRAME_LIBRARIES if find_spec(name))
    check_choice("library", library, FRAME_LIBRARIES)
    present = {name: column for name, column in columns.items() if column is not None}
    return getattr(import_module(library), FRAME_LIBRARIES[library])(present)
