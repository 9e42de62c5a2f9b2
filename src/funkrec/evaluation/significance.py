"""Whether a figure, or a difference, is more than the luck of which users were tested."""

from itertools import combinations

import numpy as np

from funkrec.evaluation.metrics import Metric

LEVEL = 0.95
RESAMPLES = 1000
MOST_UNITS = 2000  # that are resampled: more users are first put into so many groups at random


def reach_of(sums: np.ndarray, metric: Metric, seed: int) -> np.ndarray:
    """How far below and above a figure its bootstrap interval over users ends."""
    sums, random = sums[:, sums[1] > 0], np.random.default_rng(seed)
    if (users := sums.shape[1]) < 2:
        return np.full(2, np.nan)
    if users > MOST_UNITS:
        groups = random.permutation(users) % MOST_UNITS
        sums = np.array([np.bincount(groups, line) for line in sums])
    picks = random.integers(sums.shape[1], size=(RESAMPLES, sums.shape[1]), dtype=np.int16)
    figures = metric.of_mean(sums[0].take(picks).sum(axis=1) / sums[1].take(picks).sum(axis=1))
    ends = np.quantile(figures, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return ends - metric.of_mean(sums[0].sum() / sums[1].sum())


def reach_of_coverage(listings: np.ndarray) -> np.ndarray:
    """The same from the bootstrap's variance, in which an item of m lists is lost at `exp(-m)`."""
    lost = np.exp(-listings.astype(float))
    return np.array([-1.96, 1.96]) * np.sqrt(np.sum(lost * (1 - lost))) / len(listings)


def paired_p(these: np.ndarray, those: np.ndarray) -> float:
    """A two-sided paired t-test over users. For an error, a user weighs as much as their rows."""
    from scipy.special import stdtr

    has = (these[1] > 0) & (those[1] > 0)
    if (users := int(has.sum())) < 2:
        return np.nan
    counts = these[1, has]
    differences = these[0, has] - those[0, has] * (counts / those[1, has])
    differences[np.abs(differences) <= 1e-12 * np.abs(these[0, has])] = 0  # only rounding
    spread = np.sum(np.square(differences - counts * differences.sum() / counts.sum()))
    if not spread:
        return float(not differences.any())
    t = differences.sum() / np.sqrt(spread * users / (users - 1))
    return float(2 * stdtr(users - 1, -abs(t)))


def against_best(sums: list[np.ndarray | None], best: int) -> np.ndarray:
    """Each model's p-value against the best, or NaN.

    The best was picked from the same data, so any pair of models could have been the one tested.
    The correction therefore counts all pairs.
    """
    p_values = np.full((len(sums), len(sums)), np.nan)
    for (first, these), (second, those) in combinations(enumerate(sums), 2):
        if these is not None and those is not None:
            p_values[first, second] = paired_p(these, those)
    corrected = holm(p_values.ravel()).reshape(p_values.shape)
    return np.fmin(corrected[best], corrected[:, best])


def holm(p_values: np.ndarray) -> np.ndarray:
    """Corrected for how many there are, apart from NaN."""
    order = np.argsort(p_values)[: np.count_nonzero(p_values == p_values)]
    corrected = p_values.copy()
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return corrected.clip(max=1)
