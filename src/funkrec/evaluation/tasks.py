"""Which task a test set stands for, from how its rows lie in time."""

import numpy as np

from funkrec.data.changes import has_own_times
from funkrec.data.histories import Histories
from funkrec.data.ratings import Ratings
from funkrec.data.times import on_clock
from funkrec.data.trainset import Trainset
from funkrec.ranking.query import Task

SAMPLE = 2000  # test rows
MOST_EARLIER = 0.25  # of those, before their user's last event: in a split by time there are none


def sampled_rows(test: Ratings) -> tuple[np.ndarray, np.ndarray]:
    """Their places, and their users."""
    places = np.arange(0, len(test), len(test) // SAMPLE + 1)
    return places, test.matrix.offsets.searchsorted(places, "right") - 1


def task_of(test: Ratings, histories: Histories, trainset: Trainset) -> Task | None:
    """From the history of each sampled row's user. It is None where the times do not tell."""
    if histories.times is None or test.times is None or not has_own_times(test):
        return None
    try:
        times = on_clock(test.times[sampled_rows(test)[0]], trainset.typical_time)
    except ValueError:  # dates and counts do not compare
        return None
    lasts = np.full(len(times), -np.inf)
    np.maximum.at(lasts, histories.matrix.rows_at(), histories.times)
    is_known = np.isfinite(lasts) & (times != 0)
    if np.count_nonzero(is_known & (times < lasts)) > MOST_EARLIER * np.count_nonzero(is_known):
        return "missing"
    return "next" if np.median(times) >= (trainset.latest_time or 0) else "last"
