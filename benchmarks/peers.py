"""The peers, each behind a small function. They get dense indices, prepared outside the clock."""

import ctypes
import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from measuring import best_time
from threadpoolctl import threadpool_limits

import funkrec as fr
from funkrec.data.trainset import Trainset
from funkrec.training.factors import Factors


def indexed(train, test=None):
    """Rows of (user, item, rating) by the training set's indices, shuffled; -1 is unknown."""
    part = train if test is None else test
    columns = next(part.indexed_by(train.user_vocabulary, train.item_vocabulary, len(part)))
    return np.random.default_rng(0).permutation(np.column_stack(columns).astype(np.float32))


def error_of(predictions, rows, train):
    return float(np.sqrt(np.mean((np.clip(predictions, *train.scale) - rows[:, 2]) ** 2)))


def as_ranker(train, user_factors, item_factors):
    """A peer's factors in a funkrec model, so that the same code judges everyone's lists."""
    model = fr.FunkSVD(objective="ranking", popularity=0)
    factors = Factors.of(0, (user_factors, item_factors))
    return model.with_state(factors, Trainset.of(train, False, False))


class Libmf:
    def __init__(self, rank, epochs, threads=2, shrinkage=0.05, rate=0.1, bins=8):
        with warnings.catch_warnings(action="ignore"):
            self.library = pytest.importorskip("libmf.mf")
        shrinkages = {
            "lambda_p1": 0,
            "lambda_q1": 0,
            "lambda_p2": shrinkage,
            "lambda_q2": shrinkage,
        }
        options = {"k": rank, "nr_iters": epochs, "nr_threads": threads, "nr_bins": bins}
        self.peer = self.library.MF(eta=rate, quiet=True, copy_data=False, **options, **shrinkages)

    def fit(self, rows):
        self.peer.fit(rows)
        return self

    def fit_on_disk(self, path):
        function = self.library.mf.mf_train_on_disk
        function.argtypes = ctypes.c_char_p, self.library.MFParam
        function.restype = ctypes.POINTER(self.library.MFModel)
        self.peer.model = function(bytes(path), self.peer._options).contents
        return self

    def error(self, rows, train):
        users, items = rows[:, :2].T.astype(int)
        products = np.einsum("nk,nk->n", self.peer.p_factors()[users], self.peer.q_factors()[items])
        is_known = (users >= 0) & (items >= 0) & np.isfinite(products)
        return error_of(np.where(is_known, products, train.summary.mean), rows, train)

    def __del__(self):
        if getattr(self, "peer", None) and self.peer.model:
            self.library.mf.mf_destroy_model(ctypes.byref(ctypes.pointer(self.peer.model)))


def best_libmf(train, test, **grid):
    """LIBMF's least test error over a grid, and the options that gave it."""
    rows, test_rows = indexed(train), indexed(train, test)
    settings = [
        dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())
    ]
    errors = [Libmf(**options).fit(rows).error(test_rows, train) for options in settings]
    return min(errors), settings[np.argmin(errors)]


def surprise_data(train):
    surprise = pytest.importorskip("surprise")
    frame = pd.DataFrame(indexed(train)).astype({0: int, 1: int})
    reader = surprise.Reader(rating_scale=train.scale)
    return surprise, surprise.Dataset.load_from_df(frame, reader).build_full_trainset()


def surprise_error(model, rows, train):
    predictions = [model.predict(int(user), int(item)).est for user, item, _ in rows.tolist()]
    return error_of(predictions, rows, train)


def implicit_matrix(train):
    return scipy.sparse.csr_matrix(train.to_sparse())


def fit_implicit(kind, matrix, **options):
    implicit = pytest.importorskip("implicit")
    kinds = {
        "ALS": implicit.als.AlternatingLeastSquares,
        "BPR": implicit.bpr.BayesianPersonalizedRanking,
    }
    with threadpool_limits(1, "blas"):  # as implicit asks
        model = kinds[kind](random_state=0, **options)
        model.fit(matrix, show_progress=False)
    return model


def against_implicit(function, rounds):
    """Its better time, with BLAS on one thread or on all."""
    with threadpool_limits(1, "blas"):
        single = best_time(function, rounds)[0]
    return min(single, best_time(function, rounds)[0])


def fit_for_lists(kind, matrix, **options):
    """Returns a function from rows of 0/1 histories to the scores of all items."""
    if kind == "ALS":
        model = fit_implicit(kind, matrix, **options)
        return lambda rows: (
            model.recalculate_user(np.arange(rows.shape[0]), rows) @ model.item_factors.T
        )
    if kind == "BM25":
        model = pytest.importorskip("implicit").nearest_neighbours.BM25Recommender(**options)
        model.fit(matrix.astype(float), show_progress=False)
        return lambda rows: (rows @ model.similarity).toarray()
    irspack = pytest.importorskip("irspack")
    kinds = {"EASE": irspack.DenseSLIMRecommender, "RP3beta": irspack.RP3betaRecommender}
    return kinds[kind](matrix, **options).learn().get_score_cold_user


def one_hot(rows, train):
    sides = zip(rows[:, :2].T.astype(int), (train.matrix.height, train.matrix.width), strict=True)
    parts = [scipy.sparse.eye(size + 1, size, format="csr")[indices] for indices, size in sides]
    return scipy.sparse.hstack(parts, "csr")
