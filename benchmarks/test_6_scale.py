"""Stores, clusters and growth."""

import copy
import itertools
import logging
import shutil
import sys

import numpy as np
import pytest
from measuring import FUNKREC, best_time, frame_of, peak_anonymous_memory, rmse
from peers import Libmf
from results import seconds

import funkrec as fr
from funkrec.synthetic import generate

USERS, ITEMS = 48_000, 18_000  # of each of ten files with 10 M ratings


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    users, items, values = generate(USERS, ITEMS, 10_200_000)
    for part in range(10):
        frame_of((users * 10 + part, items, values)).write_csv(folder / f"{part}.csv")
    yield sorted(folder.iterdir())
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def store(files):
    return fr.prepare(files, files[0].with_name("store"))


def per_epoch(ratings, few=2, many=10, **inputs):
    short, long = (
        best_time(lambda epochs=epochs: fr.FunkSVD(epochs=epochs).fit(ratings, **inputs), 2)[0]
        for epochs in (few, many)
    )
    return (long - short) / (many - few)


def rate(ratings, time):
    return f"{len(ratings) / time / 1e6:.0f} M/s"


def test_memory(race, files):
    store, model = files[0].with_name("held"), files[0].with_name("model")
    steps = {
        "prepare": ["prepare", *files, "-o", store, "--test-size", 0.01],
        "train, evaluate and save": ["train", store, "-m", "funksvd", "-o", model],
        "recommend for all, to Parquet": [
            "recommend",
            model,
            "--all",
            "-o",
            model.with_suffix(".parquet"),
        ],
    }
    race.time(lambda: peak_anonymous_memory(sys.executable, "-c", "import funkrec"), 1)
    for name, arguments in steps.items():
        time, peak = best_time(lambda a=arguments: peak_anonymous_memory(*FUNKREC, *a), 1)
        race.report(
            f"100 M ratings: {name}",
            f"{peak / 2**30:.2f} GiB ({seconds(time)})",
            "",
            "",
            "1 GiB",
            peak < 2**30,
        )
    shutil.rmtree(store)


def test_hybrid_on_a_store(race, files, store):
    command = [*FUNKREC, "train", store.path, "-o", files[0].with_name("hybrid")]
    time, peak = race.time(lambda: peak_anonymous_memory(*command), 1)
    cells = f"{peak / 2**30:.2f} GiB ({seconds(time)})", "", "", "4 GiB", peak < 4 * 2**30
    race.report("100 M ratings: train and save a Hybrid", *cells)


def test_store_against_memory(race, files, store):
    _, stored = race.time(lambda: per_epoch(store), 1)
    in_memory = per_epoch(fr.read_ratings(files))
    cells = rate(store, stored), f"in memory: {rate(store, in_memory)}", f"{in_memory / stored:.0%}"
    race.report("Training from a cached store, 100 M", *cells, "80%", in_memory / stored >= 0.8)

    small = fr.prepare(files[0], files[0].with_name("small"))
    each = per_epoch(small, 2, 30)
    growth = stored / len(store) / (each / len(small)) - 1
    cells = rate(store, stored), f"at 10 M: {rate(small, each)}", f"{growth:+.0%}"
    race.report("Time per rating, 10 M to 100 M", *cells, "+30%", growth < 0.3)

    text = files[0].with_name("libmf.txt")
    frame_of((small.matrix.rows_at(), small.matrix.columns, small.values)).write_csv(
        text, separator=" ", include_header=False
    )
    short, long = (
        best_time(lambda e=epochs: Libmf(64, e).fit_on_disk(text), 1)[0] for epochs in (2, 22)
    )
    race.speed_up("An epoch from disk, 10 M", each, "LIBMF on disk", (long - short) / 20, 3)


def test_cluster(race, store):
    from distributed import Client, LocalCluster

    threads = per_epoch(store)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    with (
        LocalCluster(2, threads_per_worker=1, silence_logs=logging.ERROR, **options) as cluster,
        Client(cluster) as client,
    ):
        _, workers = race.time(lambda: per_epoch(store, client=client), 1)
    cells = rate(store, workers), f"2 threads: {rate(store, threads)}", f"{threads / workers:.0%}"
    race.report("2 one-thread Dask workers, 100 M", *cells, "70%", threads / workers >= 0.7)


def test_ten_times_the_input(race):
    def timings(users):
        columns = generate(users, 11_000, 140 * users)
        ratings = fr.Ratings(*columns)
        model = fr.FunkSVD(epochs=2).fit(ratings)
        items = np.arange(11_000)
        catalog = fr.read_items({"item": items, "genres": [f"g{n % 19}|g{n % 7}" for n in items]})
        added = fr.Ratings(-1 - columns[0][::10], columns[1][::10], columns[2][::10])
        train, test = ratings.split(0.1)
        content = fr.ContentBased(catalog).fit(train)
        named = fr.FunkSVD(epochs=1).fit(
            fr.Ratings(np.char.add("u", columns[0].astype(str)), *columns[1:])
        )
        heavy = fr.ItemKNN().fit(ratings), items[: users // 14]
        updated, newcomers = copy.copy(model), itertools.count(-1, -1)
        jobs = {
            "Ratings": lambda: fr.Ratings(*columns),
            "split": ratings.split,
            "FunkSVD": lambda: fr.FunkSVD(epochs=4).fit(ratings),
            "ranking": lambda: fr.FunkSVD(objective="ranking", epochs=2).fit(ratings),
            "BayesianMF": lambda: fr.BayesianMF(sweeps=4).fit(ratings),
            "TruncatedSVD": lambda: fr.TruncatedSVD().fit(ratings),
            "ItemKNN.similar_items": lambda: (
                fr.ItemKNN().fit(ratings).similar_items(ratings.item_ids[::10])
            ),
            "ContentBased.recommend": lambda: fr.ContentBased(catalog).fit(ratings).recommend(),
            "evaluate": lambda: fr.evaluate(model, added, ["rmse", "ndcg@10"]),
            "update": lambda: copy.copy(model).update(added),
            "update of one rating": lambda: updated.update(fr.Ratings([next(newcomers)], [5], [4])),
            "Hybrid": lambda: fr.Hybrid(epochs=2).fit(ratings),
            "recommend_in_batches, text ids": lambda: list(named.recommend_in_batches()),
            "ItemKNN, a history ten times as long": lambda: heavy[0].recommend_for(heavy[1]),
            "ContentBased.predict": lambda: content.predict(test.users, test.items),
            "UserKNN's RMSE": lambda: rmse(fr.UserKNN().fit(train), test),
            "ItemKNN's RMSE": lambda: rmse(fr.ItemKNN().fit(train), test),
            "truncate": lambda: model.truncate(16),
        }
        return {name: best_time(job, 2)[0] for name, job in jobs.items()}

    small, (_, large) = timings(7_000), race.time(lambda: timings(70_000), 1)
    for name, time in large.items():
        ratio = time / small[name]
        cells = seconds(time), f"at 1 M: {seconds(small[name])}", f"{ratio:.1f} times"
        race.report(f"{name}, 1 M to 10 M", *cells, "13 times", ratio <= 13)
