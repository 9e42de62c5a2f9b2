"""Many small ridge regressions, one for each sparse row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from funkrec import kernels
from funkrec.core.arrays import aligned_zeros, padded_width
from funkrec.core.parallel import parallel_map
from funkrec.linalg.csr import CSR

ENTRIES_PER_TASK = 1 << 15
ENTRIES_PER_ROW = 24  # that cost as much as solving for one row


def padded(*parts: np.ndarray) -> np.ndarray:
    """Matrices and columns side by side, in the layout that the kernel reads."""
    columns = [part.reshape(len(part), -1) for part in parts]
    size = sum(part.shape[1] for part in columns)
    result = aligned_zeros(len(parts[0]), padded_width(size))
    np.concatenate(columns, axis=1, out=result[:, :size], casting="unsafe")
    return result


@dataclass(eq=False)
class Regression:
    """For row r with targets t on the columns j, the x that solves A x = b, where

    A = precision + row_scales[r] * scaled_precision + sum of w f f'
    b = row_pulls[r] + row_scales[r] * pull + sum of w f (t - column_offsets[j])
    f = features[j], and w = row_weights[r] * column_weights[j].
    """

    features: np.ndarray  # from `padded`
    column_offsets: np.ndarray
    column_weights: np.ndarray
    precision: np.ndarray
    scaled_precision: np.ndarray
    pull: np.ndarray

    def __post_init__(self) -> None:
        self._size, width = len(self.precision), self.features.shape[1]
        self._square = aligned_zeros(2 * width, width).reshape(2, width, width)
        self._square[:, : self._size, : self._size] = self.precision, self.scaled_precision
        self._pull = padded(self.pull[None])[0]
        self._columns = np.array([self.column_offsets, self.column_weights], np.float32)

    def solve(
        self,
        rows: CSR,
        row_scales: np.ndarray,
        floors: np.ndarray | None,
        threads: int | None,
        row_pulls: np.ndarray | None = None,
    ) -> np.ndarray:
        """Each row's solution at a weight of 1; with floors, the best not below them."""
        solutions = aligned_zeros(rows.height, self.features.shape[1])
        by_row = [None if one is None else padded(one) for one in (row_pulls, floors)]
        self._run(rows, 1, row_scales, [solutions, *by_row], threads)
        return solutions[:, : self._size]

    def resample(
        self,
        rows: CSR,
        row_weights: Any,
        row_pulls: np.ndarray,
        samples: np.ndarray,
        key: int,
        threads: int | None,
        errors: np.ndarray | None = None,
    ) -> None:
        """Take one Gibbs step with padded samples and pulls, and note each entry's error after it.

        They sample the normal distribution around the solution, at a scale of 1, whose precision
        is A. The key, which is not 0, seeds the step.
        """
        self._run(rows, row_weights, 1, [samples, row_pulls, None], threads, errors, key)

    def _run(
        self,
        rows: CSR,
        row_weights: Any,
        row_scales: Any,
        by_row: list[Any],
        threads: int | None,
        errors: np.ndarray | None = None,
        key: int = 0,
    ) -> None:
        weights, scales = np.empty((2, rows.height), np.float32)
        weights[:], scales[:] = row_weights, row_scales

        def run(at: slice) -> None:
            arguments: Any = (
                *(rows.offsets[at.start : at.stop + 1], rows.columns, rows.values),
                *(self.features, self._columns, self._square, self._pull, self._size),
                *(None if one is None else one[at] for one in (weights, scales, *by_row)),
                *(errors, key and key + at.start),
            )
            kernels.rows.solve(*arguments)

        parallel_map(run, rows.row_spans(ENTRIES_PER_TASK, ENTRIES_PER_ROW), threads)
