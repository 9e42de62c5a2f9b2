"""Lays ratings out in blocks, and each block as the interleaved runs that `_sgd.pyx` likes."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint16_t
from libc.string cimport memset

from funkrec.kernels.common cimport LONGEST_RUN, RUNS, Triplet

cdef enum:
    TILE = 1 << 16  # ratings of a block that are arranged together

ctypedef struct Run:  # what is left of one held row's ratings
    int32_t start
    int32_t length
    int32_t below  # the next in its pile, or -1


def cut_into_blocks(
    const int64_t[::1] offsets, const int32_t[::1] items, const float[::1] values,
    int32_t first_user, int32_t stop_user, const uint16_t[::1] stripe_of_item,
    Triplet[::1] triplets, int64_t[::1] starts
):
    """Cut one stripe of users into blocks, and note in `starts` where each begins."""
    cdef int64_t[::1] cursors = np.zeros(starts.shape[0], np.int64)
    cdef int64_t n, stripe, total = offsets[first_user]
    cdef int32_t user
    with nogil:
        for n in range(offsets[first_user], offsets[stop_user]):
            cursors[stripe_of_item[items[n]]] += 1
        for stripe in range(starts.shape[0]):
            starts[stripe] = total
            total, cursors[stripe] = total + cursors[stripe], total
        for user in range(first_user, stop_user):
            for n in range(offsets[user], offsets[user + 1]):
                stripe = stripe_of_item[items[n]]
                triplets[cursors[stripe]] = Triplet(user, items[n], values[n])
                cursors[stripe] += 1


cdef int32_t sort_into_runs(
    const Triplet* ratings, int32_t count, int field, int32_t first_row, int32_t rows,
    int32_t* cursors, Triplet* ordered, Run* runs
) noexcept nogil:
    """A counting sort by held row. Returns how many rows have ratings."""
    cdef int32_t n, row, length, total = 0, found = 0
    memset(cursors, 0, rows * sizeof(int32_t))
    for n in range(count):
        cursors[(<const int32_t*>&ratings[n])[field] - first_row] += 1
    for row in range(rows):
        length, cursors[row] = cursors[row], total
        runs[found].start, runs[found].length = total, length
        total, found = total + length, found + (length > 0)
    for n in range(count):
        row = (<const int32_t*>&ratings[n])[field] - first_row
        ordered[cursors[row]] = ratings[n]
        cursors[row] += 1
    return found


cdef inline int32_t pile_up(Run* runs, int32_t* piles, int32_t number) noexcept nogil:
    cdef int32_t pile = min(runs[number].length, LONGEST_RUN)
    runs[number].below, piles[pile] = piles[pile], number
    return pile


cdef void interleave(
    const Triplet* ordered, Run* runs, int32_t count, Triplet* result
) noexcept nogil:
    """Again and again, the four longest runs take turns until the shortest of them ends."""
    cdef int32_t[LONGEST_RUN + 1] piles  # by length
    cdef int32_t[RUNS] group
    cdef int32_t n, lane, step, place, steps = 0, pile = LONGEST_RUN, longest = 0
    memset(piles, -1, sizeof(piles))
    for n in range(count):
        longest = n if runs[n].length > runs[longest].length else longest
    for n in reversed(range(count)):
        if n != longest:
            pile_up(runs, piles, n)
    pile_up(runs, piles, longest)  # on top, so that little of it is left over at the end
    while count >= RUNS:
        for lane in range(RUNS):
            while piles[pile] < 0:
                pile -= 1
            group[lane], piles[pile] = piles[pile], runs[piles[pile]].below
        steps = pile
        for lane in reversed(range(RUNS)):
            # Each starts at another place, since rows with the same partners would meet on them.
            n, place = group[lane], steps * lane // RUNS
            for step in range(steps):
                result[step * RUNS + lane] = ordered[runs[n].start + place]
                place = place + 1 if place + 1 < steps else 0
            runs[n].start, runs[n].length = runs[n].start + steps, runs[n].length - steps
            if runs[n].length:
                pile = max(pile, pile_up(runs, piles, n))
            else:
                count -= 1
        result += steps * RUNS
    for pile in range(1, LONGEST_RUN + 1):
        while piles[pile] >= 0:
            n, piles[pile] = piles[pile], runs[piles[pile]].below
            for step in range(runs[n].length):
                result[step] = ordered[runs[n].start + step]
            result += runs[n].length


def arrange_runs(Triplet[::1] triplets, const int64_t[:, ::1] blocks, int field):
    """Put blocks in order. Each is its start, its stop, and those of its held rows."""
    edges = np.asarray(blocks)
    cdef int64_t room = min((edges[:, 1] - edges[:, 0]).max(), TILE) + 1
    cdef int32_t[::1] cursors = np.empty((edges[:, 3] - edges[:, 2]).max() + 1, np.int32)
    cdef int32_t[:, ::1] ordered = np.empty((room, 3), np.int32), runs = np.empty_like(ordered)
    cdef int64_t block, start, count
    with nogil:
        for block in range(blocks.shape[0]):
            start = blocks[block, 0]
            while start < blocks[block, 1]:
                count = sort_into_runs(
                    &triplets[start], min(blocks[block, 1] - start, TILE), field, blocks[block, 2],
                    blocks[block, 3] - blocks[block, 2], &cursors[0], <Triplet*>&ordered[0, 0],
                    <Run*>&runs[0, 0]
                )
                interleave(<Triplet*>&ordered[0, 0], <Run*>&runs[0, 0], count, &triplets[start])
                start += TILE
