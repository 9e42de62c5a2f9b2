"""Accuracy on real ratings."""

import os
from pathlib import Path

import numpy as np
import peers
import pytest
from measuring import REAL, best_time, ndcg, real_split, rmse, run
from results import seconds

import funkrec as fr

ALS_GRID = [
    {"factors": factors, "regularization": shrinkage}
    for factors in (32, 64)
    for shrinkage in (10, 30, 100)
]
BPR_GRID = [
    {"factors": 64, "learning_rate": rate, "regularization": r}
    for rate in (0.01, 0.05)
    for r in (0.01, 0.05)
]
each_set = pytest.mark.parametrize("name", REAL)


@each_set
def test_funksvd_error(race, name):
    cmfrec = pytest.importorskip("cmfrec")
    train, test = real_split(name)
    time, model = race.time(lambda: fr.FunkSVD().fit(train))
    ours, rows = rmse(model, test), peers.indexed(train, test)

    def report(peer_name, error, note, allowed=1.0):
        cells = f"{ours:.4f} ({seconds(time)})", f"{error:.4f} ({note})", f"{ours / error - 1:+.2%}"
        target = "lower" if allowed == 1 else "+0.2%"
        race.report(f"{name}: FunkSVD's RMSE, {peer_name}", *cells, target, ours < allowed * error)

    surprise, data = peers.surprise_data(train)
    peer_time, peer = best_time(lambda: surprise.SVD(random_state=0).fit(data), 1)
    report("Surprise", peers.surprise_error(peer, rows, train), seconds(peer_time))
    matrix = train.to_sparse().tocoo()
    peer_time, peer = best_time(lambda: cmfrec.CMF(verbose=False).fit(matrix), 1)
    users, items = rows[:, :2].T.astype(int)
    predictions = np.nan_to_num(peer.predict(users, items), nan=train.summary.mean)
    report("cmfrec", peers.error_of(predictions, rows, train), seconds(peer_time))
    grid = {
        "bins": [20],
        "rank": [64, 128],
        "epochs": [20, 60],
        "shrinkage": [0.03, 0.05, 0.08, 0.12, 0.2],
    }
    report("LIBMF", peers.best_libmf(train, test, **grid)[0], "best of 20 on the test set", 1.002)


@each_set
def test_lists(race, name):
    train, test = real_split(name)
    time, model = race.time(lambda: fr.FunkSVD(objective="ranking").fit(train))
    ours, matrix = ndcg(model, test), peers.implicit_matrix(train)

    def of_implicit(kind, options):
        peer_time, peer = best_time(lambda: peers.fit_implicit(kind, matrix, **options), 1)
        return ndcg(peers.as_ranker(train, peer.user_factors, peer.item_factors), test), peer_time

    plain = fr.TruncatedSVD().fit(train)
    found = {
        "implicit ALS, defaults": of_implicit("ALS", {}),
        "implicit ALS, best of 6": max(of_implicit("ALS", options) for options in ALS_GRID),
        "implicit BPR, best of 4": max(of_implicit("BPR", options) for options in BPR_GRID),
        "zero-filled SVD": (
            ndcg(peers.as_ranker(train, plain.user_factors, plain.item_factors), test),
            0,
        ),
    }
    for peer_name, (goal, peer_time) in found.items():
        cells = (
            f"{ours:.4f} ({seconds(time)})",
            f"{goal:.4f}" + f" ({seconds(peer_time)})" * bool(peer_time),
        )
        race.report(
            f"{name}: ranking nDCG@10, {peer_name}",
            *cells,
            f"{ours / goal - 1:+.1%}",
            "higher",
            ours > goal,
        )
        if "ALS" in peer_name:
            case = f"{name}: time to that of {peer_name}"
            tried = (
                fr.FunkSVD(objective="ranking", epochs=e)
                for e in (1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 24, 30)
            )
            if quick := next((one for one in tried if ndcg(one.fit(train), test) >= goal), None):
                race.speed_up(
                    case, best_time(lambda quick=quick: quick.fit(train))[0], "implicit", peer_time
                )
            else:
                race.report(case, "not reached", f"implicit: {seconds(peer_time)}", "", "2x", False)


