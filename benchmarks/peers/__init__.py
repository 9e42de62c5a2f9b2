"""Other libraries, as funkrec models: so `tune` searches their options, and one code judges all."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from measuring import Timing

import funkrec as fr


def library(name):
    with warnings.catch_warnings(action="ignore"):
        return pytest.importorskip(name)


def shuffled_rows(ratings):
    """Triplets by dense indices, laid out as LIBMF takes them."""
    columns = ratings.matrix.rows_at(), ratings.matrix.columns, ratings.values
    rows = np.rec.fromarrays(columns, [("user", "i4"), ("item", "i4"), ("rating", "f4")])
    return np.asarray(rows)[np.random.default_rng(0).permutation(len(rows))]


@dataclass
class Fitted:
    model: Any
    seconds: float
    baseline: Any = None


class Peer(fr.Model):
    time_limit = 45

    def training(self, ratings):
        """Prepares its input, and returns the job that is timed, which gives the model."""
        raise NotImplementedError

    def learn(self, ratings: fr.Ratings) -> Fitted:
        timing = Timing(self.time_limit).add(self.training(ratings))
        return Fitted(timing.result, timing.median)


def fit_seconds(model, timing):
    """Of a peer, without preparing its input."""
    return model.state.seconds if isinstance(model, Peer) else timing.median
