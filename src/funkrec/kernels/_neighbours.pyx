"""Similarity between sparse rows over the columns that both have, and neighbour averages."""

import numpy as np

cimport cython
from libc.math cimport NAN, fabs, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from funkrec.kernels.heap cimport Best, offer, sort_best, start_best
from funkrec.kernels.ranks cimport TABLE_SIDE, Pair, correlate_pairs, correlate_table, correlation
from funkrec.kernels.vector cimport LINE, prefetch


cdef extern from "doubles.h" nogil:
    void add_polynomials(double* sums, const double* terms, double y)


MEASURES = ("pearson", "spearman", "kendall", "euclidean", "manhattan", "cosine")
MOST_TABLE_LEVELS = TABLE_SIDE

cdef enum Measure:
    PEARSON, SPEARMAN, KENDALL, EUCLIDEAN, MANHATTAN, COSINE

cdef enum:
    MOMENTS = 4  # sums per row: count, xy, xx, yy. Pearson has a second four, with x and y.
    SPARE = 8  # places for the sums of rows that are not wanted; several, so that none waits


cdef inline double centred(double squares, double total, double count) noexcept nogil:
    # What rounding leaves of a constant must not pass for variation.
    cdef double rest = count * squares - total * total
    return rest if rest > 1e-11 * count * squares else 0


cdef inline double from_moments(const double* sums, Measure measure) noexcept nogil:
    if measure == COSINE:
        return correlation(sums[1], sums[2], sums[3])
    if measure == PEARSON:
        return correlation(
            sums[0] * sums[1] - sums[MOMENTS] * sums[MOMENTS + 1],
            centred(sums[2], sums[MOMENTS], sums[0]),
            centred(sums[3], sums[MOMENTS + 1], sums[0]),
        )
    return 1 / (1 + (sqrt(sums[1]) if measure == EUCLIDEAN else sums[1]))


