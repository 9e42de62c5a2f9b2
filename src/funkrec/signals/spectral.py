"""A spectral embedding: items as short vectors, from the smoothest directions of their graph."""

from dataclasses import replace

import numpy as np

from funkrec.core.checks import MAX_RANK, check_number, check_whole
from funkrec.estimator.options import tunable
from funkrec.linalg.csr import CSR
from funkrec.linalg.panels import unit_rows
from funkrec.linalg.products import times_dense, times_rows
from funkrec.linalg.rows import Rows
from funkrec.linalg.subspace import leading_subspace
from funkrec.signals.base import Learnt, Signal
from funkrec.signals.log import Delta, Log
from funkrec.signals.rp3beta import RP3beta
from funkrec.signals.transitions import Transitions

SHORT_HISTORY = 16  # items


class Spectral(Signal):
    """Favours items that lie a few steps from a user's own. Its name is `"low-pass"`.

    The graph is that of `Transitions` or, without an order, that of `RP3beta`.

    Args:
        rank: the length of each vector.
        smoothing: this share of the mean degree is added to each item's. Without it, each small
            island of items would take a direction for itself.
    """

    rank: int = tunable(64, 8, 256)
    smoothing: float = tunable(0.3, 0.03, 3.0)

    name = "low-pass"

    def __post_init__(self) -> None:
        check_whole("rank", self.rank, 1, MAX_RANK)
        check_number("smoothing", self.smoothing)

    def why_not(self, log: Log) -> str | None:
        if log.is_ordered or log.liked.size <= SHORT_HISTORY * log.liked.height:
            return None
        return "long histories without an order leave no gaps for it to fill"

    def learn(self, log: Log) -> Learnt:
        graph = (Transitions() if log.is_ordered else RP3beta()).matrix(log)
        sources, targets = graph.rows_at(), graph.columns
        degrees = sum(np.bincount(ends, graph.values, graph.width) for ends in (sources, targets))
        scales = (degrees + self.smoothing * np.mean(degrees)).clip(1e-12) ** -0.5
        scales = scales.astype(np.float32)
        forth = graph.with_values(graph.values * scales[sources] * scales[targets])
        back = forth.transposed()

        def step(block: np.ndarray) -> np.ndarray:
            return times_dense(back, block, log.threads, times_dense(forth, block, log.threads))

        rank = min(self.rank, graph.width // 8 + 1)
        basis = leading_subspace(lambda x: step(step(x)), graph.width, rank, log.seed, log.threads)
        return Learnt(embeddings=unit_rows(basis))  # type: ignore[arg-type]

    def update(self, learnt: Learnt, log: Log, delta: Delta) -> Learnt:
        vectors, stale = learnt.embeddings, delta.stale_items
        assert vectors is not None
        if not len(new := stale[~vectors[stale].any(axis=1)]):
            return learnt
        return replace(learnt, embeddings=_with_new(vectors, new, delta.liked_around))


def _with_new(vectors: Rows, new: np.ndarray, liked: CSR) -> Rows:
    """Each new item starts amid the other items of its users. They are sorted."""
    if not len(new):
        return vectors
    own = liked.where(np.isin(liked.columns, new))
    own = replace(own, columns=new.searchsorted(own.columns).astype(np.int32), width=len(new))
    users = np.flatnonzero(own.row_counts()).astype(np.int32)
    tastes = unit_rows(times_rows(liked.take(users), vectors))
    return vectors.with_rows(new, unit_rows(times_dense(own.take(users).transposed(), tastes)))
