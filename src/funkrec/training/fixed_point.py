"""When training keeps its factors in 16-bit fixed point, and when it must start again in floats.

Such a factor lies between -2 and 2, in steps of 1 / 16,384. A vector holds twice as many of them.
"""

import numpy as np

from funkrec import kernels
from funkrec.core.arrays import extremes, padded_width
from funkrec.core.parallel import parallel_map
from funkrec.training.plan import Plan
from funkrec.training.runner import Runner

# Below these, too many steps and too much of the shrinkage would round to nothing.
LOWEST_RATE = 0.019
LEAST_SHRINKAGE = 1.5e-4  # of a row with a typical number of updates, in one of them
LEAST_STEP = 24.0  # in units of the last bit, at the starting rate
LEAST_LATE_STEP = 20.0  # a run that is nearly done does not start again for a small gain
LEAST_RANKING_STEP = 6.0  # negatives drawn at random keep rounding from adding up
HIGHEST_RATE = 0.25  # above it, the multiplier of a large error would pass 1
LARGEST_TARGET = 10.0
LARGEST_FACTOR = 1.9  # a factor beyond it may have met the end of the range
MOST_LOSS = 2.0  # times that at the start: saturation could hide a divergence


class OutOfRange(Exception):
    """The factors need more range or precision than fixed point has."""


def fixed_width(rank: int, instruction_set: str) -> int:
    """The factors in a padded row, or 0 where floats are as quick."""
    if instruction_set not in kernels.instruction_sets():
        return 0
    padding = kernels.load("factors", instruction_set).FIXED_POINT_PADDING
    width = -(-rank // padding) * padding
    return width if width < 2 * padded_width(rank) else 0


def suits(plan: Plan, runner: Runner, rank: int) -> bool:
    """It follows from the plan, the data and the instruction set, and never from the threads."""
    rule, shards = plan.rule, (runner.users, runner.items)
    share = min(len(shard.factors) / np.sum(1 / shard.inverse_counts) for shard in shards)
    shrinkage = plan.rate * (rule["regularization"] + rule["prior_strength"] * share)
    return (
        fixed_width(rank, runner.instruction_set) > 0
        and rank <= min(len(shard.factors) for shard in shards)  # or the factors spread too thin
        and not rule["nonnegative"]
        and LOWEST_RATE <= plan.rate <= HIGHEST_RATE
        and shrinkage >= LEAST_SHRINKAGE
        and plan.largest_target <= LARGEST_TARGET
    )


def enter(runner: Runner, rank: int, threads: int | None) -> None:
    width = fixed_width(rank, runner.instruction_set)
    parallel_map(lambda shard: shard.to_fixed_point(width), (runner.users, runner.items), threads)
    check_factors(runner)


def check_factors(runner: Runner) -> None:
    for shard in (runner.users, runner.items) if runner.users.is_fixed else ():
        low, high = extremes(shard.factors.reshape(-1))
        if max(-low, high) * kernels.factors.FIXED_POINT_UNIT > LARGEST_FACTOR:
            raise OutOfRange


def check_loss(runner: Runner, loss: float, plan: Plan, epoch: int) -> None:
    """Where errors become small, as on data with little noise, so do the steps."""
    if not runner.users.is_fixed:
        return
    factor = runner.users.factors.shape[1] ** -0.5  # of a row of length 1
    step = plan.rate * loss**0.5 * factor / kernels.factors.FIXED_POINT_UNIT
    least = LEAST_STEP if 3 * epoch <= plan.epochs else LEAST_LATE_STEP
    least = LEAST_RANKING_STEP if plan.negatives else least
    if not (loss <= MOST_LOSS * plan.starting_loss and step >= least):
        raise OutOfRange
