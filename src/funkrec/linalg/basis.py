"""`Basis`: orthonormal vectors that grow by a block at a time."""

from itertools import count
from typing import Any

import numpy as np

from funkrec import kernels
from funkrec.core.arrays import LINE, aligned_zeros
from funkrec.core.parallel import parallel_map, spans

BLOCK = LINE  # vectors at a time: a sparse product with a whole cache line costs little more
ROWS = 2048  # of a block, that stay in the cache while the basis streams past


def block_gram(block: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
    """`block.T @ block`, summed in this precision."""
    total = np.zeros((1, BLOCK, BLOCK), dtype)
    for at in spans(len(block), ROWS):
        piece = block[at].astype(dtype, copy=False)
        kernels.rows.add_overlaps(piece[None], piece, total)
    return total[0].astype(np.float64)


def _principal_axes(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Squared lengths and directions. Only a faint one needs more than the block's precision."""
    squares, directions = np.linalg.eigh(
        np.nan_to_num(block_gram(block, block.dtype), posinf=0, neginf=0)
    )
    if not squares[0] > max(1e-3 * squares[-1], 1e-20):
        return np.linalg.eigh(block_gram(block))
    return squares, directions


class Basis:
    """Each block is stored row by row. BLAS is several times slower on shapes as thin as these."""

    def __init__(self, size: int, room: int, dtype: np.dtype, threads: int | None) -> None:
        self._blocks = aligned_zeros(room // BLOCK * size, BLOCK, dtype).reshape(-1, size, BLOCK)
        self._spans, self._random = spans(size, ROWS), np.random.default_rng(0)
        self.used, self._threads = 0, threads

    def take_from(self, block: np.ndarray, first: int = 0) -> np.ndarray:
        """Remove from a block what lies along the vectors from `first` on, and return that."""
        parts = self._blocks[first // BLOCK : self.used // BLOCK]
        threads = self._threads if parts.size > 1 << 21 else 1

        def measure(at: slice) -> np.ndarray:
            overlaps = np.zeros((len(parts), BLOCK, BLOCK), block.dtype)
            kernels.rows.add_overlaps(parts[:, at], block[at], overlaps)
            return overlaps

        def subtract(at: slice) -> None:
            kernels.rows.subtract_parts(parts[:, at], overlaps, block[at])

        overlaps = np.sum(parallel_map(measure, self._spans, threads), axis=0)
        parallel_map(subtract, self._spans[::-1], threads)
        return overlaps.reshape(-1, BLOCK)

    def extend(self, block: np.ndarray) -> np.ndarray:
        """Add a block's directions, and return them. Those that it has lost are drawn anew."""
        for attempt in count():
            squares, directions = _principal_axes(block)
            # A faint direction is raised in steps: to drop it would break Lanczos's recurrence.
            floor = max(1e-12 * squares[-1], 1e-60)
            is_lost = (squares <= floor) & (attempt > 1)
            lengths = np.where(is_lost, np.inf, squares.clip(floor)) ** 0.5
            mix = (directions / lengths).astype(block.dtype)
            block, given = aligned_zeros(len(block), BLOCK, block.dtype), block
            kernels.rows.subtract_parts(given[None], np.ascontiguousarray(-mix[None]), block)
            if attempt and squares[0] > 0.25:  # the last projection took little, so it was accurate
                break
            for lost in np.flatnonzero(is_lost):
                block[:, lost] = self._random.standard_normal(len(block)) / len(block) ** 0.5
            self.take_from(block)
        self._blocks[self.used // BLOCK], self.used = block, self.used + BLOCK
        return block

    def mixed(self, mixes: np.ndarray) -> np.ndarray:
        """The vectors times a matrix."""
        parts, mixes = self._blocks[: self.used // BLOCK], mixes.astype(self._blocks.dtype)
        result = np.empty((parts.shape[1], mixes.shape[1]), parts.dtype)
        for at in self._spans:
            np.matmul(parts[:, at].swapaxes(0, 1).reshape(-1, self.used), mixes, out=result[at])
        return result

    def restart(self, mixes: np.ndarray) -> None:
        """Keep only these mixes of the vectors: a whole number of blocks."""
        vectors, self.used = self.mixed(mixes), mixes.shape[1]
        self._blocks[: self.used // BLOCK] = vectors.reshape(len(vectors), -1, BLOCK).swapaxes(0, 1)
