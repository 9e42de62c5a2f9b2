"""Reads a file of items to choose from or to leave out: one set for all, or one for each user."""

from typing import Any

from funkrec.data.itemset import ItemSet
from funkrec.data.ratings import Ratings
from funkrec.data.tables.source import Source
from funkrec.files.history import HistoryReader
from funkrec.files.reading import batches_of_files
from funkrec.storage.atomic import PathLike


class CandidateReader(HistoryReader):
    """Without a header, the first of several columns is the user."""

    has_users = False

    def columns_in(self, source: Source) -> dict[str, Any]:
        columns = super().columns_in(source) if source.header or source.width < 2 else self.columns
        self.has_users = columns["user"] is not False
        return columns


def read_candidates(path: PathLike) -> Ratings | ItemSet:
    reader = CandidateReader(rating=False, weight=False, time=False, session=False)
    events = reader.assemble(batches_of_files(reader, path), from_file=True)
    return Ratings.from_events(events) if reader.has_users else ItemSet(events.item_vocabulary)
