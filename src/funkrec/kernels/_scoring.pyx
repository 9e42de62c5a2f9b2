"""Scores from factors, and the best few of many scores."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from funkrec.kernels.common cimport find
from funkrec.kernels.heap cimport Best, offer, sort_best, start_best
from funkrec.kernels.panel cimport PANEL, TILE_QUERIES, score_panel
from funkrec.kernels.vector cimport LANES, dot, prefetch_row, vany_above, vload, vsplat

cdef enum:
    PAIRS_AHEAD = 16
    PEAKS = 256

PANEL_ITEMS = PANEL


def predict_pairs(
    const float[:, :] user_factors, const float[:, :] item_factors, const float[:] user_biases,
    const float[:] item_biases, float mean, const int32_t[::1] users, const int32_t[::1] items,
    float[::1] predictions
):
    """Mean, biases and dot product for each pair. A negative index adds nothing."""
    cdef Py_ssize_t k, rank = user_factors.shape[1], whole = rank - rank % LANES
    cdef int64_t n, size = users.shape[0]
    cdef int32_t user, item
    cdef float total
    with nogil:
        for n in range(size):
            if n + PAIRS_AHEAD < size:
                prefetch_row(&user_factors[max(users[n + PAIRS_AHEAD], 0), 0], rank)
                prefetch_row(&item_factors[max(items[n + PAIRS_AHEAD], 0), 0], rank)
            user, item, total = users[n], items[n], 0
            if user >= 0 and item >= 0:
                if whole:
                    total = dot(&user_factors[user, 0], &item_factors[item, 0], whole)
                for k in range(whole, rank):
                    total += user_factors[user, k] * item_factors[item, k]
            if user >= 0:
                total += user_biases[user]
            if item >= 0:
                total += item_biases[item]
            predictions[n] = mean + total


def fill_panels(const float[:, :] factors, float[:, :, ::1] panels):
    """Rearrange rows of factors, each in one piece, as panels."""
    cdef Py_ssize_t item, k
    cdef const float* row
    cdef float* column
    with nogil:
        for item in range(factors.shape[0]):
            row, column = &factors[item, 0], &panels[item // PANEL, 0, item % PANEL]
            for k in range(factors.shape[1]):
                column[k * PANEL] = row[k]


def score_items(
    const float[:, :] queries, const float[::1] query_offsets, const float[:, :, ::1] panels,
    const float[::1] item_offsets, float[:, ::1] scores
):
    """Both offsets plus the dot product, for every query and item. Each query lies in one piece.

    Without item offsets, it adds to the scores. Items beyond the panels have factors of 0.
    Unlike BLAS, this gives a query the same bits alone as in a batch, and starts no threads.
    """
    cdef Py_ssize_t panel, tile, q, rank, count = queries.shape[0], width = scores.shape[1]
    cdef float[PANEL] own_offsets
    cdef const float* offsets = NULL
    cdef const float* factors
    cdef const float* lines[TILE_QUERIES]
    if item_offsets is not None:
        offsets = own_offsets
    with nogil:
        for panel in range(width // PANEL):
            if offsets and (panel + 1) * PANEL <= item_offsets.shape[0]:
                memcpy(own_offsets, &item_offsets[panel * PANEL], sizeof(own_offsets))
            elif offsets:
                for q in range(PANEL):
                    own_offsets[q] = item_offsets[min(panel * PANEL + q, item_offsets.shape[0] - 1)]
            rank = queries.shape[1] if panel < panels.shape[0] else 0
            factors = &panels[min(panel, panels.shape[0] - 1), 0, 0]
            for tile in range(count // TILE_QUERIES):
                for q in range(TILE_QUERIES):
                    lines[q] = &queries[tile * TILE_QUERIES + q, 0]
                q = tile * TILE_QUERIES
                score_panel(
                    lines, TILE_QUERIES, &query_offsets[q], factors, rank,
                    offsets if offsets else &scores[q, panel * PANEL], 0 if offsets else width,
                    &scores[q, panel * PANEL], width
                )
            for q in range(count - count % TILE_QUERIES, count):
                lines[0] = &queries[q, 0]
                score_panel(
                    lines, 1, &query_offsets[q], factors, rank,
                    offsets if offsets else &scores[q, panel * PANEL], 0 if offsets else width,
                    &scores[q, panel * PANEL], width
                )


def hide(
    float[:, :] scores, const int32_t[::1] rows, const int64_t[::1] offsets,
    const int32_t[::1] columns, const int32_t[:, ::1] wanted=None
):
    """Rule out, in each line of scores, the columns of its sparse row. A negative row has none.

    With `wanted`, the scores are of those sorted columns only: one line for all, or one for each.
    """
    cdef int64_t line, n, place
    cdef const int32_t* own = NULL
    with nogil:
        for line in range(rows.shape[0]):
            if wanted is not None:
                own = &wanted[line % wanted.shape[0], 0]
            if rows[line] >= 0:
                for n in range(offsets[rows[line]], offsets[rows[line] + 1]):
                    place = find(own, scores.shape[1], columns[n]) if own else columns[n]
                    if place >= 0:
                        scores[line, place] = -INFINITY


cdef inline float floor_of_best(const float* values, Py_ssize_t width, Py_ssize_t n) noexcept nogil:
    """A score that at least n values are above, which spares a long list most of its heap's work.

    It comes from the peaks of some groups of the values, by bisection.
    """
    cdef float[PEAKS] peaks
    cdef Py_ssize_t start, k, _step
    cdef int above
    cdef float middle, low = INFINITY, high = -INFINITY, floor = -INFINITY
    if not LANES < n <= PEAKS // 2 or width < 4 * PEAKS:
        return floor
    memcpy(peaks, values, sizeof(peaks))
    for start in range(1, width // PEAKS):
        for k in range(PEAKS):
            peaks[k] = max(peaks[k], values[start * PEAKS + k])
    for k in range(PEAKS):
        low, high = min(low, peaks[k]), max(high, peaks[k])
    for _step in range(12):
        middle, above = low / 2 + high / 2, 0
        for k in range(PEAKS):
            above += peaks[k] > middle
        if above >= n:
            floor = low = middle
        else:
            high = middle
    return floor


def select_best(const float[:, :] scores, int32_t[:, ::1] best, float[:, ::1] best_scores):
    """Each line's highest scores, best first, the lower column first on a tie.

    Minus infinity is never chosen; places left empty hold column -1.
    """
    cdef Py_ssize_t line, v, column, width = scores.shape[1]
    cdef const float* values
    cdef float floor
    cdef Best heap
    with nogil:
        for line in range(scores.shape[0]):
            values = &scores[line, 0]
            heap = start_best(&best_scores[line, 0], &best[line, 0], best.shape[1])
            floor = floor_of_best(values, width, heap.size)
            for v in range(width // LANES):
                if vany_above(vload(values + v * LANES), vsplat(max(heap.scores[0], floor))):
                    for column in range(v * LANES, (v + 1) * LANES):
                        if values[column] > floor:
                            offer(heap, values[column], column)
            for column in range(width - width % LANES, width):
                offer(heap, values[column], column)
            sort_best(heap)
