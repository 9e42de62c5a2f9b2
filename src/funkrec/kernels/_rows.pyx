"""Linear algebra, one sparse row at a time: products, and small least-squares problems."""

import numpy as np

from libc.math cimport sqrtf
from libc.stdint cimport int32_t, int64_t

from funkrec.kernels.vector cimport (
    LANES, LINE, dot, flush_denormals, prefetch, prefetch_row, restore_denormals, vec, vfma, vload,
    vmul, vsplat, vstore
)

ctypedef fused real:
    float
    double

cdef enum:
    AHEAD = 48
    BATCH = 64  # of a row's entries gathered at a time, so that they stay in the first cache
    DESCENT_SWEEPS = 50
    TILE = 8  # lines of a Gram matrix summed in registers


def multiply(
    const int64_t[::1] offsets, const int32_t[::1] columns, const real[::1] values,
    const real[:, ::1] dense, real[:, ::1] product
):
    """Sparse rows times a dense matrix of exactly 16 columns."""
    cdef real[LINE] total
    cdef const real* line
    cdef int64_t row, n, k, last = columns.shape[0] - 1
    with nogil:
        for row in range(product.shape[0]):
            for k in range(LINE):
                total[k] = 0
            for n in range(offsets[row], offsets[row + 1]):
                line = &dense[columns[min(n + AHEAD, last)], 0]
                prefetch(line)
                prefetch(line + LINE // 2)
                line = &dense[columns[n], 0]
                for k in range(LINE):
                    total[k] += values[n] * line[k]
            for k in range(LINE):
                product[row, k] = total[k]


cdef inline void add_scaled(
    float* target, const float* source, float scale, Py_ssize_t first, Py_ssize_t width
) noexcept nogil:
    """target += scale * source, from the vector that holds place `first`."""
    cdef Py_ssize_t k
    for k in range(first // LANES, width // LANES):
        vstore(
            target + k * LANES,
            vfma(vsplat(scale), vload(source + k * LANES), vload(target + k * LANES)),
        )


cdef inline void add_products(
    float* gram, const float* batch, Py_ssize_t count, Py_ssize_t width
) noexcept nogil:
    """Add each line's outer product to the upper triangle."""
    cdef vec[TILE] tile
    cdef vec right
    cdef Py_ssize_t band, v, top, left, n, t
    for band in range(width // TILE):
        top = band * TILE
        for v in range(top // LANES, width // LANES):
            left = v * LANES
            for t in range(TILE):
                tile[t] = vload(gram + (top + t) * width + left)
            for n in range(count):
                right = vload(batch + n * width + left)
                for t in range(TILE):
                    tile[t] = vfma(vsplat(batch[n * width + top + t]), right, tile[t])
            for t in range(TILE):
                vstore(gram + (top + t) * width + left, tile[t])


cdef inline void solve_in_place(
    float* matrix, float* right, float* solution, float* pivots, Py_ssize_t size, Py_ssize_t width
) noexcept nogil:
    """Solve by elimination on the upper triangle, adding noise whose precision is the matrix.

    `solution` comes in holding standard normal draws, or zeros for the plain solution.
    """
    cdef Py_ssize_t k, j
    cdef float* line
    for k in range(size):
        line = matrix + k * width
        pivots[k] = 1 / line[k] if line[k] > 0 else 0
        for j in range(k + 1, size):
            add_scaled(matrix + j * width, line, -line[j] * pivots[k], j, width)
        solution[k] = right[k] * pivots[k] + solution[k] * sqrtf(pivots[k])
        add_scaled(right, line, -right[k] * pivots[k], k, width)
    for k in range(size - 1, 0, -1):
        for j in range(k):
            solution[j] -= matrix[j * width + k] * pivots[j] * solution[k]


cdef void solve_above(
    const float* matrix, float* right, float* solution, float* floors, Py_ssize_t size,
    Py_ssize_t width
) noexcept nogil:
    """Solve by coordinate descent. `solution` comes in holding each place's least value."""
    cdef Py_ssize_t _, k, j
    cdef float change
    for k in range(size):
        floors[k], solution[k] = solution[k], 0
    for _ in range(DESCENT_SWEEPS):
        for k in range(size):
            change = max(right[k] / matrix[k * width + k], floors[k] - solution[k])
            solution[k] += change
            for j in range(size):
                right[j] -= change * matrix[min(j, k) * width + max(j, k)]


ctypedef struct Problem:
    const int32_t* columns
    const float* targets
    const float* features
    const float* column_offsets
    const float* column_weights
    const float* precision
    const float* scaled_precision
    const float* pull
    Py_ssize_t size
    bint has_floors


cdef inline float solve_row(
    Problem problem, int64_t start, int64_t stop, float weight, float scale, float* solution,
    float* work, Py_ssize_t width
) noexcept nogil:
    cdef float* right = work
    cdef float* pivots = work + width
    cdef float* batch = work + 2 * width
    cdef float* matrix = batch + BATCH * width
    cdef const float* feature
    cdef float* line
    cdef int64_t part, first, n, k, column
    cdef float root, error, loss = 0
    for k in range(width):
        right[k] = scale * problem.pull[k]
    for k in range(width * width):
        matrix[k] = problem.precision[k] + scale * problem.scaled_precision[k]
    for part in range((stop - start + BATCH - 1) // BATCH):
        first = start + part * BATCH
        for n in range(first, min(first + BATCH, stop)):
            prefetch_row(problem.features + problem.columns[min(n + 16, stop - 1)] * width, width)
            column = problem.columns[n]
            feature = problem.features + column * width
            root = sqrtf(weight * problem.column_weights[column])
            line = batch + (n - first) * width
            for k in range(width // LANES):
                vstore(line + k * LANES, vmul(vsplat(root), vload(feature + k * LANES)))
            error = problem.targets[n] - problem.column_offsets[column]
            add_scaled(right, feature, root * root * error, 0, width)
        add_products(matrix, batch, min(BATCH, stop - first), width)
    if problem.has_floors:
        solve_above(matrix, right, solution, pivots, problem.size, width)
    else:
        solve_in_place(matrix, right, solution, pivots, problem.size, width)
    for n in range(start, stop):
        column = problem.columns[n]
        error = problem.targets[n] - problem.column_offsets[column]
        error -= dot(problem.features + column * width, solution, width)
        loss += error * error
    return loss


def solve(
    const int64_t[::1] offsets, const int32_t[::1] columns, const float[::1] targets,
    const float[:, ::1] features, const float[::1] column_offsets, const float[::1] column_weights,
    const float[::1] row_weights, const float[:, ::1] precision, const float[::1] pull,
    const float[:, ::1] scaled_precision, const float[::1] row_scales, Py_ssize_t size,
    bint has_floors, float[:, ::1] solutions, float[::1] losses
):
    """Regress each row's targets on its columns' features. `least_squares.py` has the formula."""
    cdef Py_ssize_t row, width = features.shape[1]
    cdef float[::1] scratch = np.empty((width + BATCH + 3) * width, np.float32)
    cdef float* work = &scratch[0] + (-<size_t>&scratch[0] // sizeof(float)) % LINE
    cdef Problem problem = Problem(
        &columns[0], &targets[0], &features[0, 0], &column_offsets[0], &column_weights[0],
        &precision[0, 0], &scaled_precision[0, 0], &pull[0], size, has_floors
    )
    cdef unsigned mode
    with nogil:
        mode = flush_denormals()
        for row in range(solutions.shape[0]):
            if width == 32:  # a constant width unrolls the loops for BayesianMF's default rank
                losses[row] = solve_row(
                    problem, offsets[row], offsets[row + 1], row_weights[row], row_scales[row],
                    &solutions[row, 0], work, 32
                )
            else:
                losses[row] = solve_row(
                    problem, offsets[row], offsets[row + 1], row_weights[row], row_scales[row],
                    &solutions[row, 0], work, width
                )
        restore_denormals(mode)
