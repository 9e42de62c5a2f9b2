"""`Reader`: the rows of a table as events."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from funkrec.core.checks import check_choice
from funkrec.core.errors import RowError, warn
from funkrec.core.parallel import parallel_map, thread_count
from funkrec.data.events import Events, Repeats
from funkrec.data.ids import Ids, is_text, join_ids, to_arrow
from funkrec.data.tables import cells
from funkrec.data.tables.columns import Column, find_columns
from funkrec.data.tables.frames import frame_source
from funkrec.data.tables.source import NUMBER, Piece, Source
from funkrec.data.values import Scale, as_values

ID_TYPES = {None: None, int: int, str: str, "int": int, "str": str}


class Batch(NamedTuple):
    users: Ids
    items: Ids
    values: np.ndarray | None
    times: np.ndarray | None
    skipped: int


@dataclass(kw_only=True)
class Reader:
    """How to read ratings. `read_ratings` describes the options."""

    user: Column = None
    item: Column = None
    rating: Column = None
    time: Column = None
    user_type: Any = None
    item_type: Any = None
    layout: Literal["long", "wide"] = "long"
    missing: float | str | None = None
    separator: str | None = None
    encoding: str | None = None
    time_format: str | None = None
    scale: Scale | None = None
    repeats: Repeats = "last"

    def __post_init__(self) -> None:
        check_choice("layout", self.layout, ["long", "wide"])
        check_choice("repeats", self.repeats, ["last", "sum"])
        check_choice("user_type", self.user_type, ID_TYPES)
        check_choice("item_type", self.item_type, ID_TYPES)

    @property
    def columns(self) -> dict[str, Column]:
        return {"user": self.user, "item": self.item, "rating": self.rating, "time": self.time}

    @property
    def inferred_types(self) -> tuple[bool, bool]:
        return self.user_type is None, self.item_type is None

    def batches(self, source: Source, threads: int | None = None) -> Iterator[Batch]:
        positions = {} if self.layout == "wide" else find_columns(source, self.columns)
        formats = [self.time_format] if self.time_format else []
        for piece in islice(source.pieces, 1):  # alone, since it settles how dates are written
            yield self._batch(source, positions, formats, piece)
        while pieces := list(islice(source.pieces, 4 * thread_count(threads))):
            yield from parallel_map(
                lambda piece: self._batch(source, positions, [*formats], piece), pieces, threads
            )

    def _batch(
        self, source: Source, positions: dict[str, int], time_formats: list[str], piece: Piece
    ) -> Batch:
        if self.layout == "wide":
            columns, rows = _unpivoted(source, piece)
        else:
            wanted = sorted(set(positions.values()))
            parsed = dict(zip(wanted, piece.parse(wanted), strict=True))
            columns = {role: parsed[position] for role, position in positions.items()}
            rows = np.arange(len(columns["user"]))
        try:
            if source.under_item_headings:
                columns = _with_items_from_headings(columns)
            if "rating" in columns:
                columns["rating"], empty = self._ratings_from(columns["rating"]), columns["rating"]
                keep, skipped = _rated_rows(columns, empty)
            else:
                keep, skipped = _filled(columns["user"]), 0
                if not source.under_item_headings:
                    keep |= _filled(columns["item"])
                if source.is_text and source.header:
                    _refuse_second_header(columns["user"], source.header[positions["user"]])
            if keep is not None:
                rows = rows[keep]
                columns = {role: column.filter(keep) for role, column in columns.items()}
            ratings, times = columns.get("rating"), columns.get("time")
            return Batch(
                self._ids_from(columns["user"], "user", source.is_text),
                self._ids_from(columns["item"], "item", source.is_text or self.layout == "wide"),
                None if ratings is None else as_values(ratings.to_numpy()),
                None if times is None else cells.times_from(times, time_formats),
                skipped,
            )
        except RowError as error:
            raise ValueError(f"{piece.place(rows[error.row])}: {error.problem}") from None

    def _ratings_from(self, column: pa.Array) -> pa.Array:
        """Doubles, with null for an empty cell or the mark for a missing one."""
        marks = [] if self.missing is None else [str(self.missing)]
        marks += ["NA", "NaN", "nan"] * (self.layout == "wide")
        if marks and cells.is_arrow_text(column.type):
            column = cells.trimmed(column)
            column = pc.if_else(pc.is_in(column, pa.array(marks, column.type)), None, column)
        numbers = cells.numbers_from(column, "rating")
        if numeric := [float(mark) for mark in marks if mark == "nan" or NUMBER.fullmatch(mark)]:
            numbers = pc.if_else(pc.is_in(numbers, pa.array(numeric)), None, numbers)
        return numbers

    def _ids_from(self, column: pa.Array, what: str, from_text: bool) -> Ids:
        ids = cells.ids_from(column, what, from_text)
        wanted = ID_TYPES[getattr(self, f"{what}_type")]
        if wanted is str:
            return to_arrow(ids, text=True)
        if wanted is int and is_text(ids):
            return cells.cast(to_arrow(ids, text=True), pa.int64(), f"{what} id").to_numpy()
        return ids

    def assemble(self, batches: Iterable[Batch], from_file: bool) -> Events:
        users, items, values, times, _ = zip(*batches, strict=True)
        joined = parallel_map(
            lambda parts: None if parts[0] is None else join_ids(parts),
            [users, items, values, times],
        )
        del users, items, values, times
        inferred = self.inferred_types if from_file else (False, False)
        return Events.encode(
            joined.pop(0), joined.pop(0), inferred, values=joined[0], times=joined[1]
        )

    def read_frame(self, frame: Any) -> Events:
        has_labels = self.layout == "wide" and type(getattr(frame, "index", 0)).__name__ == "Index"
        source = frame_source(frame, index_is_column=has_labels)
        return self.assemble(checked_together(self.batches(source)), from_file=False)


def checked_together(batches: Iterable[Batch]) -> Iterator[Batch]:
    kinds, skipped = set(), 0
    for batch in batches:
        skipped += batch.skipped
        if len(batch.users):
            kinds.add((batch.values is None, batch.times is None))
            if len(kinds) > 1:
                raise ValueError("only some files have ratings or times; time=False ignores times")
            yield batch
    if not kinds:
        raise ValueError("there are no ratings")
    if skipped:
        warn(f"skipped {skipped:,} row(s) with an empty rating")


def _filled(column: pa.Array) -> np.ndarray:
    return cells.trimmed(column).is_valid().to_numpy(zero_copy_only=False)


def _rated_rows(columns: dict[str, pa.Array], written: pa.Array) -> tuple[np.ndarray | None, int]:
    """A mask of the rows with a rating (None if all have one), and how many lack only that."""
    if not columns["rating"].null_count:
        return None, 0
    return _filled(columns["rating"]), int((_filled(columns["user"]) & ~_filled(written)).sum())


def _refuse_second_header(users: pa.Array, name: str) -> None:
    if (row := pc.index(users, name).as_py()) >= 0:
        raise RowError(row, "the header appears again; give joined files separately")


def _with_items_from_headings(columns: dict[str, pa.Array]) -> dict[str, pa.Array]:
    first = columns["user"]
    is_heading = pc.ends_with(first, ":")
    items = pc.fill_null_forward(pc.if_else(is_heading, pc.utf8_rtrim(first, ":"), None))
    return columns | {"user": pc.if_else(is_heading, "", first), "item": items}


def _unpivoted(source: Source, piece: Piece) -> tuple[dict[str, pa.Array], np.ndarray]:
    """The filled cells of a wide table as columns, and the row of each."""
    if not source.header or source.width < 2:
        raise ValueError("a wide table needs a header: the user column, then one for each item")
    users, *ratings = piece.parse(list(range(source.width)))
    if len({column.type for column in ratings}) > 1:
        ratings = [column.cast(pa.string()) for column in ratings]
    stacked = cells.trimmed(pa.concat_arrays(ratings))
    filled = np.flatnonzero(stacked.is_valid().to_numpy(zero_copy_only=False))
    items, rows = np.divmod(filled, max(len(users), 1))
    names = pa.array(source.header[1:])
    return {
        "user": users.take(rows),
        "item": names.take(items),
        "rating": stacked.take(filled),
    }, rows
