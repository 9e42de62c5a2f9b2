"""From files, and on the command line."""

import sys

import numpy as np
import polars as pl
import pytest
from measuring import DENSE, FUNKREC, best_time, frame_of, generated, real_file, rmse, run, triplets
from peers import Libmf, best_libmf, indexed
from results import seconds

import funkrec as fr
from funkrec.synthetic import generate

LIBMF_SCRIPT = """
import sys, numpy as np, pandas as pd
from libmf import mf
frame = pd.read_csv(sys.argv[1])
users, items = pd.factorize(frame["user"]), pd.factorize(frame["item"])
model = mf.MF(k=64, nr_iters=8, nr_threads=2, nr_bins=8, lambda_p1=0, lambda_q1=0, quiet=True,
              lambda_p2={shrinkage}, lambda_q2={shrinkage}, eta={rate}, copy_data=False)
model.fit(np.column_stack([users[0], items[0], frame["rating"]]))
np.savez(sys.argv[2], model.p_factors(), model.q_factors(), users[1], items[1])
"""
SURPRISE_SCRIPT = """
import sys, surprise
data = surprise.Dataset.load_from_file(sys.argv[1], surprise.Reader(sep=",", skip_lines=1))
surprise.dump.dump(sys.argv[2], algo=surprise.SVD().fit(data.build_full_trainset()))
"""


@pytest.mark.parametrize("text", [False, True])
def test_reading(race, tmp_path, text):
    frame, path = frame_of(triplets(DENSE)), tmp_path / "ratings.csv"
    named = [pl.format("id{}", side).alias(side) for side in ("user", "item")]
    frame.with_columns(named if text else []).write_csv(path)

    def with_polars():
        read = pl.read_csv(path)
        codes = []
        for side in ("user", "item"):
            if text:
                codes.append(pl.col(side).cast(pl.Categorical).to_physical())
            else:
                distinct = read[side].unique()
                codes.append(
                    pl.col(side).replace_strict(distinct, np.arange(len(distinct), dtype=np.uint32))
                )
        return read.with_columns(codes).sort("user", "item")

    ours, _ = race.time(lambda: fr.read_ratings(path))
    case = f"CSV to Ratings, 10 M, {'string' if text else 'integer'} ids"
    race.speed_up(case, ours, "Polars", best_time(with_polars)[0], 0.67)


def test_csv_to_model(race, tmp_path):
    train, test = generated(DENSE).split(0.01)
    path, saved = tmp_path / "ratings.csv", tmp_path / "model"
    train.to_frame("polars").sample(fraction=1, shuffle=True, seed=0).write_csv(path)
    grid = {"shrinkage": [0.025, 0.05], "rate": [0.1, 0.2]}
    goal, options = best_libmf(train, test, rank=[64], epochs=[8], **grid)
    epochs = next(e for e in range(1, 31) if rmse(fr.FunkSVD(epochs=e).fit(train), test) <= goal)
    command = [*FUNKREC, "train", path, "-m", "funksvd", "-o", saved]
    quick = [*command, "--epochs", epochs]
    ours, _ = race.time(lambda: run(*quick, "--test-size", 0))
    theirs, _ = best_time(
        lambda: run(sys.executable, "-c", LIBMF_SCRIPT.format(**options), path, saved), 2
    )
    case = "`funkrec train`, 10 M, to LIBMF's error"
    race.speed_up(f"{case}, `--test-size 0`", ours, "pandas + LIBMF", theirs, 3)
    race.speed_up(
        f"{case}, with the report", best_time(lambda: run(*quick))[0], "pandas + LIBMF", theirs, 3
    )
    slowest, _ = best_time(lambda: run(sys.executable, "-c", SURPRISE_SCRIPT, path, saved), 1)
    race.speed_up(f"{case}, against Surprise's defaults", ours, "Surprise", slowest, 30)
    race.report(
        "`funkrec train -m funksvd`, 10 M, defaults",
        seconds(best_time(lambda: run(*command), 1)[0]),
    )


def test_comparing_every_model(race):
    path = real_file("ml-latest-small")
    ours, _ = race.time(
        lambda: run(*FUNKREC, "compare", path, "--items", path.with_name("movies.csv")), 1
    )
    race.report(
        "`funkrec compare`, every model, ml-latest-small", seconds(ours), "", "", "30 s", ours < 30
    )


def test_each_command_on_small_data(race, tmp_path):
    path, model = real_file("ml-latest-small"), tmp_path / "model"
    race.report(
        "`funkrec train`, 100 k",
        seconds(race.time(lambda: run(*FUNKREC, "train", path, "-o", model))[0]),
    )
    for name, *arguments in [
        ("predict", model, path),
        ("recommend", model, "--all"),
        ("similar", model, "--item", 1),
        ("evaluate", model, path),
        ("svd", path),
        ("tune", path),
        ("prepare", path, "-o", tmp_path / "store", "--overwrite"),
    ]:
        command = [*FUNKREC, name, *arguments]
        race.report(f"`funkrec {name}`, 100 k", seconds(best_time(lambda c=command: run(*c), 2)[0]))


def with_an_item_for_everyone():
    users, items, values = generate(1_000_000, 20_000, 9_000_000)
    everyone = np.arange(1_000_000)
    return np.r_[users, everyone], np.r_[items, everyone * 0 - 1], np.r_[values, everyone % 5 + 1]


ODD_SHAPES = {
    "100 items": lambda: generate(1_000_000, 100, 10_000_000),
    "3 ratings a user": lambda: generate(3_300_000, 50_000, 10_000_000),
    "one item that everyone rated": with_an_item_for_everyone,
    "sorted input": lambda: (
        generated(DENSE).users,
        generated(DENSE).items,
        generated(DENSE).values,
    ),
}


@pytest.mark.parametrize("shape", ODD_SHAPES)
def test_odd_shapes(race, shape):
    columns = ODD_SHAPES[shape]()
    ours, _ = race.time(lambda: fr.FunkSVD(epochs=8).fit(fr.Ratings(*columns)), 2)
    rows = indexed(fr.Ratings(*columns))
    theirs, _ = best_time(lambda: Libmf(64, 8).fit(rows), 1)
    race.speed_up(f"Arrays to 8 epochs, {len(rows) / 1e6:.1f} M, {shape}", ours, "LIBMF", theirs)
