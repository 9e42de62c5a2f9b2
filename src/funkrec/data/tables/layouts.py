"""Brings each layout of a table to one row per event."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from funkrec.data.tables import cells
from funkrec.data.tables.rows import Rows
from funkrec.data.tables.source import Piece, Source, TableOptions

PACKED_NUMBERS = r"(\[|\d+[ ,;|\]])[\d ,;|\]]*"  # several items in one cell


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


def list_rows(source: Source, piece: Piece, options: TableOptions) -> Rows:
    """The first column has the user, and each further one an item or a list of them."""
    if source.width < 2:
        raise ValueError("a table of lists needs a user column, and then the items")
    users, *further = piece.parse(list(range(source.width - source.partitions)))
    parts = [cells.flattened(column, np.arange(len(users))) for column in further]
    items = cells.joined([items for items, _ in parts])
    origins = np.concatenate([origins for _, origins in parts])
    if source.is_text:
        users = pc.utf8_rtrim(users, ":")
        if (is_packed := cells.matches(cells.trimmed(items), PACKED_NUMBERS)).any():
            packed = pc.replace_substring_regex(items, r"\D+", "\n")
            lists = pc.split_pattern(pc.if_else(is_packed, packed, items), "\n")
            items, origins = cells.flattened(lists, origins)
    kept = np.flatnonzero(~cells.is_empty(items))
    kept = kept[origins[kept].argsort(kind="stable")]
    rows = Rows(source, piece, options, {"user": users})
    rows.take(origins[kept])
    rows.columns["item"] = items.take(kept)
    return rows
