"""Opens a catalogue or a table of tags whole, and finds its columns."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from funkrec.core.arrays import offsets_of
from funkrec.core.text import listing
from funkrec.data.catalog import KINDS_OF_LABELS
from funkrec.data.tables import cells
from funkrec.data.tables.columns import Column, doubt_header, given_positions, names_in
from funkrec.data.tables.frames import frame_source
from funkrec.data.tables.names import TITLE_NAMES, role_of, simplified
from funkrec.data.tables.rows import Rows, report
from funkrec.data.tables.source import NUMBER, Piece, Source, TableOptions
from funkrec.data.vocabulary import Vocabulary
from funkrec.files.folders import opens_as, parts_of
from funkrec.files.formats import named_errors, open_table

ZIP_MEMBERS = ("movies.", "u.item")
NAMES = {
    "title": TITLE_NAMES,
    "genres": {name for name, kind in KINDS_OF_LABELS.items() if kind == "genres"},
    "tags": {name for name, kind in KINDS_OF_LABELS.items() if kind == "tags"},
}


@dataclass(kw_only=True)
class CatalogReader(TableOptions):
    given: dict[str, Column]
    what: str = "item"  # or "user"
    is_tags: bool = False

    def role_of(self, name: str) -> str | None:
        if role_of(name) == self.what or simplified(name) == "id":
            return self.what
        if name == "class:token_seq":  # RecBole's MovieLens
            return "genres"
        return next((role for role, names in NAMES.items() if simplified(name) in names), None)

    def is_header(self, row: list[str]) -> bool:
        roles = {self.role_of(cell) for cell in row} - {None}
        return (
            len(roles) >= 2
            or (self.role_of(row[0]) == self.what and (any(row[1:]) or len(row) == 1))
            or bool(names_in(self.given) & set(map(str.casefold, row)))
        )

    def hint(self, keyword: str, flag: str) -> str:
        if self.is_tags and flag == "encoding":
            return "tags_encoding= (--tags-encoding)"
        if self.what == "item" and flag == "label-column":
            return "labels= (--label-column)"
        if self.what == "user" and flag in ("quotes", "no-quotes", "decimal"):
            return keyword
        return f"{keyword} (--{'items' if self.what == 'item' else 'people'}-{flag})"

    @contextmanager
    def opened(self, source: Any) -> Iterator[Rows]:
        """All the rows of a file, folder or frame, with trimmed columns by position."""
        is_path = isinstance(source, str | os.PathLike)
        source = opens_as(source) if is_path else source
        tables = list(self._tables(source)) if is_path else [self._parsed(frame_source(source))]
        with named_errors(source if is_path else None):
            if len({(str(table.header), table.width) for table, _ in tables}) != 1:
                raise ValueError("the folder's files must all have the same columns")
            table, parts = tables[0][0], [part for _, parts in tables for part in parts]
            starts = offsets_of([len(columns[0]) for _, columns in parts])
            chunks = zip(*(columns for _, columns in parts), strict=True)
            columns = [cells.trimmed(cells.joined(list(column))) for column in chunks]

            def place(row: int) -> str:
                part = starts.searchsorted(row, "right") - 1
                return parts[part][0].place(row - starts[part])

            malformed = sum(piece.malformed() for piece, _ in parts)
            whole = Piece(lambda places: [columns[p] for p in places], place, lambda: malformed)
            rows = Rows(table, whole, self, dict(enumerate(columns)))
            with rows.locating():
                yield rows
        report(rows.skipped)

    def _tables(self, path: Any) -> Iterator[tuple[Source, list[Any]]]:
        for part in parts_of(path):
            with open_table(part, ZIP_MEMBERS, self, is_part=part is not path) as table:
                yield from [self._parsed(table)] if table else []

    def _parsed(self, table: Source) -> tuple[Source, list[Any]]:
        return table, [(piece, piece.parse(list(range(table.width)))) for piece in table.pieces]

    def for_tags(self, encoding: str | None) -> "CatalogReader":
        own = {"separator": None, "skip_lines": None, "encoding": encoding}
        return replace(self, given={}, is_tags=True, **own)  # type: ignore[arg-type]

    def find_columns(self, table: Source) -> dict[str, int]:
        found = given_positions(table, self.given)
        if table.header is None:
            words = [
                place
                for place in range(1, table.width)
                if np.mean([bool(NUMBER.fullmatch(row[place] or "0")) for row in table.first_rows])
                < 0.5
            ]
            candidates = [("item", 0), *zip(("title", "genres"), words, strict=False)]
        else:
            # Of "movie" and "movieId", the second is the id.
            named = sorted(enumerate(table.header), key=lambda c: not c[1].lower().endswith("id"))
            candidates = [(self.role_of(name) or "", place) for place, name in named]
        for role, place in candidates:
            is_open = role and role not in found and self.given.get(role) is None
            if is_open and place not in found.values():
                found[role] = place
        if "item" not in found:
            way_out = "call it item" if self.is_tags else "name it with item= (--items-id-column)"
            raise ValueError(f"no item column among {listing(table.header or [])}: {way_out}")
        if table.header and not self.is_header(table.header):
            doubt_header(table)
        return found


def encode_ids(rows: Rows, place: int, what: str, *, once_each: bool) -> Vocabulary:
    """Check a table's ids, and add each one's index as the column "index"."""
    is_text, header = rows.source.is_text, rows.source.header
    last = rows.columns[place].drop_null()[-1:].to_pylist()
    if last and str(last[0]).casefold().rstrip(":") in ("total", "sum"):
        is_total = cells.mask_of(pc.equal(cells.as_text(rows.columns[place]), last[0]))
        rows.refuse(is_total, "totals", lambda _: f"this is a row of totals, and no {what}")
    if header:
        rows.refuse_header(place, header[place])
    rows.check_ids(place, what, is_text)
    if not len(rows):
        raise ValueError(f"there are no {what}s")
    ids = cells.ids_from(rows.columns[place], what, is_text)
    ids = cells.whole_ids(ids, what) if is_text else ids
    vocabulary, indices = Vocabulary.encode(ids, what, is_text)
    rows.columns["index"] = indices
    if once_each and len(vocabulary) < len(indices):
        is_repeat = np.ones(len(indices), bool)
        is_repeat[np.unique(indices, return_index=True)[1]] = False
        rows.refuse(
            is_repeat,
            "an item that was listed before" if what == "item" else "a user who was listed before",
            lambda row: f"the {what} {vocabulary.at(indices[[row]]).item()!r} is listed twice",
        )
    return vocabulary
