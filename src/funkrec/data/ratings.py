"""`Ratings`: who rated what, checked and in one canonical order."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from funkrec.core.arrays import Allocate, checksum, extremes, offsets_of, read_only
from funkrec.core.checks import check_choice
from funkrec.core.errors import warn
from funkrec.core.frames import make_frame
from funkrec.core.parallel import CHUNK, parallel_map, spans
from funkrec.data.blocks import Blocks
from funkrec.data.events import Events, Repeats
from funkrec.data.ids import Vocabulary, as_ids
from funkrec.data.splits import hold_out
from funkrec.data.values import Scale, as_times, as_values, checked_scale
from funkrec.kernels import _totals
from funkrec.linalg.csr import CSR, sort_triplets


class Ratings:
    """Ratings by users of items, sorted by user and then item, with each pair once.

    Args:
        users, items: one id per rating, all integers or all strings.
        values: the ratings. Without them, the rows are interactions and their repeats are counted.
        times: numbers or `datetime64` values; they decide which repeat is the latest.
        scale: the lowest and highest possible rating. By default, those that occur.
        repeats: keep the `"last"` rating of a repeated pair, or their `"sum"`.
    """

    user_vocabulary: Vocabulary
    item_vocabulary: Vocabulary
    matrix: CSR
    times: np.ndarray | None
    scale: Scale
    has_values: bool
    merged_repeats = 0

    def __init__(
        self,
        users: Any,
        items: Any,
        values: Any = None,
        times: Any = None,
        *,
        scale: Scale | None = None,
        repeats: Repeats = "last",
    ) -> None:
        users, items = as_ids(users, "user"), as_ids(items, "item")
        values = None if values is None else as_values(values)
        times = None if times is None else as_times(times)
        given = {"users": users, "items": items, "values": values, "times": times}
        lengths = {name: len(column) for name, column in given.items() if column is not None}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"the columns differ in length: {lengths}")
        self._arrange(Events.encode(users, items, values, times), scale, repeats)

    def _arrange(
        self,
        events: Events,
        scale: Scale | None,
        repeats: Repeats,
        allocate: Allocate = np.empty,
        threads: int | None = None,
    ) -> Self:
        """Fill in this object from checked columns whose ids are encoded."""
        check_choice("repeats", repeats, ["last", "sum"])
        self.user_vocabulary, self.item_vocabulary, rows, columns, values, times = vars(
            events
        ).values()
        if not len(rows):
            raise ValueError("there are no ratings")
        self.has_values = values is not None
        if values is None:
            values, repeats = allocate(len(rows), np.float32), "sum"
            values.fill(1)
        shape = len(self.user_vocabulary), len(self.item_vocabulary)
        self.matrix, self.times = sort_triplets(
            *(rows, columns, values, shape, times),
            add_repeats=repeats == "sum",
            allocate=allocate,
            threads=threads,
        )
        self.scale = checked_scale(scale, *extremes(self.values))
        self.merged_repeats = len(rows) - len(self)
        if self.merged_repeats and repeats == "last":
            warn(f"dropped {self.merged_repeats:,} earlier rating(s) of pairs rated more than once")
        return self

    @staticmethod
    def from_frame(frame: Any, **options: Any) -> "Ratings":
        """From a pandas, Polars or Arrow table. It takes the keywords of `read_ratings`."""
        from funkrec.data.tables.reader import Reader  # it loads PyArrow

        reader = Reader(**options)
        return Ratings.__new__(Ratings)._arrange(
            reader.read_frame(frame), reader.scale, reader.repeats
        )

    @staticmethod
    def from_matrix(
        matrix: Any, *, users: Any = None, items: Any = None, scale: Scale | None = None
    ) -> "Ratings":
        """From a dense matrix with NaN where nothing is known, or a SciPy sparse one.

        The ids are the row and column numbers, unless `users` and `items` name them. A pandas
        frame's own labels name them by default.
        """
        if hasattr(matrix, "tocoo"):
            entries = matrix.tocoo(copy=True)
            if matrix.format == "coo":
                entries.sum_duplicates()
            rows, columns, values = entries.row, entries.col, entries.data
            known = ~np.isnan(values)
            rows, columns, values = rows[known], columns[known], values[known]
        else:
            if hasattr(matrix, "index") and hasattr(matrix, "columns"):
                users = matrix.index if users is None else users
                items = matrix.columns if items is None else items
                matrix = matrix.to_numpy(np.float64, na_value=np.nan)
            matrix = np.ma.filled(np.ma.asarray(matrix, dtype=np.float64), np.nan)
            if matrix.ndim != 2:
                raise ValueError(f"a matrix has two dimensions, not the shape {matrix.shape}")
            rows, columns = np.nonzero(~np.isnan(matrix))
            values = matrix[rows, columns]
        users = _named(rows, users, matrix.shape[0], "user")
        items = _named(columns, items, matrix.shape[1], "item")
        return Ratings(users, items, values, scale=scale)

    def __len__(self) -> int:
        return self.matrix.size

    def __repr__(self) -> str:
        kind = (
            "ratings from {:g} to {:g}".format(*self.scale) if self.has_values else "interactions"
        )
        return (
            f"<{type(self).__name__}: {len(self):,} {kind}, "
            f"{self.matrix.height:,} users, {self.matrix.width:,} items>"
        )

    @property
    def users(self) -> np.ndarray:
        """The user of each rating."""
        return np.repeat(self.user_ids, self.matrix.row_counts())

    @property
    def items(self) -> np.ndarray:
        """The item of each rating."""
        return self.item_ids[self.matrix.columns]

    @property
    def values(self) -> np.ndarray:
        """Each rating, or for interactions how often the pair occurred."""
        return read_only(self.matrix.values)

    @property
    def user_ids(self) -> np.ndarray:
        """The distinct users, sorted."""
        return self.user_vocabulary.ids

    @property
    def item_ids(self) -> np.ndarray:
        """The distinct items, sorted."""
        return self.item_vocabulary.ids

    @cached_property
    def summary(self) -> "Summary":
        return Summary.of(self.matrix)

    def blocks(self, threads: int | None = None) -> Blocks:
        """The ratings as the SGD kernel reads them."""
        return Blocks.of(self.matrix, self.summary.item_counts, threads=threads)

    def fingerprint(self) -> int:
        """A number that changes when an id or a rating does."""
        parts = [self.matrix.offsets, self.matrix.columns, self.matrix.values]
        for ids in (self.user_vocabulary.sorted_ids, self.item_vocabulary.sorted_ids):
            parts += [ids] if isinstance(ids, np.ndarray) else [ids.data, ids.offsets]
        return checksum(np.array([checksum(part) for part in parts], np.uint64))

    def to_frame(self, library: str | None = None) -> Any:
        """A table with the columns user, item, rating (or count) and, if there are any, time."""
        name = "rating" if self.has_values else "count"
        columns = {"user": self.users, "item": self.items, name: self.values, "time": self.times}
        return make_frame(columns, library)

    def to_sparse(self) -> Any:
        """A SciPy CSR array whose rows follow `user_ids` and whose columns follow `item_ids`."""
        return self.matrix.to_scipy().copy()

    def split(
        self,
        test_size: float = 0.1,
        *,
        seed: int = 0,
        by: Literal["random", "user", "time"] = "random",
    ) -> "tuple[Ratings, Ratings]":
        """Training and test ratings.

        The test part is a `"random"` share of all ratings, a random share of each `"user"`'s
        (one always stays for training), or the share that is latest in `"time"`.
        """
        held_out = hold_out(self.matrix, self.times, test_size, seed, by)
        return self.subset(held_out, False), self.subset(held_out)

    def subset(
        self, mask: np.ndarray, where: object = True, allocate: Allocate = np.empty
    ) -> "Ratings":
        """The ratings whose entry in the mask equals `where`, knowing only their own ids."""
        if np.shape(mask) != (len(self),):
            raise ValueError(f"the mask needs one entry for each of the {len(self):,} ratings")
        whole, pieces = self.matrix, self.matrix.row_spans()
        row_counts, rated = np.zeros(whole.height, np.int64), np.zeros(whole.width, bool)

        def chosen(rows: slice) -> np.ndarray:
            start = whole.offsets[rows.start]
            return start + np.flatnonzero(mask[start : whole.offsets[rows.stop]] == where)

        def count(rows: slice) -> None:
            at = chosen(rows)
            row_counts[rows] = np.diff(at.searchsorted(whole.offsets[rows.start : rows.stop + 1]))
            columns = whole.columns.take(at)
            rated[columns[~rated.take(columns)]] = True

        parallel_map(count, pieces)
        offsets, new_column = offsets_of(row_counts), rated.cumsum(dtype=np.int32) - 1
        size = int(offsets[-1])
        if not size:
            raise ValueError("the mask selects no ratings")
        columns, values = allocate(size, np.int32), allocate(size, np.float32)
        times = None if self.times is None else allocate(size, np.float64)

        def copy(rows: slice) -> None:
            at, to = chosen(rows), slice(offsets[rows.start], offsets[rows.stop])
            columns[to], values[to] = new_column.take(whole.columns.take(at)), whole.values.take(at)
            if times is not None and self.times is not None:
                times[to] = self.times.take(at)

        parallel_map(copy, pieces)
        users, items = (
            self.user_vocabulary.subset(row_counts > 0),
            self.item_vocabulary.subset(rated),
        )
        matrix = CSR(offsets_of(row_counts[row_counts > 0]), columns, values, len(items))
        return self._derive(users, items, matrix, times)

    def matrix_in(self, users: Vocabulary, items: Vocabulary) -> CSR:
        """The ratings as a matrix over larger vocabularies, which hold all their ids."""
        if users is self.user_vocabulary and items is self.item_vocabulary:
            return self.matrix
        rows, columns, values = next(self.indexed_by(users, items, len(self)))
        return sort_triplets(rows, columns, values, (len(users), len(items)))[0]

    def with_items(self, items: Vocabulary) -> "Ratings":
        """The same ratings over a larger vocabulary, for a model that knows unrated items."""
        matrix = self.matrix_in(self.user_vocabulary, items)
        return self._derive(self.user_vocabulary, items, matrix, None)

    def _derive(
        self, users: Vocabulary, items: Vocabulary, matrix: CSR, times: np.ndarray | None
    ) -> "Ratings":
        derived = Ratings.__new__(Ratings)
        derived.user_vocabulary, derived.item_vocabulary, derived.matrix = users, items, matrix
        derived.times, derived.scale, derived.has_values = times, self.scale, self.has_values
        return derived

    def indexed_by(
        self, users: Vocabulary, items: Vocabulary, size: int = 8 * CHUNK
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The ratings a piece at a time, with indices into other vocabularies (-1 if absent)."""
        user_map, item_map = users.match(self.user_vocabulary), items.match(self.item_vocabulary)
        for at in spans(len(self), size):
            yield (
                user_map[self.matrix.rows_at(at)],
                item_map[self.matrix.columns[at]],
                self.values[at],
            )


@dataclass(frozen=True, eq=False)
class Summary:
    """Totals of a rating matrix. They are added in a fixed order, so their bits never vary."""

    mean: float
    deviation: float  # 1 where all ratings are equal
    extremes: Scale
    item_counts: np.ndarray
    item_sums: np.ndarray  # of differences from the mean

    @classmethod
    def of(cls, matrix: CSR) -> Self:
        counts, sums = np.zeros(matrix.width, np.int64), np.zeros(matrix.width)
        shift = float(matrix.values[0])
        squares = _totals.add_up(matrix.columns, matrix.values, shift, counts, sums)
        excess = float(sums.sum()) / matrix.size
        deviation = max(squares / matrix.size - excess**2, 0) ** 0.5 or 1.0
        return cls(
            shift + excess, deviation, extremes(matrix.values), counts, sums - excess * counts
        )


def _named(indices: np.ndarray, names: Any, count: int, what: str) -> np.ndarray:
    if names is None:
        return indices
    names = np.asarray(as_ids(names, what))
    if len(names) != count:
        raise ValueError(f"the matrix has {count} {what}s, but {len(names)} ids were given")
    return names[indices]
