"""A data frame, or Arrow tables, as a `Source` or as a matrix."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from funkrec.data.ids import is_arrow_text
from funkrec.data.tables import cells
from funkrec.data.tables.names import is_unnamed, role_of
from funkrec.data.tables.source import FIRST_ROWS, Piece, Source

PIECE_ROWS = 1 << 18
CATEGORY_TYPES = "categor", "enum", "dictionary"  # as pandas, Polars and Arrow name them


def frame_source(frame: Any, *, starts_with_labels: bool = False) -> Source:
    """Only the columns that get used are converted, so the others may hold anything."""
    check_computed(frame)
    if isinstance(frame, dict):
        names, columns = list(frame), list(frame.values())
        if any(
            isinstance(column, dict | str) or not hasattr(column, "__len__") for column in columns
        ):
            raise TypeError("a dict must hold columns, each a sequence under its name")
        if len(set(map(len, columns))) > 1:
            raise ValueError("the columns differ in length")
    elif hasattr(frame, "iloc"):  # pandas
        if any(frame.index.names) or (starts_with_labels and _index_has_users(frame)):
            frame = frame.reset_index(drop=bool(set(frame.index.names) & set(frame.columns)))
        names, columns = list(frame.columns), [column.array for _, column in frame.items()]
    elif hasattr(frame, "get_columns"):  # Polars
        names, columns = frame.columns, frame.get_columns()
    elif hasattr(frame, "__arrow_c_stream__"):
        table = pa.table(frame)
        return typed_source(table.schema, [table], 0, starts_with_labels)
    else:
        raise TypeError(f"expected a pandas, Polars or Arrow table, not {type(frame).__name__}")
    heads = [] if starts_with_labels else [as_column(column[:FIRST_ROWS]) for column in columns]
    piece = Piece(lambda places: [as_column(columns[p]) for p in places], "row {}".format)
    source = Source(list(map(str, names)), len(names), first_rows_of(heads), iter([piece]))
    source.categorical = _categorical([getattr(column, "dtype", "") for column in columns])
    return source


def stream_source(stream: Any, starts_with_labels: bool) -> Source:
    """From an Arrow reader, which is read only as its pieces are asked for."""
    reader = pa.RecordBatchReader.from_stream(stream)

    def tables() -> Iterator[pa.Table]:
        batches, rows = [], 0
        for batch in reader:  # a database may send a few rows at a time, or millions
            for start in range(0, len(batch), PIECE_ROWS):
                batches.append(batch[start : start + PIECE_ROWS])
                if (rows := rows + len(batches[-1])) >= PIECE_ROWS:
                    yield pa.Table.from_batches(batches)
                    batches, rows = [], 0
        if batches:
            yield pa.Table.from_batches(batches)

    return typed_source(reader.schema, tables(), 0, starts_with_labels)


def _categorical(types: list[Any]) -> frozenset[int]:
    names = (str(kind).lower() for kind in types)
    return frozenset(n for n, name in enumerate(names) if name.startswith(CATEGORY_TYPES))


def check_computed(frame: Any) -> None:
    """Refuse a frame of Dask, Polars or Spark that is only a plan."""
    for method in ("compute", "toArrow", "collect"):
        if hasattr(type(frame), method):
            raise TypeError(
                f"this {type(frame).__name__} is lazy: pass its .{method}(), or write it as "
                "Parquet for read_ratings or prepare"
            )


def _index_has_users(frame: Any) -> bool:
    """Or else the first column has, in a wide pandas frame whose index has no name."""
    name, first = str(frame.columns[0]), frame.iloc[:, 0]
    if _holds_labels(name, first.array):
        return False
    is_counted = type(frame.index).__name__ == "RangeIndex"
    return not is_counted or name.isdecimal() or first.hasnans or not first.is_unique


def first_rows_of(columns: Sequence[pa.Array]) -> list[list[str]]:
    heads = [column[:FIRST_ROWS] for column in columns]
    texts = [
        cells.printed(head.to_pylist()) if pa.types.is_floating(head.type) else cells.as_text(head)
        for head in map(cells.trimmed, heads)
    ]
    return [list(row) for row in zip(*(t.fill_null("").to_pylist() for t in texts), strict=True)]


def as_column(values: Any) -> pa.Array:
    """One array, of a type that every compute function takes. Mixed types become text."""
    if hasattr(values, "to_arrow"):  # Polars, of whose types Arrow lacks a few
        is_foreign = str(values.dtype) in ("Object", "Int128", "UInt128")
        values = values.to_list() if is_foreign else values.to_arrow()
    if hasattr(values, "to_dense"):
        values = values.to_dense()
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        try:
            values = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError):
            text = cells.printed(values)
            return cells.without(text, cells.matches(text, "nan|<NA>|NaT"))
    if getattr(values.type, "extension_name", "") == "pandas.period":
        periods = values.type.to_pandas_dtype().__from_arrow__(values)
        return pa.array(periods.to_timestamp(), from_pandas=True)
    if pa.types.is_dictionary(values.type):
        chunks = getattr(values, "chunks", [values]) or [pa.array([], values.type)]
        values = pa.chunked_array([as_column(one.dictionary).take(one.indices) for one in chunks])
    if pa.types.is_string_view(values.type):
        values = values.cast(pa.large_string())
    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    if cells.is_list(values) and pa.types.is_string_view(values.type.value_type):
        return values.cast(pa.large_list(pa.large_string()))
    return values


def typed_source(
    schema: pa.Schema, tables: Iterable[Any], first_row: int, starts_with_labels: bool = False
) -> Source:
    """From Arrow tables or record batches."""
    # pandas stores its index after the columns, or as a mere note if it counts in even steps.
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    ranges = [one for one in index if isinstance(one, dict) and one["name"] is not None]
    ranges = [one for one in ranges if str(one["name"]) not in schema.names]
    names = [*schema.names, *(str(one["name"]) for one in ranges)]
    order = list(range(len(names)))
    if starts_with_labels:
        order.sort(key=lambda place: place < len(schema) and names[place] not in index)

    def parse(table: Any, start: int, places: list[int]) -> list[pa.Array]:
        steps = np.arange(start, start + len(table)) if ranges else 0
        columns = [*table.columns, *(one["start"] + one["step"] * steps for one in ranges)]
        return [as_column(columns[order[place]]) for place in places]

    def pieces(start: int = 0) -> Iterator[Piece]:
        for table in tables:
            place = partial(lambda first, row: f"row {first + row}", first_row + start)
            yield Piece(partial(parse, table, start), place)
            start += len(table)

    tables = iter(tables)
    first = next(tables, schema.empty_table())
    tables = chain([first], tables)
    heads = [] if starts_with_labels else parse(first[:FIRST_ROWS], 0, order)
    source = Source([names[place] for place in order], len(names), first_rows_of(heads), pieces())
    source.categorical = _categorical(schema.types)
    return source


def labelled_matrix(frame: Any) -> tuple[Any, Any, Any]:
    """A frame's numbers, and the labels of its rows and its columns.

    A first column of text, or one named like a user's, labels the rows.
    """
    check_computed(frame)
    if not hasattr(frame, "iloc"):
        source = frame_source(frame, starts_with_labels=True)
        names, columns = source.header or [], next(source.pieces).parse(list(range(source.width)))
        users = None
        if _holds_labels(names[0], columns[0]):
            users = cells.ids_from(cells.id_cells(columns[0], False), "user", False)
            names, columns = names[1:], columns[1:]
        numbers = [np.asarray(column.cast(pa.float64(), safe=False)) for column in columns]
        return np.column_stack(numbers), users, cells.ids_from(pa.array(names), "item", True)
    if frame.ndim != 2:
        raise ValueError(f"a matrix has two dimensions, not the shape {frame.shape}")
    if not any(frame.index.names) and _holds_labels(str(frame.columns[0]), frame.iloc[:, 0].array):
        frame = frame.set_index(frame.columns[0])
    items = frame.columns
    if items.nlevels == 2 and len(items.unique(0)) == 1:  # pivoted with a list of one value
        items = items.droplevel(0)
    if not any(hasattr(kind, "fill_value") for kind in frame.dtypes):
        return frame.to_numpy(np.float64, na_value=np.nan), frame.index, items.tolist()
    return _sparse(frame), frame.index, items.tolist()


def _holds_labels(name: str, column: Any) -> bool:
    if is_unnamed(name) or name == "id" or (len(name) > 1 and role_of(name) == "user"):
        return True
    head = as_column(column[:FIRST_ROWS])
    return is_arrow_text(head.type) and not cells.matches(head, rf"\d[.,]?\d*|{cells.GAP}|").any()


def _sparse(frame: Any) -> Any:
    """What pandas' sparse columns store, without the value that fills their gaps."""
    from scipy.sparse import csc_array

    rows, values = zip(
        *(
            (one.sp_index.to_int_index().indices, one.sp_values)
            if hasattr(one := column.array, "sp_index")
            else (np.arange(len(one)), one.to_numpy(np.float64, na_value=np.nan))
            for _, column in frame.items()
        ),
        strict=True,
    )
    offsets = np.cumsum([0, *map(len, rows)])
    return csc_array(
        (np.concatenate(values, dtype=float), np.concatenate(rows), offsets), frame.shape
    )
