"""`Table`: the base of every result, which prints and exports itself."""

import io
from typing import Any

import numpy as np

from funkrec.core.frames import make_frame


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
