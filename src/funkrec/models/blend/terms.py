"""The terms of a score, and how their weights follow from a history."""

from typing import Literal, NamedTuple

import numpy as np

from funkrec.models.blend.people import People, sum_lines
from funkrec.models.blend.signals import DECAYS, Signals

CONTEXTS = 4
LONGEST = 1000  # items, beyond which a history's length changes no weight


class Term(NamedTuple):
    signal: str
    kind: Literal["table", "embedding", "factors", "offset"]
    line: int  # the profile that it reads, or its column of offsets


def terms_of(signals: Signals) -> list[Term]:
    lines = range(len(DECAYS) if signals.is_ordered else 1)
    terms = [Term(name, "table", line) for name in signals.tables for line in lines]
    terms += [Term(name, "embedding", line) for name in signals.embeddings for line in lines]
    terms += [Term("factors", "factors", 0)] * (signals.factors is not None)
    for name, columns in signals.all_offsets.items():
        terms += [Term(name, "offset", column) for column in range(columns.shape[1])]
    return terms


def contexts(query: People, signals: Signals) -> np.ndarray:
    """A line for each person: 1, two measures of their history's length, and how stale it is."""
    history, context = query.history, np.zeros((CONTEXTS, len(query)))
    lengths = np.minimum(np.maximum(history.row_counts(), 1), LONGEST)
    context[0], context[1], context[2] = 1, np.log(lengths / 10), 2 / np.sqrt(lengths) - 0.6
    if signals.trend is not None and query.times is not None and history.size:
        context[3] = signals.trend.staleness(query.times[history.offsets[1:] - 1])
    return context.T


def weights_in(context: np.ndarray, coefficients: np.ndarray, is_free: np.ndarray) -> np.ndarray:
    """Terms x people: linear in the context where the sign is free, and otherwise log-linear."""
    sums = sum_lines(coefficients.T[:, :, None] * context.T[:, None, :])
    return np.where(is_free[:, None], sums, np.exp(np.minimum(sums, 30))).astype(np.float32)
