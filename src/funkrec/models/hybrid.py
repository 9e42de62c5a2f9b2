"""`Hybrid`: one model for ratings and one for lists, over the same ids."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from funkrec.data.ratings import Ratings
from funkrec.estimator.informed import Informed
from funkrec.estimator.model import Model
from funkrec.files.atomic import PathLike
from funkrec.linalg.csr import CSR
from funkrec.models.funksvd import FunkSVD


@dataclass(kw_only=True, eq=False, repr=False)
class Hybrid(Model):
    """Predicts with `rating_model` and lists with `ranking_model`, two `FunkSVD`s.

    Lists show each item's predicted rating. For interactions, `rating_model` is None.
    """

    rank: int = 64
    epochs: int = 30
    seed: int = 0

    learnt: ClassVar = {"rating_model": "model", "ranking_model": "model"}

    def __post_init__(self) -> None:
        FunkSVD(**self.get_params())  # checks the options

    @property
    def predicts_ratings(self) -> bool:
        return vars(self).get("has_values", True)

    @property
    def history(self) -> list[dict[str, float]]:
        return self._predictor.history

    @property
    def _predictor(self) -> FunkSVD:
        return self.rating_model or self.ranking_model

    def fit(
        self,
        ratings: Ratings,
        validation: Ratings | None = None,
        *,
        init: "Hybrid | None" = None,
        checkpoint: PathLike | None = None,
        client: Any = None,
    ) -> Self:
        """Fit both models. The arguments are those of `FunkSVD.fit`."""
        if init is not None and not isinstance(init, Hybrid):
            raise TypeError("init must be a fitted Hybrid")
        inputs = {
            "validation": validation,
            "init": init,
            "checkpoint": checkpoint,
            "client": client,
        }
        return self._fit_afresh(ratings, **inputs)

    def _fit(
        self, ratings: Ratings, init: Any = None, checkpoint: PathLike | None = None, **inputs: Any
    ) -> None:
        def fitted(objective: Any) -> FunkSVD:
            return FunkSVD(objective=objective, **self.get_params()).fit(
                ratings,
                init=init and getattr(init, f"{objective}_model"),
                checkpoint=checkpoint and f"{checkpoint}/{objective}",
                **inputs,
            )

        self.rating_model = fitted("rating") if ratings.has_values else None
        self.ranking_model = fitted("ranking")
        self._share_ids()

    def _share_ids(self) -> None:
        """Hold the ranking model's ids, counts and seen items once, for all three."""
        shared = {name: getattr(self.ranking_model, name) for name in Informed.learnt}
        for model in (self, self._predictor):
            vars(model).update(shared)

    def update(self, ratings: Ratings) -> Self:
        """Take in new users, items and ratings without training again. Changes this model."""
        with self._becoming(self._copy()) as draft:
            draft._change_parts(lambda part: part.update(ratings))
        return self

    def truncate(self, rank: int | None = None, *, energy: float | None = None) -> Self:
        """A copy with both models truncated."""
        smaller = self._copy()
        smaller._change_parts(lambda part: part.truncate(rank, energy=energy))
        smaller.rank = max(smaller.ranking_model.rank, smaller._predictor.rank)
        return smaller

    def _drop_seen(self) -> None:
        self._change_parts(lambda part: part)
        self.ranking_model._drop_seen()
        self._share_ids()

    def _change_parts(self, change: Callable[[FunkSVD], FunkSVD]) -> None:
        self.rating_model = self.rating_model and change(self.rating_model._copy())
        self.ranking_model = change(self.ranking_model._copy())
        self._share_ids()

    def _check_loaded(self) -> None:
        if not all(isinstance(part, FunkSVD) for part in (self._predictor, self.ranking_model)):
            raise ValueError("its parts are not FunkSVD models")
        self._share_ids()

    def _ranker(self, rank_by: str) -> FunkSVD:
        return self._predictor if rank_by == "rating" else self.ranking_model

    def _predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._predictor._predict(users, items)

    def _predict_grid(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._predictor._predict_grid(users, items)

    def _scores(self, users: np.ndarray, rank_by: str) -> np.ndarray:
        return self._ranker(rank_by)._scores(users, rank_by)

    def _scores_for(self, profile: CSR, rank_by: str) -> np.ndarray:
        return self._ranker(rank_by)._scores_for(profile, rank_by)

    def _general_scores(self, rank_by: str) -> np.ndarray:
        return self._ranker(rank_by)._general_scores(rank_by)

    def _item_similarities(self, items: np.ndarray) -> np.ndarray:
        return self.ranking_model._item_similarities(items)

    def _shown_ratings(self, predict: Callable[[], np.ndarray]) -> np.ndarray | None:
        return self._clipped(predict()) if self.has_values else None
