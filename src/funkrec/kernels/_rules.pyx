"""Chooses recommendations from sorted candidates, under caps and with reserved places."""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t

ctypedef struct Caps:  # for each cap in turn, a row of labels for every candidate
    const int64_t* offsets
    const int32_t* labels
    const float* limits
    int32_t* counts  # by label
    int64_t rows
    int64_t candidates


cdef inline bint has_room(Caps caps, int64_t candidate) noexcept nogil:
    cdef int64_t entry, row = candidate
    while row < caps.rows:
        for entry in range(caps.offsets[row], caps.offsets[row + 1]):
            if caps.counts[caps.labels[entry]] >= caps.limits[entry]:
                return False
        row += caps.candidates
    return True


cdef inline void count_labels(Caps caps, int64_t candidate, int32_t step) noexcept nogil:
    cdef int64_t entry, row = candidate
    while row < caps.rows:
        for entry in range(caps.offsets[row], caps.offsets[row + 1]):
            caps.counts[caps.labels[entry]] += step
        row += caps.candidates


def choose(
    const int32_t[:, ::1] items, const float[:, ::1] scores, labels,
    const uint8_t[:, :, ::1] is_member, const int64_t[::1] quotas, Py_ssize_t width,
    int32_t[:, ::1] best, float[:, ::1] best_scores, float[:, ::1] lowest
):
    """Fill each quota in turn with the best of its members for which the caps have room.

    An item counts for every quota that it is a member of, and may be a candidate twice. `lowest`
    gets the score of the last item that each quota took: minus infinity if it stayed short, and
    infinity if it needed none.
    """
    cdef const int64_t[::1] offsets = labels.offsets
    cdef const int32_t[::1] columns = labels.columns
    cdef const float[::1] limits = labels.values
    cdef int32_t[::1] counts = np.zeros(labels.width, np.int32)
    cdef uint8_t[::1] is_listed = np.zeros(width, np.uint8)
    cdef uint8_t[::1] is_taken = np.zeros(items.shape[1], np.uint8)
    cdef int64_t line, quota, place, first, held, total, size = items.shape[1]
    cdef int32_t item
    cdef Caps caps = Caps(
        &offsets[0], &columns[0], &limits[0], &counts[0], offsets.shape[0] - 1, items.size
    )
    with nogil:
        for line in range(items.shape[0]):
            first, total = line * size, 0
            for quota in range(quotas.shape[0]):
                held, lowest[line, quota] = 0, INFINITY
                for place in range(size):
                    held += is_taken[place] & is_member[quota, line, place]
                for place in range(size):
                    item = items[line, place]
                    if held >= quotas[quota] or total == best.shape[1]:
                        break
                    if item < 0 or is_listed[item] or not is_member[quota, line, place]:
                        continue
                    if has_room(caps, first + place):
                        count_labels(caps, first + place, 1)
                        is_listed[item] = is_taken[place] = True
                        held, total, lowest[line, quota] = held + 1, total + 1, scores[line, place]
                if held < quotas[quota]:
                    lowest[line, quota] = -INFINITY

            total = 0
            for place in range(size):
                if is_taken[place]:
                    item = items[line, place]
                    best[line, total], best_scores[line, total] = item, scores[line, place]
                    count_labels(caps, first + place, -1)
                    is_listed[item] = is_taken[place] = False
                    total += 1
            for place in range(total, best.shape[1]):
                best[line, place], best_scores[line, place] = -1, -INFINITY
