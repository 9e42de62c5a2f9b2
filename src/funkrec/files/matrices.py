"""Reads a matrix to decompose."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from funkrec.data.ratings import Ratings
from funkrec.data.tables.columns import is_ratings_header
from funkrec.data.tables.names import role_of
from funkrec.data.tables.numbers import numbers_from
from funkrec.data.tables.reader import Reader
from funkrec.data.tables.rows import Rows, report
from funkrec.data.tables.source import NUMBER, Source
from funkrec.data.tables.times import is_time
from funkrec.files.formats import open_table, parse_matrix_market
from funkrec.files.reading import ZIP_MEMBERS
from funkrec.files.unpacking import opened


def read_matrix(path: Path, **options: Any) -> Any:
    """A dense array, or a sparse one from ratings or a Matrix Market file."""
    if path.suffix.lower() == ".npy":
        with path.open("rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    if ".mtx" in path.suffixes:
        with opened(path, ()) as (stream, _):
            return parse_matrix_market(stream.read())
    reader = MatrixReader(**options)
    reader.kind = reader.kind or "ratings"  # the numbers are taken as they are
    with open_table(path, ZIP_MEMBERS, reader) as source:
        assert source
        if (
            any(options.get(role) is not None for role in reader.columns)
            or {"user", "item"} <= set(map(role_of, source.header or []))
            or reader.layout == "lists"
            or _has_times(source)
        ):
            events = reader.assemble(reader.checked_together(reader.batches(source)), True)
            return Ratings.from_events(events, reader.scale, reader.repeats).to_sparse()
        return _dense(source, reader)


class MatrixReader(Reader):
    def is_header(self, row: list[str]) -> bool:
        is_corner = len(row) > 2 and all(row[1:]) and (not row[0] or role_of(row[0]) == "user")
        return is_corner or is_ratings_header(row, self.columns)


def _has_times(source: Source) -> bool:
    """Whether it looks like MovieLens: four columns, of which only the last holds times."""
    return source.header is None and all(
        list(map(is_time, row)) == [False, False, False, True] for row in source.first_rows[:20]
    )


def _dense(source: Source, reader: Reader) -> np.ndarray:
    corner = source.header[0] if source.header else "0"
    has_labels = reader.layout == "wide" or not corner
    has_labels |= len(corner) > 1 and role_of(corner) == "user"
    has_labels |= source.is_text and not any(NUMBER.fullmatch(row[0]) for row in source.first_rows)
    if not (places := list(range(has_labels, source.width))):
        raise ValueError("there is no column of numbers")
    parts, skipped = [], Counter[str]()
    for piece in source.pieces:
        rows = Rows(source, piece, reader, dict(zip(places, piece.parse(places), strict=True)))
        with rows.locating():
            for place in places:
                _read_numbers(rows, place)
        part = np.column_stack(list(rows.columns.values()))
        is_empty = np.isnan(part).all(axis=1)
        parts.append(part[~is_empty])
        rows.drop(is_empty, "no numbers")
        skipped += rows.skipped
    report(skipped)
    return np.vstack(parts)


def _read_numbers(rows: Rows, place: int) -> None:
    numbers, is_word = numbers_from(rows.columns[place], "cell", rows.options)
    rows.convert(
        place, numbers, is_word, "a bad cell", lambda cell: f"the cell {cell} is not a number"
    )
