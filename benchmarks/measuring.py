"""Data sets, clocks and memory gauges."""

import functools
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import funkrec as fr
from funkrec.synthetic import generate

SHAPES = {"70 k x 11 k": (70_000, 11_000), "1 M x 300 k": (1_000_000, 300_000)}
DENSE, SPARSE = SHAPES
SHARED = Path(__file__).resolve().parents[2] / "shared/data"
MOVIELENS = Path(os.environ.get("FUNKREC_MOVIELENS", "."))
REAL = {
    "ml-latest-small": SHARED / "ml-latest-small/ratings.csv",
    "MovieTweetings": SHARED / "movietweetings-100k/ratings.dat",
    "MovieLens 100K": MOVIELENS / "ml-100k/u.data",
    "MovieLens 1M": MOVIELENS / "ml-1m/ratings.dat",
}
FUNKREC = [sys.executable, "-m", "funkrec"]


@functools.cache
def triplets(shape):
    return generate(*SHAPES[shape], 10_000_000)


@functools.cache
def generated(shape):
    return fr.Ratings(*triplets(shape))


def real_file(name):
    if not REAL[name].exists():
        pytest.skip(f"{REAL[name]} is absent")
    return REAL[name]


@functools.cache
def real_split(name):
    # The defaults were chosen on splits with other seeds.
    return fr.read_ratings(real_file(name)).split(0.1, seed=2027)


def frame_of(columns):
    pl = pytest.importorskip("polars")
    return pl.DataFrame(dict(zip(["user", "item", "rating"], columns, strict=True)))


def rmse(model, test):
    return fr.evaluate(model, test, ["rmse"])["rmse"]


def ndcg(model, test):
    return fr.evaluate(model, test, ["ndcg@10"])["ndcg@10"]


def best_time(function, rounds=3):
    times = []
    for _ in range(rounds):
        started = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - started)
    return min(times), result


def run(*command):
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True
    ).stdout


def peak_anonymous_memory(*command):
    """The most bytes of anonymous memory that a command held, sampled every 5 ms. Linux only."""
    peak = 0
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            fields = (
                Path(f"/proc/{process.pid}/status").read_text().partition("RssAnon:")[2].split()
            )
            peak = max(peak, int(fields[0]) * 1024 if fields else 0)
            time.sleep(0.005)
    assert process.returncode == 0
    return peak
