"""Peers that predict ratings."""

import ctypes
import weakref
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

import funkrec as fr
from peers import Peer, library, shuffled_rows

DAY = 86_400


class RatingPeer(Peer):
    predicts_ratings = True

    def rate(self, query, items):
        raise NotImplementedError("only its predictions are judged")

    def predict_known(self, users, items):
        raise NotImplementedError

    def rate_pairs(self, users, items):
        """An unknown id gets what funkrec's `Baseline` gives, so that no peer loses there."""
        found, at = self.state.baseline.rate_pairs(users, items), (users >= 0) & (items >= 0)
        found[at] = self.predict_known(users[at], items[at])
        return found

    def learn(self, ratings):
        return replace(super().learn(ratings), baseline=fr.Baseline().fit(ratings))


class Problem(ctypes.Structure):
    """LIBMF's `mf_problem`."""

    _fields_ = (
        ("users", ctypes.c_int),
        ("items", ctypes.c_int),
        ("count", ctypes.c_longlong),
        ("triplets", ctypes.c_void_p),
    )


def fit_libmf(rows, rank=64, epochs=8, threads=2, bins=20, shrinkage=0.05, rate=0.1):
    """Through its C interface, since its Python `fit` never frees its copy of the ratings."""
    mf, triplets = library("libmf.mf"), rows.copy()  # it sorts them in place
    options = mf.MFParam(k=rank, nr_iters=epochs, nr_threads=threads, nr_bins=bins, quiet=True)
    options.lambda_p2, options.lambda_q2, options.eta = shrinkage, shrinkage, rate
    sizes = (rows[side].max() + 1 for side in ("user", "item"))
    problem = Problem(*sizes, len(rows), triplets.ctypes.data)
    mf.mf.mf_train.restype = ctypes.POINTER(mf.MFModel)
    model, trained = mf.MF(), mf.mf.mf_train(ctypes.byref(problem), options)
    model.model = trained.contents
    weakref.finalize(model, mf.mf.mf_destroy_model, ctypes.byref(trained))
    return model


class Libmf(RatingPeer):
    rank: int = fr.tunable(64, 16, 128)
    epochs: int = fr.tunable(20, 5, 60)
    shrinkage: float = fr.tunable(0.08, 0.01, 0.3)
    step: float = fr.tunable(0.1, 0.03, 0.3)
    bins: int = 20
    time_limit = 15

    def training(self, ratings):
        options = shuffled_rows(ratings), self.rank, self.epochs, self.threads or 2, self.bins
        return lambda: fit_libmf(*options, self.shrinkage, self.step)

    def predict_known(self, users, items):
        model = self.state.model
        products = np.einsum("nk,nk->n", model.p_factors()[users], model.q_factors()[items])
        return np.nan_to_num(products, nan=self.trainset.mean_rating)


class ShortLibmf(Libmf):
    """Only its step and its shrinkage are searched."""

    rank: int = 64
    epochs: int = 8


class Surprise(RatingPeer):
    """`SVD`. The clock includes making its trainset, which is a small part."""

    epochs: int = fr.tunable(20, 10, 60)
    step: float = fr.tunable(0.005, 0.003, 0.02)
    shrinkage: float = fr.tunable(0.02, 0.01, 0.2)

    def algorithm(self, surprise, **options):
        return surprise.SVD(**options)

    def training(self, ratings):
        options = {"n_epochs": self.epochs, "lr_all": self.step, "reg_all": self.shrinkage}
        model = fr.wrap(self.algorithm(library("surprise"), random_state=0, **options))
        return lambda: model.fit(ratings)

    def predict_known(self, users, items):
        return self.state.model.rate_pairs(users, items)


class SurpriseSVDpp(Surprise):
    def algorithm(self, surprise, **options):
        return surprise.SVDpp(cache_ratings=True, **options)


class Rusket(RatingPeer):
    """Its `SVD`, which is FunkSVD in Rust."""

    epochs: int = fr.tunable(20, 10, 60)
    step: float = fr.tunable(0.005, 0.003, 0.02)
    shrinkage: float = fr.tunable(0.02, 0.01, 0.2)

    def training(self, ratings):
        kind, matrix = library("rusket").SVD, sparse.csr_matrix(ratings.to_sparse())
        return lambda: kind(64, self.step, self.shrinkage, self.epochs, use_cuda=False).fit(matrix)

    def predict_known(self, users, items):
        model = self.state.model
        products = np.einsum("nk,nk->n", model.user_factors[users], model.item_factors[items])
        return model.global_mean + model.user_biases[users] + model.item_biases[items] + products


class Cmfrec(RatingPeer):
    """With implicit features, and shrinkage that grows with a row's ratings."""

    shrinkage: float = fr.tunable(0.05, 0.01, 0.5)
    implicit_weight: float = fr.tunable(0.5, 0.05, 5.0)

    def training(self, ratings):
        model = library("cmfrec").CMF(
            **{"k": 50, "lambda_": self.shrinkage, "w_implicit": self.implicit_weight},
            **{
                "add_implicit_features": True,
                "scale_lam": True,
                "precompute_for_predictions": False,
            },
        )
        matrix = ratings.to_sparse().tocoo()
        return lambda: model.fit(matrix)

    def predict_known(self, users, items):
        return self.state.model.predict(users, items)


def one_hot(indices, size):
    """The index `size` gives an empty row."""
    return sparse.eye(size + 1, size, format="csr")[indices]


class MyFM(Peer):
    """Bayesian MF, which learns its own priors; or, with `is_full`, timeSVD++ flipped as published.

    Attributes:
        descriptions: a matrix of features for each side, by dense indices.
    """

    rank: int = 32
    sweeps: int = 100
    is_full: bool = False
    descriptions: Any = None

    predicts_ratings = True
    rate = RatingPeer.rate

    @property
    def _uses_times(self):
        return self.is_full

    def training(self, ratings):
        myfm, pairs = library("myfm"), (ratings.matrix.rows_at(), ratings.matrix.columns)
        chosen = sparse.csr_matrix(ratings.matrix.with_values(np.ones(len(ratings))).to_scipy())
        days = np.unique(ratings.times // DAY) if self.is_full else []
        sides, groups = [], [len(days)] * self.is_full
        for side, rows in enumerate((chosen, chosen.T.tocsr())):
            parts = [sparse.eye(rows.shape[0])]
            if self.is_full:
                parts += [sparse.diags(rows.getnnz(1) ** -0.5) @ rows, self.descriptions[side]]
            features = sparse.hstack(parts, "csr", float)
            features.resize(rows.shape[0] + 1, features.shape[1])  # the last row is an unknown id's
            sides.append(features)
            groups += [part.shape[1] for part in parts]

        def inputs(pairs, times):
            """Each pair's own features, and those that it has through its user and its item."""
            both = zip(pairs, sides, strict=True)
            blocks = [myfm.RelationBlock(at % rows.shape[0], rows) for at, rows in both]
            if not self.is_full:
                return None, blocks
            return one_hot(days.searchsorted(times // DAY), len(days)), blocks

        (own, blocks), targets = inputs(pairs, ratings.times), ratings.values.astype(float)
        options = {"n_iter": self.sweeps, "n_kept_samples": self.sweeps - 5, "group_shapes": groups}

        def fit():
            model = myfm.MyFMRegressor(self.rank).fit(own, targets, blocks, **options)
            return lambda *arguments: model.predict(*inputs(*arguments))

        return fit

    def rate_at(self, users, items, times):
        return self.state.model((users, items), times).astype(np.float32)

    def rate_pairs(self, users, items):
        return self.rate_at(users, items, None)
