"""Counts and sums over all ratings, always added in the same order."""

from libc.stdint cimport int32_t, int64_t


def count(const int32_t[::1] keys, int shift, int64_t[::1] counts):
    """Add one to `counts[key >> shift]` for each key."""
    cdef int64_t n
    with nogil:
        for n in range(keys.shape[0]):
            counts[keys[n] >> shift] += 1


def add_up(
    const int32_t[::1] keys, const float[::1] values, double shift, int64_t[::1] counts,
    double[::1] sums
):
    """Count and sum `values - shift` by key. Returns the sum of their squares."""
    cdef int64_t n
    cdef double value, squares = 0
    with nogil:
        for n in range(keys.shape[0]):
            value = values[n] - shift
            counts[keys[n]] += 1
            sums[keys[n]] += value
            squares += value * value
    return squares


def sweep_biases(
    const int64_t[::1] offsets, const int32_t[::1] items, const float[::1] values, float mean,
    float damping, const float[::1] item_biases, float[::1] user_biases, double[::1] item_sums
):
    """Set the users' biases, given the items', and sum by item what those leave unexplained."""
    cdef int64_t user, n
    cdef double total
    cdef float expected
    with nogil:
        for user in range(user_biases.shape[0]):
            total = 0
            for n in range(offsets[user], offsets[user + 1]):
                total += values[n] - mean - item_biases[items[n]]
            user_biases[user] = total / (offsets[user + 1] - offsets[user] + damping)
            expected = mean + user_biases[user]
            for n in range(offsets[user], offsets[user + 1]):
                item_sums[items[n]] += values[n] - expected
