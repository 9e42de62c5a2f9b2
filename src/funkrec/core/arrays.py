"""Small NumPy helpers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from funkrec.core.parallel import CHUNK, parallel_map, spans
from funkrec.kernels import _totals, _verify

LINE = 16  # floats in a cache line
PIECE_BYTES = 1 << 20  # that have one checksum
TRIPLET = np.dtype([("user", np.int32), ("item", np.int32), ("value", np.float32)])

# Makes an array that has one element per rating: `np.empty`, or a file mapping for a store.
Allocate = Callable[[int, Any], np.ndarray]


def padded_width(rank: int) -> int:
    return -(-rank // LINE) * LINE


def aligned_zeros(rows: int, width: int, dtype: Any = np.float32) -> np.ndarray:
    """A matrix that starts on a cache line."""
    flat = np.zeros(rows * width + 2 * LINE, dtype)
    first = -flat.ctypes.data % (4 * LINE) // flat.itemsize
    return flat[first : first + rows * width].reshape(rows, width)


def aligned(matrix: np.ndarray) -> np.ndarray:
    """The matrix itself if a kernel can work in it at full speed, else such a copy."""
    if matrix.flags.carray and matrix.ctypes.data % math.gcd(4 * LINE, matrix.strides[0]) == 0:
        return matrix
    copy = aligned_zeros(len(matrix), matrix.shape[1], matrix.dtype)
    copy[:] = matrix
    return copy


def offsets_of(counts: Any) -> np.ndarray:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def count_keys(keys: np.ndarray, size: int, shift: int = 0) -> np.ndarray:
    """`np.bincount(keys >> shift)` for int32 keys known to be in range, without a copy."""
    counts = np.zeros(size, np.int64)
    _totals.count(keys, shift, counts)
    return counts


def even_bounds(offsets: np.ndarray, parts: int) -> np.ndarray:
    """Where to cut rows into parts of about equal size. Some parts may be empty."""
    middles = offsets[:-1] + offsets[1:]
    bounds = np.searchsorted(middles, 2 * offsets[-1] * np.arange(parts + 1) // parts)
    bounds[-1] = len(middles)
    return bounds.astype(np.int64)


def extremes(array: np.ndarray) -> tuple[Any, Any]:
    """The least and the greatest element, or NaN if there is one."""
    if len(array) <= CHUNK:
        return array.min().item(), array.max().item()
    ends = np.array(parallel_map(lambda at: (array[at].min(), array[at].max()), spans(len(array))))
    return ends.min().item(), ends.max().item()


def piece_sums(array: np.ndarray, pieces: Any = None, threads: int | None = None) -> np.ndarray:
    """The checksums of some or all of an array's pieces. They add up to that of the whole."""
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    every = spans(len(data), PIECE_BYTES)
    wanted = every if pieces is None else [every[piece] for piece in pieces]
    threads = threads if len(wanted) > 4 else 1
    sums = parallel_map(lambda at: _verify.checksum(data[at], at.start // 8), wanted, threads)
    return np.array(sums, np.uint64)


def checksum(array: np.ndarray, threads: int | None = None) -> int:
    return int(piece_sums(array, threads=threads).sum())


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def compress(array: np.ndarray, mask: np.ndarray, allocate: Allocate = np.empty) -> np.ndarray:
    """`array[mask]`, a piece at a time, so that it may be larger than memory."""
    pieces = spans(len(array))
    starts = offsets_of([np.count_nonzero(mask[at]) for at in pieces])
    kept = allocate(int(starts[-1]), array.dtype)

    def copy(n: int) -> None:
        np.compress(mask[pieces[n]], array[pieces[n]], out=kept[starts[n] : starts[n + 1]])

    parallel_map(copy, range(len(pieces)))
    return kept


def concatenated(parts: list[np.ndarray]) -> np.ndarray:
    """`np.concatenate` for flat arrays of one type, on every thread."""
    starts = offsets_of(list(map(len, parts)))
    whole = np.empty(starts[-1], parts[0].dtype)
    parallel_map(lambda n: np.copyto(whole[starts[n] : starts[n + 1]], parts[n]), range(len(parts)))
    return whole


def distinct(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different ones among indices from -1 up, sorted, and the int32 place of each there."""
    if (size := int(indices.max(initial=0)) + 2) > 8 * len(indices):
        known, places = np.unique(indices, return_inverse=True)
        return known, places.astype(np.int32)
    is_present = np.zeros(size, bool)
    is_present[shifted := indices + 1] = True
    known = np.flatnonzero(is_present).astype(indices.dtype) - 1
    return known, (is_present.cumsum(dtype=np.int32) - 1)[shifted]
