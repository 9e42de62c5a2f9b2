"""A data frame, or Arrow tables, as a `Source`."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from funkrec.core.errors import warn
from funkrec.data.tables.source import Piece, Source


def frame_source(frame: Any, *, index_is_column: bool = False) -> Source:
    if hasattr(frame, "iloc"):  # pandas: convert only the columns that get used
        if index_is_column or any(frame.index.names):
            frame = frame.reset_index(drop=bool(set(frame.index.names) & set(frame.columns)))

        def parse(positions: list[int]) -> list[pa.Array]:
            return [_from_pandas(frame.iloc[:, position]) for position in positions]

        names = [str(name) for name in frame.columns]
        first_rows = [list(map(str, row)) for row in frame.head(20).itertuples(index=False)]
        return Source(names, len(names), first_rows, iter([Piece(parse, "row {}".format)]))
    if not isinstance(frame, dict) and not hasattr(frame, "__arrow_c_stream__"):
        raise TypeError(f"expected a pandas, Polars or Arrow table, not {type(frame).__name__}")
    table = pa.table(frame)
    return typed_source(table.column_names, [table], 0)


def _from_pandas(series: Any) -> pa.Array:
    try:
        return _plain(pa.array(series))
    except (pa.ArrowException, OverflowError) as error:
        raise ValueError(f"the column {series.name!r} must hold one type: {error}") from error


def _plain(column: Any) -> pa.Array:
    """One array, of a type that every compute function takes."""
    if pa.types.is_dictionary(column.type):
        chunks = getattr(column, "chunks", [column])
        column = pa.chunked_array(
            [_plain(chunk.dictionary).take(chunk.indices) for chunk in chunks]
        )
    if pa.types.is_string_view(column.type):
        column = column.cast(pa.large_string())
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def typed_source(names: list[str], tables: Iterable[Any], first_row: int) -> Source:
    def parse(table: Any, positions: list[int]) -> list[pa.Array]:
        present = set(table.column_names)
        wanted = (names[position] for position in positions)
        return [_plain(table[n]) if n in present else pa.nulls(len(table)) for n in wanted]

    def pieces(start: int = first_row) -> Iterator[Piece]:
        for table in tables:
            if late := [name for name in table.column_names if name not in names]:
                warn(f"the field {late[0]!r} is not in the first rows, and is not read")
            yield Piece(
                partial(parse, table), partial(lambda start, row: f"row {start + row}", start)
            )
            start += len(table)

    return Source(names, len(names), [], pieces())
