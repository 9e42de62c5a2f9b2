"""Ratings as the SGD kernel reads them: a grid of blocks of COO triplets."""

from dataclasses import dataclass

import numpy as np

from funkrec.core.arrays import TRIPLET, Allocate, even_bounds, offsets_of
from funkrec.core.parallel import CHUNK, parallel_map
from funkrec.kernels import _arrange
from funkrec.linalg.csr import CSR

LEAST_BLOCK = 8192  # ratings, on average: in smaller blocks, loading the rows is most of the work
MOST_STRIPES = 256


def power_of_two_below(limit: float) -> int:
    return 1 << max(int(limit).bit_length() - 1, 0)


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
        # The grid depends on the data alone, so the result never depends on who runs it.
        stripes = power_of_two_below(min((matrix.size / LEAST_BLOCK) ** 0.5, MOST_STRIPES))
        user_bounds = even_bounds(matrix.offsets, stripes)
        item_bounds = even_bounds(offsets_of(item_counts), stripes)
        stripe_of_item = np.repeat(np.arange(stripes).astype(np.uint8), np.diff(item_bounds))
        triplets = allocate(matrix.size, TRIPLET)
        starts = np.full(stripes**2 + 1, matrix.size, np.int64)

        def lay_out(stripe: int) -> None:
            _arrange.lay_out_stripe(
                *(matrix.offsets, matrix.columns, matrix.values),
                *(user_bounds[stripe], user_bounds[stripe + 1], stripe_of_item),
                *(triplets, starts[stripe * stripes :][:stripes]),
            )

        parallel_map(lay_out, range(stripes), threads if matrix.size > CHUNK else 1)
        return Blocks(triplets, starts, user_bounds, item_bounds)

    @property
    def stripes(self) -> int:
        return len(self.user_bounds) - 1

    def make_ready(self, numbers: np.ndarray, following: np.ndarray, threads: int) -> None:
        """Called before some blocks run, with those that come next. A store loads them here."""
