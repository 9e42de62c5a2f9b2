"""What the models return: flat arrays, best first within each user or query."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from funkrec.checks import check_choice

FRAME_LIBRARIES = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "table"}


def make_frame(columns: Mapping[str, Any], library: str | None) -> Any:
    library = library or next(name for name in FRAME_LIBRARIES if find_spec(name))
    check_choice("library", library, FRAME_LIBRARIES)
    present = {name: column for name, column in columns.items() if column is not None}
    return getattr(import_module(library), FRAME_LIBRARIES[library])(present)


class Table:
    """Columns of equal length."""

    def columns(self) -> dict[str, Any]:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(next(iter(self.columns().values())))

    def to_frame(self, library: str | None = None) -> Any:
        """A `"pandas"`, `"polars"` or `"pyarrow"` table; by default the first that is installed."""
        return make_frame(self.columns(), library)

    def to_csv(self) -> str:
        """CSV text, in which a cell that a spreadsheet would run starts with an apostrophe."""
        return self._as_text("csv")

    def to_json(self) -> str:
        """A JSON array with an object for each row."""
        return self._as_text("json")

    def _as_text(self, form: str) -> str:
        from funkrec.files.writing import WRITERS

        WRITERS[form]([self.columns()], text := io.BytesIO())
        return text.getvalue().decode()

    def __repr__(self) -> str:
        shown = 20
        lines = [""] * (1 + min(len(self), shown))
        for name, column in self.columns().items():
            cells = [name, *(cell_text(cell) for cell in column[:shown])]
            width = max(map(len, cells)) + 2
            lines = [line + cell.rjust(width) for line, cell in zip(lines, cells, strict=True)]
        return "\n".join(lines + [f"  ... {len(self):,} rows"] * (len(self) > shown))


def cell_text(cell: Any) -> str:
    """A value as a person wants to read it."""
    if isinstance(cell, float | np.floating):
        return "" if np.isnan(cell) else f"{cell:.4f}"
    return "" if cell is None else str(cell)


@dataclass(frozen=True, eq=False, repr=False)
class Recommendations(Table):
    users: np.ndarray | None  # None for a list that is for nobody in the training data
    items: np.ndarray
    scores: np.ndarray
    ratings: np.ndarray | None = None  # the predicted rating of each item, from a `Hybrid`

    def columns(self) -> dict[str, Any]:
        every = {
            "user": self.users,
            "item": self.items,
            "score": self.scores,
            "rating": self.ratings,
        }
        return {name: column for name, column in every.items() if column is not None}


@dataclass(frozen=True, eq=False, repr=False)
class Similar(Table):
    queries: np.ndarray
    items: np.ndarray
    scores: np.ndarray

    def columns(self) -> dict[str, Any]:
        return {"query": self.queries, "item": self.items, "score": self.scores}


@dataclass(frozen=True, eq=False, repr=False)
class SimilarUsers(Table):
    queries: np.ndarray
    users: np.ndarray
    scores: np.ndarray

    def columns(self) -> dict[str, Any]:
        return {"query": self.queries, "user": self.users, "score": self.scores}


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Table):
    """The baseline plus the neighbours' contributions is the unclipped prediction."""

    baseline: float
    neighbours: np.ndarray
    similarities: np.ndarray
    ratings: np.ndarray
    contributions: np.ndarray

    @property
    def prediction(self) -> float:
        return self.baseline + float(self.contributions.sum())

    def columns(self) -> dict[str, Any]:
        return {
            "neighbour": self.neighbours,
            "similarity": self.similarities,
            "rating": self.ratings,
            "contribution": self.contributions,
        }
