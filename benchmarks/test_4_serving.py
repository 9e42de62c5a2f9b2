"""Lists, predictions and SVD on 10 M generated ratings."""

import sys

import numpy as np
import peers
import pytest
import scipy.linalg
import scipy.sparse.linalg
from measuring import (
    DENSE,
    FUNKREC,
    SHAPES,
    SPARSE,
    best_time,
    generated,
    peak_anonymous_memory,
    run,
    triplets,
)
from peers import against_implicit
from results import seconds

import funkrec as fr


@pytest.fixture(scope="module")
def model():
    return fr.FunkSVD(epochs=4).fit(generated(DENSE))


@pytest.fixture(scope="module")
def peer():
    matrix = peers.implicit_matrix(generated(DENSE))
    return peers.fit_implicit("ALS", matrix, factors=64, iterations=2), matrix


def test_lists_for_everyone(race, model, peer):
    als, matrix = peer
    ours, _ = race.time(model.recommend)
    theirs = against_implicit(lambda: als.recommend(np.arange(matrix.shape[0]), matrix), 2)
    race.speed_up("Top 10 for 70 k users of 11 k items", ours, "implicit", theirs, 4)


def test_a_list_for_one_user(race, model, peer):
    als, row = peer[0], peer[1][5]
    ours, _ = race.time(lambda: model.recommend(5), 2000)
    race.speed_up(
        "Top 10 for one user",
        ours,
        "implicit",
        against_implicit(lambda: als.recommend(5, row), 2000),
        1,
    )


def test_a_list_for_someone_new(race, model):
    rated = dict(zip(model.item_ids[::500][:20].tolist(), [1, 3, 4, 5] * 5, strict=True))
    ours, _ = race.time(lambda: model.recommend_for(rated), 1000)
    race.report("recommend_for with 20 ratings", seconds(ours), "", "", "1 ms", ours < 1e-3)


def test_a_list_from_candidates(race):
    model = fr.FunkSVD(epochs=1).fit(generated(SPARSE))
    user, items = model.user_ids[5], np.random.default_rng(0).choice(model.item_ids, 100)
    ours, _ = race.time(lambda: model.recommend(user, items=items), 2000)
    race.report("100 candidates among 275 k items", seconds(ours), "", "", "0.1 ms", ours < 1e-4)


def test_similar_items(race, model, peer):
    ours, _ = race.time(lambda: model.similar_items(model.item_ids))
    theirs = against_implicit(lambda: peer[0].similar_items(np.arange(len(model.item_ids))), 2)
    race.speed_up("10 similar items for each of 11 k", ours, "implicit", theirs)


def test_predictions(race, model):
    users, items, _ = triplets(DENSE)
    ours, _ = race.time(lambda: model.predict(users, items))
    rows, columns = model.user_ids.searchsorted(users), model.item_ids.searchsorted(items)
    parts = list(zip(np.array_split(rows, 2000), np.array_split(columns, 2000), strict=True))
    left, right = model.user_factors, model.item_factors
    theirs, _ = best_time(lambda: [np.einsum("nk,nk->n", left[u], right[i]) for u, i in parts], 2)
    race.speed_up("10 M predictions", ours, "NumPy", theirs)


@pytest.mark.parametrize("text", [False, True])
def test_the_command_line_for_one_user(race, tmp_path, text):
    users, items, values = triplets(SPARSE)
    users = np.char.add("u", users.astype(str)) if text else users
    fr.Hybrid(epochs=1).fit(fr.Ratings(users, items, values)).save(tmp_path / "model")
    ours, _ = race.time(lambda: run(*FUNKREC, "recommend", tmp_path / "model", "-u", users[0]), 5)
    case = f"`funkrec recommend`, one of 1 M users, {'string' if text else 'integer'} ids"
    race.report(case, seconds(ours), "", "", "0.5 s", ours < 0.5)


@pytest.mark.parametrize("shape", SHAPES)
def test_sparse_svd(race, shape):
    matrix = generated(shape).to_sparse()
    ours, found = race.time(lambda: fr.svd(matrix, 50), 2)
    theirs, values = best_time(lambda: scipy.sparse.linalg.svds(matrix, 50)[1][::-1], 1)
    race.speed_up(f"Rank-50 SVD, {shape}", ours, "SciPy svds", theirs)
    gap = np.abs(found.s / values - 1).max()
    race.report(
        f"Its values' largest difference, {shape}", f"{gap:.0e}", "", "", "1e-03", gap < 1e-3
    )


def test_dense_svd(race):
    matrix = np.random.default_rng(0).standard_normal((2000, 1000))
    ours, _ = race.time(lambda: fr.svd(matrix), 5)
    theirs, _ = best_time(lambda: scipy.linalg.svd(matrix, full_matrices=False), 5)
    race.speed_up("Dense SVD, 2000 x 1000", ours, "SciPy", theirs, 0.91)


def test_item_knn_memory(race, tmp_path):
    fr.ItemKNN().fit(generated(SPARSE)).save(tmp_path / "model")
    code = f"""
import funkrec as fr
model = fr.load({str(tmp_path / "model")!r})
model.predict(model.user_ids[:100_000], model.item_ids[:100_000])
model.similar_items(model.item_ids)
model.recommend(model.user_ids[:1000])
"""
    time, peak = race.time(lambda: peak_anonymous_memory(sys.executable, "-c", code), 1)
    case = "ItemKNN, 300 k items: predictions, all similar items, 1,000 lists"
    race.report(case, f"{peak / 2**30:.2f} GiB ({seconds(time)})", "", "", "2 GiB", peak < 2**31)
