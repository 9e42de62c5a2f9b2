"""Opens a file, whatever it is packed in, as pieces of UTF-8 text that end with a line."""

import codecs
import csv
import io
import math
import sys
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePath
from typing import IO, Any

import numpy as np
import pyarrow as pa

from funkrec.core.checks import MAX_LINE_BYTES
from funkrec.core.errors import warn
from funkrec.data.tables.source import TableOptions
from funkrec.files.remote import located
from funkrec.storage.atomic import PathLike

STANDARD_INPUT = "-"
PIECE_BYTES = 1 << 21
SAMPLE_BYTES = 1 << 13  # short, so that a later bad byte is reported and does not sway the choice
CLEAR_LEAD = 3  # times the next encoding's likelihood: below it, a few words often mislead
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
SPREADSHEETS = {".xlsx", ".xlsm", ".xls", ".ods"}
PARQUET = b"PAR1\x15"
# One for each script: a few accents cannot tell the Latin encodings apart.
ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "gb18030", "big5", "cp932", "cp949"),
]


@contextmanager
def opened(path: PathLike, members: tuple[str, ...]) -> Iterator[tuple[IO[bytes], str]]:
    """The unpacked bytes and their file ending. Of a zip file, its only table or a named one."""
    with ExitStack() as stack:
        if str(path) == STANDARD_INPUT:
            yield sys.stdin.buffer, ""
            return
        name = PurePath(file := located(path))
        stream: Any = stack.enter_context(file.open("rb"))
        if name.suffix.lower() == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(stream))
            member = _choose_member(archive, members)
            name, stream = PurePath(member), stack.enter_context(archive.open(member))
        if stream.peek(len(PARQUET)).startswith(PARQUET):  # .gz may name its inner compression
            yield stream, ".parquet"
            return
        if compression := COMPRESSIONS.get(name.suffix.lower()):
            name, stream = name.with_suffix(""), pa.CompressedInputStream(stream, compression)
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


def sheet_as_csv(stream: IO[bytes]) -> IO[bytes]:
    from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

    def written(cell: Any) -> Any:
        if isinstance(cell, float) and cell.is_integer():
            return int(cell) if abs(cell) <= 2**53 else f"{cell:.15e}"
        return "#N/A" if isinstance(cell, CellError) else cell

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        shown = [one for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible]
        names = [one.name for one in shown] or book.sheet_names
        if len(names) > 1:
            warn(f"only the first sheet, {names[0]!r}, is read")
        sheet = book.get_sheet_by_index(book.sheet_names.index(names[0]), load_merged_cells=False)
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    except CalamineError as error:
        raise ValueError(f"it cannot be read as a spreadsheet: {error}") from error
    text = io.StringIO()
    csv.writer(text).writerows(map(written, row) for row in rows)
    return io.BytesIO(text.getvalue().encode())


def count_lines(text: bytes | bytearray) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def text_pieces(
    stream: IO[bytes], options: TableOptions, named: str | None, *, may_be_one_line: bool = False
) -> Iterator[bytes]:
    """The text in UTF-8. Every line, and so every piece, ends with a plain line break."""
    block, way_out = stream.read(PIECE_BYTES), options.hint("encoding=", "encoding")
    encoding = named or _encoding_of(block, way_out)
    try:
        "a".encode(encoding)  # refuses codecs that are not for text
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
    except LookupError as error:
        raise ValueError(error) from error
    if not named and not encoding.lower().startswith("utf"):
        warn(f"the text is not Unicode, and was read as {encoding}; {way_out} names another")
    rest, line = bytearray(), 1
    longest = math.inf if may_be_one_line and block.lstrip()[:1] == b"[" else MAX_LINE_BYTES
    while True:
        state = decoder.getstate()
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                decoder.setstate(state)
                good = max(len(block) - len(error.object) + error.start, 0)
                line += decoder.decode(block[:good]).count("\n") + decoder.getstate()[1] % 2
            problem = f"line {line} is not {encoding} text: name the file's encoding with {way_out}"
            raise ValueError(problem) from error
        more = text.replace("\ufeff", "").encode()
        if not block:
            if rest := rest + more:
                yield bytes(rest.removesuffix(b"\n") + b"\n")
            return
        end = more.rfind(b"\n") + 1
        if len(rest) + (more.index(b"\n") if end else len(more)) > longest:
            raise ValueError(f"line {line} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
        if end:
            piece, rest = b"".join([rest, memoryview(more)[:end]]), bytearray()
            line += count_lines(piece)
            yield piece
        rest += memoryview(more)[end:]
        block = stream.read(PIECE_BYTES)


def _encoding_of(head: bytes, way_out: str) -> str:
    # The sample starts where plain ASCII ends, since that says nothing and is UTF-8 anyway.
    is_telling = np.frombuffer(head, np.int8) <= 0
    if not is_telling.any():
        return "utf-8"

    import chardet

    sample = head[head.rfind(b"\n", 0, is_telling.argmax()) + 1 :]
    best, *others = chardet.detect_all(
        sample, max_bytes=SAMPLE_BYTES, include_encodings=ENCODINGS, ignore_threshold=True
    )
    if any(CLEAR_LEAD * one["confidence"] > best["confidence"] for one in others[:1]):
        raise ValueError(
            f"the text is not Unicode, and could be {best['encoding']} or {others[0]['encoding']}: "
            f'name its {way_out}, which is "cp1252" for Western European text from Windows'
        )
    return best["encoding"] or "utf-8"
