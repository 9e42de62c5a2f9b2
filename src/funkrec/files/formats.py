"""Any supported file as a `Source` of columns."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import IO, Any

import pyarrow as pa

from funkrec.data.tables.frames import typed_source
from funkrec.data.tables.source import Source
from funkrec.files.atomic import PathLike
from funkrec.files.delimited import read_delimited
from funkrec.files.unpacking import STANDARD_INPUT, opened, text_pieces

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


def _read_parquet(stream: IO[bytes]) -> Source:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(stream, pre_buffer=False)
    return typed_source(file.schema_arrow.names, file.iter_batches(PIECE_ROWS), 1)


def _read_json_lines(texts: Iterator[bytes]) -> Source:
    from pyarrow import json

    tables = (
        json.read_json(pa.py_buffer(text), json.ReadOptions(False, len(text) + 1))
        for text in texts
        if text.strip()
    )
    if (first := next(tables, None)) is None:
        raise ValueError("the file is empty")
    return typed_source(first.column_names, chain([first], tables), 1)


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
    return typed_source(list(columns), [pa.table(columns)], 1)
