"""Writes tables, a piece at a time, as CSV, JSON or Parquet."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

Pieces = Iterable[Mapping[str, Any]]

# What a spreadsheet would run as a formula. A plain negative number is left alone.
FORMULA = r"^\s*([=+@]|-.*[^0-9.])|^[\t\r]"


def _tables(pieces: Pieces) -> Iterator[pa.Table]:
    def column(values: Any) -> pa.Array:
        is_text = isinstance(values, np.ndarray) and values.dtype == object
        return pa.array(values, pa.string() if is_text else None, from_pandas=True)

    return (pa.table({name: column(values) for name, values in piece.items()}) for piece in pieces)


def _as_csv(table: pa.Table) -> pa.Buffer:
    quoting = "none"
    for place, column in enumerate(table.columns):
        if pa.types.is_string(column.type):
            marked = pc.binary_join_element_wise("'", column, "")
            column = pc.if_else(pc.match_substring_regex(column, FORMULA), marked, column)
            table = table.set_column(place, table.column_names[place], column)
            if pc.any(pc.match_substring_regex(column, '[",;\t\r\n]')).as_py():
                quoting = "needed"
    sink = pa.BufferOutputStream()
    pa.csv.write_csv(table, sink, pa.csv.WriteOptions(include_header=False, quoting_style=quoting))
    return sink.getvalue()


def write_csv(pieces: Pieces, file: IO[bytes], *, header: bool = True) -> None:
    for table in _tables(pieces):
        if header:
            file.write(_as_csv(pa.table({name: [name] for name in table.column_names})))
        file.write(_as_csv(table))
        header = False


def write_json(pieces: Pieces, file: IO[bytes]) -> None:
    opening = b"["
    for table in _tables(pieces):
        for place, column in enumerate(table.columns):
            if column.type == pa.float32():  # as printed, not widened to 17 digits
                short = column.cast(pa.string()).cast(pa.float64())
                table = table.set_column(place, table.column_names[place], short)
        if len(table):
            file.write(opening + json.dumps(table.to_pylist(), ensure_ascii=False)[1:-1].encode())
            opening = b", "
    file.write(b"[]\n" if opening == b"[" else b"]\n")


def write_parquet(pieces: Pieces, file: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    tables = _tables(pieces)
    first = next(tables)
    with ParquetWriter(file, first.schema) as writer:
        writer.write(first)
        for table in tables:
            writer.write(table)


WRITERS: dict[str, Any] = {"csv": write_csv, "json": write_json, "parquet": write_parquet}
