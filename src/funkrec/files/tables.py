"""Any supported file, or a data frame, as a `Source` of columns."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import IO, Any

import pyarrow as pa

from funkrec.checks import warn
from funkrec.files.atomic import PathLike
from funkrec.files.delimited import Piece, Source, read_delimited
from funkrec.files.source import STANDARD_INPUT, opened, text_pieces

PIECE_ROWS = 1 << 18
MATRIX_MARKET = b"%%MatrixMarket"


@contextmanager
def open_table(
    path: PathLike,
    members: tuple[str, ...],
    is_header: Callable[[list[str]], bool],
    separator: str | None = None,
    encoding: str | None = None,
) -> Iterator[Source]:
    """Whatever goes wrong while the table is open is reported with the file's name."""
    name = "standard input" if str(path) == STANDARD_INPUT else path
    try:
        with opened(path, members) as (stream, ending):
            if ending in (".parquet", ".pq"):
                yield _read_parquet(stream)
            else:
                texts = text_pieces(stream, encoding)
                first = next(texts, b"")
                texts = chain([first], texts)
                if first.startswith(MATRIX_MARKET):
                    yield _read_matrix_market(b"".join(texts))
                elif first.lstrip().startswith(b'{"') or ending in (".jsonl", ".ndjson"):
                    yield _read_json_lines(texts)
                elif ending == ".json":
                    raise ValueError("JSON is read with one object on each line (JSON Lines)")
                else:
                    yield read_delimited(texts, separator, is_header)
    except (ValueError, pa.ArrowException, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{name}: {error}") from error
    except OSError as error:
        if error.errno:
            raise
        raise ValueError(f"{name} is damaged: {error}") from error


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
    return _typed_source(table.column_names, [table], 0)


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


def _typed_source(names: list[str], tables: Iterable[Any], first_row: int) -> Source:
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


def _read_parquet(stream: IO[bytes]) -> Source:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(stream, pre_buffer=False)
    return _typed_source(file.schema_arrow.names, file.iter_batches(PIECE_ROWS), 1)


def _read_json_lines(texts: Iterator[bytes]) -> Source:
    from pyarrow import json

    tables = (
        json.read_json(pa.py_buffer(text), json.ReadOptions(False, len(text) + 1))
        for text in texts
        if text.strip()
    )
    if (first := next(tables, None)) is None:
        raise ValueError("the file is empty")
    return _typed_source(first.column_names, chain([first], tables), 1)


def parse_matrix_market(text: bytes) -> Any:
    from scipy.io import mmread

    # SciPy reads "4,5" as 4, and crashes if something other than a line end closes the text.
    body = re.compile(rb"(%.*\n)*").match(text).end()  # type: ignore[union-attr]
    if stray := re.compile(rb"[^-+.eE\d\s]").search(text, body):
        line = text.count(b"\n", 0, stray.start()) + 1
        raise ValueError(f"line {line} holds something other than numbers")
    try:
        return mmread(io.BytesIO(text + b"\n"))
    except OverflowError as error:
        raise ValueError(error) from error


def _read_matrix_market(text: bytes) -> Source:
    banner = text.partition(b"\n")[0].lower()
    if b"coordinate" not in banner:
        raise ValueError("only Matrix Market files in coordinate form list ratings")
    entries = parse_matrix_market(text)
    columns = {"user": entries.row + 1, "item": entries.col + 1, "rating": entries.data}
    if b"pattern" in banner:
        del columns["rating"]
    return _typed_source(list(columns), [pa.table(columns)], 1)
