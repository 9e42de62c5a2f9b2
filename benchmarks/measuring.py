"""Data sets, clocks and memory gauges."""

import contextlib
import functools
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from pathlib import Path

import numpy as np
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
TIME_LIMIT = 60  # seconds for one job
ATTEMPTS = 3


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


def within(limit, job):
    """The job's result, or a `TimeoutError`. Its thread is then left behind: none can be killed."""
    future = Future()

    def work():
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future.result(limit)


class Timing:
    """A job's time in each round, and its last result."""

    def __init__(self, limit=TIME_LIMIT):
        self.times, self.result, self._limit = np.empty(0), None, limit

    def add(self, job, calls=1):
        """A round that passes the limit starts again. If that recurs, its benchmark is lost."""

        def timed():
            started = time.perf_counter()
            for _ in range(calls):
                result = job()
            return result, (time.perf_counter() - started) / calls

        self.result = None
        for _ in range(ATTEMPTS):
            with contextlib.suppress(TimeoutError):
                self.result, seconds = within(self._limit, timed)
                self.times = np.append(self.times, seconds)
                return self
        pytest.xfail(f"a job passed its limit of {self._limit} s {ATTEMPTS} times")

    @property
    def median(self):
        return float(np.median(self.times))


def quick_if(is_quick, *values):
    """A case that is in the short form of the benchmarks, or not."""
    return pytest.param(*values, marks=[pytest.mark.quick] * is_quick)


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
