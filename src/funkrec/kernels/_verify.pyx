"""Checks data that was read from a file."""

from libc.stdint cimport int64_t, uint8_t, uint64_t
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
