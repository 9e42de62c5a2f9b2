"""`Damping`: how much the weights of interactions count, learnt from how much they tell."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from funkrec.core.arrays import Allocate
from funkrec.core.parallel import CHUNK, parallel_map, spans
from funkrec.linalg.csr import CSR
from funkrec.linalg.svd import svd

# Preference per deviation of the weights' logarithms: for noise, and more for what is taste.
LEAST_GAIN = 0.05
GAIN_FOR_TASTE = 0.6
TASTES = 4
PREFERENCE_RANGE = 0.25, 3.0
DISLIKE = -1.0


@dataclass(frozen=True)
class Damping:
    """Turns weights into preferences: 1 for a typical weight, and rising with its logarithm."""

    centre: float = 0.0
    gain: float = 0.0

    @classmethod
    def of(cls, matrix: CSR) -> Self:
        if matrix.size > CHUNK:
            matrix = matrix.take(np.arange(0, matrix.height, matrix.size / CHUNK).astype(np.int32))
        liked = matrix.where(matrix.values > 0)
        if not len(logs := np.log(liked.values, dtype=np.float64)):
            return cls()
        taste = _predictability(liked, logs) if np.ptp(logs) else 0
        # Where nearly all weights are equal, the few others must not count as huge departures.
        gain = (LEAST_GAIN + GAIN_FOR_TASTE * taste**2) / max(float(logs.std()), 1)
        return cls(float(logs.mean()), gain)

    def __call__(self, weights: np.ndarray, allocate: Allocate = np.empty) -> np.ndarray:
        preferences = allocate(len(weights), np.float32)

        def damp(at: slice) -> None:
            logs = np.log(np.maximum(weights[at], np.finfo(np.float32).tiny), dtype=np.float64)
            liked = (1 + self.gain * (logs - self.centre)).clip(*PREFERENCE_RANGE)
            preferences[at] = np.where(weights[at] < 0, DISLIKE, liked)

        parallel_map(damp, spans(len(weights)))
        return preferences


def _predictability(pairs: CSR, logs: np.ndarray) -> float:
    """From 0 to 1: how well half the weights foretell the others, past user and item means."""
    rows, columns = pairs.rows_at(), pairs.columns
    for keys in (rows, columns):
        logs = logs - np.bincount(keys, logs)[keys] / np.bincount(keys)[keys]
    is_known = np.random.default_rng(0).random(len(logs)) < 0.5
    known, asked = pairs.with_values(logs).where(is_known), ~is_known
    if not known.values.any() or not logs[asked].any():
        return 0
    u, s, vt = svd(known.to_scipy(), min(TASTES, *pairs.shape))
    foretold = np.einsum("nk,nk->n", (u * s)[rows[asked]], vt.T[columns[asked]])
    agreement = np.mean(np.sign(foretold) * logs[asked]) / np.abs(logs[asked]).mean()
    # Less what chance could give; and rounded, so that the machine's last bits do not matter.
    return round(max(float(agreement - 2 / asked.sum() ** 0.5), 0), 2)
