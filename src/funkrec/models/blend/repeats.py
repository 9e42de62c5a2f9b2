"""Choosing again: what a person's own items get on top of their score."""

import numpy as np

from funkrec.models.blend.people import People, later_entries, sum_lines
from funkrec.models.blend.trend import Trend

FIXED_WEIGHTS = np.array([0.0, 1.0, 0.0, 0.0, 0.0])


def repeat_features(query: People, trend: Trend | None) -> np.ndarray:
    """For each liked entry: 1, how often and how long ago it was chosen, and among how many."""
    history, features = query.history, np.zeros((len(FIXED_WEIGHTS), query.history.size))
    lengths = history.row_counts()
    features[0], features[1] = 1, np.log(np.maximum(query.weights, 1))
    if trend is not None and query.times is not None:
        features[2] = trend.staleness(query.times)
    if query.is_ordered:
        features[3] = 1 / (1 + later_entries(history))
    features[4] = np.log(np.repeat(lengths, lengths) / 10)
    return features * (history.values > 0)


def repeat_bonuses(query: People, trend: Trend | None, weights: np.ndarray) -> np.ndarray:
    return sum_lines(repeat_features(query, trend) * weights[:, None]).astype(np.float32)
