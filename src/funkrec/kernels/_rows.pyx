"""Linear algebra, one sparse row at a time: products, and small least-squares problems."""

import numpy as np

from libc.math cimport sqrtf
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from funkrec.kernels.common cimport near_normal, random_bits
from funkrec.kernels.vector cimport (
    LANES, LINE, dot, flush_denormals, partial_dot, prefetch, prefetch_row, qstore,
    restore_denormals, vec, vfma, vload, vmul, vsplat, vstore, vsums
)

cdef float RELAXATION = 1.7

ctypedef fused real:
    float
    double

cdef enum:
    AHEAD = 48
    BATCH = 64  # of a row's entries gathered at a time, so that they stay in the first cache
    DEFAULT_WIDTH = 80  # of 64 factors and a bias
    DESCENT_SWEEPS = 50
    TILE = 8  # lines of a Gram matrix summed in registers


cdef inline void add_line(real* target, const real* source, real scale) noexcept nogil:
    cdef Py_ssize_t k
    if real is float:
        add_scaled(target, source, scale, 0, LINE)
    else:
        for k in range(LINE):
            target[k] += scale * source[k]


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
                add_line(total, &dense[columns[n], 0], values[n])
            for k in range(LINE):
                product[row, k] = total[k]


def add_overlaps(const real[:, :, :] basis, const real[:, :] block, real[:, :, ::1] overlaps):
    """Add `part.T @ block` for each part of the basis. All have exactly 16 adjacent columns."""
    cdef real[LINE][LINE] total
    cdef const real* line
    cdef int64_t part, row, j, k
    with nogil:
        for part in range(basis.shape[0]):
            memset(total, 0, sizeof(total))
            for row in range(block.shape[0]):
                line = &basis[part, row, 0]
                prefetch(line + AHEAD * LINE)
                for j in range(LINE):
                    add_line(total[j], &block[row, 0], line[j])
            for j in range(LINE):
                for k in range(LINE):
                    overlaps[part, j, k] += total[j][k]


