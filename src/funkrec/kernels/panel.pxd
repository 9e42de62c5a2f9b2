# Dot products with a panel: some items' factors, stored one factor after another.

from funkrec.kernels.vector cimport LANES, vadd, vec, vfma, vload, vsplat, vstore

cdef enum:
    PANEL = 64  # items
    # The tile of scores that is kept in registers: AVX-512 has 32 of them, the others 16.
    TILE_QUERIES = 6
    MOST_TILE_VECTORS = 4


cdef inline void score_panel(
    const float** queries, int count, const float* query_offsets, const float* panel,
    Py_ssize_t rank, const float* starts, Py_ssize_t starts_stride, float* scores,
    Py_ssize_t stride
) noexcept nogil:
    """Each query's scores begin from its line of starts: the items' offsets, or earlier scores."""
    cdef const float* start
    cdef vec[TILE_QUERIES][MOST_TILE_VECTORS] tile
    cdef vec weight
    cdef int vectors = MOST_TILE_VECTORS if LANES == 16 or count == 1 else 2
    cdef Py_ssize_t part, first, k, q, v
    for part in range(PANEL // (vectors * LANES)):
        first = part * vectors * LANES
        for q in range(count):
            start = starts + q * starts_stride
            for v in range(vectors):
                tile[q][v] = vadd(vload(start + first + v * LANES), vsplat(query_offsets[q]))
        for k in range(rank):
            for q in range(count):
                weight = vsplat(queries[q][k])
                for v in range(vectors):
                    tile[q][v] = vfma(
                        weight, vload(panel + k * PANEL + first + v * LANES), tile[q][v]
                    )
        for q in range(count):
            for v in range(vectors):
                vstore(scores + q * stride + first + v * LANES, tile[q][v])
