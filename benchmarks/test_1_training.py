"""Training speed on 10 M generated ratings."""

import sys
import tracemalloc
from functools import partial
from statistics import geometric_mean

import numpy as np
import pytest
from measuring import DENSE, SHAPES, SPARSE, best_time, generated, rmse, run, triplets
from peers import Libmf, best_libmf, indexed
from results import seconds

import funkrec as fr
from funkrec.core.parallel import parallel_map

RANKS = [16, 33, 64, 101, 128]
ratios = {}  # of both shapes, for the overall mean


def fit_funksvd(ratings, rank, threads, epochs):
    fr.FunkSVD(rank=rank, epochs=epochs, threads=threads).fit(ratings)


def fit_libmf(rows, rank, threads, epochs):
    Libmf(rank, epochs, threads).fit(rows)


def updates_per_second(fit, size, few, many, rounds):
    """From the difference between a long and a short fit, which leaves the set-up out."""
    short, long = (
        best_time(lambda epochs=epochs: fit(epochs), rounds)[0] for epochs in (few, many)
    )
    return size * (many - few) / (long - short)


@pytest.mark.parametrize("shape", SHAPES)
def test_updates_per_second(race, shape):
    ratings, scaling = generated(shape), []
    rows = indexed(ratings)
    race.time(lambda: fr.FunkSVD(epochs=4).fit(ratings))
    for rank in RANKS:
        rates = {}
        for threads in (1, 2):
            ours, theirs = (
                partial(fit_funksvd, ratings, rank, threads),
                partial(fit_libmf, rows, rank, threads),
            )
            rates[threads] = updates_per_second(ours, len(ratings), 2, 10, rounds=2)
            peer = updates_per_second(
                theirs, len(ratings), 2, 10 if shape == DENSE else 6, rounds=1
            )
            ratio = ratios[shape, rank, threads] = rates[threads] / peer
            case = f"{shape}, rank {rank}, {threads} thread{'s' * (threads > 1)}"
            cells = (
                f"{rates[threads] / 1e6:.0f} M/s",
                f"LIBMF: {peer / 1e6:.1f} M/s",
                f"{ratio:.1f}x",
            )
            race.report(case, *cells, "2x", ratio >= 2)
        scaling.append(rates[2] / rates[1])
    gain = geometric_mean(scaling)
    race.report(f"{shape}: 2 threads against 1", "", "", f"{gain:.2f}x", "1.8x", gain >= 1.8)
    own = geometric_mean(ratio for cell, ratio in ratios.items() if cell[0] == shape)
    race.report(f"{shape}: geometric mean", "", "", f"{own:.1f}x")
    if len(ratios) == len(SHAPES) * len(RANKS) * 2:
        mean = geometric_mean(ratios.values())
        race.report("Both shapes: geometric mean", "", "", f"{mean:.1f}x", "5x", mean >= 5)


def test_the_machines_limits(race):
    """An update takes 8 operations per factor, and reads and writes two rows."""
    square, large = np.ones((2000, 2000), np.float32), np.ones((2, 1 << 27), np.float32)
    product, _ = race.time(lambda: square @ square)
    sweep, _ = best_time(lambda: parallel_map(lambda half: np.negative(half, out=half), large))
    operations, traffic = 2 * 2000**3 / product, 2 * large.nbytes / sweep
    limits = {
        DENSE: (operations / (8 * 64), f"BLAS: {operations / 1e9:.0f} GFLOP/s"),
        SPARSE: (traffic / (4 * 4 * 64), f"a sweep of memory: {traffic / 1e9:.0f} GB/s"),
    }
    for shape, (limit, source) in limits.items():
        ratings = generated(shape)
        fit = partial(fit_funksvd, ratings, 64, 2)
        rate = updates_per_second(fit, len(ratings), 2, 10, rounds=2)
        kind = "arithmetic" if shape == DENSE else "memory"
        cells = (
            f"{rate / 1e6:.0f} M/s",
            f"{source}, or {limit / 1e6:.0f} M/s",
            f"{rate / limit:.0%}",
        )
        race.report(f"{shape} at rank 64 against the {kind} limit", *cells)


@pytest.mark.parametrize("shape", SHAPES)
def test_time_to_libmfs_error(race, shape):
    train, test = generated(shape).split(0.1)
    grid = {"shrinkage": [0.025, 0.05, 0.1], "rate": [0.1, 0.2]}
    goal, options = best_libmf(train, test, rank=[64], epochs=[8], **grid)
    rows = indexed(train)
    peer, _ = best_time(lambda: Libmf(**options).fit(rows), 2)
    epochs = next(e for e in range(1, 31) if rmse(fr.FunkSVD(epochs=e).fit(train), test) <= goal)
    columns = rows[:, 0].astype(int), rows[:, 1].astype(int), rows[:, 2].copy()
    raw, _ = best_time(lambda: fr.FunkSVD(epochs=epochs).fit(fr.Ratings(*columns)))

    def from_ratings():
        vars(train).pop("summary", None)
        return fr.FunkSVD(epochs=epochs).fit(train)

    ours, model = race.time(from_ratings)
    name = f"LIBMF, RMSE {goal:.4f}"
    race.speed_up(f"{shape}: to LIBMF's 8-epoch error, from Ratings", ours, name, peer, 3)
    race.speed_up(f"{shape}: the same from shuffled arrays", raw, name, peer, 2)
    race.report(f"{shape}: funkrec's epochs and RMSE there", f"{epochs}, {rmse(model, test):.4f}")


def test_peak_memory(race):
    ratings = fr.Ratings(*triplets(DENSE))
    tracemalloc.start()
    _, model = race.time(lambda: fr.FunkSVD(epochs=2).fit(ratings), 1)
    peak = (
        tracemalloc.get_traced_memory()[1] - model.user_factors.nbytes - model.item_factors.nbytes
    )
    tracemalloc.stop()
    each = peak / len(ratings)
    race.report("Peak memory of a fit, per rating", f"{each:.1f} B", "", "", "20 B", each <= 20)


def test_import(race):
    ours, _ = race.time(lambda: run(sys.executable, "-c", "import funkrec; funkrec.FunkSVD"), 10)
    peer, _ = best_time(lambda: run(sys.executable, "-c", "import numpy"), 10)
    cells = seconds(ours), f"NumPy: {seconds(peer)}", f"+{ours - peer:.3f} s"
    race.report("Importing funkrec and FunkSVD", *cells, "+0.1 s", ours - peer < 0.1)
