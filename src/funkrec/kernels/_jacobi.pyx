"""The eigenvectors of a small symmetric matrix, by Jacobi's rotations."""

from libc.math cimport copysign, fabs, sqrt

cdef enum:
    MOST_SWEEPS = 30


cdef inline void rotate(
    double* a, double* b, double cos, double sin, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(size):
        a[k], b[k] = cos * a[k] - sin * b[k], sin * a[k] + cos * b[k]


def diagonalise(double[:, ::1] matrix, double[:, ::1] axes, double negligible):
    """Rotate until nothing beside the diagonal is above a size. The rows of `axes` turn with it."""
    cdef Py_ssize_t p, q, k, size = matrix.shape[0], sweeps = 0
    cdef double slope, tan, cos, first, second, mixed
    cdef bint has_turned = True
    with nogil:
        while has_turned and sweeps < MOST_SWEEPS:
            has_turned, sweeps = False, sweeps + 1
            for p in range(size):
                for q in range(p + 1, size):
                    first, second, mixed = matrix[p, p], matrix[q, q], matrix[p, q]
                    if not fabs(mixed) > negligible:
                        continue
                    has_turned, slope = True, (second - first) / (2 * mixed)
                    tan = copysign(1, slope) / (fabs(slope) + sqrt(slope * slope + 1))
                    cos = 1 / sqrt(tan * tan + 1)
                    rotate(&matrix[p, 0], &matrix[q, 0], cos, tan * cos, size)
                    rotate(&axes[p, 0], &axes[q, 0], cos, tan * cos, size)
                    matrix[p, p], matrix[q, q] = first - tan * mixed, second + tan * mixed
                    matrix[p, q] = matrix[q, p] = 0
                    for k in range(size):
                        matrix[k, p], matrix[k, q] = matrix[p, k], matrix[q, k]
