"""`read_items`: a catalogue file or frame to a `Catalog`."""

import os
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from funkrec.core.arrays import offsets_of
from funkrec.core.errors import RowError
from funkrec.data.catalog import LIST_MARK, Catalog
from funkrec.data.ids import Texts, is_arrow_text
from funkrec.data.tables import cells
from funkrec.data.tables.columns import Column, position_of, role_of, simplified
from funkrec.data.tables.frames import frame_source
from funkrec.data.tables.source import NUMBER, Source
from funkrec.data.vocabulary import Vocabulary
from funkrec.files.formats import open_table

ZIP_MEMBERS = ("movies.", "u.item")
NAMES = {
    "title": {"title", "name", "movietitle", "booktitle", "primarytitle"},
    "genres": {"genres", "genre", "categories", "category"},
    "tags": {"tags", "tag", "keywords"},
}
NO_LABEL = r"(?i)^(\(no genres listed\)|unknown|\\N)$"
# MovieLens 100K has no header, and after five other columns a flag for each of these.
FLAGGED_GENRES = [
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime"),
    *("Documentary", "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery"),
    *("Romance", "Sci-Fi", "Thriller", "War", "Western"),
]


def read_items(
    source: Any,
    *,
    item: Column = None,
    title: Column = None,
    genres: Column = None,
    tags: Any = None,
    text: Sequence[str] | None = None,
    numbers: Sequence[str] | None = None,
    separator: str | None = None,
    encoding: str | None = None,
) -> Catalog:
    """A catalogue from a file, in any format of `read_ratings`, or from a data frame.

    Args:
        item, title, genres: a column's name or position. By default they are found by header, or
            taken in this order. Genres are parted by "|", "," or ";".
        tags: a column, or another file or frame with an item and a tag in each row.
        text, numbers: the further columns to use. By default, all that are not ids or links.
            Without a year column, a year in brackets that ends a title becomes one.
    """
    is_tag_table = not isinstance(tags, str | int | None) or os.path.isfile(str(tags))  # noqa: PTH113
    given = {"item": item, "title": title, "genres": genres, "tags": None if is_tag_table else tags}
    with _opened(source, given, separator, encoding) as table:
        found = _find_columns(table, given)
        rows = Rows(table, found["item"])
        vocabulary, indices = rows.items(from_file=table.is_text)
        if len(vocabulary) < len(indices):
            second = np.setdiff1d(
                np.arange(len(indices)), np.unique(indices, return_index=True)[1]
            )[0]
            repeated = vocabulary.at(indices[second : second + 1]).item()
            raise ValueError(f"{rows.place(second)}: the item {repeated!r} is listed twice")
        texts = {role: _as_text(rows.columns[found[role]]) for role in NAMES if role in found}
        if table.header is None and table.width == 5 + len(FLAGGED_GENRES):
            texts["genres"] = _from_flags(rows.columns[5:])
        further_texts, columns = _further_columns(table, rows, found, text, numbers)

    for role in {"genres", "tags"} & set(texts):
        labels = pc.replace_substring_regex(texts[role], NO_LABEL, "")
        # A list as Python prints it: ['Comedy', 'Drama'].
        labels = pc.replace_substring_regex(labels, r"""^\[['"]?|['"]?\]$""", "")
        labels = pc.replace_substring_regex(labels, r"""['"], ['"]""", LIST_MARK)
        if not pc.any(pc.match_substring(labels, LIST_MARK)).as_py():
            labels = pc.replace_substring_regex(labels, "[,;]", LIST_MARK)
        texts[role] = labels
    if further_texts:
        texts["text"] = pc.binary_join_element_wise(*further_texts, " ")
    if "title" in texts and "year" not in map(simplified, columns):
        years = pc.struct_field(pc.extract_regex(texts["title"], r"\((?P<y>\d{4})\)\s*$"), 0)
        if years.null_count < len(years):
            columns["year"] = years.cast(pa.float64())
    order = indices.argsort()
    stored = {role: Texts.of(column.take(order)) for role, column in texts.items()}
    if is_tag_table:
        stored["tags"] = _read_tags(tags, vocabulary)
    sorted_numbers = {
        name: column.take(order).to_numpy(zero_copy_only=False) for name, column in columns.items()
    }
    return Catalog(vocabulary, stored, sorted_numbers)


def _opened(source: Any, given: dict[str, Column], *dialect: str | None) -> Any:
    def is_header(row: list[str]) -> bool:
        named = {str(column).casefold() for column in given.values() if isinstance(column, str)}
        roles = {_role_of(cell) for cell in row} - {None}
        return (
            len(roles) >= 2
            or (_role_of(row[0]) == "item" and any(row[1:]))
            or any(cell.casefold() in named for cell in row)
        )

    if isinstance(source, str | os.PathLike):
        return open_table(source, ZIP_MEMBERS, is_header, *dialect)
    return nullcontext(frame_source(source))


def _role_of(name: str) -> str | None:
    if role_of(name) == "item" or simplified(name) in ("id", "tconst"):
        return "item"
    return next((role for role, names in NAMES.items() if simplified(name) in names), None)


