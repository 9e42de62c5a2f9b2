"""Training against LIBMF."""

import functools
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
from measuring import DENSE, SHAPES, SPARSE, Timing, generated, quick_if, real_split, rmse
from peers import shuffled_rows
from peers.ratings import ShortLibmf, fit_libmf
from results import RESULTS, Chart, Table, ratio

import funkrec as fr
from funkrec.synthetic import generate

RANKS, THREADS = [16, 33, 64, 101, 128], {1: "1 thread", 2: "2 threads"}
BINS = {DENSE: 8, SPARSE: 5}  # with which LIBMF is fastest
EPOCHS = [2, 3, 4, 6, 8, 12, 16, 24, 32]
GRID = RESULTS.add(
    Table(
        "How fast does it train?",
        "10 M ratings, rank",
        "Million updates a second: `FunkSVD` / LIBMF's vector build, and the speed-up. AVX2 is the "
        "speed-up with `FUNKREC_ISA=avx2`.",
    )
)
SPEED = RESULTS.add(
    Chart("speed.png", "Updates a second, funkrec and LIBMF", ("Rank", "Million updates a second"))
)
CURVES = RESULTS.add(
    Chart("error.png", "Test error against time, funkrec and LIBMF", ("Seconds", "Test RMSE"))
)
WHOLE = RESULTS.add(Table("", "From shuffled arrays, with the set-up, at rank 64"))
speed_ups = {}


@functools.cache
def libmf_input(shape):
    return shuffled_rows(generated(shape))


@pytest.mark.parametrize("threads", THREADS)
@pytest.mark.parametrize(
    ("shape", "rank"), [quick_if((s, r) == (DENSE, 64), s, r) for s in SHAPES for r in RANKS]
)
def test_updates_per_second(race_epochs, shape, rank, threads):
    ratings, rows = generated(shape), libmf_input(shape)

    def ours(instruction_set, epochs):
        with patch.object(fr.kernels, "INSTRUCTION_SET", instruction_set):
            fr.FunkSVD(rank=rank, epochs=epochs, threads=threads).fit(ratings)

    def theirs(epochs):
        fit_libmf(rows, rank, epochs, threads, BINS[shape])

    sides = [(partial(ours, name), 9) for name in (fr.kernels.INSTRUCTION_SET, "avx2")]
    native, avx2, peer = len(rows) / 1e6 / race_epochs(*sides, (theirs, 5))
    speed_ups[shape, rank, threads] = np.array([native, avx2]) / peer

    row, column = f"{shape}, {rank}", THREADS[threads]
    rates = f"{np.median(native):.0f} / {np.median(peer):.0f}"
    GRID.put(row, column, f"{rates}: {ratio(native / peer)}")
    GRID.put(row, f"AVX2, {column}", f"{np.median(avx2 / peer):.1f}x")
    for side, rate in {"funkrec": native, "LIBMF": peer}.items() if threads == 2 else ():
        SPEED.put(f"{shape}, 2 threads", side, rank, np.median(rate))
    if len(speed_ups) == len(SHAPES) * len(RANKS) * len(THREADS):
        means = np.exp(np.log(list(speed_ups.values())).mean(axis=0))
        for name, mean in zip(("1 thread", "AVX2, 1 thread"), means, strict=True):
            GRID.put("**Geometric mean over both thread counts**", name, f"**{ratio(mean)}**")


def arrays_of(rows):
    return rows["user"].astype(int), rows["item"].astype(int), rows["rating"].copy()


@functools.cache
def contest(name):
    """A split, and LIBMF with the step and shrinkage that suit it."""
    train, test = generated(name).split(0.1) if name in SHAPES else real_split(name)
    peer = ShortLibmf(bins=BINS.get(name, 20))
    return train, test, fr.tune(peer, train, trials=6, validation_size=0.05)


def fit_from_arrays(columns, epochs):
    return fr.FunkSVD(epochs=epochs).fit(fr.Ratings(*columns))


@pytest.mark.parametrize("name", [quick_if(True, "MovieLens 1M"), *SHAPES])
def test_error_against_time(race, name):
    (train, test, peer), lengths = contest(name), [1, 2, 4, 8] if name == SPARSE else EPOCHS
    columns = arrays_of(shuffled_rows(train))

    def point(side, epochs):
        if side == "LIBMF":
            model = replace(peer, epochs=epochs).fit(train)
            return model.state.seconds, rmse(model, test)
        time = Timing().add(partial(fit_from_arrays, columns, epochs)).median
        return time, rmse(fr.FunkSVD(epochs=epochs).fit(train), test)

    cases = [(side, epochs) for epochs in lengths for side in ("funkrec", "LIBMF")]
    timings = race(*(partial(point, *case) for case in cases), rounds=1)
    for (side, _), timing in zip(cases, timings, strict=True):
        CURVES.put(name, side, *timing.result)


@pytest.mark.parametrize("name", [quick_if(True, "MovieLens 1M"), DENSE])
def test_time_to_an_error(race, name):
    """Within 0.5 % of the least that both reach. The sparse shape has too little to learn."""
    if name not in CURVES.rows:
        pytest.skip("it needs test_error_against_time")
    (train, _, peer), errors = contest(name), np.array([*CURVES.rows[name].values()])[:, :, 1]
    goal = 1.005 * errors.min(axis=1).max()
    ours, theirs = (EPOCHS[first] for first in (errors <= goal).argmax(axis=1))
    timings = race(
        partial(fit_from_arrays, arrays_of(shuffled_rows(train)), ours),
        replace(peer, epochs=theirs).training(train),
    )
    row = f"{name}, to RMSE {goal:.3f}: {ours} and {theirs} epochs"
    WHOLE.versus(row, timings[0], "LIBMF", timings[1])


def with_an_item_for_everyone():
    users, items, values = generate(1_000_000, 20_000, 9_000_000)
    everyone = np.arange(1_000_000)
    return np.r_[users, everyone], np.r_[items, everyone * 0 - 1], np.r_[values, everyone % 5 + 1]


ODD_SHAPES = {
    "100 items": lambda: generate(1_000_000, 100, 10_000_000),
    "3 ratings a user": lambda: generate(3_300_000, 50_000, 10_000_000),
    "an item that everyone rated": with_an_item_for_everyone,
}


@pytest.mark.parametrize("shape", ODD_SHAPES)
def test_odd_shapes(race, shape):
    rows = shuffled_rows(fr.Ratings(*ODD_SHAPES[shape]()))
    columns = arrays_of(rows)
    jobs = partial(fit_from_arrays, columns, 8), partial(fit_libmf, rows, bins=BINS[SPARSE])
    ours, theirs = race(*jobs, rounds=2)
    WHOLE.versus(f"8 epochs on {len(rows) / 1e6:.1f} M ratings, {shape}", ours, "LIBMF", theirs)
