"""`read_people`: a table that describes users, as a `Catalog` of them."""

from typing import Any

import pyarrow.compute as pc

from funkrec.data.catalog import LIST_MARK, Catalog
from funkrec.data.ids import Texts
from funkrec.data.tables import cells
from funkrec.data.tables.columns import Column, given_positions
from funkrec.data.tables.names import is_unnamed
from funkrec.files.catalog_tables import CatalogReader, encode_ids
from funkrec.files.catalogs import as_text, holds_numbers, numbers_in


def read_people(source: Any, *, user: Column = None, **options: Any) -> Catalog:
    """What is known of users, from a file in any format of `read_ratings` or from a data frame.

    A column of numbers, such as an age, stays one. Each value of any other is a label.

    Args:
        user: the name or the position of the column of ids. By default it is found by header, or
            it is the first.
        separator, encoding, quotes, decimal, skip_lines, skip_bad_rows: as for `read_items`.
    """
    reader = CatalogReader(given={"user": user}, what="user", **options)
    with reader.opened(source) as rows:
        table = rows.source
        named = [n for n, name in enumerate(table.header or []) if reader.role_of(name) == "user"]
        found = given_positions(table, reader.given).get("user", (named or [0])[0])
        if table.header and not named and user is None:
            raise ValueError(
                f"no user column among {table.header}: call it user, or name it with user="
            )
        vocabulary = encode_ids(rows, found, "user", once_each=True)
        labels, numbers = [], {}
        for place, name in enumerate(table.header or map(str, range(table.width))):
            if place == found or (table.header and is_unnamed(name)):
                continue
            if holds_numbers(column := rows.columns[place], rows):
                numbers[name] = numbers_in(column, name, rows, "user")
            else:
                text = as_text(column)
                marked = pc.replace_substring_regex(text, r"([^|]+)", f"{place}=" + r"\1")
                labels.append(pc.if_else(cells.matches(text, cells.GAP), "", marked))
    order = rows.columns["index"].argsort()
    texts = {}
    if labels:
        texts["tags"] = Texts.of(pc.binary_join_element_wise(*labels, LIST_MARK).take(order))
    return Catalog(vocabulary, texts, {name: column[order] for name, column in numbers.items()})
