"""Lists and predictions from a fitted model."""

import functools

import numpy as np
import pytest
from measuring import DENSE, SPARSE, generated, quick_if, triplets
from peers import library
from peers.lists import fit_als, on_one_blas_thread
from protocols import task
from results import RESULTS, Table, seconds
from scipy import sparse

import funkrec as fr

SERVING = RESULTS.add(
    Table(
        "How fast does it answer?",
        "Exact top 10",
        "`FunkSVD` at rank 64, unless a row says otherwise.",
    )
)


@functools.cache
def model_of(shape, objective="rating"):
    return fr.FunkSVD(objective=objective, epochs=30 if objective == "rating" else 10).fit(
        generated(shape)
    )


def als_of(ratings):
    matrix = sparse.csr_matrix(ratings.to_sparse())
    return fit_als(matrix, factors=64, iterations=2), matrix


def against_implicit(race, row, ours, theirs, **options):
    """It gets the better of BLAS on one thread and on all."""
    ours, *theirs = race(ours, theirs, on_one_blas_thread(theirs), **options)
    SERVING.versus(row, ours, "implicit", min(theirs, key=lambda timing: timing.median))


@pytest.mark.quick
def test_everyone(race):
    model, (als, matrix) = model_of(DENSE), als_of(generated(DENSE))
    everyone = np.arange(matrix.shape[0])
    row = "70 k users of 11 k items"
    against_implicit(race, row, model.recommend, lambda: als.recommend(everyone, matrix))


@pytest.mark.quick
def test_one_user(race):
    model, (als, matrix) = model_of(DENSE), als_of(generated(DENSE))
    users = np.arange(0, 60_000, 300)
    ids, rows = model.user_ids[users].tolist(), [(int(user), matrix[user]) for user in users]
    jobs = (
        lambda: [model.recommend(user) for user in ids],
        lambda: [als.recommend(*row) for row in rows],
    )
    against_implicit(race, "200 single calls, 11 k items", *jobs, rounds=9)


def test_similar_items(race):
    model, (als, matrix) = model_of(DENSE), als_of(generated(DENSE))
    jobs = (
        lambda: model.similar_items(model.item_ids),
        lambda: als.similar_items(np.arange(matrix.shape[1])),
    )
    against_implicit(race, "Similar items for each of 11 k", *jobs)


@pytest.mark.parametrize("is_single", [False, True])
@pytest.mark.parametrize("objective", [quick_if(True, "rating"), "ranking"])
def test_a_large_catalogue(race, objective, is_single):
    """Faiss gets the same vectors, and is spared leaving out what each user has seen."""
    model = model_of(SPARSE, objective)
    users = np.arange(0, 900_000, 4500 if is_single else 150)
    index = library("faiss").IndexFlatIP(model.rank + 1)
    index.add(np.column_stack([model.item_factors, model.item_biases]))
    ids = model.user_ids[users]
    queries = np.column_stack([model.user_factors[users], np.ones(len(users), np.float32)])
    model.recommend(ids)  # which makes its own index
    parts = [slice(n, n + 1) for n in range(len(users))] if is_single else [slice(None)]
    ours, theirs = race(
        lambda: [model.recommend(ids[at]) for at in parts],
        lambda: [index.search(queries[at], 10) for at in parts],
    )
    row = (
        f"{'200 single calls' if is_single else '6,000 users'}, 275 k items, {objective} objective"
    )
    SERVING.versus(row, ours, "Faiss", theirs)


@pytest.mark.parametrize("name", ["Gowalla @20", "MovieLens 1M, at random"])
def test_the_default(race, name):
    train = task(name).train
    model, (als, matrix) = fr.Hybrid().fit(train), als_of(train)
    row, everyone = (
        f"`Hybrid`, all of {name.split(' @')[0].split(',')[0]}",
        np.arange(matrix.shape[0]),
    )
    against_implicit(race, row, model.recommend, lambda: als.recommend(everyone, matrix))


@pytest.mark.parametrize("case", ["`Hybrid`, one user of Gowalla", "`Hybrid`, someone new"])
def test_one_list_of_the_default(race, case):
    model = fr.Hybrid().fit(task("Gowalla @20").train)
    user, history = model.user_ids[len(model.user_ids) // 2], model.item_ids[::2000][:20]
    job = (lambda: model.recommend_for(history)) if "new" in case else lambda: model.recommend(user)
    SERVING.put(case, "funkrec", seconds(race(job, rounds=5, calls=200)[0].median))


def test_predictions(race):
    model, (users, items, _) = model_of(DENSE), triplets(DENSE)
    rows, columns = model.user_ids.searchsorted(users), model.item_ids.searchsorted(items)
    parts = list(zip(np.array_split(rows, 2000), np.array_split(columns, 2000), strict=True))
    left, right = model.user_factors, model.item_factors
    ours, theirs = race(
        lambda: model.predict(users, items),
        lambda: [np.einsum("nk,nk->n", left[u], right[i]) for u, i in parts],
    )
    SERVING.versus("10 M predicted ratings", ours, "NumPy", theirs)