def subtract_parts(const real[:, :, :] basis, const real[:, :, ::1] overlaps, real[:, ::1] block):
    """Take `part @ its overlaps` from the block, for each part of the basis."""
    cdef real[LINE][LINE] weights
    cdef real[2][LINE] total
    cdef const real* line
    cdef int64_t part, row, j
    with nogil:
        for part in range(basis.shape[0]):
            memcpy(weights, &overlaps[part, 0, 0], sizeof(weights))
            for row in range(block.shape[0]):
                line = &basis[part, row, 0]
                prefetch(line + AHEAD * LINE)
                memset(total, 0, sizeof(total))
                for j in range(LINE):
                    add_line(total[j % 2], weights[j], line[j])
                add_line(total[0], total[1], <real>1)
                add_line(&block[row, 0], total[0], <real>-1)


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
    float* gram, const float* batch, Py_ssize_t count, Py_ssize_t width, Py_ssize_t triangle
) noexcept nogil:
    """Add each line's outer product: all of it, or the upper triangle of so many lines."""
    cdef vec[TILE] tile
    cdef vec right
    cdef Py_ssize_t band, v, top, left, n, t
    for band in range((triangle + TILE - 1) // TILE if triangle else width // TILE):
        for v in range(band * TILE // LANES if triangle else 0, width // LANES):
            top, left = band * TILE, v * LANES
            for t in range(TILE):
                tile[t] = vload(gram + (top + t) * width + left)
            for n in range(count):
                right = vload(batch + n * width + left)
                for t in range(TILE):
                    tile[t] = vfma(vsplat(batch[n * width + top + t]), right, tile[t])
            for t in range(TILE):
                vstore(gram + (top + t) * width + left, tile[t])


ctypedef struct System:
    float* matrix
    float* right
    float* spare
    Py_ssize_t size


cdef inline void solve_exactly(System system, float* solution, Py_ssize_t width) noexcept nogil:
    """Elimination on the upper triangle."""
    cdef Py_ssize_t k, j
    cdef float* line
    cdef float* pivots = system.spare
    for k in range(system.size):
        line = system.matrix + k * width
        pivots[k] = 1 / line[k] if line[k] > 0 else 0
        for j in range(k + 1, system.size):
            add_scaled(system.matrix + j * width, line, -line[j] * pivots[k], j, width)
        solution[k] = system.right[k] * pivots[k]
        add_scaled(system.right, line, -solution[k], k, width)
    for k in range(system.size - 1, 0, -1):
        for j in range(k):
            solution[j] -= system.matrix[j * width + k] * pivots[j] * solution[k]


cdef inline void solve_above(
    System system, float* solution, const float* floors, Py_ssize_t width
) noexcept nogil:
    """Coordinate descent from zero that never goes below the floors."""
    cdef Py_ssize_t _, k
    cdef float change
    for _ in range(DESCENT_SWEEPS):
        for k in range(system.size):
            change = max(system.right[k] / system.matrix[k * width + k], floors[k] - solution[k])
            solution[k] += change
            add_scaled(system.right, system.matrix + k * width, -change, 0, width)


cdef inline void resample(
    System system, float* sample, uint64_t key, Py_ssize_t width
) noexcept nogil:
    """Draw each place anew, given the others, from the normal distribution around the solution.

    Each draw overshoots its mean (Adler's over-relaxation), so that the chain moves faster.
    """
    cdef Py_ssize_t k
    cdef float change
    cdef float* steps = system.spare
    cdef float* noise = system.spare + width
    for k in range(width):
        steps[k] = RELAXATION / system.matrix[k * width + k]
    for k in range(width):
        noise[k] = near_normal(random_bits(key, k)) * sqrtf(steps[k] * (2 - RELAXATION))
    for k in range(system.size):
        add_scaled(system.right, system.matrix + k * width, -sample[k], 0, width)
    for k in range(system.size):
        change = system.right[k] * steps[k] + noise[k]
        sample[k] += change
        add_scaled(system.right, system.matrix + k * width, -change, 0, width)


ctypedef struct Problem:
    const int32_t* columns
    const float* targets
    const float* features
    const float* column_offsets
    const float* column_weights
    const float* precision
    const float* scaled_precision
    const float* pull
    float* errors
    float* batch
    System system


cdef inline void build_system(
    Problem problem, int64_t start, int64_t stop, float weight, float scale, Py_ssize_t width,
    Py_ssize_t triangle
) noexcept nogil:
    cdef const float* feature
    cdef float* line
    cdef int64_t part, first, n, k, column
    cdef float root, target
    for k in range(width):
        problem.system.right[k] = scale * problem.pull[k]
    for k in range(width * width // LANES):
        vstore(
            problem.system.matrix + k * LANES,
            vfma(
                vsplat(scale),
                vload(problem.scaled_precision + k * LANES),
                vload(problem.precision + k * LANES),
            ),
        )
    for part in range((stop - start + BATCH - 1) // BATCH):
        first = start + part * BATCH
        for n in range(first, min(first + BATCH, stop)):
            prefetch_row(problem.features + problem.columns[min(n + 16, stop - 1)] * width, width)
            column = problem.columns[n]
            feature, line = problem.features + column * width, problem.batch + (n - first) * width
            root = sqrtf(weight * problem.column_weights[column])
            for k in range(width // LANES):
                vstore(line + k * LANES, vmul(vsplat(root), vload(feature + k * LANES)))
            target = problem.targets[n] - problem.column_offsets[column]
            add_scaled(problem.system.right, line, root * target, 0, width)
        add_products(
            problem.system.matrix, problem.batch, min(BATCH, stop - first), width, triangle
        )


cdef inline void solve_row(
    Problem problem, int64_t start, int64_t stop, float weight, float scale, float* solution,
    const float* own_pull, const float* floors, uint64_t key, Py_ssize_t width
) noexcept nogil:
    cdef int64_t n, column
    cdef Py_ssize_t triangle = 0 if key or floors != NULL else problem.system.size
    build_system(problem, start, stop, weight, scale, width, triangle)
    if own_pull:
        add_scaled(problem.system.right, own_pull, 1, 0, width)
    if key:
        resample(problem.system, solution, key, width)
    else:
        if floors:
            solve_above(problem.system, solution, floors, width)
        else:
            solve_exactly(problem.system, solution, width)
    for n in range(start, stop if problem.errors else start):
        column = problem.columns[n]
        problem.errors[n] = problem.targets[n] - problem.column_offsets[column] - dot(
            problem.features + column * width, solution, width
        )


def solve(
    const int64_t[::1] offsets, const int32_t[::1] columns, const float[::1] targets,
    const float[:, ::1] features, const float[:, ::1] column_terms,
    const float[:, :, ::1] precisions, const float[::1] pull, Py_ssize_t size,
    const float[::1] row_weights, const float[::1] row_scales, float[:, ::1] solutions,
    const float[:, ::1] row_pulls, const float[:, ::1] floors, float[::1] errors, uint64_t key
):
    """Regress each row's targets on its columns' features. `least_squares.py` has the formula."""
    cdef Py_ssize_t row, width = features.shape[1]
    cdef float[::1] scratch = np.empty((width + BATCH + 4) * width, np.float32)
    cdef float* work = &scratch[0] + (-<size_t>&scratch[0] // sizeof(float)) % LINE
    cdef Problem problem = Problem(
        &columns[0], &targets[0], &features[0, 0], &column_terms[0, 0], &column_terms[1, 0],
        &precisions[0, 0, 0], &precisions[1, 0, 0], &pull[0], NULL, work + 3 * width,
        System(work + (BATCH + 3) * width, work, work + width, size)
    )
    if errors is not None:
        problem.errors = &errors[0]
    cdef const float* row_floors = NULL
    cdef const float* own_pull = NULL
    cdef uint64_t row_key
    cdef unsigned mode
    with nogil:
        mode = flush_denormals()
        for row in range(solutions.shape[0]):
            if floors is not None:
                row_floors = &floors[row, 0]
            if row_pulls is not None:
                own_pull = &row_pulls[row, 0]
            row_key = random_bits(key, row) | 1 if key else 0
            if width == 32:  # a constant width unrolls the loops for BayesianMF's default rank
                solve_row(
                    problem, offsets[row], offsets[row + 1], row_weights[row], row_scales[row],
                    &solutions[row, 0], own_pull, row_floors, row_key, 32
                )
            elif width == DEFAULT_WIDTH:
                solve_row(
                    problem, offsets[row], offsets[row + 1], row_weights[row], row_scales[row],
                    &solutions[row, 0], own_pull, row_floors, row_key, DEFAULT_WIDTH
                )
            else:
                solve_row(
                    problem, offsets[row], offsets[row + 1], row_weights[row], row_scales[row],
                    &solutions[row, 0], own_pull, row_floors, row_key, width
                )
        restore_denormals(mode)


cdef inline void solve_short_row(
    Problem problem, int64_t start, Py_ssize_t size, const float* growth, float* solution,
    Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t n, m, k, side = (size + LINE) // LINE * LINE
    cdef const int32_t* own = problem.columns + start
    cdef float* variances = problem.batch
    cdef float* scaled = variances + width
    cdef const float* feature
    cdef System system = problem.system
    cdef vec[4] sums
    cdef vec product
    for n in range(size):
        prefetch_row(problem.features + own[n] * width, width)
    for k in range(width):
        variances[k] = 1 / (1 + size * growth[k])
        solution[k] = size * problem.pull[k] * variances[k]
    memset(system.matrix, 0, size * side * sizeof(float))
    memset(system.right, 0, side * sizeof(float))
    for n in range(size):
        feature = problem.features + own[n] * width
        for k in range(width // LANES):
            product = vmul(vload(feature + k * LANES), vload(variances + k * LANES))
            vstore(scaled + k * LANES, product)
        for m in range(n // 4, (size + 3) // 4):
            for k in range(4):
                sums[k] = partial_dot(
                    scaled, problem.features + own[min(4 * m + k, size - 1)] * width, width
                )
            qstore(system.matrix + n * side + 4 * m, vsums(sums))
        system.matrix[n * side + n] += 1
        system.right[n] = problem.targets[start + n] - problem.column_offsets[own[n]]
        system.right[n] -= dot(feature, solution, width)
    system.size = size
    solve_exactly(system, problem.errors, side)
    memset(scaled, 0, width * sizeof(float))
    for n in range(size):
        add_scaled(scaled, problem.features + own[n] * width, problem.errors[n], 0, width)
    for k in range(width):
        solution[k] += scaled[k] * variances[k]


def solve_short(
    const int64_t[::1] offsets, const int32_t[::1] columns, const float[::1] targets,
    const float[:, ::1] features, const float[::1] column_offsets, const float[::1] growth,
    const float[::1] pull, Py_ssize_t longest, float[:, ::1] solutions
):
    """The same for rows of up to so many entries, if the precision is 1 + entries * a diagonal.

    By Woodbury's identity, a row then takes one equation for each of its entries.
    """
    cdef Py_ssize_t row, size, width = features.shape[1], most = (longest + LINE) // LINE * LINE
    cdef float[::1] scratch = np.empty((most + 3) * most + 2 * width + LINE, np.float32)
    cdef float* work = &scratch[0] + (-<size_t>&scratch[0] // sizeof(float)) % LINE
    cdef Problem problem = Problem(
        &columns[0], &targets[0], &features[0, 0], &column_offsets[0], NULL, NULL, NULL, &pull[0],
        work, work + (most + 3) * most, System(work + 3 * most, work + most, work + 2 * most, 0)
    )
    with nogil:
        for row in range(solutions.shape[0]):
            size = offsets[row + 1] - offsets[row]
            if size <= longest and width == DEFAULT_WIDTH:
                solve_short_row(
                    problem, offsets[row], size, &growth[0], &solutions[row, 0], DEFAULT_WIDTH
                )
            elif size <= longest:
                solve_short_row(problem, offsets[row], size, &growth[0], &solutions[row, 0], width)
