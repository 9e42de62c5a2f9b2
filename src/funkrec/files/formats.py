"""Any supported file as a `Source` of columns."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import IO, Any

import pyarrow as pa

from funkrec.core.errors import NoRowsError
from funkrec.data.tables.frames import PIECE_ROWS, typed_source
from funkrec.data.tables.source import Source, TableOptions
from funkrec.files.delimited import read_delimited
from funkrec.files.folders import with_partitions
from funkrec.files.json_lines import read_json_array, read_json_lines
from funkrec.files.unpacking import SPREADSHEETS, STANDARD_INPUT, opened, sheet_as_csv, text_pieces
from funkrec.storage.atomic import PathLike

MATRIX_MARKET = b"%%MatrixMarket"


@contextmanager
def open_table(
    path: PathLike, members: tuple[str, ...], options: TableOptions, *, is_part: bool = False
) -> Iterator[Source | None]:
    """A file's table, or None for an empty part of a folder.

    Whatever goes wrong while the table is open is reported with the file's name.
    """
    name = "standard input" if str(path) == STANDARD_INPUT else path
    with named_errors(name), opened(path, members) as (stream, ending):
        try:
            source = _source_of(stream, ending, options)
        except NoRowsError:
            if not is_part:
                raise
            yield None
        else:
            yield with_partitions(source, path) if is_part or not source.is_text else source


@contextmanager
def named_errors(name: PathLike | None) -> Iterator[None]:
    try:
        yield
    except (ValueError, pa.ArrowException, zipfile.BadZipFile, zlib.error) as error:
        kind = NoRowsError if isinstance(error, NoRowsError) else ValueError
        raise kind(f"{name}: {error}" if name else error) from error
    except OSError as error:
        if error.errno:
            raise
        raise ValueError(f"{name} is damaged: {error}") from error


def _source_of(stream: IO[bytes], ending: str, options: TableOptions) -> Source:
    if ending in (".parquet", ".pq"):
        return _read_parquet(stream, options)
    if ending in SPREADSHEETS:
        return read_delimited(text_pieces(sheet_as_csv(stream), options, "utf-8"), options, True)
    texts = text_pieces(stream, options, options.encoding, may_be_one_line=ending == ".json")
    first = next(texts, b"")
    texts = chain([first], texts)
    if first.startswith(MATRIX_MARKET):
        return _read_matrix_market(b"".join(texts))
    if re.match(rb'\s*\[\s*({\s*"|]\s*$)', first):
        return read_json_array(b"".join(texts))
    if re.match(rb'\s*{\s*"', first) or ending in (".jsonl", ".ndjson"):
        return read_json_lines(texts, options)
    if ending == ".json" and first.strip():
        raise ValueError("JSON is read as an array of objects, or with one object on each line")
    return read_delimited(texts, options, False)


def _read_parquet(stream: IO[bytes], options: TableOptions) -> Source:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(stream if stream.seekable() else io.BytesIO(stream.read()), pre_buffer=False)
    batches = file.iter_batches(PIECE_ROWS)
    return typed_source(file.schema_arrow, batches, 1, options.layout == "wide")


def parse_matrix_market(text: bytes) -> Any:
    from scipy.io import mmread

    # SciPy reads "4,5" as 4, and crashes if something other than a line end closes the text.
    body = re.compile(rb"(%.*\n)*").match(text).end()  # type: ignore[union-attr]
    if stray := re.compile(rb"[^-+.eE\d\s]").search(text, body):
        line = text.count(b"\n", 0, stray.start()) + 1
        raise ValueError(f"line {line} holds something other than numbers")
    try:
        return mmread(io.BytesIO(text + b"\n"), spmatrix=False)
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
    table = pa.table(columns)
    return replace(typed_source(table.schema, [table], 1), form="sparse")
