# The arithmetic on a vector of factors, for both types of row: floats, and 16-bit fixed point.
#
# In fixed point a factor has 14 fraction bits and a multiplier has 15. Each function is inlined
# with a constant `is_fixed`, so the choice costs nothing.

from funkrec.kernels.common cimport RUNS
from funkrec.kernels.vector cimport (
    qmul, qsplat, qstore, qsub, quad, vec, vfma, vmul, vsums, xadd_products, xdoubled, xfma,
    xproducts, xsums_as_floats
)

cdef enum:
    FIXED_ONE = 1 << 14
    MULTIPLIER_ONE = 1 << 15


cdef inline vec products(vec a, vec b, bint is_fixed) noexcept nogil:
    return xproducts(a, b) if is_fixed else vmul(a, b)


cdef inline vec add_products(vec a, vec b, vec sums, bint is_fixed) noexcept nogil:
    return xadd_products(a, b, sums) if is_fixed else vfma(a, b, sums)


cdef inline quad totals(vec* four, bint is_fixed) noexcept nogil:
    """Four dot products from their partial sums. In 32 bits, a whole one could overflow."""
    cdef Py_ssize_t n
    if not is_fixed:
        return vsums(four)
    for n in range(RUNS):
        four[n] = xsums_as_floats(four[n])
    return qmul(vsums(four), qsplat(1.0 / FIXED_ONE / FIXED_ONE))


cdef inline void store_steps(float* four, quad errors, float rate, bint is_fixed) noexcept nogil:
    """As words that `moved` takes in every lane."""
    if is_fixed:
        qstore(four, xdoubled(qmul(errors, qsplat(rate * MULTIPLIER_ONE))))
    else:
        qstore(four, qmul(errors, qsplat(rate)))


cdef inline vec moved(vec row, vec step, vec direction, bint is_fixed) noexcept nogil:
    return xfma(step, direction, row) if is_fixed else vfma(step, direction, row)


cdef inline void store_keeps(float* four, quad keeps, bint is_fixed) noexcept nogil:
    """As words that `shrunk` takes in every lane. A multiplier cannot be 1, so it is the change."""
    if is_fixed:
        store_steps(four, qsub(keeps, qsplat(1)), 1, is_fixed)
    else:
        qstore(four, keeps)


cdef inline vec shrunk(vec row, vec keep, bint is_fixed) noexcept nogil:
    return xfma(keep, row, row) if is_fixed else vmul(row, keep)
