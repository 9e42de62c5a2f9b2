"""Rows of factors before and after training: their random start, and fixed point."""

from libc.math cimport copysignf
from libc.stdint cimport int16_t, int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from funkrec.kernels.common cimport random_bits
from funkrec.kernels.row_types cimport FIXED_ONE
from funkrec.kernels.vector cimport LANES, LINE

cdef enum:
    LARGEST = 0x7FFF

FIXED_POINT_UNIT = 1.0 / FIXED_ONE
FIXED_POINT_PADDING = max(2 * LANES, LINE)  # factors: the SGD kernel takes whole vectors


def fill_uniform(
    float[:, ::1] factors, int64_t first_row, Py_ssize_t rank, float low, float high, uint64_t key
):
    """Starting values that depend only on the key and the place. Padding stays untouched."""
    cdef int64_t row, k
    cdef float* values
    cdef int32_t steps
    # Adding before multiplying cannot be fused, so every instruction set starts alike.
    cdef float step = (high - low) / (1 << 24), lowest_step = low / step
    with nogil:
        for row in range(factors.shape[0]):
            values = &factors[row, 0]
            for k in range(rank):
                steps = random_bits(key, (first_row + row) * rank + k) >> 40
                values[k] = (steps + lowest_step) * step


def to_fixed_point(const float[:, ::1] floats, int16_t[:, ::1] fixed):
    """Round and saturate. Both may start at one address, if the fixed rows take no more bytes."""
    cdef Py_ssize_t row, line, k, width = floats.shape[1]
    cdef float[LINE] given
    cdef int16_t[LINE] made
    cdef float value
    with nogil:
        for row in range(floats.shape[0]):
            for line in range(width // LINE):
                memcpy(given, &floats[row, line * LINE], sizeof(given))
                for k in range(LINE):
                    value = min(max(given[k] * FIXED_ONE, <float>-LARGEST), <float>LARGEST)
                    made[k] = <int32_t>(value + copysignf(0.5, value))
                memcpy(&fixed[row, line * LINE], made, sizeof(made))
            if fixed.shape[1] > width:
                memset(&fixed[row, width], 0, (fixed.shape[1] - width) * sizeof(int16_t))


def to_floats(const int16_t[:, ::1] fixed, float[:, ::1] floats):
    """The way back. It runs from the end, so again both may start at one address."""
    cdef Py_ssize_t row, line, k
    cdef int16_t[LINE] given
    cdef float[LINE] made
    with nogil:
        for row in reversed(range(floats.shape[0])):
            for line in reversed(range(floats.shape[1] // LINE)):
                memcpy(given, &fixed[row, line * LINE], sizeof(given))
                for k in range(LINE):
                    made[k] = given[k] * <float>(1.0 / FIXED_ONE)
                memcpy(&floats[row, line * LINE], made, sizeof(made))
