"""The one order in which threads, stores and clusters run the blocks.

Block (a, b), of streamed stripe a and held stripe b, belongs to round (a + b) mod S. It needs only
the two blocks of the round before that share its stripes, so a round's S blocks can run at once.
Any order that respects this gives the same bits.

In those rounds, every streamed row meets the held stripes in one cyclic order. On dense data, a
held row then learns to lean on the traces of the stripe before its own. So there an epoch makes
several passes, each over a part of every block, and the order of the parts differs between blocks.
"""

import numpy as np

from funkrec.data.blocks import Blocks

MOST_PASSES = 4
PASSES_AT_FULL_DENSITY = 16
LEAST_PART = 1000  # ratings, on average
RUNS = 4  # that the kernel interleaves, so parts start at multiples of it
# The fields of `Task` in `_sgd.pyx`.
TASK = np.dtype(
    [
        *[("start", np.int64), ("stop", np.int64), ("stripes", np.int64, 2)],
        *[("epoch", np.int64), ("negatives", np.int64), ("key", np.uint64)],
    ]
)


def passes_for(blocks: Blocks) -> int:
    size = len(blocks.triplets)
    density = size / (int(blocks.user_bounds[-1]) * int(blocks.item_bounds[-1]))
    most = min(size / blocks.stripes**2 / LEAST_PART, MOST_PASSES)
    return max(int(min(PASSES_AT_FULL_DENSITY * density, most)), 1)


def schedule(blocks: Blocks) -> np.ndarray:
    """An epoch's tasks, pass after pass."""
    whole, passes = _one_pass(blocks), passes_for(blocks)
    draws = np.random.PCG64(0).random_raw((passes, len(whole)))
    parts, lengths = draws.argsort(axis=0), whole["stop"] - whole["start"]
    tasks = np.tile(whole, (passes, 1))
    for edge, part in {"start": parts, "stop": parts + 1}.items():
        inside = np.where(part < passes, lengths * part // passes // RUNS * RUNS, lengths)
        tasks[edge] = whole["start"] + inside
    return tasks.ravel()


def _one_pass(blocks: Blocks) -> np.ndarray:
    """Every block, in the order that is best for one thread.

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
    steps += np.arange(len(tasks)) // blocks.stripes**2 * 4 * groups  # the passes follow each other
    order = np.argsort(keys := steps * groups + users, kind="stable")
    squares = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
    return [(users[at[0]], items[at[0]], tasks[at]) for at in squares]
