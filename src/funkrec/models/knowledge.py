"""`KnowledgeBased`: the best-liked items that meet stated conditions."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from funkrec.core.checks import check_choice, check_number
from funkrec.data.ratings import Ratings
from funkrec.models.cataloged import CatalogModel
from funkrec.ranking.panels import flatten
from funkrec.ranking.results import Recommendations


@dataclass(kw_only=True, eq=False, repr=False)
class KnowledgeBased(CatalogModel):
    """Ranks items by their mean rating, the same for everyone.

    Args:
        damping: each mean counts this many average ratings besides the item's own.
    """

    damping: float = 10.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("damping", self.damping)

    def _fit(self, ratings: Ratings) -> None:
        """The base class has summed the ratings already."""

    @cached_property
    def _means(self) -> np.ndarray:
        """With one more place, for unknown items."""
        excess = self.item_sums / np.maximum(self.item_counts + self.damping, 1e-9)
        return (self.mean_rating + np.append(excess, 0)).astype(np.float32)

    def _predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._means[items]

    @cached_property
    def _catalog_rows(self) -> np.ndarray:
        return self.catalog.rows_of(self.item_vocabulary)

    @cached_property
    def _rows_by_genre(self) -> dict[str, np.ndarray]:
        import pyarrow.compute as pc

        rows, names = self.catalog.labels("genres")
        encoded = pc.utf8_lower(names).dictionary_encode()
        codes = encoded.indices.to_numpy()
        groups = np.split(rows[codes.argsort(kind="stable")], np.bincount(codes).cumsum())
        return dict(zip(encoded.dictionary.to_pylist(), groups, strict=False))

    def top(
        self,
        genres: str | Iterable[str] | None = None,
        n: int = 10,
        *,
        match: Literal["any", "all"] = "any",
        **ranges: tuple[float | None, float | None],
    ) -> Recommendations:
        """The n best items in any or all of the genres, scored by their damped mean rating.

        Further keywords name a numeric column and its range, ends included: `year=(1990, None)`.
        Items that nobody has rated come last, and interactions are ranked by their number.
        """
        check_choice("match", match, ["any", "all"])
        wanted = {genres} if isinstance(genres, str) else set(genres or ())
        matches = np.zeros(len(self.catalog), int)
        for genre in wanted:
            if (rows := self._rows_by_genre.get(genre.strip().lower())) is None:
                known = ", ".join(self.catalog.genres) or "none"
                raise ValueError(f"the genre {genre!r} is unknown; the known ones are: {known}")
            matches[rows] += 1
        fits = matches >= (len(wanted) if match == "all" else bool(wanted))
        for name, ends in ranges.items():
            fits &= self._within(name, ends)

        fits = np.append(fits, not (wanted or ranges))[self._catalog_rows]
        scores = self._means[:-1] if self.has_values else self.item_counts.astype(np.float32)
        order = np.where(self.item_counts > 0, scores, np.finfo(np.float32).min)
        order[~fits] = -np.inf
        _, best, _ = flatten(*self._select(lambda _: order[None], 1, n))
        return Recommendations(None, self.item_vocabulary.at(best), scores[best])

    def _within(self, name: str, ends: Any) -> np.ndarray:
        columns = {key.casefold(): column for key, column in self.catalog.numbers.items()}
        if name.casefold() not in columns:
            known = ", ".join(self.catalog.numbers) or "none"
            raise ValueError(f"{name!r} is not an option or a numeric column; those are: {known}")
        if np.shape(ends) != (2,) or (None not in ends and ends[0] > ends[1]):
            raise ValueError(f"{name} must be a range (lowest, highest), not {ends!r}")
        low, high = (
            (-np.inf if ends[0] is None else ends[0]),
            (np.inf if ends[1] is None else ends[1]),
        )
        return (columns[name.casefold()] >= low) & (columns[name.casefold()] <= high)
