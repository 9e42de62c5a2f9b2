"""The loss of a blend's weights on some users' candidates, and its slopes."""

import numpy as np

from libc.math cimport INFINITY, expf, fabsf, logf, sqrtf
from libc.stdint cimport uint8_t

from funkrec.kernels.vector cimport LANES, dot

cdef enum:
    LOWEST = -50  # score, below the best one's


cdef inline float dot_of_any_size(const float* a, const float* b, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t n, whole = size - size % LANES
    cdef float total = dot(a, b, whole) if whole else 0
    for n in range(whole, size):
        total += a[n] * b[n]
    return total


def loss_and_slopes(
    const float[:, :, ::1] features, const float[:, :] weights, float gain, Py_ssize_t saturating,
    const uint8_t[:, ::1] is_open, const float[:, ::1] targets, float[:, ::1] by_weight
):
    """The cross-entropy and its slope in the gain's logarithm. Fills in those in the weights.

    Features are users x terms x candidates. The first so many terms add up before they saturate.
    """
    cdef Py_ssize_t user, term, n, size = features.shape[2]
    cdef float[:, ::1] room = np.empty((4, size), np.float32)
    cdef float* evidence = &room[0, 0]
    cdef float* slopes = &room[1, 0]
    cdef float* scores = &room[2, 0]
    cdef float* errors = &room[3, 0]
    cdef float* sums
    cdef const float* line
    cdef const float* target
    cdef float weight, root, best, total, mass
    cdef double loss = 0, by_gain = 0
    with nogil:
        for user in range(features.shape[0]):
            target = &targets[user, 0]
            for n in range(size):
                evidence[n] = scores[n] = 0
            for term in range(features.shape[1]):
                line, weight = &features[user, term, 0], weights[user, term]
                sums = evidence if term < saturating else scores
                for n in range(size):
                    sums[n] += weight * line[n]
            for n in range(size):
                root = sqrtf(<float>1 + fabsf(evidence[n]))
                evidence[n] *= gain / (<float>1 + root)
                slopes[n] = <float>0.5 * gain / root
                scores[n] += evidence[n]

            best, total, mass = -INFINITY, 0, 0
            for n in range(size):
                if is_open[user, n] and scores[n] > best:
                    best = scores[n]
            for n in range(size):
                scores[n] -= best
                errors[n] = expf(max(scores[n], <float>LOWEST)) if is_open[user, n] else 0
                total += errors[n]
                mass += target[n]
            loss += mass * logf(total) - dot_of_any_size(target, scores, size)

            for n in range(size):
                errors[n] = errors[n] * (mass / total) - target[n]
                slopes[n] *= errors[n]
            by_gain += dot_of_any_size(errors, evidence, size)
            for term in range(features.shape[1]):
                sums = slopes if term < saturating else errors
                by_weight[user, term] = dot_of_any_size(sums, &features[user, term, 0], size)
    return loss, by_gain
