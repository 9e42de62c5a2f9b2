"""`Summary`: the totals that a model needs of its data."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from funkrec.core.arrays import extremes
from funkrec.data.values import Scale
from funkrec.kernels import _totals
from funkrec.linalg.csr import CSR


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
