"""The runner for this machine's threads."""

import math

import numpy as np

from funkrec import kernels
from funkrec.core.parallel import parallel_map, spans, thread_count
from funkrec.data.blocks import Blocks, power_of_two_below
from funkrec.data.ratings import Ratings
from funkrec.training.runner import Epoch, Exposure, Rule, Shard
from funkrec.training.schedule import block_numbers, in_squares, schedule

WORK_PER_CALL = 1 << 29  # floats of a row per thread: a fraction of a second, so Ctrl-C is heard
LEAST_WORK = 1 << 21  # that is worth starting a thread for


def run_tasks(
    blocks: Blocks,
    tasks: np.ndarray,
    users: Shard,
    items: Shard,
    rule: Rule,
    threads: int,
    instruction_set: str = kernels.INSTRUCTION_SET,
) -> np.ndarray:
    """Run a square of tasks (a whole epoch is one), and return each block's squared error."""
    sgd = kernels.load("sgd", instruction_set)
    stripes = math.isqrt(len(tasks))
    work = int((tasks["stop"] - tasks["start"] + tasks["negatives"]).sum()) * users.factors.shape[1]
    threads = max(min(threads, stripes, work // LEAST_WORK), 1)
    # Squares reuse rows in the cache, but each thread needs several to choose from.
    side = power_of_two_below(min(4, stripes / (4 * threads)))
    squares = in_squares(tasks, side)
    sides = [shard.for_kernel(sgd, tasks["round"].min()) for shard in (users, items)]
    losses = np.zeros(squares.shape)

    def run(at: slice) -> None:
        now, following = squares[at].ravel(), squares[at.stop : 2 * at.stop - at.start].ravel()
        blocks.make_ready(block_numbers(blocks, now), block_numbers(blocks, following), threads)
        shared = (
            blocks.triplets,
            now,
            *sides,
            rule,
            side**2,
            np.zeros(1, np.int64),
            losses[at].ravel(),
        )
        parallel_map(lambda _: sgd.run_blocks(*shared), range(threads), threads)

    calls = work // (WORK_PER_CALL * threads) + 1
    for at in spans(len(squares), -(-len(squares) // calls)):
        run(at)
    return losses.ravel()


class ThreadRunner:
    def __init__(
        self,
        ratings: Ratings,
        rank: int,
        exposures: tuple[Exposure, Exposure],
        threads: int | None,
        instruction_set: str,
    ) -> None:
        self.blocks = ratings.blocks(threads)
        self.users = Shard.zeros(rank, exposures[0], self.blocks.user_bounds)
        self.items = Shard.zeros(rank, exposures[1], self.blocks.item_bounds)
        self.threads, self.instruction_set = thread_count(threads), instruction_set

    def run_epoch(self, epoch: Epoch) -> float:
        tasks = schedule(self.blocks, np.random.default_rng(epoch.seed))
        if epoch.negatives:
            users, items = (
                np.diff(shard.pool_bounds) / shard.pool_bounds[-1]
                for shard in (self.users, self.items)
            )
            shares = users[tasks["user_stripe"]] * items[tasks["item_stripe"]]
            tasks["negatives"] = np.rint(epoch.negatives * shares)
        # fsum is exact, so the total does not depend on how the blocks were grouped.
        total = math.fsum(self.run_tasks(tasks, epoch.rule))
        return total / (len(self.blocks.triplets) + int(tasks["negatives"].sum()))

    def run_tasks(self, tasks: np.ndarray, rule: Rule) -> np.ndarray:
        return run_tasks(
            self.blocks, tasks, self.users, self.items, rule, self.threads, self.instruction_set
        )

    def gather(self) -> None:
        """On one machine, they are always up to date."""
