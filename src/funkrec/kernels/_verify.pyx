"""Checks data that was read from a file."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from funkrec.kernels.common cimport Triplet, random_bits


def checksum(const uint8_t[::1] data, uint64_t first_word):
    """A hash whose values for consecutive pieces add up. It finds damage, not forgery."""
    cdef uint64_t word, total = 0
    cdef int64_t n, words = data.shape[0] // 8
    with nogil:
        for n in range(words):
            memcpy(&word, &data[8 * n], 8)
            total += random_bits(word, first_word + n)
        for n in range(8 * words, data.shape[0]):
            total += random_bits(data[n], 8 * first_word + n)
    return total


def inside(
    const Triplet[::1] triplets, int64_t first_user, int64_t stop_user, int64_t first_item,
    int64_t stop_item
):
    """Whether every triplet lies in these ranges."""
    cdef int64_t n
    cdef bint valid = True
    with nogil:
        for n in range(triplets.shape[0]):
            valid &= (triplets[n].user >= first_user) & (triplets[n].user < stop_user)
            valid &= (triplets[n].item >= first_item) & (triplets[n].item < stop_item)
    return valid


def rows_are_sound(
    const int64_t[::1] offsets, const int32_t[::1] columns, const int32_t[::1] steps,
    int64_t width, bint must_rise
):
    """Whether the columns are in range and, if they must, rise; and the steps lie in their rows."""
    cdef int64_t row, n, start, stop
    cdef bint valid = True, has_steps = steps is not None
    with nogil:
        for row in range(offsets.shape[0] - 1):
            start, stop = offsets[row], offsets[row + 1]
            for n in range(start, stop):
                valid &= (columns[n] >= 0) & (columns[n] < width)
            for n in range(start + 1, stop if must_rise else start):
                valid &= columns[n - 1] < columns[n]
            for n in range(start, stop if has_steps else start):
                valid &= (steps[n] >= 0) & (steps[n] < stop - start)
    return valid