def _find_columns(table: Source, given: dict[str, Column]) -> dict[str, int]:
    found = {
        role: position_of(column, table, role)
        for role, column in given.items()
        if column is not None and column is not False
    }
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
        candidates = [(_role_of(name) or "", place) for place, name in named]
    for role, place in candidates:
        if role and role not in found and given.get(role) is None and place not in found.values():
            found[role] = place
    if "item" not in found:
        raise ValueError(f"no item column among {table.header}: name it with item=")
    return found


class Rows:
    """A whole table's columns, without its empty rows."""

    def __init__(self, table: Source, item_column: int) -> None:
        self._pieces, self._table, self._item_column = list(table.pieces), table, item_column
        parts = [piece.parse(list(range(table.width))) for piece in self._pieces]
        self._starts = offsets_of([len(part[0]) for part in parts])
        columns = [cells.trimmed(pa.concat_arrays(chunks)) for chunks in zip(*parts, strict=True)]
        self._kept = np.flatnonzero(np.any([np.asarray(c.is_valid()) for c in columns], axis=0))
        if not len(self._kept):
            raise ValueError("there are no items")
        self.columns = [column.take(self._kept) for column in columns]

    def place(self, row: int) -> str:
        piece = self._starts.searchsorted(self._kept[row], "right") - 1
        return self._pieces[piece].place(self._kept[row] - self._starts[piece])

    def items(self, from_file: bool) -> tuple[Vocabulary, np.ndarray]:
        try:
            column = self.columns[self._item_column]
            if str(column[-1]).casefold().rstrip(":") in ("total", "sum"):
                raise RowError(len(column) - 1, "this is a row of totals, and not an item")
            ids = cells.ids_from(column, "item", self._table.is_text)
            return Vocabulary.encode(ids, "item", from_file)
        except RowError as error:
            raise ValueError(f"{self.place(error.row)}: {error.problem}") from None


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        column = pc.binary_join(column.cast(pa.list_(pa.string())), LIST_MARK)
    return column.cast(pa.string()).fill_null("")


def _from_flags(flags: list[pa.Array]) -> pa.Array:
    named = zip(flags[1:], FLAGGED_GENRES[1:], strict=True)
    parts = [pc.if_else(pc.equal(flag, "1"), name + LIST_MARK, "") for flag, name in named]
    return pc.utf8_rtrim(pc.binary_join_element_wise(*parts, ""), LIST_MARK)


def _further_columns(
    table: Source, rows: Rows, found: dict[str, int], text: Any, numbers: Any
) -> tuple[list[pa.Array], dict[str, pa.Array]]:
    """The columns of free text, and those of numbers by name."""
    chosen = {
        kind: [position_of(name, table, kind) for name in np.atleast_1d(names).tolist()]
        for kind, names in [("text", text), ("numbers", numbers)]
        if names is not None
    }
    texts, columns = [_as_text(rows.columns[place]) for place in chosen.get("text", [])], {}
    for place, column in enumerate(rows.columns):
        name = table.header[place] if table.header else str(place)
        is_free = bool(table.header and name) and place not in [
            *found.values(),
            *chosen.get("text", []),
        ]
        is_free &= not name.lower().endswith(("_id", "url", "link", "isbn")) and not name.endswith(
            ("Id", "ID")
        )
        if is_free or place in chosen.get("numbers", []):
            as_numbers = _numbers_in(column, name, rows, must=place in chosen.get("numbers", []))
            if as_numbers is not None and place in chosen.get("numbers", [place]):
                columns[name] = as_numbers
            elif as_numbers is None and text is None:
                with suppress(pa.ArrowException):  # nested records have no text form
                    texts.append(_as_text(column))
    return texts, columns


def _numbers_in(column: pa.Array, name: str, rows: Rows, must: bool) -> pa.Array | None:
    """The column as numbers, if it holds numbers. A stray word among them is an error."""
    if is_arrow_text(column.type):
        is_gap = pc.match_substring_regex(column, r"(?i)^(n/?a|nan|null|none|\\N|-|\?)$")
        column = pc.if_else(is_gap, None, column)
        numeric_share = pc.mean(pc.match_substring_regex(column, f"(?i)^{NUMBER.pattern}$")).as_py()
        must = must or (numeric_share or 0) > 0.5
    elif pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        must = True
    try:
        return cells.numbers_from(column, name) if must else None
    except RowError as error:
        raise ValueError(
            f"{rows.place(error.row)}: {error.problem}; read_items(text=...) takes it as text"
        ) from None


def _read_tags(source: Any, vocabulary: Vocabulary) -> Texts:
    with _opened(source, {}) as table:
        if table.header is None and table.width == 4:  # MovieLens 10M: user, item, tag, time
            found = {"item": 1, "tags": 2}
        else:
            found = _find_columns(table, {})
        if "tags" not in found:
            raise ValueError("a table of tags needs a column named tag")
        rows = Rows(table, found["item"])
        tagged, indices = rows.items(from_file=table.is_text)
    items = vocabulary.match(tagged)[indices]
    order = items.argsort(kind="stable")[(items < 0).sum() :]
    offsets = offsets_of(np.bincount(items[order], minlength=len(vocabulary))).astype(np.int32)
    lists = pa.ListArray.from_arrays(offsets, _as_text(rows.columns[found["tags"]]).take(order))
    return Texts.of(pc.binary_join(lists, LIST_MARK))
