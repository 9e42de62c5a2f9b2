"""The one order in which threads, stores and clusters run the blocks."""

import numpy as np

from funkrec.data.blocks import Blocks

# The fields of `Block` in `_sgd.pyx`.
TASK = np.dtype(
    [(name, np.int64) for name in ("start", "stop", "round", "user_stripe", "item_stripe")]
    + [("negatives", np.int64), ("key", np.uint64)]
)


def schedule(blocks: Blocks, random: "np.random.Generator") -> np.ndarray:
    """One epoch's tasks, round after round. Round k runs the blocks (i, i XOR k XOR m).

    A block needs only the two blocks of the round before that share its stripes. Any order
    that respects this gives the same bits.
    """
    tasks = np.zeros(blocks.stripes**2, TASK)
    tasks["round"], tasks["user_stripe"] = np.divmod(np.arange(len(tasks)), blocks.stripes)
    tasks["item_stripe"] = tasks["user_stripe"] ^ tasks["round"] ^ random.integers(blocks.stripes)
    numbers = block_numbers(blocks, tasks)
    tasks["start"], tasks["stop"] = blocks.starts[numbers], blocks.starts[numbers + 1]
    tasks["key"] = random.bit_generator.random_raw(len(tasks))
    return tasks


def block_numbers(blocks: Blocks, tasks: np.ndarray) -> np.ndarray:
    return tasks["user_stripe"] * blocks.stripes + tasks["item_stripe"]


def in_squares(tasks: np.ndarray, side: int) -> np.ndarray:
    """Tasks regrouped as one line per aligned square of side x side blocks, in a valid order.

    Over `side` aligned rounds, `side` aligned user stripes meet just `side` item stripes. So a
    square can run alone: within one core's cache, or on another machine.
    """
    rounds, stripes = tasks["round"], tasks["user_stripe"]
    return tasks[np.lexsort((stripes, rounds, stripes // side, rounds // side))].reshape(
        -1, side**2
    )
