"""`read_ratings`: files to `Ratings`."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from funkrec.data.ratings import Ratings
from funkrec.data.tables.columns import is_ratings_header
from funkrec.data.tables.reader import Batch, Reader, checked_together
from funkrec.files.atomic import PathLike
from funkrec.files.formats import open_table

ZIP_MEMBERS = ("ratings.", "u.data")


def read_ratings(paths: PathLike | Iterable[PathLike], **options: Any) -> Ratings:
    """Ratings from one or more files; `"-"` is standard input.

    It reads delimited text (the separator, a header and a title above it are recognised), the
    Netflix Prize layout, JSON Lines, Parquet, Matrix Market and spreadsheets, also compressed.

    Args:
        user, item, rating, time: a column's name, or its position from 0. By default they are
            found by header, or taken in this order. `rating=False` reads interactions, and
            `time=False` ignores times.
        user_type, item_type: `int` or `str`. By default, ids are integers only if every one
            prints back as it was written.
        layout: `"wide"` for a row per user and a column per item.
        missing: a value that stands for no rating, such as 99.
        separator, encoding: for when they are not recognised.
        time_format: as for `strptime`, for dates that are ambiguous.
        scale, repeats: as for `Ratings`.
    """
    reader = Reader(**options)
    events = reader.assemble(batches_of_files(reader, paths), from_file=True)
    return Ratings.from_events(events, reader.scale, reader.repeats)


def batches_of_files(reader: Reader, paths: Any, threads: int | None = None) -> Iterator[Batch]:
    if hasattr(paths, "columns") or hasattr(paths, "read"):
        raise TypeError("ratings are read from paths; for a data frame, see Ratings.from_frame")
    paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not paths:
        raise ValueError("no files were given")
    return checked_together(
        batch for path in paths for batch in _batches_of_file(reader, path, threads)
    )


def _batches_of_file(reader: Reader, path: PathLike, threads: int | None) -> Iterator[Batch]:
    def is_header(row: list[str]) -> bool:
        if reader.layout == "wide":
            return sum(map(bool, row)) >= 2 and all(row[1:-1])
        return is_ratings_header(row, reader.columns)

    with open_table(path, ZIP_MEMBERS, is_header, reader.separator, reader.encoding) as source:
        yield from reader.batches(source, threads)
