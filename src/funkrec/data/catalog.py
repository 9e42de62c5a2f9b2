"""`Catalog`: what is known about items besides their ratings."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from funkrec.core.checks import check_choice
from funkrec.core.errors import warn
from funkrec.core.text import listing, printable
from funkrec.data.ids import Texts, as_ids, fingerprint_of
from funkrec.data.itemset import ItemSet
from funkrec.data.vocabulary import Vocabulary

LIST_MARK = "|"


@dataclass(frozen=True, eq=False, repr=False)
class Catalog:
    """Titles, genres, tags, text, numbers, labels and vectors for each id. See `read_items`."""

    vocabulary: Vocabulary
    texts: dict[str, Texts]  # title, genres, tags and text; LIST_MARK parts genres and tags
    numbers: dict[str, np.ndarray]  # NaN where unknown
    categories: dict[str, Texts] = field(default_factory=dict)  # the columns of labels
    vectors: dict[str, Annotated[NDArray[np.float32], None, None]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if {len(column) for _, column in self._columns()} - {len(self)}:
            raise ValueError("the catalogue's columns differ in length")

    def __len__(self) -> int:
        return len(self.vocabulary)

    def __repr__(self) -> str:
        fields = printable(", ".join(name for name, _ in self._columns()))
        return f"<Catalog: {len(self):,} {self.vocabulary.what}s with {fields}>"

    def _columns(self) -> list[tuple[str, Texts | np.ndarray]]:
        kinds = self.texts, self.numbers, self.categories, self.vectors
        return [column for kind in kinds for column in kind.items()]

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it never changes

    def fingerprint(self) -> int:
        """A number that changes when its ids or its content do."""
        return fingerprint_of(self.vocabulary.sorted_ids, *(one for _, one in self._columns()))

    @property
    def item_ids(self) -> np.ndarray:
        return self.vocabulary.ids

    @property
    def genres(self) -> list[str]:
        """Every genre that occurs, sorted."""
        return sorted(self.labels("genres")[1].unique().to_pylist())

    def labels(self, kind: str) -> tuple[np.ndarray, Any]:
        """Each genre or tag as the row of its item and, in a PyArrow array, its name."""
        return split_labels(
            self.texts[kind] if kind in self.texts else Texts.of(np.empty(0, object))
        )

    def where(
        self,
        genres: str | Iterable[str] | None = None,
        *,
        tags: str | Iterable[str] | None = None,
        match: Literal["any", "all"] = "any",
        **ranges: tuple[float | None, float | None],
    ) -> ItemSet:
        """The items that meet every condition, for a list's `items=` or `exclude=`.

        Args:
            genres: one or several, in any letter case.
            tags: the same for tags.
            match: whether an item needs `"any"` or `"all"` of several.
            **ranges: a numeric column and its range, ends included: `year=(1990, None)`.
        """
        check_choice("match", match, ["any", "all"])
        fits = np.ones(len(self), bool)
        for kind, names in [("genres", genres), ("tags", tags)]:
            wanted = [names] if isinstance(names, str) else () if names is None else names
            if masks := [self._having(kind, one) for one in wanted]:
                fits &= getattr(np, match)(masks, axis=0)
        for name, ends in ranges.items():
            fits &= self._within(name, ends)
        return ItemSet(self.vocabulary.subset(fits))

    @cached_property
    def _labelled(self) -> dict[str, tuple[np.ndarray, np.ndarray, dict[str, int]]]:
        return {}

    def _having(self, kind: str, name: str) -> np.ndarray:
        if kind not in self._labelled:
            import pyarrow.compute as pc

            rows, names = self.labels(kind)
            encoded = pc.utf8_lower(names).dictionary_encode()
            codes = {one: code for code, one in enumerate(encoded.dictionary.to_pylist())}
            self._labelled[kind] = rows, encoded.indices.to_numpy(), codes
        rows, labels, codes = self._labelled[kind]
        if (code := codes.get(name.strip().lower())) is None:
            known = listing(sorted(self.labels(kind)[1].unique().to_pylist())) or "none"
            raise ValueError(f"the {kind[:-1]} {name!r} is unknown; the known ones are: {known}")
        has = np.zeros(len(self), bool)
        has[rows[labels == code]] = True
        return has

    def _within(self, name: str, ends: Any) -> np.ndarray:
        columns = {key.casefold(): column for key, column in self.numbers.items()}
        if (column := columns.get(name.casefold())) is None:
            known = listing(list(self.numbers)) or "none"
            raise ValueError(
                f"{name!r} is not an option or a numeric column; those are: {known}. "
                "read_items(numbers=) reads a column as numbers"
            )
        if np.shape(ends) != (2,) or (None not in ends and ends[0] > ends[1]):
            raise ValueError(f"{name} must be a range (lowest, highest), not {ends!r}")
        low, high = -np.inf if ends[0] is None else ends[0], np.inf if ends[1] is None else ends[1]
        return (column >= low) & (column <= high)

    def rows_of(self, vocabulary: Vocabulary) -> np.ndarray:
        """The row here of each id of a model's vocabulary, or -1."""
        if vocabulary.is_text == self.vocabulary.is_text:  # in time that follows their number
            return self.vocabulary.match(vocabulary)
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

    def added_to(self, rated: Vocabulary) -> Vocabulary:
        """The ids of some ratings, and these."""
        # Those rated may just have happened to look like integers.
        is_retyped = self.vocabulary.is_text and rated.from_file and not rated.is_text
        first, second = (self.vocabulary, rated) if is_retyped else (rated, self.vocabulary)
        if (first.match(second) < 0).all():
            what = "catalogue" if rated.what == "item" else "people"
            raise ValueError(f"the {what} and the ratings have no {rated.what} in common")
        return first.union(second)


def split_labels(column: Texts) -> tuple[np.ndarray, Any]:
    """Each label of a column as its row and, in a PyArrow array, its name."""
    import pyarrow.compute as pc

    lists = pc.split_pattern(column.to_arrow(), LIST_MARK)
    names = pc.utf8_trim_whitespace(lists.flatten())
    is_named = pc.greater(pc.binary_length(names), 0)
    return lists.value_parent_indices().filter(is_named).to_numpy(), names.filter(is_named)


def check_catalog(user: object, catalog: object) -> None:
    if not isinstance(catalog, Catalog):
        raise TypeError(f"{type(user).__name__} takes a Catalog: see read_items")
    if catalog.vocabulary.what == "user":
        raise TypeError("this table describes people, and not items: give it as people=")
