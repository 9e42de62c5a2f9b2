"""Gaussian processes in time, one for each row, at a cost that is linear in its observations.

Two moments covary by the sum, over four scales, of `variance * exp(-gap / scale)`. Each observation
has noise of variance 1. A row's times are sorted.
"""

import numpy as np

from libc.math cimport fabs, sqrtf
from libc.stdint cimport int64_t, uint64_t

from funkrec.kernels.common cimport near_normal, random_bits
from funkrec.kernels.vector cimport (
    flush_denormals, qadd, qdiv, qfma, qmake, qmul, qsplat, qstore, qsub, quad, restore_denormals
)


cdef inline quad loaded(const float[::1] four) noexcept nogil:
    return qmake(four[0], four[1], four[2], four[3])


cdef inline float total(quad values) noexcept nogil:
    cdef float[4] lanes
    qstore(lanes, values)
    return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3])


cdef inline quad decays_over(double gap, quad rates) noexcept nogil:
    """`exp(-gap * rate)` to within 0.001, as the fourth power of a series."""
    cdef quad x = qmul(qsplat(gap / 4), rates)
    cdef quad series = qfma(qfma(qfma(x, qsplat(1. / 6), qsplat(.5)), x, qsplat(1)), x, qsplat(1))
    cdef quad root = qdiv(qsplat(1), qmul(series, series))
    return qmul(root, root)


def solve(
    const int64_t[::1] offsets, const double[::1] times, const float[::1] rates,
    const float[::1] variances, float[::1] values, float[::1] doubts
):
    """Multiply the values by the inverse of their covariance matrix, by a Kalman filter and back.

    With `doubts`, stop halfway: each value is left as its surprise given the earlier ones, and its
    doubt is the variance of that.
    """
    cdef int64_t row, n, j, first
    cdef float[:, ::1] kept = np.empty((np.diff(offsets).max(initial=0) + 1, 8), np.float32)
    cdef quad[4] known  # what the earlier values have taken from the scales' covariance
    cdef quad decays, means, shared, gains, speeds = loaded(rates), prior = loaded(variances)
    cdef float[4] lanes
    cdef float doubt, surprise
    cdef float* line
    cdef unsigned mode = flush_denormals()
    with nogil:
        for row in range(offsets.shape[0] - 1):
            first = offsets[row]
            known[0] = known[1] = known[2] = known[3] = means = qsplat(0)
            for n in range(first, offsets[row + 1]):
                line = &kept[n - first, 0]
                decays = decays_over(times[n] - times[max(n - 1, first)], speeds)
                qstore(line, decays)
                for j in range(4):
                    known[j] = qmul(known[j], qmul(decays, qsplat(line[j])))
                shared = qsub(prior, qadd(qadd(known[0], known[1]), qadd(known[2], known[3])))
                means, doubt = qmul(means, decays), 1 + total(shared)
                gains, surprise = qdiv(shared, qsplat(doubt)), values[n] - total(means)
                qstore(line + 4, gains)
                qstore(lanes, shared)
                for j in range(4):
                    known[j] = qfma(qsplat(lanes[j]), gains, known[j])
                means = qfma(gains, qsplat(surprise), means)
                values[n] = surprise / doubt if doubts is None else surprise
                if doubts is not None:
                    doubts[n] = doubt
            means = qsplat(0)
            for n in reversed(range(first, offsets[row + 1] if doubts is None else first)):
                line = &kept[n - first, 0]
                values[n] -= total(qmul(qmake(line[4], line[5], line[6], line[7]), means))
                decays = qmake(line[0], line[1], line[2], line[3])
                means = qmul(qadd(means, qsplat(values[n])), decays)
    restore_denormals(mode)


def simulate(
    const int64_t[::1] offsets, const double[::1] times, const float[::1] rates,
    const float[::1] variances, uint64_t key, float[::1] paths, float[::1] noise
):
    """Draw each row's path from the prior, and noise for its observations."""
    cdef int64_t row, n, k
    cdef quad decays, speeds = loaded(rates)
    cdef float[4] states, lanes
    cdef float fresh
    with nogil:
        for row in range(offsets.shape[0] - 1):
            states[0] = states[1] = states[2] = states[3] = 0
            for n in range(offsets[row], offsets[row + 1]):
                decays = qsplat(0)
                if n > offsets[row]:
                    decays = decays_over(times[n] - times[n - 1], speeds)
                qstore(lanes, decays)
                for k in range(4):
                    fresh = sqrtf(variances[k] * (1 - lanes[k] * lanes[k]))
                    fresh *= near_normal(random_bits(key, 5 * n + k))
                    states[k] = states[k] * lanes[k] + fresh
                paths[n] = (states[0] + states[1]) + (states[2] + states[3])
                noise[n] = near_normal(random_bits(key, 5 * n + 4))


cdef inline void add_from_one_side(
    const double* times, const float* weights, int64_t knots, const double* moments, float* sums,
    int64_t count, int64_t way, quad rates, quad variances
) noexcept nogil:
    """Walk forwards (1) over the knots up to each moment, or backwards (-1) over those after it."""
    cdef int64_t step, n, knot = 0 if way > 0 else knots - 1
    cdef quad state = qsplat(0), decays
    cdef double time = times[knot]
    for step in range(count):
        n = step if way > 0 else count - 1 - step
        while 0 <= knot < knots and (times[knot] <= moments[n]) == (way > 0):
            state = qfma(state, decays_over(fabs(times[knot] - time), rates), qsplat(weights[knot]))
            knot, time = knot + way, times[knot]
        decays = decays_over(fabs(moments[n] - time), rates)
        sums[n] += total(qmul(qmul(state, variances), decays))


def add_at(
    const int64_t[:, ::1] spans, const double[::1] times, const float[::1] weights,
    const float[::1] rates, const float[::1] variances, const int64_t[::1] offsets,
    const double[::1] moments, float[::1] sums
):
    """Add each row's mean path at its own sorted moments. A span is where its knots lie."""
    cdef int64_t row, first, side
    cdef quad speeds = loaded(rates), prior = loaded(variances)
    cdef unsigned mode = flush_denormals()
    with nogil:
        for row in range(spans.shape[0]):
            first = spans[row, 0]
            for side in range(2 if spans[row, 1] > first else 0):
                add_from_one_side(
                    &times[first], &weights[first], spans[row, 1] - first, &moments[offsets[row]],
                    &sums[offsets[row]], offsets[row + 1] - offsets[row], 1 - 2 * side, speeds,
                    prior
                )
    restore_denormals(mode)
