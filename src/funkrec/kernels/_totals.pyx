"""Counts and sums over all ratings, always added in the same order."""

import numpy as np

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


def peel(
    const int64_t[::1] user_offsets, const int32_t[::1] items, const int64_t[::1] item_offsets,
    const int32_t[::1] users, int64_t least, int64_t[::1] user_counts, int64_t[::1] item_counts
):
    """Take away each user and item whose count is below the least, and lower its partners'."""
    cdef int64_t row, n, waiting = 0, height = user_counts.shape[0]
    # An item waits as its index plus the number of users.
    cdef int64_t[::1] stack = np.empty(height + item_counts.shape[0], np.int64)
    with nogil:
        for row in range(stack.shape[0]):
            if (user_counts[row] if row < height else item_counts[row - height]) < least:
                stack[waiting], waiting = row, waiting + 1
        while waiting:
            waiting -= 1
            row = stack[waiting]
            if row < height:
                for n in range(user_offsets[row], user_offsets[row + 1]):
                    item_counts[items[n]] -= 1
                    if item_counts[items[n]] == least - 1:
                        stack[waiting], waiting = height + items[n], waiting + 1
            else:
                for n in range(item_offsets[row - height], item_offsets[row - height + 1]):
                    user_counts[users[n]] -= 1
                    if user_counts[users[n]] == least - 1:
                        stack[waiting], waiting = users[n], waiting + 1
