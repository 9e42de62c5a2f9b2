"""What a model needs to know of its data as a whole: totals, and how weights are damped."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from funkrec.core.arrays import Allocate, extremes
from funkrec.core.parallel import CHUNK, parallel_map, spans
from funkrec.data.values import Scale
from funkrec.kernels import _totals
from funkrec.linalg.csr import CSR

PREFERENCE_PER_DEVIATION = 0.08  # of the weights' logarithms
PREFERENCE_RANGE = 0.25, 3.0
DISLIKE = -1.0


@dataclass(frozen=True)
class Damping:
    """Turns weights into preferences: 1 for a typical weight, and rising with its logarithm."""

    centre: float = 0.0
    gain: float = 0.0

    @classmethod
    def of(cls, weights: np.ndarray) -> Self:
        sample = weights[:: len(weights) // CHUNK + 1]
        logs = np.log(sample[sample > 0], dtype=np.float64)
        if not len(logs):
            return cls()
        # Where nearly all weights are equal, the few others must not count as huge departures.
        return cls(float(logs.mean()), PREFERENCE_PER_DEVIATION / max(float(logs.std()), 1))

    def __call__(self, weights: np.ndarray, allocate: Allocate = np.empty) -> np.ndarray:
        preferences = allocate(len(weights), np.float32)

        def damp(at: slice) -> None:
            logs = np.log(np.maximum(weights[at], np.finfo(np.float32).tiny), dtype=np.float64)
            liked = (1 + self.gain * (logs - self.centre)).clip(*PREFERENCE_RANGE)
            preferences[at] = np.where(weights[at] < 0, DISLIKE, liked)

        parallel_map(damp, spans(len(weights)))
        return preferences


@dataclass(frozen=True, eq=False)
class Summary:
    """Totals of a matrix's values. They are added in a fixed order, so their bits never vary."""

    mean: float
    deviation: float  # 1 where all values are equal
    extremes: Scale
    item_counts: np.ndarray
    item_sums: np.ndarray  # of differences from the mean

    @classmethod
    def of(cls, matrix: CSR) -> Self:
        counts, sums = np.zeros(matrix.width, np.int64), np.zeros(matrix.width)
        shift = float(matrix.values[0])
        squares = _totals.add_up(matrix.columns, matrix.values, shift, counts, sums)
        excess = float(sums.sum()) / matrix.size
        deviation = max(squares / matrix.size - excess**2, 0) ** 0.5 or 1.0
        return cls(
            shift + excess, deviation, extremes(matrix.values), counts, sums - excess * counts
        )
