"""The items that occur most with each item, one item at a time."""

import numpy as np

from libc.stdint cimport int32_t, int64_t

from funkrec.kernels.common cimport bits_of
from funkrec.kernels.heap cimport Best, keep_best, start_best
from funkrec.kernels.vector cimport LINE, prefetch, prefetch_row

cdef enum:
    AHEAD = 4


def group_entries(const int32_t[::1] columns, int64_t[::1] cursors, int32_t[::1] entries):
    """Sort the entries' numbers by column. Each cursor starts where its column does."""
    cdef int64_t n
    with nogil:
        for n in range(columns.shape[0]):
            entries[cursors[columns[n]]] = n
            cursors[columns[n]] += 1


cdef class Counter:
    """The room in which one thread adds up an item's pairs. Between items, every total is 0."""

    cdef float[::1] totals, found
    cdef int32_t[::1] touched

    def __init__(self, int64_t width):
        self.totals, self.found = np.zeros(width, np.float32), np.empty(width + 1, np.float32)
        self.touched = np.empty(width + 1, np.int32)

    def strongest(
        self, const int64_t[::1] offsets, const int32_t[::1] columns, const float[::1] values,
        const int32_t[::1] rows, const int64_t[::1] item_offsets, const int32_t[::1] item_entries,
        const float[::1] window, int64_t before, const float[::1] scales, int32_t first,
        int64_t[::1] counts, Py_ssize_t most, int32_t[::1] best, float[::1] best_scores
    ):
        """For the items from `first` on, the others with the highest positive sums, row after row.

        Two entries of one row add the product of their values, times the window's weight at their
        distance. It starts `before` places back. Each sum is then multiplied by the other's scale.
        """
        cdef int64_t width = scales.shape[0], last = item_entries.shape[0] - 1, filled = 0
        cdef int64_t line, item, k, n, entry, start, stop, count, kept
        cdef float* totals = &self.totals[0]
        cdef float* found = &self.found[0]
        cdef int32_t* touched = &self.touched[0]
        cdef const int32_t* others = &columns[0]
        cdef const float* amounts = &values[0]
        cdef const float* weights
        cdef int32_t other
        cdef float value, old
        cdef bint is_noting
        cdef Best places
        with nogil:
            for line in range(counts.shape[0]):
                item, count, is_noting = first + line, 0, True
                for k in range(item_offsets[item], item_offsets[item + 1]):
                    prefetch(&rows[item_entries[min(k + 2 * AHEAD, last)]])
                    entry = item_entries[min(k + AHEAD, last)]
                    start = max(offsets[rows[entry]], entry - before)
                    prefetch_row(<const float*>others + start, 2 * LINE)
                    prefetch_row(amounts + start, 2 * LINE)
                    entry = item_entries[k]
                    value, weights = amounts[entry], &window[before] - entry
                    start = max(offsets[rows[entry]], entry - before)
                    stop = min(offsets[rows[entry] + 1], entry - before + window.shape[0])
                    # Beyond that, looking at every item is less work.
                    is_noting &= 3 * (count + stop - start) < width
                    for n in range(start, stop if is_noting else start):
                        touched[count] = other = others[n]
                        old = totals[other]
                        totals[other] = old + value * amounts[n] * weights[n]
                        count += bits_of(old) == 0
                    for n in range(stop if is_noting else start, stop):
                        totals[others[n]] += value * amounts[n] * weights[n]
                totals[item], kept = 0, 0
                for k in range(count if is_noting else width):
                    other = touched[k] if is_noting else k
                    value = totals[other] * scales[other]
                    touched[kept], found[kept], totals[other] = other, value, 0
                    kept += bits_of(value) > 0
                counts[line] = min(kept, most)
                places = start_best(&best_scores[filled], &best[filled], counts[line])
                keep_best(places, found, touched, kept)
                filled += counts[line]
        return filled
