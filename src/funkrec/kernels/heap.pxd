# The best few of a stream of scores: a binary heap with the worst at its root.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy, memset

from funkrec.kernels.common cimport bits_of

ctypedef struct Best:
    float* scores
    int32_t* indices
    Py_ssize_t size


cdef inline Best start_best(float* scores, int32_t* indices, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t n
    for n in range(size):
        scores[n], indices[n] = -INFINITY, -1
    return Best(scores, indices, size)


cdef inline bint is_worse(Best best, Py_ssize_t n, float score, int32_t index) noexcept nogil:
    return (best.scores[n] < score) | ((best.scores[n] == score) & (best.indices[n] > index))


cdef inline void replace_worst(Best best, float score, int32_t index) noexcept nogil:
    cdef Py_ssize_t place = 0, child = 1
    while child < best.size:
        if child + 1 < best.size:
            child += is_worse(best, child + 1, best.scores[child], best.indices[child])
        if not is_worse(best, child, score, index):
            break
        best.scores[place], best.indices[place] = best.scores[child], best.indices[child]
        place, child = child, 2 * child + 1
    best.scores[place], best.indices[place] = score, index


cdef inline void offer(Best best, float score, int32_t index) noexcept nogil:
    if score >= best.scores[0] and is_worse(best, 0, score, index):
        replace_worst(best, score, index)


cdef inline void sort_best(Best best) noexcept nogil:
    cdef float score
    cdef int32_t index
    while best.size > 1:
        best.size -= 1
        score, index = best.scores[best.size], best.indices[best.size]
        best.scores[best.size], best.indices[best.size] = best.scores[0], best.indices[0]
        replace_worst(best, score, index)


cdef enum:
    BINS = 2048


cdef inline uint32_t bin_of(float score) noexcept nogil:
    """A positive float's bits rise with it."""
    return bits_of(score) >> 20


cdef inline void keep_best(
    Best best, float* scores, int32_t* indices, Py_ssize_t count
) noexcept nogil:
    """Fill a fresh heap's places with the best of many positive scores, in no particular order.

    A histogram settles most of them, which for hundreds of places is much quicker than the heap.
    The scores and the indices are written over.
    """
    cdef int32_t[BINS] sizes
    cdef Py_ssize_t n, above = 0
    cdef uint32_t edge = 0
    if count <= best.size:
        memcpy(best.scores, scores, count * sizeof(float))
        memcpy(best.indices, indices, count * sizeof(int32_t))
        return
    for n in range(count):
        edge = max(edge, bin_of(scores[n]))
    memset(sizes, 0, sizeof(sizes))
    for n in range(count):
        sizes[bin_of(scores[n])] += 1
    while above + sizes[edge] < best.size:
        above, edge = above + sizes[edge], edge - 1
    cdef Best rest = Best(best.scores + above, best.indices + above, best.size - above)
    cdef Py_ssize_t kept = 0
    for n in range(count):  # without a branch, which would often miss
        scores[kept], indices[kept] = scores[n], indices[n]
        kept += bin_of(scores[kept]) >= edge
    above = 0
    for n in range(kept):
        if bin_of(scores[n]) > edge:
            best.scores[above], best.indices[above] = scores[n], indices[n]
            above += 1
        else:
            offer(rest, scores[n], indices[n])
