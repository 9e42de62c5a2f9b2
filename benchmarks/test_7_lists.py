"""The default's lists."""

import os
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import peers
import pytest
from measuring import SHAPES, best_time, peak_anonymous_memory, run, triplets
from protocols import task
from results import seconds

import funkrec as fr

# The least nDCG that will do, and the best published one.
TARGETS = {
    "Gowalla @20": (0.155, "ChebyCF", 0.1616),
    "Yelp2018 @20": (0.058, "NESCL", 0.0611),
    "Beauty": (0.065, "BSARec", 0.0611),
    "Beauty, with tags": (0.069, "BSARec", 0.0611),
    "Sports": (0.040, "ICSRec", 0.0335),
    "Sports, with tags": (0.042, "ICSRec", 0.0335),
    "Toys": (0.068, "ICSRec", 0.0657),
    "Toys, with tags": (0.078, "ICSRec", 0.0657),
    "MovieTweetings, by time": (0.140, "", 0),
    "Online Retail, by time": (0.120, "", 0),
    "MovieLens 1M, at random": (0.320, "", 0),
}
GRIDS = {
    "ALS": [
        {"factors": 64, "regularization": shrinkage, "alpha": alpha}
        for shrinkage, alpha in [(10, 5), (10, 30), (100, 30)]
    ],
    "EASE": [{"reg": 100}, {"reg": 400}],
    "RP3beta": [{"alpha": 0.6, "beta": beta, "top_k": 200, "n_threads": 2} for beta in (0, 0.3)],
}
# Hybrids in the order of their cost.
SIGNALS = [["follows"], ["walk"], ["walk", "popularity"], ["walk", "regression"], None]


@pytest.mark.parametrize("name", TARGETS)
def test_quality(race, name):
    one, (least, rival, published) = task(name), TARGETS[name]
    time, model = race.time(lambda: fr.Hybrid(one.catalog).fit(one.train), 1)
    ours = one.quality(model)[1]
    cells = (
        (f"{rival}, published: {published}", f"{ours / published - 1:+.0%}") if rival else ("", "")
    )
    race.report(name, f"{ours:.4f} ({seconds(time)})", *cells, f"{least:.3f}", ours >= least)


def test_item_knn(race):
    one = task("Gowalla @20")
    time, (recall, _) = race.time(lambda: one.quality(fr.ItemKNN().fit(one.train)), 1)
    cells = f"{recall:.4f} ({seconds(time)})", "item kNN, published: 0.157", ""
    race.report("Gowalla: ItemKNN's recall@20", *cells, "0.157", recall >= 0.157)


def test_buying_again(race):
    one = task("Buying again, Online Retail")
    _, (_, ours) = race.time(lambda: one.quality(fr.Hybrid().fit(one.train)), 1)
    counts = one.train.events.to_frame("pandas").value_counts(["user", "item"]).reset_index()
    most = counts.groupby("user").head(one.k).sort_values("user", kind="stable")
    theirs = one.judge(most["user"].to_numpy(), most["item"].to_numpy())[1]
    cells = f"{ours:.4f}", f"their most bought: {theirs:.4f}", f"{ours / theirs - 1:+.0%}"
    race.report("Online Retail: buying again", *cells, "higher", ours > theirs)


@pytest.mark.parametrize("name", ["Beauty", "Online Retail, by time"])
def test_one_item(race, name):
    whole = task(name)
    events = (whole.asked_with or whole.train).events.to_frame("pandas")
    events = events[
        events["item"].isin(whole.train.item_ids) & events["user"].isin(whole.test.user_ids)
    ]
    last = events.groupby("user").tail(1)
    test = whole.test.subset(np.isin(whole.test.users, last["user"]))
    one = replace(whole, test=test, asked_with=fr.Ratings(last["user"], last["item"]))
    model, matrix = fr.Hybrid().fit(one.train), peers.implicit_matrix(one.train).sign()
    _, lists = race.time(lambda: one.lists(model), 1)
    ours = one.judge(lists.users, lists.items)[1]
    same = Counter(lists.items[:: one.k]).most_common(1)[0][1] / len(last)
    for kind, grid in {"ALS": GRIDS["ALS"], "BM25": [{"K": 200}]}.items():
        theirs = max(one.quality_of(peers.fit_for_lists(kind, matrix, **each))[1] for each in grid)
        cells = (
            f"{ours:.4f} ({same:.0%} share a top item)",
            f"{theirs:.4f}",
            f"{ours / theirs - 1:+.0%}",
        )
        race.report(f"{name}: from one item, implicit {kind}", *cells, "higher", ours > theirs)


