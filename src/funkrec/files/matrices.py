"""Reads a matrix to decompose."""

from pathlib import Path
from typing import Any

import numpy as np

from funkrec.core.errors import RowError
from funkrec.data.ratings import Ratings
from funkrec.data.tables import cells
from funkrec.data.tables.columns import is_ratings_header, role_of
from funkrec.data.tables.reader import Reader
from funkrec.data.tables.source import NUMBER, Source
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
    reader = Reader(**options)

    def is_header(row: list[str]) -> bool:
        is_corner = len(row) > 2 and all(row[1:]) and (not row[0] or role_of(row[0]) == "user")
        return is_corner or is_ratings_header(row, reader.columns)

    with open_table(path, ZIP_MEMBERS, is_header, reader.separator, reader.encoding) as source:
        is_named = any(column is not None for column in reader.columns.values())
        if (
            is_named
            or {"user", "item"} <= set(map(role_of, source.header or []))
            or _has_times(source)
        ):
            events = reader.assemble(reader.batches(source), from_file=True)
            return Ratings.from_events(events, reader.scale, reader.repeats).to_sparse()
        return _dense(source, has_labels=reader.layout == "wide")


def _has_times(source: Source) -> bool:
    """Whether it looks like MovieLens: four columns, of which only the last holds times."""
    return source.header is None and all(
        list(map(cells.is_time, row)) == [False, False, False, True]
        for row in source.first_rows[:20]
    )


def _dense(source: Source, has_labels: bool) -> np.ndarray:
    corner = source.header[0] if source.header else "0"
    has_labels |= not corner or (len(corner) > 1 and role_of(corner) == "user")
    has_labels |= source.is_text and not any(NUMBER.fullmatch(row[0]) for row in source.first_rows)
    parts = []
    for piece in source.pieces:
        try:
            columns = piece.parse(list(range(has_labels, source.width)))
            numbers = [np.asarray(cells.numbers_from(column, "cell")) for column in columns]
        except RowError as error:
            raise ValueError(f"{piece.place(error.row)}: {error.problem}") from None
        part = np.column_stack(numbers)
        parts.append(part[~np.isnan(part).all(axis=1)])
    return np.vstack(parts)
