# Spearman's rho and Kendall's tau-b. Values come as levels: places among the distinct values.

from libc.math cimport NAN, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

cdef enum:
    TABLE_SIDE = 12  # up to this many levels, two rows are compared through a table of counts

ctypedef struct Pair:
    int32_t x
    int32_t y


cdef inline double correlation(double products, double x_squares, double y_squares) noexcept nogil:
    if x_squares <= 0 or y_squares <= 0:
        return NAN
    return max(-1.0, min(1.0, products / sqrt(x_squares * y_squares)))


cdef inline double spread(double* counts, int levels, double total, bint kendall) noexcept nogil:
    """A side's part of the denominator. Its counts become twice its centred mean ranks."""
    cdef double count, lower = 0, untied = 0, squares = 0
    cdef int level
    for level in range(levels):
        count = counts[level]
        counts[level] = 2 * lower + count - total
        squares += count * counts[level] * counts[level]
        untied += count * lower
        lower += count
    return untied if kendall else squares


cdef inline double correlate_table(
    const int32_t* table, int levels, int32_t* overlap, bint kendall
) noexcept nogil:
    """From the counts of each x level (a line) and y level."""
    cdef double[TABLE_SIDE] xs, ys
    cdef int64_t[TABLE_SIDE] earlier
    cdef int64_t line, lower, signs = 0, total = 0
    cdef double weighted, products = 0
    cdef int x, y
    for y in range(levels):
        earlier[y] = 0
    for x in range(levels):
        line = lower = 0
        for y in range(levels):
            if kendall:
                signs += table[x * levels + y] * (2 * lower + earlier[y] - total)
                lower += earlier[y]
            earlier[y] += table[x * levels + y]
            line += table[x * levels + y]
        xs[x] = line
        total += line
    overlap[0] = total
    for y in range(levels):
        ys[y] = earlier[y]
    cdef double x_part = spread(xs, levels, total, kendall)
    cdef double y_part = spread(ys, levels, total, kendall)
    if not kendall:
        for x in range(levels):
            weighted = 0
            for y in range(levels):
                weighted += table[x * levels + y] * ys[y]
            products += weighted * xs[x]
    return correlation(signs if kendall else products, x_part, y_part)


cdef inline int64_t count_below(const double* tree, int level) noexcept nogil:
    cdef double count = 0
    while level > 0:
        count += tree[level - 1]
        level &= level - 1
    return <int64_t>count


cdef inline double correlate_pairs(
    const Pair* pairs, int64_t size, int y_levels, double* xs, double* ys, bint kendall
) noexcept nogil:
    """From a list in rising order of x. `xs` and `ys` have room for each side's levels."""
    cdef int x_levels = pairs[size - 1].x + 1, level
    cdef int64_t n, added = 0
    cdef double products = 0
    memset(xs, 0, x_levels * sizeof(double))
    memset(ys, 0, y_levels * sizeof(double))
    for n in range(size):
        xs[pairs[n].x] += 1
        ys[pairs[n].y] += 1
    cdef double x_part = spread(xs, x_levels, size, kendall)
    cdef double y_part = spread(ys, y_levels, size, kendall)
    if not kendall:
        for n in range(size):
            products += xs[pairs[n].x] * ys[pairs[n].y]
        return correlation(products, x_part, y_part)

    memset(ys, 0, y_levels * sizeof(double))  # now a Fenwick tree of the y's with a lower x
    for n in range(size):
        while pairs[added].x < pairs[n].x:
            level = pairs[added].y
            while level < y_levels:
                ys[level] += 1
                level |= level + 1
            added += 1
        products += count_below(ys, pairs[n].y) + count_below(ys, pairs[n].y + 1) - added
    return correlation(products, x_part, y_part)
