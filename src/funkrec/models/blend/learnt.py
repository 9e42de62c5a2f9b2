"""`Learnt`: a blend as a model keeps and saves it, with the events that came in since."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from funkrec.data.changes import Changes
from funkrec.data.trainset import Trainset
from funkrec.models.blend.blend import Blend
from funkrec.models.blend.factors import FoldIn
from funkrec.models.blend.learning import Contribution
from funkrec.models.funksvd import FunkSVD


@dataclass(frozen=True, eq=False)
class Learnt:
    blend: Blend  # without its factors
    has_factors: bool
    kind: str | None  # of the events that its weights were learnt on, or None for a mix
    report: dict[str, Contribution]  # by signal, and "together"; empty for fixed weights
    share: float  # of the users that the signals were built from
    recent: NDArray[np.int32]  # the items of later events, which the signals do not count yet

    def with_events(self, changes: Changes, trainset: Trainset) -> Self:
        order = slice(None) if changes.times is None else changes.times.argsort(kind="stable")
        is_liked = trainset.to_preferences(changes.values[order]) > 0
        return replace(self, recent=np.concatenate([self.recent, changes.items[order][is_liked]]))

    def settled(self, trainset: Trainset, order: np.ndarray | None = None) -> Self:
        """With the recent events counted, and the trainset's items in this order."""
        signals = self.blend.signals
        if len(self.recent) or signals.width != trainset.shape[1]:
            signals = signals.after(self.recent, self.share, trainset)
        signals = signals if order is None else signals.reordered(order)
        return replace(self, blend=replace(self.blend, signals=signals), recent=self.recent[:0])

    def scorer(self, ranking_model: FunkSVD) -> Blend:
        blend = self.settled(ranking_model.trainset).blend
        factors = FoldIn(ranking_model) if self.has_factors else None
        return replace(blend, signals=replace(blend.signals, factors=factors))
