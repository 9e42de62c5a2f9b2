"""Many small ridge regressions, one for each sparse row."""

from dataclasses import dataclass

import numpy as np

from funkrec import kernels
from funkrec.arrays import aligned_zeros, padded_width
from funkrec.parallel import parallel_map, spans
from funkrec.sparse import SparseRows

ROWS_PER_TASK = 512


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
    b = row_scales[r] * pull + sum of w f (t - column_offsets[j])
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
        self._square = np.zeros((2, width, width), np.float32)
        self._square[:, : self._size, : self._size] = self.precision, self.scaled_precision
        self._pull = padded(self.pull[None])[0]
        self._columns = np.array([self.column_offsets, self.column_weights], np.float32)

    def second_moment(self, weights: np.ndarray) -> np.ndarray:
        """The weighted mean of f f' over the columns."""
        features = self.features[:, : self._size]
        return (features.T * (weights / weights.sum()).astype(np.float32)) @ features

    def solve(
        self,
        rows: SparseRows,
        row_weights: np.ndarray | float = 1.0,
        row_scales: np.ndarray | float = 0.0,
        *,
        seed: list[int] | None = None,
        floors: np.ndarray | None = None,
        threads: int | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's solution and squared error.

        With a seed, a draw from the normal distribution around it whose precision is A. With
        floors, the best solution that is nowhere below them.
        """
        solutions = aligned_zeros(rows.height, self.features.shape[1])
        if floors is not None:
            solutions[:, : self._size] = floors
        weights, scales, losses = np.empty((3, rows.height), np.float32)
        weights[:], scales[:] = row_weights, row_scales

        def solve_span(at: slice) -> None:
            if seed is not None:
                random = np.random.default_rng([*seed, at.start])
                random.standard_normal(dtype=np.float32, out=solutions[at])
                solutions[at, self._size :] = 0
            kernels.rows.solve(
                *(rows.offsets[at.start : at.stop + 1], rows.columns, rows.values),
                *(self.features, *self._columns, weights[at]),
                *(self._square[0], self._pull, self._square[1], scales[at]),
                *(self._size, floors is not None, solutions[at], losses[at]),
            )

        parallel_map(solve_span, spans(rows.height, ROWS_PER_TASK), threads)
        return solutions[:, : self._size], losses
