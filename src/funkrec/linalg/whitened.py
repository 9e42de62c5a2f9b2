"""Ridge regressions for many short rows, in axes along which their precisions are diagonal."""

import numpy as np

from funkrec import kernels
from funkrec.core.arrays import aligned_zeros
from funkrec.linalg.csr import CSR
from funkrec.linalg.dense import eigen, times_transposed
from funkrec.linalg.least_squares import Regression, padded
from funkrec.linalg.panels import Panels


class Whitening:
    """Axes in which a diagonal `precision` becomes the identity, and `scaled_precision` diagonal.

    The names are those of `Regression`, with a row's number of entries as its scale.
    """

    def __init__(
        self, precision: np.ndarray, scaled_precision: np.ndarray, pull: np.ndarray
    ) -> None:
        roots = np.diag(precision) ** -0.5
        growth, axes = eigen(scaled_precision * np.outer(roots, roots))
        self.axes, self.growth = roots[:, None] * axes, growth.clip(0)
        self.pull = np.einsum("f,fa->a", pull, self.axes)
        self.back = Panels(self.axes.astype(np.float32, order="C"))


class WhitenedRegression:
    def __init__(self, whitening: Whitening, features: np.ndarray, offsets: np.ndarray) -> None:
        self._whitening, self._size = whitening, len(whitening.pull)
        self._features = times_transposed(features, padded(whitening.axes).T, None)
        self._offsets = np.ascontiguousarray(offsets, np.float32)
        self._lines = padded(np.array([whitening.growth, whitening.pull]))
        self._for_long_rows = Regression(
            features=self._features,
            column_offsets=offsets,
            column_weights=np.ones(len(offsets)),
            precision=np.eye(self._size),
            scaled_precision=np.diag(whitening.growth),
            pull=whitening.pull,
        )

    def solve(self, rows: CSR) -> np.ndarray:
        """Each row's solution, in the original axes."""
        lengths, longest = rows.row_counts(), min(self._size, 256)
        found = aligned_zeros(rows.height, self._features.shape[1])
        entries, columns = (
            (rows.offsets, rows.columns, rows.values),
            (self._features, self._offsets),
        )
        kernels.rows.solve_short(*entries, *columns, self._lines[0], self._lines[1], longest, found)
        if len(long := np.flatnonzero(lengths > longest).astype(np.int32)):
            solutions = self._for_long_rows.solve(rows.take(long), lengths[long], None, 1)
            found[long, : self._size] = solutions
        zeros = np.zeros(max(rows.height, self._size), np.float32)
        return self._whitening.back.scores(found, zeros[: rows.height], zeros[: self._size])
