"""The exact best items for some queries, without scoring those that cannot be among them.

A score is at most both offsets plus the product of both norms. With the promising items first, that
bound soon falls below a query's n-th best score so far.
"""

import numpy as np

from libc.float cimport FLT_EPSILON
from libc.math cimport fabsf, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t

from funkrec.kernels.common cimport find
from funkrec.kernels.heap cimport Best, offer, sort_best, start_best
from funkrec.kernels.panel cimport PANEL, TILE_QUERIES, score_panel
from funkrec.kernels.vector cimport LANES, vabove, vfma, vload, vsplat

cdef enum:
    BATCH = 96  # queries that share a panel while it is in the first cache
    MOST_HIDDEN = 2

ctypedef struct Probe:
    const float* vector
    float offset
    float norm
    Best best
    const int32_t* hidden[MOST_HIDDEN]  # sorted items that it may not list
    int64_t hidden_sizes[MOST_HIDDEN]

ctypedef struct Hidden:  # sparse rows, and each query's row among them
    const int64_t* offsets
    const int32_t* columns
    const int32_t* rows


cdef inline bint any_above(
    const float* offsets, const float* norms, const Probe* probe, float bar
) noexcept nogil:
    cdef Py_ssize_t v
    cdef bint is_any = False
    for v in range(PANEL // LANES):
        is_any |= vabove(
            vfma(vsplat(probe.norm), vload(norms + v * LANES), vload(offsets + v * LANES)),
            vsplat(bar),
        )
    return is_any


cdef inline bint is_listable(
    const Probe* probe, int32_t item, const uint8_t* is_allowed
) noexcept nogil:
    cdef Py_ssize_t n
    for n in range(MOST_HIDDEN):
        if find(probe.hidden[n], probe.hidden_sizes[n], item) >= 0:
            return False
    return not is_allowed or is_allowed[item]


cdef class Searcher:
    """Items in panels, and for each panel the highest offset and norm from there on.

    The last panel is padded with offsets of minus infinity.
    """

    cdef const float[:, :, ::1] panels
    cdef const float[:, ::1] offsets, norms, ceilings
    cdef const int32_t[:, ::1] items
    cdef float rounding, largest_offset

    def __init__(self, panels, offsets, norms, items, largest_offset):
        self.panels, self.offsets, self.norms, self.items = panels, offsets, norms, items
        highest = np.column_stack([offsets.max(axis=1), norms.max(axis=1)])
        self.ceilings = np.maximum.accumulate(highest[::-1])[::-1].copy()
        self.rounding, self.largest_offset = (panels.shape[1] + 8) * FLT_EPSILON, largest_offset

    cdef inline float bar_of(self, const Probe* probe) noexcept nogil:
        """What the item's part of a bound must pass, less all that rounding could add."""
        cdef float worst = probe.best.scores[0]
        cdef float sizes = fabsf(worst) + fabsf(probe.offset) + self.largest_offset
        return worst - probe.offset - self.rounding * sizes - <float>1e-30

    cdef inline void try_panel(
        self, Py_ssize_t panel, Probe** probes, int count, int tile, const uint8_t* is_allowed
    ) noexcept nogil:
        cdef const float* vectors[TILE_QUERIES]
        cdef float[TILE_QUERIES] offsets
        cdef float[TILE_QUERIES][PANEL] scores
        cdef Py_ssize_t q, v, place
        cdef Probe* probe
        cdef int32_t item
        cdef float bar
        for q in range(tile):
            probe = probes[min(q, count - 1)]
            vectors[q], offsets[q] = probe.vector, probe.offset
        score_panel(
            vectors, tile, offsets, &self.panels[panel, 0, 0], self.panels.shape[1],
            &self.offsets[panel, 0], 0, &scores[0][0], PANEL
        )
        for q in range(count):
            probe, bar = probes[q], self.bar_of(probes[q]) + probes[q].offset
            for v in range(PANEL // LANES):
                if not vabove(vload(&scores[q][v * LANES]), vsplat(bar)):
                    continue
                for place in range(v * LANES, (v + 1) * LANES):
                    item = self.items[panel, place]
                    if scores[q][place] >= probe.best.scores[0]:
                        if item >= 0 and is_listable(probe, item, is_allowed):
                            offer(probe.best, scores[q][place], item)

    cdef void search(self, Probe* probes, int count, const uint8_t* is_allowed) noexcept nogil:
        cdef Probe* alive[BATCH]
        cdef Probe* wanted[BATCH]
        cdef Py_ssize_t panel = 0
        cdef int n, left, size
        cdef float bar
        for n in range(count):
            alive[n] = probes + n
        while count and panel < self.panels.shape[0]:
            left = size = 0
            for n in range(count):
                bar = self.bar_of(alive[n])
                alive[left] = wanted[size] = alive[n]
                if any_above(&self.offsets[panel, 0], &self.norms[panel, 0], wanted[size], bar):
                    size += 1
                left += self.ceilings[panel, 0] + alive[left].norm * self.ceilings[panel, 1] > bar
            n = 0
            while size - n > 2:
                self.try_panel(
                    panel, wanted + n, min(size - n, TILE_QUERIES), TILE_QUERIES, is_allowed
                )
                n += TILE_QUERIES
            while n < size:
                self.try_panel(panel, wanted + n, 1, 1, is_allowed)
                n += 1
            count, panel = left, panel + 1

    def best(self, probes, Py_ssize_t n, hidden, const uint8_t[::1] is_allowed):
        """The n best items for each probe, padded with -1, and their scores.

        `hidden` has up to two matrices, each with every probe's row in it.
        """
        cdef const float[:, ::1] vectors = probes.vectors
        cdef const float[::1] offsets = probes.offsets
        shape = vectors.shape[0], n
        result = np.empty(shape, np.int32), np.empty(shape, np.float32)
        cdef int32_t[:, ::1] best = result[0]
        cdef float[:, ::1] scores = result[1]
        cdef const int64_t[::1] starts
        cdef const int32_t[::1] columns, rows
        cdef Hidden[MOST_HIDDEN] sets
        cdef Py_ssize_t batch, q, k, row, count, kinds = len(hidden)
        for k in range(kinds):
            starts, columns, rows = hidden[k][0].offsets, hidden[k][0].columns, hidden[k][1]
            sets[k] = Hidden(&starts[0], &columns[0], &rows[0])
        cdef const uint8_t* mask = NULL
        if is_allowed is not None:
            mask = &is_allowed[0]
        cdef Probe[BATCH] some
        cdef Probe* probe
        with nogil:
            for batch in range((vectors.shape[0] + BATCH - 1) // BATCH):
                count = min(vectors.shape[0] - batch * BATCH, BATCH)
                for q in range(batch * BATCH, batch * BATCH + count):
                    probe = &some[q % BATCH]
                    probe.vector, probe.offset = &vectors[q, 0], offsets[q]
                    probe.best = start_best(&scores[q, 0], &best[q, 0], n)
                    probe.norm = norm_of(probe.vector, vectors.shape[1]) * (1 + 2 * self.rounding)
                    for k in range(MOST_HIDDEN):
                        probe.hidden_sizes[k] = 0
                    for k in range(kinds):
                        row = sets[k].rows[q]
                        probe.hidden[k] = sets[k].columns + sets[k].offsets[row]
                        probe.hidden_sizes[k] = sets[k].offsets[row + 1] - sets[k].offsets[row]
                self.search(some, count, mask)
                for q in range(count):
                    sort_best(some[q].best)
        return result


cdef inline float norm_of(const float* vector, Py_ssize_t size) noexcept nogil:
    cdef double squares = 0
    cdef Py_ssize_t k
    for k in range(size):
        squares += <double>vector[k] * vector[k]
    return sqrt(squares)
