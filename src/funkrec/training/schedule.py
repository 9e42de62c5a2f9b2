"""The one order in which threads, stores and clusters run the blocks.

Block (a, b), of streamed stripe a and held stripe b, belongs to round (a + b) mod S. It needs only
the two blocks of the round before that share its stripes, so a round's S blocks can run at once.
Any order that respects this gives the same bits.
"""

import numpy as np

from funkrec.data.blocks import Blocks

# The fields of `Task` in `_sgd.pyx`.
TASK = np.dtype(
    [
        *[("start", np.int64), ("stop", np.int64), ("stripes", np.int64, 2)],
        *[("epoch", np.int64), ("negatives", np.int64), ("key", np.uint64)],
    ]
)


def schedule(blocks: Blocks) -> np.ndarray:
    """An epoch's tasks, in the order that is best for one thread.

    It keeps a streamed stripe in the cache: first for its blocks with a + b >= S, and in a second
    pass for the others.
    """
    streamed, held = np.divmod(np.arange(blocks.stripes**2), blocks.stripes)
    order = np.argsort(streamed + held < blocks.stripes, kind="stable")
    tasks = np.zeros(len(order), TASK)
    tasks["stripes"][:, blocks.held] = held[order]
    tasks["stripes"][:, 1 - blocks.held] = streamed[order]
    numbers = block_numbers(blocks, tasks)
    tasks["start"], tasks["stop"] = blocks.starts[numbers], blocks.starts[numbers + 1]
    return tasks


def block_numbers(blocks: Blocks, tasks: np.ndarray) -> np.ndarray:
    return tasks["stripes"][:, 0] * blocks.stripes + tasks["stripes"][:, 1]


def group_bounds(blocks: Blocks, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Where to cut the users' and the items' stripes. They mirror each other, for whole squares."""
    bounds = np.arange(groups + 1) * blocks.stripes // groups
    return bounds, blocks.stripes - bounds[::-1]


def in_squares(blocks: Blocks, tasks: np.ndarray, groups: int) -> list[tuple[int, int, np.ndarray]]:
    """An epoch as groups of users and of items, each pair with its tasks, in a valid order.

    Such a square can run alone, on another machine. Those on the diagonal come in two halves.
    """
    users, items = (
        bounds.searchsorted(stripes, "right") - 1
        for bounds, stripes in zip(group_bounds(blocks, groups), tasks["stripes"].T, strict=True)
    )
    steps = users + items + 1 - groups * (tasks["stripes"].sum(axis=1) >= blocks.stripes)
    order = np.argsort(keys := steps * groups + users, kind="stable")
    squares = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
    return [(users[at[0]], items[at[0]], tasks[at]) for at in squares]
