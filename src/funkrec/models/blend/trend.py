"""What is chosen more of late than it used to be."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray

from funkrec.core.parallel import spans

HALF_LIVES = np.array([0.002, 0.01, 0.1, np.inf])  # as shares of the training events
RECENT = 0.05  # the share of the events that count as the present


@dataclass(frozen=True, eq=False)
class Trend:
    """Counts of each item's events that fade with every later event."""

    counts: Annotated[NDArray[np.float64], "items", None]  # a column for each half-life
    half_lives: np.ndarray  # in events
    now: float
    horizon: float  # the time that the recent events took

    @classmethod
    def of(cls, items: np.ndarray, times: np.ndarray, width: int) -> Self:
        horizon = float(times[-1] - times[int(len(times) * (1 - RECENT))])
        half_lives = np.maximum(HALF_LIVES * len(items), 1)
        empty = cls(
            np.zeros((width, len(HALF_LIVES))), half_lives, float(times[-1]), horizon or 1.0
        )
        return empty.advanced(items, 1)

    def advanced(self, items: np.ndarray, weight: float) -> Self:
        """After further events in time order, each of which counts this much."""
        counts = self.counts.copy()
        for at in spans(len(items), 1 << 20):
            ages = np.arange(at.stop - at.start)[::-1] * weight
            for column, half_life in zip(counts.T, self.half_lives, strict=True):
                column *= np.exp2(-len(ages) * weight / half_life)
                column += weight * np.bincount(items[at], np.exp2(-ages / half_life), len(counts))
        return replace(self, counts=counts)

    def lifts(self) -> np.ndarray:
        """For each item and half-life, the logarithm of its count over what its past predicts."""
        recent, ever = self.counts[:, :-1], self.counts[:, -1:]
        expected = ever * recent.sum(axis=0) / (ever.sum() or 1)
        return np.log((recent + 1) / (expected + 1)).astype(np.float32)

    def staleness(self, times: np.ndarray) -> np.ndarray:
        """From 0 for now, through a half for the start of the present, towards 1."""
        ages = np.maximum(self.now - times, 0)
        return ages / (ages + self.horizon)
