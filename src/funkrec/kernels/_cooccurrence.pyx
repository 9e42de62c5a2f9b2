"""The items that occur most with each item, one item at a time."""

import numpy as np

from libc.stdint cimport int32_t, int64_t

from funkrec.kernels.heap cimport keep_best, start_best
from funkrec.kernels.vector cimport prefetch

cdef enum:
    AHEAD = 8


def group_entries(const int32_t[::1] columns, int64_t[::1] cursors, int32_t[::1] entries):
    """Sort the entries' numbers by column. Each cursor starts where its column does."""
    cdef int64_t n
    with nogil:
        for n in range(columns.shape[0]):
            entries[cursors[columns[n]]] = n
            cursors[columns[n]] += 1


def strongest(
    const int64_t[::1] offsets, const int32_t[::1] columns, const float[::1] values,
    const int32_t[::1] rows, const int64_t[::1] item_offsets, const int32_t[::1] item_entries,
    const float[::1] window, int64_t before, const float[::1] scales, int32_t first,
    int32_t[:, ::1] best, float[:, ::1] best_scores
):
    """For the items from `first` on, the others with the highest positive sums; -1 for none.

    Two entries of one row add the product of their values, times the window's weight at their
    distance. It starts `before` places back. Each sum is then multiplied by the other item's scale.
    """
    cdef int64_t width = scales.shape[0]
    cdef float[::1] totals = np.zeros(width, np.float32), found = np.empty(width + 1, np.float32)
    cdef int32_t[::1] touched = np.empty(width + 1, np.int32)
    cdef unsigned char[::1] is_touched = np.zeros(width, np.uint8)
    cdef int64_t line, item, k, n, entry, start, stop, count, kept
    cdef int32_t other
    cdef float value
    cdef const float* weights
    with nogil:
        for line in range(best.shape[0]):
            item, count = first + line, 0
            for k in range(item_offsets[item], item_offsets[item + 1]):
                entry = item_entries[min(k + AHEAD, item_entries.shape[0] - 1)]
                prefetch(&rows[entry])
                prefetch(&columns[entry])
                prefetch(&values[entry])
                entry = item_entries[k]
                value, weights = values[entry], &window[before] - entry
                start = max(offsets[rows[entry]], entry - before)
                stop = min(offsets[rows[entry] + 1], entry - before + window.shape[0])
                for n in range(start, stop):
                    totals[columns[n]] += value * values[n] * weights[n]
                if 4 * count < width:  # beyond that, looking at every item is less work
                    for n in range(start, stop):
                        touched[count] = other = columns[n]
                        count += 1 - is_touched[other]
                        is_touched[other] = 1
            totals[item], kept = 0, 0
            for k in range(count if 4 * count < width else width):
                other = touched[k] if 4 * count < width else k
                value = totals[other] * scales[other]
                touched[kept], found[kept] = other, value
                kept += value > 0
                totals[other], is_touched[other] = 0, 0
            keep_best(
                start_best(&best_scores[line, 0], &best[line, 0], best.shape[1]),
                &found[0], &touched[0], kept
            )
