"""Reads lists or predictions that were made elsewhere, from a frame or a file."""

import os
import re
from typing import Any, NamedTuple

from funkrec.core.errors import warn
from funkrec.data.events import Events
from funkrec.data.table import Table
from funkrec.data.tables.names import is_unnamed, role_of, simplified
from funkrec.data.tables.reader import Reader
from funkrec.data.tables.source import NUMBER, Source
from funkrec.files.reading import batches_of_files

# The simplified names of each kind of column.
NAMES = {
    "item": r"rec(ommend(ations?|ed)(item)?)?s?",
    "rank": r"(item)?ra?nk(ing)?|pos(ition)?|order",
    "score": r"scores?|relevance|similarity|prob(ability)?",
    "prediction": r".*pred(ict(ions?|ed)|s)?(rating|score)?|[ry]?hat|est(imated?)?",
    "rating": r"rating",
}
AS_LISTS = 'layout="lists"'  # what a reader's error asks for, if a row holds several items


class Answers(NamedTuple):
    events: Events  # in the order given; their values are of this kind:
    kind: str | None


class AnswerReader(Reader):
    """It reads the first of the wanted kinds of column that there is."""

    wanted: list[str]
    found: str | None = None
    may_be_lists = False

    def columns_in(self, source: Source) -> dict[str, Any]:
        cells = source.first_cells(source.width - 1)
        if source.width == 2 and any(re.fullmatch(r"\[.*\]|\d+( \d+)+", cell) for cell in cells):
            raise ValueError(AS_LISTS)
        if source.header is None:
            return self.columns | {"rating": self._third_column(source)}
        names = [simplified(name) for name in source.header]

        def places(kind: str) -> list[int]:
            return [place for place, name in enumerate(names) if re.fullmatch(NAMES[kind], name)]

        roles, items = list(map(role_of, source.header)), places("item")
        if "user" not in roles or not ("item" in roles or items):
            raise ValueError(
                "finished lists and predictions need columns named user and item, and these have "
                + ", ".join(map(repr, source.header[:12]))
            )
        found = [(kind, place) for kind in self.wanted for place in places(kind)]
        self.found, place = found[0] if found else (None, False)
        if "rank" in self.wanted and not found:
            for other, name in enumerate(source.header):
                if roles[other] or is_unnamed(name) or other in items:
                    continue
                if all(map(NUMBER.fullmatch, source.first_cells(other))):
                    warn(
                        f"the lists are taken as they stand: call {name!r} rank or score to use it"
                    )
        item = None if "item" in roles else items[0]
        return self.columns | {"rating": place, "item": item}

    def _third_column(self, source: Source) -> Any:
        """Of a table without a header."""
        if source.width < 3 or not self.wanted:
            return False
        users, cells = source.first_cells(0), source.first_cells(2)
        if not all(map(NUMBER.fullmatch, cells)):
            raise ValueError(AS_LISTS)
        are_whole = not any(
            re.search(r"\d[.,]\d", cell) for row in source.first_rows for cell in row
        )
        self.may_be_lists = are_whole and source.width > 3
        is_rank = are_whole and not {"0", "1"}.isdisjoint(cells)
        is_rank = is_rank and len(set(zip(users, cells, strict=False))) == len(cells)
        self.found = "rank" if is_rank and "rank" in self.wanted else self.wanted[-1]
        return 2


def read_answers(given: Any, wanted: list[str]) -> Answers:
    """A row holds a pair, or a user and their whole list; or users are mapped to their lists."""
    given = given.columns() if isinstance(given, Table) else given
    is_mapping = hasattr(given, "keys") and not hasattr(given, "columns")
    if is_mapping and not any(role_of(str(key)) == "user" for key in given.keys()):  # noqa: SIM118
        given = {"user": list(given.keys()), "item": list(map(list, dict(given).values()))}

    def read(**options: Any) -> Answers:
        reader = AnswerReader(weight=False, time=False, **options)
        reader.wanted = wanted
        if not isinstance(given, str | os.PathLike):
            return Answers(reader.read_frame(given), reader.found)
        events = reader.assemble(batches_of_files(reader, given), True)
        if reader.may_be_lists and len(events) == len(events.user_vocabulary):
            raise ValueError(AS_LISTS)
        return Answers(events, reader.found)

    try:
        return read(kind="ratings")
    except ValueError as error:
        if AS_LISTS not in str(error):
            raise
    return read(layout="lists")
