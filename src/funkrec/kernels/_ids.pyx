"""Ids: recognising integers in text, and finding indices."""

from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

from funkrec.kernels.common cimport find, random_bits


cdef inline bint read_digits(const uint8_t* eight, int count, uint64_t* number) noexcept nogil:
    """The last few of eight bytes as a number, without a loop whose length would be misguessed."""
    cdef uint64_t digits
    memcpy(&digits, eight, 8)
    digits = (digits ^ 0x3030303030303030ULL) >> (64 - 8 * count) << (64 - 8 * count)
    cdef bint are_digits = not (digits | (digits + 0x0606060606060606ULL)) & 0xF0F0F0F0F0F0F0F0ULL
    digits = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FFULL
    digits = (digits * 100 + (digits >> 16)) & 0x0000FFFF0000FFFFULL
    number[0] = (digits * 10000 + (digits >> 32)) & 0xFFFFFFFFULL
    return are_digits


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
            if valid and stop - start <= 8 <= stop:
                valid = read_digits(&text[stop - 8], stop - start, &size)
            elif valid:
                for at in range(start, stop):
                    digit = text[at] - c"0"
                    valid &= digit < 10
                    size = size * 10 + digit
            exact[n] = valid and size <= <uint64_t>INT64_MAX + negative
            numbers[n] = <int64_t>(0 - size if negative else size)


def mark(const int64_t[::1] ids, int64_t low, uint8_t[::1] present):
    """Set `present[id - low]` for each id."""
    cdef int64_t n
    with nogil:
        for n in range(ids.shape[0]):
            # Writing only what is new keeps threads from fighting over the table's cache lines.
            if not present[ids[n] - low]:
                present[ids[n] - low] = True


def look_up(const int64_t[::1] ids, int64_t low, const int32_t[::1] table, int32_t[::1] found):
    """`table[id - low]` for each id, or -1 outside the table."""
    cdef int64_t n
    cdef uint64_t place
    with nogil:
        for n in range(ids.shape[0]):
            place = <uint64_t>ids[n] - <uint64_t>low
            found[n] = table[place] if place < <uint64_t>table.shape[0] else -1


def bisect(const int64_t[::1] ids, const int64_t[::1] known, int32_t[::1] found):
    """The place of each id among the sorted known ones, or -1."""
    cdef int64_t n
    for n in range(ids.shape[0]):
        found[n] = find(&known[0], known.shape[0], ids[n])


def bisect_texts(
    const uint8_t[::1] text, const int64_t[::1] offsets, const uint8_t[::1] known_text,
    const int64_t[::1] known_offsets, int32_t[::1] found
):
    """The same for strings as bytes and offsets. The known offsets may come from a file."""
    cdef int64_t n, low, high, middle, start, stop, size, order
    for n in range(found.shape[0]):
        low, high, size, found[n] = 0, known_offsets.shape[0] - 1, offsets[n + 1] - offsets[n], -1
        while low < high and found[n] < 0:
            middle = (low + high) // 2
            start, stop = known_offsets[middle], known_offsets[middle + 1]
            if not 0 <= start <= stop <= known_text.shape[0]:
                raise ValueError("the known ids are damaged")
            order = memcmp(&known_text[start], &text[offsets[n]], min(size, stop - start))
            order = order or stop - start - size
            if order < 0:
                low = middle + 1
            elif order > 0:
                high = middle
            else:
                found[n] = middle


cdef inline uint64_t hash_of(const uint8_t* text, int64_t size, uint64_t key) noexcept nogil:
    cdef uint64_t bits = key + size, word = 0
    cdef int64_t n
    if size < 8:
        for n in range(size):
            word = word << 8 | text[n]
        return random_bits(bits, word)
    for n in range((size + 7) // 8):
        memcpy(&word, text + min(8 * n, size - 8), 8)
        bits = random_bits(bits, word)
    return bits


def probe(
    const uint8_t[::1] text, const int64_t[::1] offsets, const uint8_t[::1] known_text,
    const int64_t[::1] known_offsets, int32_t[::1] slots, uint64_t key, int32_t[::1] found
):
    """Find ids, as bytes and offsets, in a hash table of the known ones' places, or -1.

    Without `found`, enter the known ones. The slots are a power of two, and more than those.
    """
    cdef int64_t n, size, start, place, mask = slots.shape[0] - 1
    cdef const uint8_t* one
    with nogil:
        for n in range(offsets.shape[0] - 1):
            one, size = &text[offsets[n]], offsets[n + 1] - offsets[n]
            place = hash_of(one, size, key) & mask
            while slots[place] >= 0:
                start = known_offsets[slots[place]]
                if known_offsets[slots[place] + 1] - start == size:
                    if not memcmp(&known_text[start], one, size):
                        break
                place = (place + 1) & mask
            if found is None:
                slots[place] = n
            else:
                found[n] = slots[place]


def hash_texts(const uint8_t[::1] text, const int64_t[::1] offsets, int64_t[::1] numbers):
    """Stores and models hold these numbers, so they must never change."""
    cdef int64_t n
    with nogil:
        for n in range(numbers.shape[0]):
            numbers[n] = <int64_t>hash_of(&text[offsets[n]], offsets[n + 1] - offsets[n], 0)
