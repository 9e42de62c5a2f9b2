"""Runs an epoch's tasks on this machine's threads."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from funkrec import kernels
from funkrec.core.arrays import aligned, aligned_zeros, checksum, offsets_of, padded_width
from funkrec.core.parallel import parallel_map, spans
from funkrec.data.blocks import Blocks, power_of_two_below
from funkrec.training.schedule import block_numbers, in_squares

Rule = dict[str, Any]  # the fields of `Rule` in `_sgd.pyx`

WORK_PER_CALL = 1 << 29  # floats of a row per thread: a fraction of a second, so Ctrl-C is heard
LEAST_WORK = 1 << 21  # that is worth starting a thread for


@dataclass(eq=False)
class Shard:
    """What is being learnt about the users, or the items, of some consecutive stripes."""

    factors: np.ndarray  # padded to whole cache lines
    states: np.ndarray  # the fields of `RowState` in `_sgd.pyx`
    first_row: int
    bounds: np.ndarray  # of every stripe
    pool: np.ndarray  # each row as often as it is to be drawn for negatives, and an end mark
    pool_bounds: np.ndarray

    @classmethod
    def zeros(
        cls, rank: int, updates: np.ndarray, slots: np.ndarray, bounds: np.ndarray
    ) -> "Shard":
        """Rows that each get `updates` in an epoch and have `slots` places in the pool."""
        states = aligned_zeros(len(updates), 4)
        states[:, 1] = 1 / updates
        pool = np.repeat(np.arange(len(slots) + 1, dtype=np.int32), np.append(slots, 1))
        factors = aligned_zeros(len(updates), padded_width(rank))
        return cls(factors, states, 0, bounds, pool, offsets_of(slots)[bounds])

    @property
    def biases(self) -> np.ndarray:
        return self.states[:, 0]

    def part(self, first_stripe: int, stop_stripe: int) -> "Shard":
        """A view of some stripes of a whole side."""
        rows = slice(self.bounds[first_stripe], self.bounds[stop_stripe])
        start, stop = self.pool_bounds[[first_stripe, stop_stripe]]
        pool = self.pool[start : stop + 1], self.pool_bounds - start
        return Shard(self.factors[rows], self.states[rows], int(rows.start), self.bounds, *pool)

    def copy(self) -> "Shard":
        twin = replace(self, factors=aligned_zeros(*self.factors.shape), states=self.states.copy())
        twin.factors[:] = self.factors
        return twin

    def fingerprint(self) -> int:
        return checksum(self.factors) ^ checksum(self.biases)

    def for_kernel(self, sgd: Any, first_round: int) -> Any:
        self.factors, self.states = (
            aligned(self.factors),
            np.require(self.states, None, ["C", "A", "W"]),
        )
        stripes = self.bounds, self.pool, self.pool_bounds
        rounds_done = np.full(len(self.bounds), first_round, np.int64)
        return sgd.Side(self.factors, self.states, self.first_row, stripes, rounds_done)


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


@dataclass(eq=False)
class LocalRunner:
    blocks: Blocks
    users: Shard
    items: Shard
    threads: int
    instruction_set: str = field(default=kernels.INSTRUCTION_SET, kw_only=True)

    def run_epoch(self, tasks: np.ndarray, rule: Rule) -> np.ndarray:
        return run_tasks(
            self.blocks, tasks, self.users, self.items, rule, self.threads, self.instruction_set
        )

    def gather(self) -> None:
        """Bring `users` and `items` up to date. On one machine they always are."""
