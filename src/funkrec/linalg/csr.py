"""Compressed sparse rows: the one shape in which ratings are held."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from funkrec.core.arrays import TRIPLET, Allocate, count_keys, even_bounds, offsets_of
from funkrec.core.parallel import CHUNK, parallel_map, spans, thread_count
from funkrec.kernels import _arrange, _verify

BUCKET = 1 << 14  # triplets that sort within the second cache
MOST_BUCKETS = 4096  # that are filled at once
BIN_BITS = 16


@dataclass(frozen=True, eq=False)
class CSR:
    """Row r holds `columns[offsets[r]:offsets[r + 1]]`, and their values."""

    offsets: np.ndarray  # int64
    columns: np.ndarray  # int32
    values: np.ndarray  # float32
    width: int

    @property
    def height(self) -> int:
        return len(self.offsets) - 1

    @property
    def size(self) -> int:
        return len(self.columns)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    def row_counts(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    def column_counts(self) -> np.ndarray:
        return count_keys(self.columns, self.width)

    def rows_at(self, at: slice = slice(None)) -> np.ndarray:
        """The row of each entry in a span of entries."""
        start, stop, _ = at.indices(self.size)
        first, last = np.searchsorted(self.offsets, [start, stop], "right") - 1
        edges = self.offsets[first : last + 2].clip(start, stop)
        return np.repeat(np.arange(first, first + len(edges) - 1, dtype=np.int32), np.diff(edges))

    def row_spans(self, entries: int = CHUNK, per_row: int = 0) -> list[slice]:
        """Spans of rows with about this many entries, where each row counts as `per_row` more."""
        if self.size + per_row * self.height < entries:
            return [slice(0, self.height)]
        costs = self.offsets + per_row * np.arange(len(self.offsets))
        bounds = even_bounds(costs, costs[-1] // entries + 1).tolist()
        return [slice(first, stop) for first, stop in pairwise(bounds) if stop > first]

    def with_values(self, values: np.ndarray) -> "CSR":
        return CSR(self.offsets, self.columns, values.astype(np.float32, copy=False), self.width)

    def take(self, rows: np.ndarray) -> "CSR":
        """Some rows, by int32 index. Row -1 is empty."""
        return CSR(*_arrange.take_rows(self.offsets, self.columns, self.values, rows), self.width)

    def followed_by(self, other: "CSR") -> "CSR":
        """These rows and then another's."""
        return CSR(
            np.concatenate([self.offsets, self.size + other.offsets[1:]]),
            np.concatenate([self.columns, other.columns]),
            np.concatenate([self.values, other.values]),
            max(self.width, other.width),
        )

    def places_of(self, rows: np.ndarray) -> np.ndarray:
        """Where the entries that `take` gives are among this matrix's."""
        counts = np.where(rows < 0, 0, self.offsets[rows + 1] - self.offsets[rows])
        offsets = offsets_of(counts)
        return np.repeat(self.offsets[rows] - offsets[:-1], counts) + np.arange(offsets[-1])

    def where(self, keep: np.ndarray) -> "CSR":
        at = np.flatnonzero(keep)
        return CSR(at.searchsorted(self.offsets), self.columns[at], self.values[at], self.width)

    def compacted(
        self, mask: np.ndarray, where: object, times: np.ndarray | None, allocate: Allocate
    ) -> "tuple[CSR, np.ndarray | None, np.ndarray, np.ndarray]":
        """The entries whose mask equals `where`, without the rows and columns that are left empty.

        Also returns their times, and which rows and which columns remain.
        """
        pieces = self.row_spans()
        row_counts, is_used = np.zeros(self.height, np.int64), np.zeros(self.width, bool)

        def chosen(rows: slice) -> np.ndarray:
            start = self.offsets[rows.start]
            return start + np.flatnonzero(mask[start : self.offsets[rows.stop]] == where)

        def count(rows: slice) -> None:
            at = chosen(rows)
            row_counts[rows] = np.diff(at.searchsorted(self.offsets[rows.start : rows.stop + 1]))
            columns = self.columns.take(at)
            is_used[columns[~is_used.take(columns)]] = True

        parallel_map(count, pieces)
        offsets, new_column = offsets_of(row_counts), is_used.cumsum(dtype=np.int32) - 1
        size = int(offsets[-1])
        columns, values = allocate(size, np.int32), allocate(size, np.float32)
        kept_times = None if times is None else allocate(size, np.float64)

        def copy(rows: slice) -> None:
            at, to = chosen(rows), slice(offsets[rows.start], offsets[rows.stop])
            columns[to], values[to] = new_column.take(self.columns.take(at)), self.values.take(at)
            if times is not None and kept_times is not None:
                kept_times[to] = times.take(at)

        parallel_map(copy, pieces)
        matrix = CSR(offsets_of(row_counts[row_counts > 0]), columns, values, int(is_used.sum()))
        return matrix, kept_times, row_counts > 0, is_used

    def locate(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The place of each pair among the entries, or -1. Each row's columns must be sorted."""
        places = np.empty(len(rows), np.int64)

        def find(at: slice) -> None:
            _arrange.locate(self.offsets, self.columns, rows[at], columns[at], places[at])

        parallel_map(find, spans(len(rows), 1 << 16))
        return places

    def orders(self, *keys: np.ndarray, use: Callable[[slice, np.ndarray], object]) -> None:
        """Call `use` on spans of entries, with the order that sorts each row as `lexsort` would."""

        def sort(rows: slice) -> None:
            offsets = self.offsets[rows.start : rows.stop + 1]
            at = slice(offsets[0], offsets[-1])
            order = np.arange(at.stop - at.start)
            for key in keys:
                _arrange.sort_in_rows(offsets - at.start, np.asarray(key[at], float), order)
            use(at, order)

        parallel_map(sort, self.row_spans(1 << 15))

    def transposed(self) -> "CSR":
        shape = self.width, self.height
        return sort_triplets(self.columns, self.rows_at(), self.values, shape)[0]

    def strongest(self, strengths: np.ndarray, most: int) -> "CSR":
        """With at most so many entries in a row: those of the strongest columns."""
        if self.row_counts().max() <= most:
            return self
        keep = np.ones(self.size, bool)
        _arrange.keep_strongest(
            self.offsets, self.columns, strengths.astype(np.float32), most, keep.view(np.uint8)
        )
        return self.where(keep)

    def to_scipy(self, copy: bool = True) -> Any:
        """A SciPy CSR array."""
        from scipy.sparse import csr_array

        offsets = self.offsets.astype(np.int32 if self.size < 2**31 else np.int64)
        return csr_array((self.values, self.columns, offsets), self.shape, copy=copy)

    @classmethod
    def from_scipy(cls, matrix: Any) -> "CSR":
        indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
        return cls(*indices, matrix.data.astype(np.float32, copy=False), matrix.shape[1])

    def check_layout(self) -> None:
        """The checks on rows read from a file that need no pass over their entries."""
        arrays = self.offsets, self.columns, self.values
        if (
            [(array.dtype.name, array.ndim) for array in arrays]
            != [("int64", 1), ("int32", 1), ("float32", 1)]
            or len(self.values) != self.size
            or self.height < 0
            or (self.offsets[0], self.offsets[-1]) != (0, self.size)
            or (self.offsets[1:] < self.offsets[:-1]).any()
        ):
            raise ValueError("its sparse rows do not fit together")

    def check(self, is_sorted: bool = False, steps: np.ndarray | None = None) -> None:
        """Every check that rows read from a file need before a kernel may trust them."""
        self.check_layout()

        def are_sound(rows: slice) -> bool:
            offsets = self.offsets[rows.start : rows.stop + 1]
            return _verify.rows_are_sound(offsets, self.columns, steps, self.width, is_sorted)

        if not all(parallel_map(are_sound, self.row_spans(8 * CHUNK))):
            raise ValueError("its sparse rows point outside the data, or are out of order")


def sort_triplets(
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    shape: tuple[int, int],
    times: np.ndarray | None = None,
    *,
    add_repeats: bool = False,
    allocate: Allocate = np.empty,
    threads: int | None = None,
) -> tuple[CSR, np.ndarray | None]:
    """Triplets with checked indices, as rows and their times. Of repeats, the latest is kept.

    Triplets go into buckets of neighbouring rows, and each bucket is then sorted alone. So with
    arrays mapped from files, the data may be larger than memory.
    """
    height, width = shape
    size = len(rows)
    shift = max((height - 1).bit_length() - BIN_BITS, 0)
    bins = (height >> shift) + 1
    parts = spans(size, max(-(-size // thread_count(threads)), CHUNK)) or [slice(0, 0)]
    bin_offsets = np.array(
        parallel_map(lambda at: offsets_of(count_keys(rows[at], bins, shift)), parts, threads)
    )
    bucket_count = min(size // BUCKET, max(512, min(size // CHUNK, MOST_BUCKETS))) + 1
    bounds = np.unique(even_bounds(bin_offsets.sum(axis=0), bucket_count))
    bucket_of = np.repeat(np.arange(len(bounds) - 1, dtype=np.int32), np.diff(bounds))
    shares = np.diff(bin_offsets[:, bounds])
    starts = offsets_of(shares.sum(axis=0))
    cursors = np.ascontiguousarray(starts[:-1] + shares.cumsum(axis=0) - shares)

    triplets = allocate(size, TRIPLET)
    moved_times = None if times is None else allocate(size, np.float64)

    def distribute(part: int) -> None:
        at = parts[part]
        _arrange.distribute(
            *(rows[at], columns[at], values[at], _span(times, at)),
            *(shift, bucket_of, cursors[part], triplets),
            moved_times,
        )

    parallel_map(distribute, range(len(parts)), threads)

    row_counts = np.zeros(height, np.int64)
    results = [allocate(size, np.int32), allocate(size, np.float32)]

    def sort(bucket: int) -> int:
        at = slice(starts[bucket], starts[bucket + 1])
        first, stop = (int(bound) << shift for bound in bounds[bucket : bucket + 2])
        bucket_times = None if moved_times is None else moved_times[at].copy()
        return _arrange.sort_bucket(
            *(triplets[at], bucket_times, first, (stop - first - 1).bit_length()),
            *((width - 1).bit_length(), add_repeats, row_counts),
            *(results[0][at], results[1][at], _span(moved_times, at)),
        )

    kept = offsets_of(parallel_map(sort, range(len(bounds) - 1), threads))
    if kept[-1] < size:
        for array in results if moved_times is None else [*results, moved_times]:
            for source, (start, stop) in zip(starts, pairwise(kept), strict=False):
                array[start:stop] = array[source : source + stop - start]
    whole = slice(kept[-1])
    matrix = CSR(offsets_of(row_counts), results[0][whole], results[1][whole], width)
    return matrix, _span(moved_times, whole)


def _span(array: np.ndarray | None, at: slice) -> np.ndarray | None:
    return None if array is None else array[at]
