"""`Catalog`: what is known about items besides their ratings."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from funkrec.core.errors import warn
from funkrec.data.ids import Texts, as_ids
from funkrec.data.ratings import Ratings
from funkrec.data.vocabulary import Vocabulary

LIST_MARK = "|"


@dataclass(frozen=True, eq=False, repr=False)
class Catalog:
    """Titles, genres, tags, free text and numbers for each of `item_ids`. See `read_items`."""

    vocabulary: Vocabulary
    texts: dict[
        str, Texts
    ]  # title, genres, tags and text; in genres and tags, LIST_MARK parts them
    numbers: dict[str, np.ndarray]  # NaN where unknown

    def __len__(self) -> int:
        return len(self.vocabulary)

    def __repr__(self) -> str:
        return f"<Catalog: {len(self):,} items with {', '.join([*self.texts, *self.numbers])}>"

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it never changes

    @property
    def item_ids(self) -> np.ndarray:
        return self.vocabulary.ids

    @property
    def genres(self) -> list[str]:
        """Every genre that occurs, sorted."""
        return sorted(self.labels("genres")[1].unique().to_pylist())

    def labels(self, field: str) -> tuple[np.ndarray, Any]:
        """Each genre or tag as the row of its item and, in a PyArrow array, its name."""
        import pyarrow as pa
        import pyarrow.compute as pc

        column = self.texts[field].to_arrow() if field in self.texts else pa.array([], pa.string())
        lists = pc.split_pattern(column, LIST_MARK)
        names = pc.utf8_trim_whitespace(lists.flatten())
        is_named = pc.greater(pc.binary_length(names), 0)
        return lists.value_parent_indices().filter(is_named).to_numpy(), names.filter(is_named)

    def rows_of(self, vocabulary: Vocabulary) -> np.ndarray:
        """The row here of each id of a model's vocabulary, or -1."""
        places = vocabulary.match(self.vocabulary)
        rows = np.full(len(vocabulary) + 1, -1)
        rows[places] = np.arange(len(self))
        return rows[:-1]

    def titles(self, items: Any) -> np.ndarray:
        """The title of each item, or an empty string."""
        if "title" not in self.texts:
            raise ValueError("the catalogue has no titles")
        asked, indices = Vocabulary.encode(as_ids(items, "item"), "item")
        rows = self.rows_of(asked) if len(asked) else indices
        if len(rows) and (rows < 0).all():
            warn(f"the catalogue has none of these items, such as {asked.ids.item(0)!r}")
        titles = [self.texts["title"][row] if row >= 0 else "" for row in rows]
        return np.array(titles, dtype=object)[indices]

    def added_to(self, ratings: Ratings) -> Ratings:
        """The ratings over their own items and these."""
        rated = ratings.item_vocabulary
        if self.vocabulary.is_text and rated.from_file and not rated.is_text:
            rated = self.vocabulary.union(rated)  # those rated just happened to look like integers
        if (rated.match(self.vocabulary) < 0).all():
            raise ValueError("the catalogue and the ratings have no item in common")
        return ratings.with_items(rated.union(self.vocabulary))

    def to_tree(self) -> dict[str, Any]:
        numbers = [[name, column] for name, column in self.numbers.items()]
        return {"vocabulary": self.vocabulary, "texts": self.texts, "numbers": numbers}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        catalog = cls(tree["vocabulary"], tree["texts"], dict(tree["numbers"]))
        if {len(column) for column in (catalog.texts | catalog.numbers).values()} - {len(catalog)}:
            raise ValueError("its catalogue's columns differ in length")
        return catalog
