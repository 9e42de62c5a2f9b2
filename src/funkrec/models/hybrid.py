"""`Hybrid`: one model for ratings and one for lists, over the same ids."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from funkrec.data.changes import Changes
from funkrec.data.ratings import Ratings
from funkrec.estimator import updating
from funkrec.estimator.estimator import Traits, tunable
from funkrec.estimator.model import Model
from funkrec.files.atomic import PathLike
from funkrec.models.funksvd import FunkSVD
from funkrec.ranking.query import Query
from funkrec.ranking.ranker import Items


@dataclass(frozen=True)
class Parts:
    rating_model: FunkSVD | None
    ranking_model: FunkSVD

    def each(self, change: Any) -> Self:
        rating_model = self.rating_model and change(self.rating_model)
        return replace(self, rating_model=rating_model, ranking_model=change(self.ranking_model))


class Hybrid(Model):
    """Predicts with `rating_model` and lists with `ranking_model`, two `FunkSVD`s.

    Lists show each item's predicted rating. For interactions, `rating_model` is None.
    """

    rank: int = tunable(64, 8, 128)
    epochs: int = tunable(30, 10, 60)
    seed: int = 0

    traits = Traits(needs_seen=False, takes_item_rows=True, shows_ratings=True)

    def __post_init__(self) -> None:
        FunkSVD(**self.get_params())  # checks the options

    @property
    def predicts_ratings(self) -> bool:
        return "trainset" not in vars(self) or self.trainset.has_values

    @property
    def history(self) -> list[dict[str, float]]:
        """Of the model that predicts."""
        return self._predictor.state.history

    @property
    def _predictor(self) -> FunkSVD:
        return self.state.rating_model or self.state.ranking_model

    def learn(
        self,
        ratings: Ratings,
        validation: Ratings | None = None,
        init: "Hybrid | None" = None,
        checkpoint: PathLike | None = None,
        client: Any = None,
    ) -> Parts:
        if init is not None and not isinstance(init, Hybrid):
            raise TypeError("init must be a fitted Hybrid")

        def fitted(objective: Any) -> FunkSVD:
            part = FunkSVD(objective=objective, **self.get_params()).with_state(None, self.trainset)
            earlier = init and getattr(init, f"{objective}_model")
            folder = checkpoint and f"{checkpoint}/{objective}"
            return part.with_state(part.learn(ratings, validation, earlier, folder, client))

        return Parts(fitted("rating") if ratings.has_values else None, fitted("ranking"))

    def score(self, query: Query, items: Items) -> np.ndarray:
        return self.state.ranking_model.score(query, items)

    def rate(self, query: Query, items: Items) -> np.ndarray:
        return self._predictor.rate(query, items)

    def rate_pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._predictor.rate_pairs(users, items)

    def score_stranger(self) -> np.ndarray:
        return self.trainset.popularity

    def item_vectors(self) -> np.ndarray:
        return self.state.ranking_model.item_vectors()

    def update(self, ratings: Ratings) -> Self:
        """Take in new users, items and ratings without training again, as `FunkSVD.update` does."""
        updating.update(self, ratings)
        return self

    def absorb(self, changes: Changes) -> Parts:
        return self.state.each(lambda part: updating.absorbed(part, self.trainset, changes))

    def truncate(self, rank: int | None = None, *, energy: float | None = None) -> Self:
        """A copy with both models truncated."""
        model = self.settled()
        parts = model.state.each(lambda part: part.truncate(rank, energy=energy))
        rank = max(parts.ranking_model.rank, (parts.rating_model or parts.ranking_model).rank)
        return replace(model, rank=rank).with_state(parts, model.trainset)
