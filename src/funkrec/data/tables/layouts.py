"""Brings each layout of a table to one row per event."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from funkrec.data.tables import cells
from funkrec.data.tables.rows import Rows
from funkrec.data.tables.source import Piece, Source, TableOptions

# How one cell may hold several items, and what then lies between them.
PACKINGS = {
    r"(\[|\d+[ ,;|\]])[\d ,;|\]]*": r"\D+",
    r"""\[['"].*['"]\]""": r"""^\s*\[['"]|['"],? ?['"]|['"]\]\s*$""",
}


def long_rows(source: Source, piece: Piece, options: TableOptions, found: dict[str, int]) -> Rows:
    wanted = sorted(set(found.values()))
    parsed = dict(zip(wanted, piece.parse(wanted), strict=True))
    rows = Rows(source, piece, options, {role: parsed[place] for role, place in found.items()})
    if source.form == "netflix":
        if "user" not in found:
            raise ValueError("lines such as `7:` mark the Netflix layout, which needs users")
        first = rows.columns["user"]
        is_heading = pc.ends_with(first, ":")
        headings = pc.if_else(is_heading, pc.utf8_rtrim(first, ":"), None)
        rows.columns["item"] = pc.fill_null_forward(headings)
        rows.drop(cells.mask_of(is_heading), None)
    return rows


def wide_rows(source: Source, piece: Piece, options: TableOptions) -> Rows:
    if not source.header or source.width < 2:
        raise ValueError("a wide table needs a header: the user column, then one for each item")
    users, *ratings = piece.parse(list(range(source.width - source.partitions)))
    stacked = cells.joined(ratings)
    filled = np.flatnonzero(~cells.is_empty(stacked))
    items, origins = np.divmod(filled, max(len(users), 1))
    rows = Rows(source, piece, options, {"user": users})
    rows.take(origins)
    rows.columns |= {
        "item": pa.array(source.header[1:]).take(items),
        "rating": stacked.take(filled),
    }
    return rows


def list_rows(
    source: Source, piece: Piece, options: TableOptions, user: int | None, first_item: int
) -> Rows:
    """One column may have the user, and each from `first_item` on an item or a list of them.

    Without a user column, the rows' `origins` tell the lists apart.
    """
    columns = piece.parse(list(range(source.width - source.partitions)))
    further = [one for place, one in enumerate(columns) if place >= first_item and place != user]
    if not further:
        raise ValueError("a table of lists needs a user column, and then the items")
    parts = [cells.flattened(column, np.arange(len(columns[0]))) for column in further]
    items = cells.joined([items for items, _ in parts])
    origins = np.concatenate([origins for _, origins in parts])
    if source.is_text:
        items, origins = _unpacked(items, origins)
    kept = np.flatnonzero(~cells.is_empty(items))
    kept = kept[origins[kept].argsort(kind="stable")]
    rows = Rows(source, piece, options, {"item": columns[0]})
    rows.take(origins[kept])
    if user is not None:
        users = pc.utf8_rtrim(columns[user], ":") if source.is_text else columns[user]
        rows.columns["user"] = users.take(rows.origins)
    rows.columns["item"] = items.take(kept)
    return rows


def _unpacked(items: pa.Array, origins: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """With a cell that holds several items taken apart."""
    for pattern, between in PACKINGS.items():
        if (is_packed := cells.matches(cells.trimmed(items), pattern)).any():
            packed = pc.replace_substring_regex(items, between, "\n")
            lists = pc.split_pattern(pc.if_else(is_packed, packed, items), "\n")
            items, origins = cells.flattened(lists, origins)
    return items, origins


def starts_with_lengths(source: Source) -> bool:
    """Whether each of the first lines begins with the number of items that follow."""
    rows = [list(filter(None, row)) for row in source.first_rows]
    return len(rows) > 2 and all(row[:1] == [str(len(row) - 1)] for row in rows)
