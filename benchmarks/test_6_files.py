"""From files, and on the command line."""

import sys
import time

import numpy as np
import pytest
from measuring import DENSE, FUNKREC, frame_of, generated, real_file, rmse, run, triplets
from peers import library
from peers.ratings import ShortLibmf
from results import RESULTS, Table, seconds

import funkrec as fr

FILES = RESULTS.add(Table("How fast is it from a file?", "10 M rows of CSV"))
COMMANDS = RESULTS.add(Table("", "With defaults"))
LIBMF_SCRIPT = """
import sys, numpy as np, pandas as pd
from libmf import mf
frame = pd.read_csv(sys.argv[1])
users, items = pd.factorize(frame["user"]), pd.factorize(frame["item"])
model = mf.MF(k=64, nr_iters={epochs}, nr_threads=2, nr_bins={bins}, lambda_p1=0, lambda_q1=0,
              lambda_p2={shrinkage}, lambda_q2={shrinkage}, eta={step}, copy_data=False, quiet=True)
model.fit(np.column_stack([users[0], items[0], frame["rating"]]))
np.savez(sys.argv[2], model.p_factors(), model.q_factors(), users[1], items[1])
"""


@pytest.mark.parametrize("ids", ["integer", "text"])
def test_reading(race, tmp_path, ids):
    pl, path = library("polars"), tmp_path / "ratings.csv"
    named = [pl.format("id{}", side).alias(side) for side in ("user", "item") if ids == "text"]
    frame_of(triplets(DENSE)).with_columns(named).write_csv(path)

    def codes(column):
        if ids == "text":
            return column.cast(pl.Categorical).to_physical()
        distinct = column.unique()
        return column.replace_strict(distinct, np.arange(len(distinct), dtype=np.uint32))

    def with_polars():
        read = pl.read_csv(path)
        return read.with_columns(codes(read["user"]), codes(read["item"])).sort("user", "item")

    ours, theirs = race(lambda: fr.read_ratings(path), with_polars)
    FILES.versus(f"To sorted, numbered ratings; {ids} ids", ours, "Polars", theirs)


def test_csv_to_model(race, tmp_path):
    train, test = generated(DENSE).split(0.01)
    path, saved = tmp_path / "ratings.csv", tmp_path / "model"
    train.to_frame("polars").sample(fraction=1, shuffle=True, seed=0).write_csv(path)
    peer = fr.tune(ShortLibmf(bins=8), train, trials=6, validation_size=0.05)
    goal = rmse(peer.fit(train), test)
    epochs = next(n for n in range(1, 31) if rmse(fr.FunkSVD(epochs=n).fit(train), test) <= goal)
    command = [*FUNKREC, "train", path, "-m", "funksvd", "-o", saved, "--epochs", epochs]
    ours, theirs = race(
        lambda: run(*command, "--test-size", 0),
        lambda: run(sys.executable, "-c", LIBMF_SCRIPT.format(**peer.get_params()), path, saved),
        rounds=5,
    )
    row = f"To a saved model of equal error: {epochs} and {peer.epochs} epochs"
    FILES.versus(row, ours, "pandas + LIBMF", theirs)


def test_the_share_on_one_thread(race, tmp_path, monkeypatch):
    """On two threads, the time in which one stands idle, as a share of all the work."""
    monkeypatch.setenv("FUNKREC_THREADS", "2")
    frame_of(triplets(DENSE)).write_csv(path := tmp_path / "ratings.csv")
    shares = []

    def file_to_model():
        wall, work = time.perf_counter(), time.process_time()
        fr.FunkSVD().fit(fr.read_ratings(path)).save(tmp_path / "model")
        shares.append(2 * (time.perf_counter() - wall) / (time.process_time() - work) - 1)

    (ours,) = race(file_to_model, rounds=5)
    share = (
        f"{seconds(ours.median)}, with {np.median(shares) * 100:.0f} % of the work on one thread"
    )
    FILES.put("To a saved default `FunkSVD`, in Python", "funkrec", share)


@pytest.mark.quick
def test_commands(race, tmp_path):
    path, model = real_file("ml-latest-small"), tmp_path / "model"
    commands = {
        "train": [path, "-o", model],
        "recommend": [model, "--user", 1],
        "predict": [model, path],
        "evaluate": [path],
        "compare": [path],
    }
    jobs = [lambda one=one: run(*FUNKREC, one, *commands[one]) for one in commands]
    for name, timing in zip(commands, race(*jobs, rounds=1), strict=True):
        COMMANDS.put("100 k ratings", f"`funkrec {name}`", seconds(timing.median))
