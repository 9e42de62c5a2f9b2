"""Reads lists or predictions that were made elsewhere, from a frame or a file."""

import os
from typing import Any, NamedTuple

from funkrec.data.events import Events
from funkrec.data.table import Table
from funkrec.data.tables.names import simplified
from funkrec.data.tables.reader import Reader
from funkrec.data.tables.source import Source
from funkrec.files.reading import batches_of_files

# The names of each kind of column, the likeliest first.
NAMES = {
    "rank": ["rank", "position"],
    "score": ["score", "scores"],
    "prediction": [
        "prediction",
        "predicted",
        "predictedrating",
        "pred",
        "est",
        "estimate",
        "rating",
    ],
}


class Answers(NamedTuple):
    events: Events  # in the order given; their values are of this kind:
    kind: str | None


class AnswerReader(Reader):
    """It reads the first of the wanted kinds of column that there is."""

    wanted: list[str]
    found: str | None = None

    def columns_in(self, source: Source) -> dict[str, Any]:
        names = [simplified(name) for name in source.header or []]
        places = [
            (kind, names.index(name))
            for kind in self.wanted
            for name in NAMES[kind]
            if name in names
        ]
        if source.header is None and source.width > 2:  # a bare third column is no rank
            places = [(next(kind for kind in self.wanted if kind != "rank"), 2)]
        self.found, place = places[0] if places else (None, False)
        return self.columns | {"rating": place}


def read_answers(given: Any, wanted: list[str]) -> Answers:
    reader = AnswerReader(weight=False, time=False, kind="ratings")
    reader.wanted = wanted
    if isinstance(given, str | os.PathLike):
        return Answers(reader.assemble(batches_of_files(reader, given), True), reader.found)
    return Answers(
        reader.read_frame(given.columns() if isinstance(given, Table) else given), reader.found
    )
