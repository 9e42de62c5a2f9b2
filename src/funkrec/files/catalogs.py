"""`read_items`: a catalogue file or frame to a `Catalog`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from funkrec.core.arrays import offsets_of
from funkrec.core.errors import RowError, warn
from funkrec.data.catalog import LIST_MARK, Catalog
from funkrec.data.ids import Texts
from funkrec.data.tables import cells
from funkrec.data.tables.columns import Column, position_of
from funkrec.data.tables.names import is_unnamed, simplified
from funkrec.data.tables.numbers import NO_NUMBER, numbers_from
from funkrec.data.tables.rows import Rows
from funkrec.data.vocabulary import Vocabulary
from funkrec.files.catalog_tables import NAMES, CatalogReader, encode_ids

NO_LABEL = rf"(?i:\(no genres listed\)|unknown)|{cells.GAP}"
LIKE_A_NUMBER = r"\D{0,5}\d[-+\d\pZ.,'\x{2019}eE]*\D{0,4}"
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
    label_separator: str | None = None,
    tags_encoding: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    quotes: bool | None = None,
    decimal: str | None = None,
    skip_lines: int | None = None,
    skip_bad_rows: bool = False,
) -> Catalog:
    """A catalogue from a file or folder, in any format of `read_ratings`, or from a data frame.

    Args:
        item, title, genres: a column's name or position. By default they are found by header, or
            taken in this order.
        tags: a column, or another file or frame with an item and a tag in each row.
        text, numbers: the further columns to use. By default, all that are not ids or links.
            Without a year column, a year in brackets that ends a title becomes one.
        label_separator: what parts genres and tags. By default "|", or else "," and ";", or a
            space under a header that ends in ":token_seq".
        tags_encoding: that of a file of tags, if it is not recognised.
        separator, encoding, quotes, decimal, skip_lines: as for `read_ratings`.
        skip_bad_rows: skip and count rows with a missing or repeated id or a wrong number of
            fields, instead of stopping.
    """
    is_tag_table = not isinstance(tags, str | int | None) or os.path.isfile(str(tags))  # noqa: PTH113
    reader = CatalogReader(
        given={
            "item": item,
            "title": title,
            "genres": genres,
            "tags": None if is_tag_table else tags,
        },
        separator=separator,
        encoding=encoding,
        quotes=quotes,
        decimal=decimal,
        skip_lines=skip_lines,
        skip_bad_rows=skip_bad_rows,
    )
    with reader.opened(source) as rows:
        table, found = rows.source, reader.find_columns(rows.source)
        vocabulary = encode_ids(rows, found["item"], "item", once_each=True)
        texts = {role: as_text(rows.columns[found[role]]) for role in NAMES if role in found}
        for role in {"genres", "tags"} & set(found):
            if not cells.is_list(rows.columns[found[role]]):
                is_spaced = table.header and table.header[found[role]].endswith(":token_seq")
                texts[role] = _as_labels(texts[role], label_separator, bool(is_spaced))
        if table.header is None and table.width == 5 + len(FLAGGED_GENRES):
            texts["genres"] = _from_flags([rows.columns[n] for n in range(5, table.width)])
        further_texts, columns = _further_columns(rows, found, text, numbers)

    if further_texts:
        texts["text"] = pc.binary_join_element_wise(*further_texts, " ")
    if "title" in texts and "year" not in map(simplified, columns):
        years = pc.struct_field(pc.extract_regex(texts["title"], r"\((?P<y>\d{4})\)\s*$"), 0)
        if years.null_count < len(years):
            columns["year"] = years.cast(pa.float64()).to_numpy(zero_copy_only=False)
    order = rows.columns["index"].argsort()
    stored = {role: Texts.of(column.take(order)) for role, column in texts.items()}
    if is_tag_table:
        stored["tags"] = _read_tags(tags, reader.for_tags(tags_encoding), vocabulary)
    return Catalog(vocabulary, stored, {name: column[order] for name, column in columns.items()})


def _joined_lists(labels: pa.Array, rows: np.ndarray, count: int) -> pa.Array:
    """Labels in the order of their rows, as one text for each row."""
    is_named = cells.mask_of(labels.is_valid())
    offsets = offsets_of(np.bincount(rows[is_named], minlength=count)).astype(np.int32)
    return pc.binary_join(pa.ListArray.from_arrays(offsets, labels.filter(is_named)), LIST_MARK)


def as_text(column: pa.Array) -> pa.Array:
    if not cells.is_list(column):
        return cells.as_text(column).fill_null("")
    labels, rows = cells.flattened(column, np.arange(len(column)))
    if pa.types.is_struct(labels.type) and "name" in labels.type.names:
        labels = pc.struct_field(labels, "name")
    labels = cells.as_text(labels)
    return _joined_lists(cells.without(labels, cells.matches(labels, NO_LABEL)), rows, len(column))


def _as_labels(column: pa.Array, separator: str | None, is_spaced: bool) -> pa.Array:
    """Genres or tags, parted by `LIST_MARK`."""
    labels = pc.if_else(cells.matches(column, NO_LABEL), "", column)
    if separator:
        return pc.replace_substring(labels, separator, LIST_MARK)
    # A list as Python or JSON prints it: ['Comedy', 'Drama'], or [{'id': 35, 'name': 'Comedy'}].
    labels = pc.replace_substring_regex(
        labels, r"""\{[^{}]*name['"]: ?('.*?'|".*?")[^{}]*\}""", r"\1"
    )
    labels = pc.replace_substring_regex(labels, r"""^\[['"]?|['"]?\]$""", "")
    labels = pc.replace_substring_regex(labels, r"""['"](, ?| )['"]""", LIST_MARK)
    for marks in ["[,;]", *[" +"] * is_spaced]:
        if not pc.any(pc.match_substring(labels, LIST_MARK)).as_py():
            labels = pc.replace_substring_regex(labels, marks, LIST_MARK)
    return labels


def _from_flags(flags: list[pa.Array]) -> pa.Array:
    named = zip(flags[1:], FLAGGED_GENRES[1:], strict=True)
    parts = [pc.if_else(pc.equal(flag, "1"), name + LIST_MARK, "") for flag, name in named]
    return pc.utf8_rtrim(pc.binary_join_element_wise(*parts, ""), LIST_MARK)


def _further_columns(
    rows: Rows, found: dict[str, int], text: Any, numbers: Any
) -> tuple[list[pa.Array], dict[str, np.ndarray]]:
    """The columns of free text, and those of numbers by name."""
    table = rows.source
    chosen = {
        kind: [position_of(name, table, kind) for name in np.atleast_1d(names).tolist()]
        for kind, names in [("text", text), ("numbers", numbers)]
        if names is not None
    }
    texts, columns = [as_text(rows.columns[place]) for place in chosen.get("text", [])], {}
    for place in range(table.width):
        name, column = table.header[place] if table.header else str(place), rows.columns[place]
        is_taken = place in [*found.values(), *chosen.get("text", [])]
        is_id = name.lower().endswith(("_id", "url", "link", "isbn")) or name.endswith(("Id", "ID"))
        is_free = table.header and not (is_taken or is_id or is_unnamed(name))
        if place in chosen.get("numbers", []):
            columns[name] = numbers_in(column, name, rows, "item")
        elif is_free and holds_numbers(column, rows):
            if numbers is None:
                columns[name] = numbers_in(column, name, rows, "item")
        elif is_free and text is None and not pa.types.is_struct(column.type):
            texts.append(as_text(column))
    return texts, columns


def holds_numbers(column: pa.Array, rows: Rows) -> bool:
    """Whether most cells do, judged by an even sample."""
    if pa.types.is_nested(column.type):
        return False
    column = column.drop_null()
    sample = cells.as_text(column[:: len(column) // 1000 + 1])
    sample = sample.filter(~cells.matches(sample, NO_NUMBER))
    if 2 * cells.matches(sample, LIKE_A_NUMBER).sum() <= len(sample):
        return False
    styles = (replace(rows.options, decimal=mark) for mark in ".,")
    is_word = np.all([numbers_from(sample, "", style)[1] for style in styles], axis=0)
    return bool(2 * is_word.sum() < len(sample))


def numbers_in(column: pa.Array, name: str, rows: Rows, what: str) -> np.ndarray:
    numbers, is_word = numbers_from(column, name, rows.options, is_amount=True)
    if (is_word := is_word | np.isinf(numbers)).any():
        row = int(is_word.argmax())
        problem = f"the {name} {str(column[row])[:80]!r} is not a number"
        if not np.isfinite(numbers).any():
            raise RowError(row, problem)
        way_out = "; text= (--text-column) takes a column as text" * (what == "item")
        warn(
            f"{rows.piece.place(rows.origins[row])}: {problem}, "
            f"so {is_word.sum():,} {what}(s) have no {name}{way_out}"
        )
    return np.where(is_word, np.nan, numbers)


def _read_tags(source: Any, reader: CatalogReader, vocabulary: Vocabulary) -> Texts:
    with reader.opened(source) as rows:
        if rows.source.header is None and rows.source.width == 4:
            found = {"item": 1, "tags": 2}  # MovieLens 10M: user, item, tag, time
        elif "tags" not in (found := reader.find_columns(rows.source)):
            raise ValueError("a table of tags needs a column named tag")
        tagged = encode_ids(rows, found["item"], "item", once_each=False)
        rows.columns["index"] = vocabulary.match(tagged)[rows.columns["index"]]
        rows.drop(rows.columns["index"] < 0, "a tag for an item that the catalogue lacks")
    order = rows.columns["index"].argsort(kind="stable")
    tags = as_text(rows.columns[found["tags"]]).take(order)
    return Texts.of(_joined_lists(tags, rows.columns["index"][order], len(vocabulary)))
