"""Recognises ids that are integers."""

from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint64_t


def parse_integers(
    const uint8_t[::1] text, const int32_t[::1] offsets, int64_t[::1] numbers, uint8_t[::1] exact
):
    """Parse each string, noting in `exact` whether its number prints back as it was written."""
    cdef int64_t n, start, stop, at
    cdef uint64_t size
    cdef uint8_t digit
    cdef bint negative, valid
    with nogil:
        for n in range(numbers.shape[0]):
            start, stop, size = offsets[n], offsets[n + 1], 0
            negative = start < stop and text[start] == c"-"
            start += negative
            valid = 0 < stop - start < 20 and (text[start] != c"0" or stop - offsets[n] == 1)
            if valid:
                for at in range(start, stop):
                    digit = text[at] - c"0"
                    valid &= digit < 10
                    size = size * 10 + digit
            exact[n] = valid and size <= <uint64_t>INT64_MAX + negative
            numbers[n] = <int64_t>(0 - size if negative else size)