@each_set
def test_bayesian(race, name):
    myfm = pytest.importorskip("myfm")
    train, test = real_split(name)
    time, model = race.time(lambda: fr.BayesianMF().fit(train))
    rows, test_rows = peers.indexed(train), peers.indexed(train, test)
    features, groups = peers.one_hot(rows, train), [train.matrix.height, train.matrix.width]
    peer = myfm.MyFMRegressor(rank=32)
    peer_time, _ = best_time(
        lambda: peer.fit(features, rows[:, 2].astype(float), n_iter=100, group_shapes=groups), 1
    )
    ours, goal = (
        rmse(model, test),
        peers.error_of(peer.predict(peers.one_hot(test_rows, train)), test_rows, train),
    )
    race.report(
        f"{name}: BayesianMF's RMSE, myFM",
        f"{ours:.4f}",
        f"{goal:.4f}",
        f"{ours / goal - 1:+.2%}",
        "lower",
        ours <= goal,
    )
    race.speed_up(f"{name}: BayesianMF's time", time, "myFM", peer_time, 10)
    low, high = model.predict_interval(test.users, test.items)
    held = np.mean((low <= test.values) & (test.values <= high))
    race.report(
        f"{name}: 90% intervals hold", f"{held:.1%}", "", "", "87 to 93%", 0.87 <= held <= 0.93
    )


@each_set
def test_update(race, name):
    train, test = real_split(name)
    late = np.random.default_rng(0).choice(train.user_ids, len(train.user_ids) // 10, replace=False)
    is_late, test = np.isin(train.users, late), test.subset(np.isin(test.users, late))
    model, added = fr.FunkSVD().fit(train.subset(~is_late)), train.subset(is_late)
    time, _ = race.time(lambda: model.update(added), 1)
    ours, whole = rmse(model, test), rmse(fr.FunkSVD().fit(train), test)
    cells = f"{ours:.4f} ({seconds(time)})", f"retrained: {whole:.4f}", f"{ours / whole - 1:+.2%}"
    race.report(
        f"{name}: RMSE of a tenth of the users, by update", *cells, "+1%", ours <= 1.01 * whole
    )


@pytest.mark.parametrize("kind", [fr.UserKNN, fr.ItemKNN])
def test_knn(race, kind, tmp_path):
    train, test = real_split("MovieLens 1M")
    name = f"MovieLens 1M: {kind.__name__}"
    time, ours = race.time(lambda: rmse(kind().fit(train), test))
    surprise, data = peers.surprise_data(train)
    options = {"name": "pearson_baseline", "user_based": kind is fr.UserKNN}
    peer, rows = (
        surprise.KNNBaseline(sim_options=options, verbose=False),
        peers.indexed(train, test),
    )
    peer_time, goal = best_time(lambda: peers.surprise_error(peer.fit(data), rows, train), 1)
    race.report(
        f"{name}'s RMSE, Surprise",
        f"{ours:.4f}",
        f"{goal:.4f}",
        f"{ours / goal - 1:+.2%}",
        "+0.5%",
        ours <= 1.005 * goal,
    )
    race.speed_up(f"{name}, fit and 100 k predictions", time, "Surprise", peer_time, 20)

    times = {
        measure: best_time(
            lambda measure=measure: rmse(kind(similarity=measure).fit(train), test), 2
        )[0]
        for measure in ("pearson", "spearman", "kendall")
    }
    for measure in ("spearman", "kendall"):
        ratio = times[measure] / times["pearson"]
        cells = (
            seconds(times[measure]),
            f"Pearson: {seconds(times['pearson'])}",
            f"{ratio:.1f} times",
        )
        race.report(f"{name} with {measure.title()}", *cells, "5 times", ratio <= 5)

    if python := os.environ.get("FUNKREC_LENSKIT_PYTHON"):
        paths = tmp_path / "train.parquet", tmp_path / "test.parquet"
        for part, path in zip((train, test), paths, strict=True):
            part.to_frame().to_parquet(path)
        printed = run(python, Path(__file__).with_name("lenskit_knn.py"), kind.__name__, *paths)
        peer_time, error = map(float, printed.split()[-2:])
        race.speed_up(f"{name} against LensKit", time, f"LensKit, RMSE {error:.4f}", peer_time)