@pytest.mark.parametrize("kind", GRIDS)
def test_time_to_a_peers_ndcg(race, kind):
    one = task("Beauty")
    matrix, found = peers.implicit_matrix(one.train).sign(), []
    for options in GRIDS[kind]:
        time, score = best_time(
            lambda options=options: peers.fit_for_lists(kind, matrix, **options), 1
        )
        found.append((one.quality_of(score)[1], time))
    goal, theirs = max(found)
    models = (
        fr.Hybrid(signals=signals, epochs=30 if signals is None else 1) for signals in SIGNALS
    )
    quick = next(model for model in models if one.quality(model.fit(one.train))[1] >= goal)
    ours, _ = race.time(lambda: quick.fit(one.train))
    case, peer = f"Beauty: time to the nDCG of {kind}", f"{kind}, {goal:.4f}"
    race.speed_up(f"{case}, with the fewest signals", ours, peer, theirs)
    race.speed_up(
        f"{case}, with defaults", best_time(lambda: fr.Hybrid().fit(one.train), 2)[0], peer, theirs
    )


def test_time_against_sasrec(race, tmp_path):
    if not (python := os.environ.get("FUNKREC_RECTOOLS_PYTHON")):
        pytest.skip("FUNKREC_RECTOOLS_PYTHON is not set")
    one = task("Beauty")
    time, model = race.time(lambda: fr.Hybrid().fit(one.train))
    for name, part in {"train": one.train, "known": one.asked_with}.items():
        part.events.to_frame("pandas")[["user", "item"]].to_csv(
            tmp_path / f"{name}.csv", index=False
        )
    printed = run(python, Path(__file__).with_name("rectools_sasrec.py"), tmp_path, 50 * time)
    elapsed, epochs = map(float, printed.split()[-2:])
    lists = pd.read_csv(tmp_path / "lists.csv")
    ours, theirs = one.quality(model)[1], one.judge(lists["user_id"], lists["item_id"])[1]
    peer = f"{theirs:.4f} (stopped at {elapsed:.0f} s, after epoch {epochs:.0f})"
    cells = (
        f"{ours:.4f} ({seconds(time)})",
        peer,
        f"over {elapsed / time:.0f}x" * int(ours > theirs),
    )
    race.report("Beauty: time against SASRec", *cells, "50x", ours > theirs)


@pytest.mark.parametrize("name", ["Gowalla @20", "MovieLens 1M, at random"])
def test_lists_for_everyone(race, name):
    train = task(name).train
    model, matrix = fr.Hybrid().fit(train), peers.implicit_matrix(train)
    als = peers.fit_implicit("ALS", matrix, factors=64, iterations=2)
    ours, _ = race.time(model.recommend)
    theirs = peers.against_implicit(lambda: als.recommend(np.arange(matrix.shape[0]), matrix), 2)
    race.speed_up(
        f"{name.split(' @')[0].split(',')[0]}: top 10 for everyone",
        ours,
        "implicit ALS",
        theirs,
        1,
    )


def test_cost_on_gowalla(race, tmp_path):
    train = task("Gowalla @20").train
    ours, model = race.time(lambda: fr.Hybrid().fit(train), 2)
    report_fit(race, "Gowalla: fit", ours, train, 8)
    train.to_frame("pandas").to_parquet(path := tmp_path / "train.parquet")
    code = f"import funkrec as fr; fr.Hybrid().fit(fr.read_ratings({str(path)!r}))"
    peak = peak_anonymous_memory(sys.executable, "-c", code) / 2**30
    race.report("Gowalla: memory of a fit", f"{peak:.2f} GiB", "", "", "1.5 GiB", peak < 1.5)
    user, history = model.user_ids[len(model.user_ids) // 2], model.item_ids[::2000][:20]
    for case, job in {
        "one user": lambda: model.recommend(user),
        "a history of 20": lambda: model.recommend_for(history),
    }.items():
        time, _ = best_time(job, 500)
        race.report(f"Gowalla: top 10 for {case}", seconds(time), "", "", "1 ms", time < 1e-3)


@pytest.mark.parametrize("shape", SHAPES)
def test_cost_on_ten_million_events(race, shape):
    users, items, _ = triplets(shape)
    events = fr.Ratings(users, items, times=np.arange(len(users)))
    ours, _ = race.time(lambda: fr.Hybrid().fit(events), 1)
    report_fit(race, f"10 M events, {shape}: fit", ours, events, 5)


def report_fit(race, case, ours, train, most):
    alone, _ = best_time(lambda: fr.FunkSVD(objective="ranking").fit(train), 1)
    cells = seconds(ours), f"its factors alone: {seconds(alone)}", f"{ours / alone:.1f} times"
    race.report(case, *cells, f"{most} times", ours <= most * alone)
