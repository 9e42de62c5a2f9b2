"""`Rows`: parsed columns from which no row goes missing unnoticed."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.compute as pc

from funkrec.core.errors import RowError, warn
from funkrec.data.ids import is_arrow_text
from funkrec.data.tables import cells
from funkrec.data.tables.source import Piece, Source, TableOptions

COUNTED_ONCE = "no weight"  # among the reasons for skipping, the one for which a row stays


class Rows:
    """Columns by name, and for each of their entries the row of the piece that it came from."""

    def __init__(
        self, source: Source, piece: Piece, options: TableOptions, columns: dict[Any, Any]
    ) -> None:
        self.source, self.piece, self.options, self.columns = source, piece, options, columns
        self.line_count = len(next(iter(columns.values())))
        self.origins = np.arange(self.line_count)
        self.skipped = Counter({"a wrong number of fields or broken JSON": piece.malformed()})

    def __len__(self) -> int:
        return len(self.origins)

    @cached_property
    def is_filled(self) -> np.ndarray:
        """For each row of the piece, whether it has anything, if only in a column not used."""
        columns = self.piece.parse(list(range(self.source.width - self.source.partitions)))
        return ~np.all([cells.is_empty(column) for column in columns], axis=0)

    def drop(self, mask: np.ndarray, reason: str | None) -> None:
        """Leave rows out. Given a reason, those that are not blank are counted."""
        if mask.any():
            if reason:
                self.skipped[reason] += int(self.is_filled[self.origins[mask]].sum())
            self.take(np.flatnonzero(~mask))

    def take(self, entries: np.ndarray) -> None:
        self.origins = self.origins[entries]
        self.columns = {name: column.take(entries) for name, column in self.columns.items()}

    def count_unused(self, reason: str) -> None:
        """Where a row has many entries: count the rows that are left with none."""
        is_unused = np.ones(self.line_count, bool)
        is_unused[self.origins] = False
        if is_unused.any():
            self.skipped[reason] += int(self.is_filled[is_unused].sum())

    def refuse(self, mask: np.ndarray, reason: str, problem: Callable[[int], str]) -> None:
        """Stop at the first of some bad rows, unless they are to be skipped."""
        if mask.any() and not self.options.skip_bad_rows:
            for row in np.flatnonzero(mask & self.is_filled[self.origins])[:1]:
                raise RowError(row, f"{problem(row)}; {self.options.how_to_skip}")
        self.drop(mask, reason)

    def convert(
        self, name: Any, parsed: Any, is_bad: np.ndarray, reason: str, problem: Callable[[str], str]
    ) -> None:
        """Replace a column by what it means, and refuse its bad cells, as they were written."""
        written, self.columns[name] = self.columns[name], parsed

        def cell(row: int) -> str:
            return repr((cells.as_text(written[row : row + 1])[0].as_py() or "").strip()[:80])

        self.refuse(is_bad, reason, lambda row: problem(cell(row)))

    def refuse_header(self, name: Any, heading: str) -> None:
        """Stop at a header among the rows, which joining files leaves behind."""
        if self.source.is_text:
            is_header = cells.mask_of(pc.equal(self.columns[name], heading))
            self.refuse(is_header, "the header", lambda _: "the header appears again")

    def check_ids(self, name: Any, what: str, is_text: bool, may_be_numbers: bool = True) -> None:
        column = self.columns[name] = cells.id_cells(self.columns[name], is_text, may_be_numbers)
        if column.null_count:
            is_missing = cells.mask_of(column.is_null())
            self.refuse(is_missing, f"no {what} id", lambda _: f"the {what} id is missing")
        if is_text and is_arrow_text(column.type) and b"\n" in bytes(column.buffers()[2] or b""):
            self.refuse(
                cells.mask_of(pc.match_substring(self.columns[name], "\n")),
                f"a line break in the {what} id",
                lambda _: f"the {what} id runs over several lines, as if a quote was left open",
            )

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Give an error about a row the row's place in the file."""
        try:
            yield
        except RowError as error:
            place = self.piece.place(self.origins[error.row])
            raise ValueError(f"{place}: {error.problem}") from None


def report(skipped: Counter[str]) -> None:
    for reason, count in (+skipped).items():
        if reason == COUNTED_ONCE:
            warn(f"{count:,} row(s) have no weight, and count as 1")
        else:
            warn(f"skipped {count:,} row(s) with {reason}")
