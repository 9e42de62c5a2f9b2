"""Neighbourhood models. They keep the ratings, and work out similarities as they are needed."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from funkrec import kernels
from funkrec.core.arrays import offsets_of
from funkrec.core.checks import check_choice, check_number, check_whole
from funkrec.data.ratings import Ratings
from funkrec.linalg.csr import CSR
from funkrec.linalg.similarity import QUERIES_PER_TASK, Similarities
from funkrec.models.baseline import Baseline
from funkrec.ranking.results import Explanation, SimilarUsers

# Lists draw on this many similar users, or on this many items near each that the user rated.
LIST_NEIGHBOURS = 50
# They add an item's popularity, weighted like this much similarity.
POPULARITY_WEIGHT = {"user": 0.15, "item": 2.0}


@dataclass(kw_only=True, eq=False, repr=False)
class Neighbourhood(Baseline):
    """A prediction is the baseline plus the neighbours' weighted mean departure from theirs.

    Args:
        similarity: pearson, spearman, kendall, euclidean, manhattan or cosine of the ratings that
            two rows share; or pearson_baseline, the cosine of their departures from the baseline.
        neighbours: the most that count for one prediction. Only positive similarities count.
        min_overlap: the fewest shared ratings for which a similarity is defined.
        shrinkage: a similarity from n shared ratings is multiplied by n / (n + shrinkage).
        caution: added to the sum of the similarities, so that a few faint ones move little.
        damping: as for `Baseline`.
    """

    similarity: str = "pearson_baseline"
    neighbours: int = 40
    min_overlap: int = 2
    shrinkage: float = 100.0
    caution: float = 0.2

    learnt: ClassVar = {"ratings": "rows users items"}
    compares: ClassVar[str]

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice(
            "similarity", self.similarity, ["pearson_baseline", *kernels.neighbours.MEASURES]
        )
        check_whole("neighbours", self.neighbours, 1, 1 << 24)
        check_whole("min_overlap", self.min_overlap, 1, 1 << 24)
        check_number("shrinkage", self.shrinkage)
        check_number("caution", self.caution)

    def _fit(self, ratings: Ratings) -> None:
        super()._fit(ratings)
        self.ratings = ratings.matrix

    def _check_loaded(self) -> None:
        super()._check_loaded()
        # The kernel's workspace has room for each pair once.
        if ((np.diff(self.ratings.columns) <= 0) & (np.diff(self.ratings.rows_at()) == 0)).any():
            raise ValueError("its ratings are out of order")

    @cached_property
    def _sides(self) -> dict[str, "Side"]:
        return {}

    def _side(self, compares: str) -> "Side":
        if compares not in self._sides:
            self._sides[compares] = Side(self, compares)
        return self._sides[compares]

    def _predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        predictions = self._baseline(users, items)
        known = np.flatnonzero((users >= 0) & (items >= 0))
        if len(known):
            side = self._side(self.compares)
            rows, targets = side.oriented(users[known], items[known])
            predictions[known] += side.averages(side.queries, rows, True, targets, side.residuals)
        return predictions

    def _scores(self, users: np.ndarray, rank_by: str) -> np.ndarray:
        if rank_by == "rating":
            return self._predict_grid(users, np.arange(self.ratings.width, dtype=np.int32))
        return self._relevance(self.ratings.take(users), users)

    def _scores_for(self, profile: CSR, rank_by: str) -> np.ndarray:
        if rank_by == "relevance":
            return self._relevance(profile, None)
        baseline = self._lines(self._bias_for(profile), rank_by)
        residuals = profile.with_values(profile.values - baseline[0, profile.columns])
        return baseline + self._departures_for(profile, residuals)

    def _general_scores(self, rank_by: str) -> np.ndarray:
        return super()._general_scores(rank_by) if rank_by == "rating" else self._popularity.copy()

    def _relevance(self, profiles: CSR, users: np.ndarray | None) -> np.ndarray:
        """Scores for people with these ratings, who are these known users or someone new."""
        raise NotImplementedError

    def _departures_for(self, profile: CSR, residuals: CSR) -> np.ndarray:
        """How far someone new is expected to rate each item above the baseline."""
        raise NotImplementedError

    def _nearest_items(self, items: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
        return self._side("item").nearest(items, n)

    def similar_users(self, users: Any, n: int = 10) -> SimilarUsers:
        """The n users most like each of these, never themselves."""
        return SimilarUsers(
            *self._similar(self.user_vocabulary, users, n, self._side("user").nearest)
        )

    def explain(self, user: Any, item: Any) -> Explanation:
        """The neighbours behind one prediction, most similar first."""
        pair = self.user_vocabulary.find_all([user]), self.item_vocabulary.find_all([item])
        side = self._side(self.compares)
        row, target = side.oriented(*pair)
        raters = side.residuals.take(target)
        nearest, weights = (line[0] for line in side.nearest(row, raters.width))
        used = np.flatnonzero(np.isin(nearest, raters.columns) & (weights > 0))[: self.neighbours]
        nearest, weights = nearest[used], weights[used]
        residuals = raters.values[raters.columns.searchsorted(nearest)]
        return Explanation(
            baseline=float(self._baseline(*pair)[0]),
            neighbours=getattr(self, f"{self.compares}_vocabulary").at(nearest),
            similarities=weights,
            ratings=side.by_column.take(target).values[raters.columns.searchsorted(nearest)],
            contributions=weights * residuals / (weights.sum() + self.caution),
        )


class Side:
    """A model's ratings, arranged to compare its users or its items."""

    def __init__(self, model: Neighbourhood, compares: str) -> None:
        self._model, self._is_users = model, compares == "user"
        by_row, self.by_column = self.oriented(model.ratings, model.ratings.transposed())
        self.residuals = self.by_column.with_values(
            self.by_column.values
            - model._baseline(*self.oriented(self.by_column.columns, self.by_column.rows_at()))
        )
        # Interactions all depart alike from the baseline, so their overlap is what tells.
        self.on_residuals = model.similarity == "pearson_baseline" and model.has_values
        if self.on_residuals:
            baseline = model._baseline(*self.oriented(by_row.rows_at(), by_row.columns))
            by_row = by_row.with_values(by_row.values - baseline)
        self.similarities = Similarities(
            self.residuals if self.on_residuals else self.by_column,
            model.similarity.replace("pearson_baseline", "cosine"),
            model.min_overlap,
            model.shrinkage,
        )
        self.queries = self.similarities.queries(by_row)

    def oriented(self, of_users: Any, of_items: Any) -> tuple[Any, Any]:
        """What belongs to the compared side, then what belongs to the other; or back again."""
        return (of_users, of_items) if self._is_users else (of_items, of_users)

    def nearest(self, rows: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
        return self.similarities.nearest(self.queries, rows, n, True, self._model.threads)

    def averages(
        self,
        queries: Any,
        rows: np.ndarray,
        skip_self: bool,
        targets: np.ndarray,
        raters: CSR,
    ) -> np.ndarray:
        """For each of these queries, the mean residual of its nearest among a target's raters."""
        order = rows.argsort(kind="stable")
        rows, targets, averages = rows[order], targets[order], np.empty(len(rows), np.float32)
        firsts = np.flatnonzero(np.diff(rows, prepend=-1))[::QUERIES_PER_TASK].tolist()

        def average(comparer: Any, at: slice) -> None:
            comparer.average(
                *(*queries, rows[at], skip_self, targets[at]),
                *(raters.offsets, raters.columns, raters.values),
                *(min(self._model.neighbours, raters.width), self._model.caution, averages[at]),
            )

        tasks = [slice(*ends) for ends in pairwise([*firsts, len(rows)])]
        self.similarities.run(average, tasks, self._model.threads)
        in_given_order = np.empty_like(averages)
        in_given_order[order] = averages
        return in_given_order


def _positive(nearest: np.ndarray, weights: np.ndarray, width: int) -> CSR:
    kept = weights > 0
    return CSR(offsets_of(kept.sum(axis=1)), nearest[kept], weights[kept], width)


@dataclass(kw_only=True, eq=False, repr=False)
class UserKNN(Neighbourhood):
    """Predicts from similar users, and lists what they rated highly. See `Neighbourhood`."""

    compares: ClassVar = "user"

    @cached_property
    def _preferences(self) -> CSR:
        return self.ratings.with_values(self._preference(self.ratings.values))

    def _query(self, profile: CSR) -> Any:
        side = self._side("user")
        baseline = self._lines(self._bias_for(profile), "rating")[0, profile.columns]
        return side.similarities.queries(
            profile.with_values(profile.values - baseline * side.on_residuals)
        )

    def _relevance(self, profiles: CSR, users: np.ndarray | None) -> np.ndarray:
        side = self._side("user")
        queries = self._query(profiles) if users is None else side.queries
        which = np.zeros(1, np.int32) if users is None else users
        nearest = side.similarities.nearest(queries, which, LIST_NEIGHBOURS, users is not None, 1)
        scores = np.tile(POPULARITY_WEIGHT["user"] * self._popularity, (profiles.height, 1))
        return _positive(*nearest, self.ratings.height).add_product(self._preferences, scores)

    def _departures_for(self, profile: CSR, residuals: CSR) -> np.ndarray:
        side, items = self._side("user"), np.arange(profile.width, dtype=np.int32)
        return side.averages(
            self._query(profile), np.zeros_like(items), False, items, side.residuals
        )


@dataclass(kw_only=True, eq=False, repr=False)
class ItemKNN(Neighbourhood):
    """Predicts from the user's ratings of similar items, and lists items near those liked."""

    compares: ClassVar = "item"

    @cached_property
    def _near_items(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each item's nearest items, their similarities, and whether these are worked out yet."""
        shape = self.ratings.width, min(LIST_NEIGHBOURS, self.ratings.width)
        return np.zeros(shape, np.int32), np.zeros(shape, np.float32), np.zeros(shape[0], bool)

    def _relevance(self, profiles: CSR, users: np.ndarray | None) -> np.ndarray:
        nearest, weights, is_done = self._near_items
        if len(missing := np.unique(profiles.columns[~is_done[profiles.columns]])):
            found, found_weights = self._nearest_items(missing, nearest.shape[1])
            nearest[missing], weights[missing] = found.clip(0), found_weights.clip(0)
            is_done[missing] = True
        offsets = np.arange(len(nearest) + 1) * nearest.shape[1]
        table = CSR(offsets, nearest.ravel(), weights.ravel(), len(nearest))
        scores = np.tile(POPULARITY_WEIGHT["item"] * self._popularity, (profiles.height, 1))
        return profiles.with_values(self._preference(profiles.values)).add_product(table, scores)

    def _departures_for(self, profile: CSR, residuals: CSR) -> np.ndarray:
        side, items = self._side("item"), np.arange(profile.width, dtype=np.int32)
        return side.averages(side.queries, items, True, np.zeros_like(items), residuals)
