"""Puts ratings in order: from triplets to sorted rows, and from rows to blocks."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memmove, memset

from funkrec.kernels.common cimport Triplet, find
from funkrec.kernels.heap cimport Best, offer, start_best

cdef enum:
    DIGIT_BITS = 11
    DIGITS = 1 << DIGIT_BITS


def distribute(
    const int32_t[::1] rows, const int32_t[::1] columns, const float[::1] values,
    const double[::1] times, int shift, const int32_t[::1] bucket_of, int64_t[::1] cursors,
    Triplet[::1] triplets, double[::1] moved_times
):
    """Append each triplet to the bucket `bucket_of[row >> shift]`, keeping their order."""
    cdef int64_t n, place
    cdef int32_t bucket
    cdef bint timed = times is not None
    with nogil:
        for n in range(rows.shape[0]):
            bucket = bucket_of[rows[n] >> shift]
            place = cursors[bucket]
            cursors[bucket] = place + 1
            triplets[place] = Triplet(rows[n], columns[n], values[n])
            if timed:
                moved_times[place] = times[n]


ctypedef struct Entry:
    uint64_t key
    int64_t origin


cdef Entry* radix_sort(Entry* entries, Entry* spare, int64_t size, int bits) noexcept nogil:
    """A stable sort by key. Returns whichever of the two arrays holds the result."""
    cdef int64_t[DIGITS] starts
    cdef int64_t n, total, digit
    cdef int shift = 0
    while shift < bits:
        memset(starts, 0, sizeof(starts))
        for n in range(size):
            starts[(entries[n].key >> shift) & (DIGITS - 1)] += 1
        total = 0
        for digit in range(DIGITS):
            starts[digit], total = total, total + starts[digit]
        for n in range(size):
            digit = (entries[n].key >> shift) & (DIGITS - 1)
            spare[starts[digit]] = entries[n]
            starts[digit] += 1
        entries, spare, shift = spare, entries, shift + DIGIT_BITS
    return entries


def sort_bucket(
    const Triplet[::1] triplets, const double[::1] times, int64_t first_row, int row_bits,
    int column_bits, bint add_repeats, int64_t[::1] row_counts, int32_t[::1] columns,
    float[::1] values, double[::1] sorted_times
):
    """Sort by row and column, and merge repeated pairs. Returns how many pairs remain."""
    cdef int64_t n, origin, size = triplets.shape[0], last = -1
    cdef uint64_t[:, ::1] scratch = np.empty((2, 2 * size), np.uint64)
    cdef Entry* entries = <Entry*>&scratch[0, 0]
    cdef bint timed = times is not None, ordered = True, latest
    cdef double value = 0
    with nogil:
        for n in range(size):
            entries[n].key = <uint64_t>(triplets[n].user - first_row) << column_bits
            entries[n].key |= triplets[n].item
            entries[n].origin = n
            ordered &= n == 0 or entries[n - 1].key <= entries[n].key
        if not ordered:
            entries = radix_sort(entries, <Entry*>&scratch[1, 0], size, row_bits + column_bits)
        for n in range(size):
            origin = entries[n].origin
            if n == 0 or entries[n].key != entries[n - 1].key:
                last, value, latest = last + 1, 0, True
                columns[last] = triplets[origin].item
                row_counts[triplets[origin].user] += 1
            else:
                latest = not timed or times[origin] >= sorted_times[last]
            if add_repeats:
                value += triplets[origin].value
            elif latest:
                value = triplets[origin].value
            values[last] = value
            if timed and latest:
                sorted_times[last] = times[origin]
    return last + 1


cdef inline void merge_runs(
    const int64_t* source, int64_t* target, const double* keys, int64_t middle, int64_t stop
) noexcept nogil:
    cdef int64_t left = 0, right = middle, n = 0
    cdef bint is_right
    while left < middle and right < stop:
        is_right = keys[source[right]] < keys[source[left]]
        target[n] = source[right if is_right else left]
        left, right, n = left + (not is_right), right + is_right, n + 1
    memcpy(target + n, source + (left if left < middle else right), 8 * (stop - n))


def sort_in_rows(const int64_t[::1] offsets, const double[::1] keys, int64_t[::1] order):
    """A stable merge sort of each row's part of `order`, which holds places among the keys."""
    cdef int64_t[::1] scratch = np.empty(np.diff(offsets).max(initial=1), np.int64)
    cdef int64_t* source
    cdef int64_t* target
    cdef int64_t row, size, run, first
    with nogil:
        for row in range(offsets.shape[0] - 1):
            size, run = offsets[row + 1] - offsets[row], 1
            source, target = &order[offsets[row]], &scratch[0]
            while run < size:
                first = 0
                while first < size:
                    merge_runs(
                        source + first, target + first, &keys[0], min(run, size - first),
                        min(2 * run, size - first)
                    )
                    first += 2 * run
                source, target, run = target, source, 2 * run
            memmove(&order[offsets[row]], source, 8 * size)


def locate(
    const int64_t[::1] offsets, const int32_t[::1] columns, const int32_t[::1] wanted_rows,
    const int32_t[::1] wanted_columns, int64_t[::1] places
):
    """The place of each wanted pair in sorted rows, or -1. Indices may be out of range."""
    cdef int64_t n, start, found
    with nogil:
        for n in range(places.shape[0]):
            places[n] = -1
            if 0 <= wanted_rows[n] < offsets.shape[0] - 1:
                start = offsets[wanted_rows[n]]
                found = find(
                    &columns[start], offsets[wanted_rows[n] + 1] - start, wanted_columns[n]
                )
                if found >= 0:
                    places[n] = start + found


def take_rows(
    const int64_t[::1] offsets, const int32_t[::1] columns, const float[::1] values,
    const int32_t[::1] rows
):
    """The offsets, columns and values of some rows. A negative row is empty."""
    cdef int64_t n, size, count = rows.shape[0]
    taken_offsets = np.zeros(count + 1, np.int64)
    cdef int64_t[::1] starts = taken_offsets
    for n in range(count):
        starts[n + 1] = starts[n] + (offsets[rows[n] + 1] - offsets[rows[n]] if rows[n] >= 0 else 0)
    taken = np.empty(starts[count], np.int32), np.empty(starts[count], np.float32)
    cdef int32_t[::1] taken_columns = taken[0]
    cdef float[::1] taken_values = taken[1]
    with nogil:
        for n in range(count):
            size = starts[n + 1] - starts[n]
            if size:
                memcpy(&taken_columns[starts[n]], &columns[offsets[rows[n]]], 4 * size)
                memcpy(&taken_values[starts[n]], &values[offsets[rows[n]]], 4 * size)
    return taken_offsets, *taken


def keep_strongest(
    const int64_t[::1] offsets, const int32_t[::1] columns, const float[::1] strengths,
    Py_ssize_t most, uint8_t[::1] keep
):
    """In each row of more than `most` entries, keep only those of the strongest columns."""
    cdef float[::1] scores = np.empty(most, np.float32)
    cdef int32_t[::1] places = np.empty(most, np.int32)
    cdef int64_t row, n, start
    cdef Best heap
    with nogil:
        for row in range(offsets.shape[0] - 1):
            start = offsets[row]
            if offsets[row + 1] - start > most:
                heap = start_best(&scores[0], &places[0], most)
                for n in range(offsets[row + 1] - start):
                    offer(heap, strengths[columns[start + n]], n)
                    keep[start + n] = False
                for n in range(most):
                    keep[start + places[n]] = True
