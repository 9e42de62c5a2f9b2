"""The best users for some items."""

from collections.abc import Callable

import numpy as np

from funkrec.core.parallel import spans
from funkrec.data.histories import Seen
from funkrec.data.trainset import Trainset
from funkrec.ranking.ranker import MOST_SCORES, Best, no_lists, select_best

# Gives a new float32 array with a line for each of some sorted items, and a column for each user.
AudienceScorer = Callable[[np.ndarray, np.ndarray], np.ndarray]


def best_users(
    score: AudienceScorer,
    trainset: Trainset,
    items: np.ndarray,
    users: np.ndarray,
    n: int,
    exclude_seen: bool,
) -> Best:
    """Of users with equal scores, the one with the longer history comes first."""
    users = users[np.argsort(-trainset.user_counts[users], kind="stable")]
    distinct, lines = np.unique(items, return_inverse=True)
    best, top = no_lists(len(distinct), min(n, len(users)))

    def have(record: Seen | None, item: int) -> np.ndarray:
        if record is None:
            return np.zeros(len(users), bool)
        return record.whole.matrix.locate(users, np.full(len(users), item, np.int32)) >= 0

    for at in spans(len(distinct) if best.size else 0, MOST_SCORES // max(len(users), 1) + 1):
        scores = score(distinct[at], users)
        for line, item in zip(scores, distinct[at], strict=True):
            has_chosen, was_shown = have(trainset.seen, item), have(trainset.shown, item)
            line[np.where(has_chosen, exclude_seen, was_shown)] = -np.inf
        found, top[at] = select_best(scores.__getitem__, len(scores), len(users), n, 1)
        best[at] = np.where(found < 0, found, users[found])
    return best[lines], top[lines]
