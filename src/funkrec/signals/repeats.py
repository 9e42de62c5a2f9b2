"""Repeats: what a user's own items get on top of their score."""

from typing import ClassVar

import numpy as np

from funkrec.data.sequences import Sequences, later_entries
from funkrec.data.trainset import Trainset
from funkrec.signals.base import Learnt, Signal
from funkrec.signals.log import Log

PRIOR_WEIGHTS = np.array([0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0])


class Repeats(Signal):
    """Favours what a user chose often or lately. It counts only with `exclude_seen=False`."""

    name = "repeats"
    _reads_events: ClassVar = False

    def learn(self, log: Log) -> Learnt:
        """It has only weights, which the blend learns."""
        return Learnt()


def repeat_features(
    histories: Sequences, staleness: np.ndarray | None, trainset: Trainset
) -> np.ndarray:
    """For each liked entry: 1, how often and how long ago it was chosen, and among how many.

    Then come whether it is the last, how much its user and its item repeat, and its popularity.
    """
    rows, lengths = histories.preferences, histories.lengths
    features = np.zeros((len(PRIOR_WEIGHTS), rows.size))
    features[0], features[1] = 1, np.log(np.maximum(histories.weights, 1))
    if staleness is not None:
        features[2] = staleness
    if histories.is_ordered:
        features[3] = 1 / (1 + later_entries(rows))
        features[5] = features[3] == 1
    features[4] = np.log(np.repeat(lengths, lengths) / 10)
    users = rows.rows_at()
    features[6] = (np.bincount(users, features[1], rows.height) / lengths.clip(1))[users]
    if not trainset.has_values:
        features[7] = trainset.item_means(rows.columns) - trainset.mean_rating
    features[8] = np.log1p(trainset.item_counts[rows.columns])
    return features * (rows.values > 0)
