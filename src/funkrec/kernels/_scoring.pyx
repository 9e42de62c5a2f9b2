"""Scores from factors, and the best few of many scores."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from funkrec.kernels.common cimport find
from funkrec.kernels.heap cimport Best, offer, sort_best, start_best
from funkrec.kernels.panel cimport PANEL, TILE_QUERIES, score_panel
from funkrec.kernels.vector cimport LANES, dot, prefetch_row, vabove, vload, vsplat

cdef enum:
    PAIRS_AHEAD = 16
    PEAKS = 256

ctypedef struct Block:  # some columns of every item's factors
    const float* panels
    Py_ssize_t count
    Py_ssize_t rank
    Py_ssize_t first_column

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


def dots_at(
    const float[:, :, :] vectors, const float[:, :] rows, const int32_t[:, ::1] wanted,
    float[:, :, ::1] dots
):
    """For each kind of vector and each query: the dot products with the query's wanted rows."""
    cdef Py_ssize_t query, kind, n, k, rank = rows.shape[1], whole = rank - rank % LANES
    cdef const float* row
    cdef const float* vector
    cdef float total
    with nogil:
        for query in range(wanted.shape[0]):
            for n in range(wanted.shape[1]):
                prefetch_row(&rows[wanted[query, min(n + 8, wanted.shape[1] - 1)], 0], rank)
                row = &rows[wanted[query, n], 0]
                for kind in range(vectors.shape[0]):
                    vector = &vectors[kind, query, 0]
                    total = dot(vector, row, whole) if whole else 0
                    for k in range(whole, rank):
                        total += vector[k] * row[k]
                    dots[kind, query, n] = total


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


cdef inline void score_tile(
    const float[:, :] queries, Py_ssize_t first, int count, const float* query_offsets,
    const Block* blocks, Py_ssize_t block_count, Py_ssize_t panel, const float* item_offsets,
    float* scores, Py_ssize_t width
) noexcept nogil:
    """Each further block adds to the first one's scores while they are still in the cache."""
    cdef const float* lines[TILE_QUERIES]
    cdef float[TILE_QUERIES] zeros
    cdef const Block* block
    cdef const float* starts = item_offsets
    cdef const float* own_offsets = query_offsets
    cdef Py_ssize_t n, q
    for n in range(block_count):
        block = blocks + n
        for q in range(count):
            lines[q], zeros[q] = &queries[first + q, block.first_column], 0
        score_panel(
            lines, count, own_offsets,
            block.panels + min(panel, block.count - 1) * block.rank * PANEL,
            block.rank if panel < block.count else 0,
            starts, width if n else 0, scores, width
        )
        starts, own_offsets = scores, zeros


def score_items(
    const float[:, :] queries, const float[::1] query_offsets, list all_panels,
    const float[::1] item_offsets, float[:, ::1] scores
):
    """Both offsets plus the dot product, for every query and item. Each query lies in one piece.

    The items' factors are those of some blocks side by side, and 0 beyond a block's panels.
    Unlike BLAS, this gives a query the same bits alone as in a batch, and starts no threads.
    """
    cdef Py_ssize_t panel, q, n, count = queries.shape[0], width = scores.shape[1], column = 0
    cdef Py_ssize_t block_count = len(all_panels), tiled = count - count % TILE_QUERIES
    cdef const float[:, :, ::1] panels
    cdef float[PANEL] offsets
    cdef bytearray room = bytearray(block_count * sizeof(Block))
    cdef Block* blocks = <Block*><char*>room
    for n in range(block_count):
        panels = all_panels[n]
        blocks[n] = Block(&panels[0, 0, 0], panels.shape[0], panels.shape[1], column)
        column += panels.shape[1]
    with nogil:
        for panel in range(width // PANEL):
            if (panel + 1) * PANEL <= item_offsets.shape[0]:
                memcpy(offsets, &item_offsets[panel * PANEL], sizeof(offsets))
            else:
                for q in range(PANEL):
                    offsets[q] = item_offsets[min(panel * PANEL + q, item_offsets.shape[0] - 1)]
            for n in range(tiled // TILE_QUERIES):
                q = n * TILE_QUERIES
                score_tile(
                    queries, q, TILE_QUERIES, &query_offsets[q], blocks, block_count, panel,
                    offsets, &scores[q, panel * PANEL], width
                )
            for q in range(tiled, count):
                score_tile(
                    queries, q, 1, &query_offsets[q], blocks, block_count, panel,
                    offsets, &scores[q, panel * PANEL], width
                )


def add_products(const float[:, ::1] queries, const float[:, :, ::1] panels, float[:, :] sums):
    """Add the queries' dot products to sums that span some whole panels."""
    cdef const float* lines[TILE_QUERIES]
    cdef float[TILE_QUERIES] zeros
    cdef Py_ssize_t panel, n, q, count = queries.shape[0], rank = panels.shape[1]
    cdef Py_ssize_t stride = sums.strides[0] // sizeof(float)
    cdef const float* items
    cdef float* tile
    with nogil:
        for panel in range(sums.shape[1] // PANEL):
            n, items = 0, &panels[panel, 0, 0]
            while n < count:
                tile = &sums[n, panel * PANEL]
                for q in range(TILE_QUERIES):
                    lines[q], zeros[q] = &queries[min(n + q, count - 1), 0], 0
                    prefetch_row(tile + (TILE_QUERIES + q) * stride, PANEL)
                if n + TILE_QUERIES <= count:
                    score_panel(lines, TILE_QUERIES, zeros, items, rank, tile, stride, tile, stride)
                    n += TILE_QUERIES
                else:
                    score_panel(lines, 1, zeros, items, rank, tile, stride, tile, stride)
                    n += 1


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
                if vabove(vload(values + v * LANES), vsplat(max(heap.scores[0], floor))):
                    for column in range(v * LANES, (v + 1) * LANES):
                        if values[column] > floor:
                            offer(heap, values[column], column)
            for column in range(width - width % LANES, width):
                offer(heap, values[column], column)
            sort_best(heap)
