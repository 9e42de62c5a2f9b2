"""The grid of blocks, and the one order in which threads, stores and clusters run it."""

from dataclasses import dataclass

import numpy as np

from funkrec.arrays import TRIPLET, Allocate, even_bounds, offsets_of
from funkrec.kernels import _arrange
from funkrec.parallel import CHUNK, parallel_map
from funkrec.sparse import SparseRows

LEAST_BLOCK = 8192  # ratings, on average: in smaller blocks, loading the rows is most of the work
MOST_STRIPES = 256

# The fields of `Block` in `_sgd.pyx`.
TASK = np.dtype(
    [(name, np.int64) for name in ("start", "stop", "round", "user_stripe", "item_stripe")]
    + [("unchosen", np.int64), ("key", np.uint64)]
)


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
        matrix: SparseRows,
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

    def schedule(self, random: np.random.Generator) -> np.ndarray:
        """One epoch's tasks, round after round. Round k runs the blocks (i, i XOR k XOR m).

        A block needs only the two blocks of the round before that share its stripes. Any order
        that respects this gives the same bits.
        """
        tasks = np.zeros(self.stripes**2, TASK)
        tasks["round"], tasks["user_stripe"] = np.divmod(np.arange(len(tasks)), self.stripes)
        tasks["item_stripe"] = tasks["user_stripe"] ^ tasks["round"] ^ random.integers(self.stripes)
        numbers = self.numbers(tasks)
        tasks["start"], tasks["stop"] = self.starts[numbers], self.starts[numbers + 1]
        tasks["key"] = random.bit_generator.random_raw(len(tasks))
        return tasks

    def numbers(self, tasks: np.ndarray) -> np.ndarray:
        return tasks["user_stripe"] * self.stripes + tasks["item_stripe"]

    def make_ready(self, tasks: np.ndarray, following: np.ndarray, threads: int) -> None:
        """Called before some tasks run, with those that come next. A store loads them here."""


def in_squares(tasks: np.ndarray, side: int) -> np.ndarray:
    """Tasks regrouped as one line per aligned square of side x side blocks, in a valid order.

    Over `side` aligned rounds, `side` aligned user stripes meet just `side` item stripes. So a
    square can run alone: within one core's cache, or on another machine.
    """
    rounds, stripes = tasks["round"], tasks["user_stripe"]
    return tasks[np.lexsort((stripes, rounds, stripes // side, rounds // side))].reshape(
        -1, side**2
    )
