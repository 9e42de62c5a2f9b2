"""Ratings as the SGD kernel reads them: a grid of blocks of COO triplets."""

from dataclasses import dataclass

import numpy as np

from funkrec.core.arrays import TRIPLET, Allocate, even_bounds, offsets_of
from funkrec.core.parallel import CHUNK, parallel_map
from funkrec.kernels import _runs
from funkrec.linalg.csr import CSR

LEAST_BLOCK = 3000  # ratings, on average
CACHED_ROWS = 1536  # of a streamed stripe, that stay in a core's own cache
LONG_RUN = 12  # ratings: in shorter runs, loading the held rows is much of the work
FEWEST_HELD_ROWS = 8  # in a stripe, on average, so that four runs can take turns
MOST_STRIPES = 1024


def stripes_for(size: int, shape: tuple[int, int]) -> int:
    """It depends on the data alone, so the result never depends on who runs it."""
    held, streamed = sorted(shape)
    for_threads = size**0.4 / 20
    for_cache = min(streamed / CACHED_ROWS, size / held / LONG_RUN, (size / LEAST_BLOCK) ** 0.5)
    return max(int(min(max(for_threads, for_cache), held / FEWEST_HELD_ROWS, MOST_STRIPES)), 1)


@dataclass(eq=False)
class Blocks:
    """Users and items are each cut into stripes; block (i, j) holds the ratings between two."""

    triplets: np.ndarray
    starts: np.ndarray  # of block (i, j) at i * stripes + j
    user_bounds: np.ndarray
    item_bounds: np.ndarray

    @staticmethod
    def of(
        matrix: CSR,
        item_counts: np.ndarray,
        allocate: Allocate = np.empty,
        threads: int | None = None,
    ) -> "Blocks":
        stripes = stripes_for(matrix.size, matrix.shape)
        bounds = [even_bounds(one, stripes) for one in (matrix.offsets, offsets_of(item_counts))]
        stripe_of_item = np.repeat(np.arange(stripes, dtype=np.uint16), np.diff(bounds[1]))
        starts = np.full(stripes**2 + 1, matrix.size, np.int64)
        blocks = Blocks(allocate(matrix.size, TRIPLET), starts, *bounds)

        def lay_out(stripe: int) -> None:
            users, own = bounds[0][stripe : stripe + 2], starts[stripe * stripes :][:stripes]
            entries = matrix.offsets, matrix.columns, matrix.values
            _runs.cut_into_blocks(
                *entries, users[0], users[1], stripe_of_item, blocks.triplets, own
            )
            edges = np.empty((stripes, 4), np.int64)
            edges[:, 0], edges[:, 1] = own, np.append(own[1:], matrix.offsets[users[1]])
            edges[:, 2], edges[:, 3] = (bounds[1][:-1], bounds[1][1:]) if blocks.held else users
            _runs.arrange_runs(blocks.triplets, edges, blocks.held)

        parallel_map(lay_out, range(stripes), threads if matrix.size > CHUNK else 1)
        return blocks

    @property
    def stripes(self) -> int:
        return len(self.user_bounds) - 1

    @property
    def held(self) -> int:
        """The side whose rows the kernel holds, 0 for users or 1 for items: that of longer runs."""
        return int(self.item_bounds[-1] <= self.user_bounds[-1])

    def make_ready(self, numbers: np.ndarray, following: np.ndarray, threads: int) -> None:
        """Called before some blocks run, with those that come next. A store loads them here."""
