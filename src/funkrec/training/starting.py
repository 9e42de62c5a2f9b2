"""The way into and out of the kernel's units: starting values, and the factors that result."""

from typing import Any

import numpy as np

from funkrec import kernels
from funkrec.core.parallel import parallel_map, spans
from funkrec.data.trainset import Trainset
from funkrec.training.factors import SIDES, Factors
from funkrec.training.objectives import Objective
from funkrec.training.runner import Shard


def start_at_random(shards: tuple[Shard, Shard], objective: Objective) -> None:
    settings, (low, high) = objective.settings, objective.starting_range()
    keys = np.random.SeedSequence(settings.seed).generate_state(2, np.uint64)

    def fill(task: tuple[Shard, slice, int]) -> None:
        shard, at, key = task
        kernels.factors.fill_uniform(shard.factors[at], at.start, settings.rank, low, high, key)

    tasks = [
        (shard, at, key)
        for shard, key in zip(shards, keys, strict=True)
        for at in spans(len(shard.factors), 1 << 14)
    ]
    parallel_map(fill, tasks, settings.threads)


def warmth(trainset: Trainset, rank: int, earlier: Factors, known: Trainset) -> float:
    """About the share of the ratings whose factors all start from an earlier model's."""
    share = min(earlier.item_factors.shape[1] / rank, 1)
    for side in SIDES:
        old, new = (getattr(one, f"{side}_vocabulary") for one in (known, trainset))
        rows, counts = new.match(old)[known.counts(side).whole > 0], trainset.counts(side).whole
        share *= counts[rows[rows >= 0]].sum() / counts.sum()
    return float(share)


def start_from_model(
    shards: tuple[Shard, Shard], objective: Objective, earlier: Factors, known: Trainset
) -> None:
    """From an earlier model's rows, matched by id."""
    shift = (earlier.global_mean - objective.centre) / 2
    for side, shard in zip(SIDES, shards, strict=True):
        old, new = (getattr(one, f"{side}_vocabulary") for one in (known, objective.trainset))
        rows = new.match(old)
        factors, biases = (part.whole[rows >= 0] for part in earlier.side(side))
        rows = rows[rows >= 0]
        shard.biases[rows] = (biases + shift) / objective.unit * objective.settings.biases
        shard.factors[rows, : factors.shape[1]] = factors / objective.unit**0.5


def start_from_arrays(shards: tuple[Shard, Shard], objective: Objective, arrays: Any) -> None:
    if not (isinstance(arrays, tuple | list) and len(arrays) == 2):
        raise TypeError("init must be a fitted factor model, or (user factors, item factors)")
    for side, shard, given in zip(SIDES, shards, arrays, strict=True):
        factors = np.atleast_2d(np.asarray(given, float))
        height, rank = len(shard.factors), objective.settings.rank
        if factors.shape != (height, rank) or not np.isfinite(factors).all():
            raise ValueError(
                f"init needs {height} x {rank} finite {side} factors, "
                f"and has the shape {factors.shape}"
            )
        shard.factors[:, :rank] = factors / objective.unit**0.5


def finish(
    shards: tuple[Shard, Shard], objective: Objective, history: Any = ()
) -> tuple[Factors, bool]:
    """Take over the shards' memory, in rating units. Also says whether all of it is finite."""
    unit, settings = objective.unit, objective.settings

    def rescale(piece: np.ndarray) -> bool:
        with np.errstate(all="ignore"):
            return bool(np.isfinite(np.multiply(piece, unit**0.5, out=piece)).all())

    parallel_map(Shard.to_floats, shards, settings.threads)
    for side, shard in zip(SIDES, shards, strict=True):
        shard.factors[objective.trainset.counts(side).whole == 0] = 0  # still as they were drawn
    flat = [shard.factors.reshape(-1) for shard in shards]
    pieces = [side[at] for side in flat for at in spans(len(side))]
    is_finite = all(parallel_map(rescale, pieces, settings.threads))
    factors = [shard.factors[:, : settings.rank] for shard in shards]
    biases = [shard.biases * unit for shard in shards]
    return Factors.of(objective.centre, factors, biases, history), is_finite