@cython.final
cdef class Comparer:
    """One thread's workspace for comparing a query with every row.

    The rows come transposed: column c lists `rows[offsets[c]:offsets[c + 1]]` and their values.
    For Spearman and Kendall the values are levels, of which row r has `levels[r]`; they are
    common to all rows if `table_levels` is set. A query's entries then come in rising order.
    """

    cdef const int64_t[::1] offsets
    cdef const int32_t[::1] rows, levels
    cdef const double[::1] values
    cdef Measure measure
    cdef int table_levels, min_overlap, stride
    cdef double shrinkage
    cdef int64_t height, touched_count
    cdef double[::1] sums, xs, ys, similarities
    cdef int32_t[::1] tables, overlaps, touched
    cdef int64_t[::1] ends
    cdef Pair[::1] pairs

    def __init__(
        self, offsets, rows, values, int64_t height, levels, int table_levels, measure,
        int min_overlap, double shrinkage
    ):
        self.offsets, self.rows, self.values, self.levels = offsets, rows, values, levels
        self.measure, self.table_levels = MEASURES.index(measure), table_levels
        self.height, self.min_overlap, self.shrinkage = height, min_overlap, shrinkage
        self.stride = 2 * MOMENTS if self.measure == PEARSON else MOMENTS
        # The pages of what a measure does not use are never touched, and cost nothing.
        sums = np.zeros((height + SPARE) * self.stride + LINE)
        self.sums = sums[-sums.ctypes.data // 8 % LINE:]
        self.tables = np.zeros(height * table_levels**2 + 1, np.int32)
        self.similarities, self.ends = np.zeros(height), np.zeros(height, np.int64)
        self.overlaps, self.touched = np.zeros((2, height + 1), np.int32)
        self.xs, self.ys = np.empty((2, len(offsets)))
        if len(levels) and not table_levels:
            self.pairs = np.empty(len(rows) + 1, [("x", np.int32), ("y", np.int32)])

    cdef void compare(self, const int32_t* columns, const double* xs, int64_t size) noexcept nogil:
        """Fill `similarities` for the `touched` rows: NaN where it is undefined, else shrunk."""
        self.forget()
        self.find_touched(columns, size)
        if self.table_levels:
            self.by_table(columns, xs, size)
        elif self.measure == SPEARMAN or self.measure == KENDALL:
            self.by_pairs(columns, xs, size)
        else:
            by_measure(self, columns, xs, size, False)

    cdef void forget(self) noexcept nogil:
        cdef int64_t n
        for n in range(self.touched_count):
            self.similarities[self.touched[n]] = 0
        self.touched_count = 0

    cdef void want(self, const int32_t* rows, int64_t size) noexcept nogil:
        """Add rows to `touched`, and note in `overlaps` the place that each has for its sums."""
        cdef int64_t n, count = self.touched_count
        cdef int32_t place
        for n in range(size):
            place, self.touched[count] = self.overlaps[rows[n]], rows[n]
            self.overlaps[rows[n]] = place if place else SPARE + count
            count += place == 0
        self.touched_count = count

    cdef void find_touched(self, const int32_t* columns, int64_t size) noexcept nogil:
        """List the rows that share a column with the query, or all rows if that is less work."""
        cdef int64_t n, at, work = 0, count = 0
        for n in range(size):
            work += self.offsets[columns[n] + 1] - self.offsets[columns[n]]
        if work > 2 * self.height:
            for count in range(self.height):
                self.touched[count] = count
            self.touched_count = self.height
            return
        for n in range(size):
            for at in range(self.offsets[columns[n]], self.offsets[columns[n] + 1]):
                self.touched[count] = self.rows[at]
                count += self.overlaps[self.rows[at]] == 0
                self.overlaps[self.rows[at]] = 1
        for n in range(count):
            self.overlaps[self.touched[n]] = 0
        self.touched_count = count

    cdef inline void record(self, int32_t row, double similarity, double overlap) noexcept nogil:
        if overlap < self.min_overlap:
            similarity = NAN
        self.similarities[row] = similarity * (overlap / (overlap + self.shrinkage))

    cdef void by_table(self, const int32_t* columns, const double* xs, int64_t size) noexcept nogil:
        cdef int64_t n, at, cells = self.table_levels * self.table_levels
        cdef const int32_t* rows = &self.rows[0]
        cdef const double* ys = &self.values[0]
        cdef int32_t* table
        cdef int32_t overlap = 0
        cdef double similarity
        for n in range(size):
            table = &self.tables[<int>xs[n] * self.table_levels]
            for at in range(self.offsets[columns[n]], self.offsets[columns[n] + 1]):
                table[rows[at] * cells + <int>ys[at]] += 1
        for n in range(self.touched_count):
            table = &self.tables[self.touched[n] * cells]
            if self.table_levels == 5:  # whole stars are common enough to unroll for
                similarity = correlate_table(table, 5, &overlap, self.measure == KENDALL)
            else:
                similarity = correlate_table(
                    table, self.table_levels, &overlap, self.measure == KENDALL
                )
            self.record(self.touched[n], similarity, overlap)
            memset(table, 0, cells * sizeof(int32_t))

    cdef void by_pairs(self, const int32_t* columns, const double* xs, int64_t size) noexcept nogil:
        cdef int64_t n, at, total = 0
        cdef int32_t row, overlap
        cdef double similarity
        for n in range(size):
            for at in range(self.offsets[columns[n]], self.offsets[columns[n] + 1]):
                self.overlaps[self.rows[at]] += 1
        for n in range(self.touched_count):
            self.ends[self.touched[n]] = total
            total += self.overlaps[self.touched[n]]
        for n in range(size):
            for at in range(self.offsets[columns[n]], self.offsets[columns[n] + 1]):
                self.pairs[self.ends[self.rows[at]]] = Pair(<int>xs[n], <int>self.values[at])
                self.ends[self.rows[at]] += 1
        for n in range(self.touched_count):
            row = self.touched[n]
            overlap, self.overlaps[row], similarity = self.overlaps[row], 0, NAN
            if overlap >= self.min_overlap:
                similarity = correlate_pairs(
                    &self.pairs[self.ends[row] - overlap], overlap, self.levels[row],
                    &self.xs[0], &self.ys[0], self.measure == KENDALL
                )
            self.record(row, similarity, overlap)

    def similarity(self, const int32_t[::1] columns, const double[::1] xs):
        """A query's similarity with row 0, which shares a column with it."""
        self.compare(&columns[0], &xs[0], columns.shape[0])
        return self.similarities[0]

    def nearest(
        self, const int64_t[::1] offsets, const int32_t[::1] columns, const double[::1] xs,
        const int32_t[::1] queries, bint skip_self, int32_t[:, ::1] best, float[:, ::1] scores
    ):
        """The rows most like each query, best first. Places left empty hold -1."""
        cdef int64_t line, n, start
        cdef Best heap
        with nogil:
            for line in range(queries.shape[0]):
                start = offsets[queries[line]]
                self.compare(&columns[start], &xs[start], offsets[queries[line] + 1] - start)
                if skip_self:
                    self.similarities[queries[line]] = NAN
                heap = start_best(&scores[line, 0], &best[line, 0], best.shape[1])
                for n in range(self.touched_count):
                    offer(heap, self.similarities[self.touched[n]], self.touched[n])
                sort_best(heap)
                if skip_self:
                    self.similarities[queries[line]] = 0

    def average(
        self, const int64_t[::1] offsets, const int32_t[::1] columns, const double[::1] xs,
        const int32_t[::1] queries, bint skip_self, const int32_t[::1] targets,
        const int64_t[::1] target_offsets, const int32_t[::1] raters, const float[::1] residuals,
        int neighbours, float damping, float[::1] averages
    ):
        """For each query and target: the weighted mean residual of the target's nearest rows.

        Equal queries should come together. A target lists its rows in `raters`.
        """
        cdef float[::1] weights = np.empty(neighbours, np.float32)
        cdef int32_t[::1] places = np.empty(neighbours, np.int32)
        cdef int64_t line, n, start, size, first, count
        cdef float similarity, total, weight
        cdef Best heap
        with nogil:
            for line in range(queries.shape[0]):
                if line == 0 or queries[line] != queries[line - 1]:
                    start = offsets[queries[line]]
                    size = offsets[queries[line] + 1] - start
                    if self.measure == SPEARMAN or self.measure == KENDALL:
                        self.compare(&columns[start], &xs[start], size)
                    else:  # with the targets' rows alone, however many others there are
                        self.forget()
                        n = line
                        while n < queries.shape[0] and queries[n] == queries[line]:
                            first = target_offsets[targets[n]]
                            self.want(&raters[first], target_offsets[targets[n] + 1] - first)
                            n += 1
                        by_measure(self, &columns[start], &xs[start], size, True)
                    if skip_self:
                        self.similarities[queries[line]] = 0
                first = target_offsets[targets[line]]
                count = target_offsets[targets[line] + 1] - first
                heap = start_best(&weights[0], &places[0], max(min(neighbours, count), 1))
                for n in range(heap.size):
                    weights[n] = 0  # the bar that a neighbour must pass
                for n in range(count):
                    similarity = self.similarities[raters[first + n]]
                    offer(heap, similarity, n)
                total = weight = 0
                for n in range(heap.size):
                    if places[n] >= 0:
                        total += weights[n] * residuals[first + places[n]]
                        weight += weights[n]
                averages[line] = total / (weight + damping) if weight > 0 else 0


cdef inline void by_measure(
    Comparer self, const int32_t* columns, const double* xs, int64_t size, bint only_wanted
) noexcept nogil:
    if self.measure == COSINE:
        by_moments(self, columns, xs, size, COSINE, only_wanted)
    elif self.measure == PEARSON:
        by_moments(self, columns, xs, size, PEARSON, only_wanted)
    else:
        by_moments(self, columns, xs, size, self.measure, only_wanted)


cdef inline void by_moments(
    Comparer self, const int32_t* columns, const double* xs, int64_t size, Measure measure,
    bint only_wanted
) noexcept nogil:
    cdef int32_t* places = &self.overlaps[0]
    cdef int64_t n, at, place, stride = 2 * MOMENTS if measure == PEARSON else MOMENTS
    cdef const int32_t* rows = &self.rows[0]
    cdef const double* ys = &self.values[0]
    cdef double* sums = &self.sums[0]
    cdef double[2][3][MOMENTS] terms  # for each four sums, what 1, y and y squared add to them
    cdef double x, y
    cdef double* own
    cdef int64_t start, stop, ahead
    memset(terms, 0, sizeof(terms))
    terms[0][0][0] = terms[0][2][3] = terms[1][1][1] = 1
    for n in range(size):
        # Each sum's term is a polynomial in y, so that all are added in one vector step.
        x = terms[0][1][1] = terms[1][0][0] = xs[n]
        terms[0][0][2] = x * x
        start, stop = self.offsets[columns[n]], self.offsets[columns[n] + 1]
        ahead = self.offsets[columns[min(n + 1, size - 1)]] - start
        for at in range(start, stop):
            prefetch(ys + at + ahead)
            prefetch(rows + at + ahead)
            place = max(places[rows[at]], at & (SPARE - 1)) if only_wanted else rows[at]
            own, y = sums + place * stride, ys[at]
            if measure == COSINE or measure == PEARSON:
                add_polynomials(own, &terms[0][0][0], y)
                if measure == PEARSON:
                    add_polynomials(own + MOMENTS, &terms[1][0][0], y)
            else:
                own[0] += 1
                own[1] += fabs(x - y) if measure == MANHATTAN else (x - y) * (x - y)
    for n in range(self.touched_count):
        own = sums + (SPARE + n if only_wanted else self.touched[n]) * stride
        self.record(self.touched[n], from_moments(own, measure), own[0])
        memset(own, 0, stride * sizeof(double))
        if only_wanted:
            places[self.touched[n]] = 0
    memset(sums, 0, SPARE * stride * sizeof(double))
