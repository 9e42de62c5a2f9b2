"""Opens a file, whatever it is packed in, as pieces of UTF-8 text that end with a line."""

import codecs
import csv
import io
import sys
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import IO, Any

import pyarrow as pa

from funkrec.core.checks import MAX_LINE_BYTES
from funkrec.core.errors import warn
from funkrec.files.atomic import PathLike

STANDARD_INPUT = "-"
NOT_TEXT = "it is not text in a usual encoding: name that, or give it its format's file ending"
PIECE_BYTES = 1 << 21
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
SPREADSHEETS = {".xlsx", ".xlsm", ".xls", ".ods"}
# Short texts are too ambiguous to tell the single-byte encodings apart; others must be named.
USUAL_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


@contextmanager
def opened(path: PathLike, members: tuple[str, ...]) -> Iterator[tuple[IO[bytes], str]]:
    """The unpacked bytes and their file ending. Of a zip file, its only table or a named one."""
    with ExitStack() as stack:
        if str(path) == STANDARD_INPUT:
            yield sys.stdin.buffer, ""
            return
        name: PurePath = Path(path).expanduser()
        stream: Any = stack.enter_context(Path(name).open("rb"))
        if name.suffix.lower() == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(stream))
            member = _choose_member(archive, members)
            name, stream = PurePath(member), stack.enter_context(archive.open(member))
        if compression := COMPRESSIONS.get(name.suffix.lower()):
            name, stream = name.with_suffix(""), pa.CompressedInputStream(stream, compression)
        if name.suffix.lower() in SPREADSHEETS:
            stream = _sheet_as_text(stream)
        yield stream, name.suffix.lower()


def _choose_member(archive: zipfile.ZipFile, wanted: tuple[str, ...]) -> str:
    names = [
        name
        for name in archive.namelist()
        if not name.endswith("/") and not PurePath(name).name.lower().startswith((".", "readme"))
    ]
    fitting = [name for name in names if PurePath(name).name.lower().startswith(wanted)]
    if len(fitting or names) != 1:
        raise ValueError(f"unpack the one file to read; the archive holds {', '.join(names[:10])}")
    return (fitting or names)[0]


def _sheet_as_text(stream: IO[bytes]) -> IO[bytes]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        if len(book.sheet_names) > 1:
            warn(f"only the first sheet, {book.sheet_names[0]!r}, is read")
        rows = book.get_sheet_by_index(0).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise ValueError(f"it cannot be read as a spreadsheet: {error}") from error
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(
        [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
        for row in rows
    )
    return io.BytesIO(text.getvalue().encode())


def text_pieces(stream: IO[bytes], encoding: str | None) -> Iterator[bytes]:
    """The text in UTF-8 with plain line ends. No piece ends inside a line or a quoted cell."""
    block = stream.read(PIECE_BYTES)
    try:
        decoder = codecs.getincrementaldecoder(encoding or _encoding_of(block))()
    except LookupError as error:
        raise ValueError(error) from error
    lines = io.IncrementalNewlineDecoder(decoder, translate=True)
    rest, is_first = b"", True
    while block or rest:
        try:
            text = lines.decode(block, final=not block)
        except UnicodeError as error:
            raise ValueError(f"name the file's encoding: {error}") from error
        rest += (text.removeprefix("\ufeff") if is_first else text).encode()
        end = rest.rfind(b"\n") + 1 if block else len(rest)
        is_inside_quotes = block and b'"' in rest and rest.count(b'"', 0, end) % 2
        if len(rest) - end > MAX_LINE_BYTES:
            raise ValueError(f"a line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
        if end and (not is_inside_quotes or end > MAX_LINE_BYTES):
            yield rest[:end]
            rest = rest[end:]
        block, is_first = block and stream.read(PIECE_BYTES), False


def _encoding_of(head: bytes) -> str:
    from charset_normalizer import from_bytes

    # Cut after a line and at an even length, so that no character is split.
    sample = head if len(head) < PIECE_BYTES else head[: head.rfind(b"\n") // 2 * 2]
    best = from_bytes(sample, cp_isolation=USUAL_ENCODINGS, threshold=1, steps=1).best()
    if best is None:
        raise ValueError(NOT_TEXT)
    return best.encoding
