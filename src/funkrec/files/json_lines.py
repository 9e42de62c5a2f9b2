"""JSON Lines, or a JSON array of objects, as a `Source`."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from funkrec.core.errors import NoRowsError, warn
from funkrec.data.tables.frames import as_column, first_rows_of, typed_source
from funkrec.data.tables.source import Piece, Source, TableOptions
from funkrec.files.unpacking import count_lines


def read_json_array(text: bytes) -> Source:
    try:
        records = json.loads(text)
    except RecursionError:
        raise ValueError("its JSON is nested too deeply") from None
    if not records:
        raise NoRowsError("the array is empty")
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise ValueError(f"row {number} is not a JSON object: {str(record)[:80]!r}")
    table = _table_of(records, None)
    return typed_source(table.schema, [table], 1)


def _table_of(records: list[dict[str, Any]], names: Iterable[str] | None) -> pa.Table:
    names = dict.fromkeys(chain.from_iterable(records)) if names is None else names
    return pa.table({name: as_column([one.get(name) for one in records]) for name in names})


def read_json_lines(texts: Iterator[bytes], options: TableOptions) -> Source:
    def numbered(line: int = 1) -> Iterator[Lines]:
        for text in texts:
            if text.strip():
                yield Lines(text, line, options)
            line += count_lines(text)

    chunks = numbered()
    if (first := next(chunks, None)) is None:
        raise NoRowsError("the file is empty")
    table = first.parse(None)
    if not table.num_columns:
        raise ValueError("its first lines have no JSON object with fields")
    schema, known = table.schema, set(table.column_names)

    def piece_of(lines: Lines) -> Piece:
        def parse(positions: list[int]) -> list[pa.Array]:
            fields = [schema.field(position) for position in positions]
            found = table if lines is first else lines.parse(pa.schema(fields))
            for name in set(found.column_names) - known:
                known.add(name)
                warn(f"the field {name!r} is not in the first rows, and is not read")
            present = set(found.column_names)
            return [
                as_column(found[one.name]) if one.name in present else pa.nulls(len(found))
                for one in fields
            ]

        return Piece(parse, lines.place, lambda: len(lines.malformed))

    first_rows = first_rows_of([as_column(column[:100]) for column in table.columns])
    return Source(schema.names, len(schema), first_rows, map(piece_of, chain([first], chunks)))


class Lines:
    def __init__(self, text: bytes, first_line: int, options: TableOptions) -> None:
        self.text, self.first_line, self.options = text, first_line, options
        self.malformed: set[int] = set()

    def _filled(self) -> Iterator[tuple[int, bytes]]:
        lines = enumerate(self.text.split(b"\n"), self.first_line)
        return ((n, line) for n, line in lines if line.strip() and n not in self.malformed)

    def place(self, row: int) -> str:
        return f"line {[n for n, _ in islice(self._filled(), row + 1)][-1]}"

    def parse(self, wanted: pa.Schema | None) -> pa.Table:
        """By Arrow where it can: all fields, or only those wanted if another changes its type."""
        from pyarrow.json import ParseOptions, ReadOptions, read_json

        def read(schema: pa.Schema | None, others: str) -> pa.Table:
            how = ParseOptions(explicit_schema=schema, unexpected_field_behavior=others)
            return read_json(pa.py_buffer(self.text), ReadOptions(False, len(self.text) + 1), how)

        texts = pa.schema(one for one in wanted or () if one.type == pa.string())
        for how in [(texts, "infer"), *([(wanted, "ignore")] if wanted else [])]:
            with suppress(pa.ArrowException):
                table = read(*how)
                if (as_written := _without_dates(pa.struct(table.schema))) != pa.struct(
                    table.schema
                ):
                    table = read(pa.schema(as_written), "ignore")
                if not any(map(_is_rounded, table.columns)):
                    return table
        records = [one for one in map(self._record, self._filled()) if one is not None]
        return _table_of(records, wanted and wanted.names)

    def _record(self, numbered: tuple[int, bytes]) -> dict[str, Any] | None:
        number, line = numbered
        with suppress(ValueError, RecursionError):
            if isinstance(record := json.loads(line), dict):
                return record
        if not self.options.skip_bad_rows:
            problem = f"is not a JSON object: {line.decode()[:80]!r}; {self.options.how_to_skip}"
            raise ValueError(f"line {number} {problem}")
        self.malformed.add(number)
        return None


def _without_dates(kind: pa.DataType) -> pa.DataType:
    """Arrow takes text like a date for one, though it may be an id or a title."""
    if pa.types.is_struct(kind):
        return pa.struct([one.with_type(_without_dates(one.type)) for one in kind])
    if pa.types.is_list(kind):
        return pa.list_(_without_dates(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _is_rounded(column: pa.ChunkedArray) -> bool:
    """Arrow reads integers as doubles if one is past 64 bits, or stands beside a float."""
    return column.type == pa.float64() and (pc.max(pc.abs(column)).as_py() or 0) >= 2**53
