"""Any model as a signal."""

import numpy as np

from funkrec.estimator.model import Model
from funkrec.estimator.options import is_own
from funkrec.ranking.query import Query
from funkrec.ranking.ranker import EVERY
from funkrec.signals.base import Learnt, Signal
from funkrec.signals.log import Delta, Log

SAMPLE = 64  # users whose scores show the model's scale
TOP = 50


class ModelSignal(Signal):
    """Its score is that of a copy of the model, which is fitted on the same data."""

    model: Model

    @property
    def name(self) -> str:
        return type(self.model).__name__

    @property
    def can_update(self) -> bool:
        return is_own(type(self.model)) and hasattr(type(self.model), "update")

    def learn(self, log: Log) -> Learnt:
        assert log.ratings is not None
        model = self.model._fitted(log.ratings, log.trainset)
        users = np.flatnonzero(log.trainset.user_counts.whole).astype(np.int32)
        query = Query(log.trainset, users[:: len(users) // SAMPLE + 1].copy())
        best = np.sort(model._scoring.scorer("relevance")(query, EVERY))[:, -TOP:]
        spread = np.nan_to_num(best, neginf=0).std(axis=1).mean()
        return Learnt(notes={"spread": np.array([spread or 1])}, model=model)

    def update(self, learnt: Learnt, log: Log, delta: Delta) -> Learnt:
        """`Hybrid` itself updates the model, or fits it again once the ids are in order."""
        return learnt
