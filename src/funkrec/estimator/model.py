"""What every model does: fitting, predictions, lists and saving, in the caller's own ids."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from funkrec import kernels
from funkrec.core.checks import check_choice, check_memory, check_whole
from funkrec.core.errors import warn
from funkrec.core.parallel import CHUNK, parallel_map, spans
from funkrec.data.ids import as_ids
from funkrec.data.ratings import Ratings
from funkrec.data.values import checked_scale
from funkrec.data.vocabulary import Vocabulary
from funkrec.estimator.informed import Informed
from funkrec.files.atomic import PathLike
from funkrec.linalg.csr import CSR
from funkrec.ranking.panels import flatten, score_spans, select_best
from funkrec.ranking.results import Recommendations, Similar

RankBy = Literal["relevance", "rating"]

POPULARITY_WEIGHT = 1.5  # standard deviations of rating that e times the audience is worth


@dataclass(kw_only=True, eq=False, repr=False)
class Model(Informed):
    """The base of every recommender.

    A model adds `_fit`, `_predict`, `_scores` and `_scores_for`, all over indices, and lists in
    `learnt` what `_fit` sets.
    """

    def _fit(self, ratings: Ratings) -> None:
        raise NotImplementedError

    def _predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """A new float32 array with one value per pair. An index of -1 is an unknown id."""
        raise NotImplementedError

    def _scores(self, users: np.ndarray, rank_by: str) -> np.ndarray:
        """A new float32 array with a line of every item's score for each known user."""
        return np.tile(self._general_scores(rank_by), (len(users), 1))

    def _scores_for(self, profile: CSR, rank_by: str) -> np.ndarray:
        """The same for someone new, whose ratings are the one row of `profile`."""
        return self._general_scores(rank_by)[None]

    def _item_similarities(self, items: np.ndarray) -> np.ndarray:
        raise ValueError(f"{type(self).__name__} does not know which items are alike")

    @property
    def predicts_ratings(self) -> bool:
        """Whether `predict` gives ratings. If not, it gives the scores that order lists."""
        return True

    def fit(self, ratings: Ratings, validation: Ratings | None = None) -> Self:
        """Learn from ratings, forgetting anything learnt before."""
        if validation is not None:
            raise ValueError("only FunkSVD and Hybrid stop early, and so take a validation set")
        return self._fit_afresh(ratings)

    def _fit_afresh(self, ratings: Ratings, **inputs: Any) -> Self:
        check_ratings("fit", ratings)
        with self._becoming(replace(self)) as draft:
            ratings = draft._widened(ratings)
            draft._take_stock(ratings)
            draft._fit(ratings, **inputs)
        return self

    def _widened(self, ratings: Ratings) -> Ratings:
        """The ratings, with any further items that the model can recommend."""
        return ratings

    def _check_loaded(self) -> None:
        """Checks on a model from a file, beyond the shapes in `learnt`."""
        self.scale = checked_scale(self.scale, *self.scale)

    def _drop_seen(self) -> None:
        if "ratings" in self.all_learnt():
            name = type(self).__name__
            raise ValueError(f"{name} works from who rated what, and cannot be saved without it")
        self.seen = None

    def save(self, path: PathLike, *, seen: bool = True) -> None:
        """Write a safetensors file. `seen=False` leaves out who rated what, for sharing."""
        from funkrec.models.saving import save

        save(self, path, seen)

    def predict(self, users: Any, items: Any, *, clip: bool = True) -> np.ndarray:
        """One prediction per pair. A single user or item is paired with all of the other.

        For an unknown user or item, the prediction rests on what is known.
        """
        return self._clipped(self._predict(*self._pairs(users, items)), clip)

    def predict_matrix(
        self, users: Any = None, items: Any = None, *, clip: bool = True
    ) -> np.ndarray:
        """A prediction for every user and item; by default, for `user_ids` by `item_ids`."""
        rows, columns = _find(self.user_vocabulary, users), _find(self.item_vocabulary, items)
        check_memory(f"{len(rows):,} x {len(columns):,} predictions", 4 * len(rows) * len(columns))
        matrix = np.empty((len(rows), len(columns)), np.float32)

        def fill(at: slice) -> None:
            matrix[at] = self._predict_grid(rows[at], columns)

        if matrix.size:
            parallel_map(fill, score_spans(len(rows), len(columns)), self.threads)
        return self._clipped(matrix, clip)

    def _predict_grid(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        pairs = np.repeat(users, len(items)), np.tile(items, len(users))
        return self._predict(*pairs).reshape(len(users), len(items))

    def _clipped(self, predictions: np.ndarray, clip: bool = True) -> np.ndarray:
        if clip and self.predicts_ratings:
            predictions.clip(*self.scale, out=predictions)
        return predictions

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        items: Any = None,
        exclude: Any = None,
        exclude_seen: bool = True,
        rank_by: RankBy = "relevance",
    ) -> Recommendations:
        """The n best items for each user (by default, all). An unknown user gets a general list.

        Args:
            items: only these may be listed.
            exclude: these may not.
            exclude_seen: leave out what the user rated in the training data.
            rank_by: `"rating"` orders by unclipped predicted rating. `"relevance"` also weighs
                how likely people are to choose an item, and its scores are not ratings.
        """
        ids = self.user_ids if users is None else as_ids(users, "user")
        rows = (
            _find(self.user_vocabulary, None) if users is None else self.user_vocabulary.find(ids)
        )
        lines, columns, scores = flatten(
            *self._best(rows, n, items, exclude, exclude_seen, rank_by)
        )
        shown = self._shown_ratings(lambda: self._predict(rows[lines], columns))
        return Recommendations(
            np.asarray(ids)[lines], self.item_vocabulary.at(columns), scores, shown
        )

    def recommend_in_batches(
        self, users: Any = None, n: int = 10, **options: Any
    ) -> Iterator[Recommendations]:
        """`recommend` for some users at a time, so that any number take bounded memory."""
        check_whole("n", n, 0)
        ids = self.user_ids if users is None else as_ids(users, "user")
        for at in spans(len(ids), max(CHUNK // (n + 1), 1)) or [slice(0)]:
            yield self.recommend(ids[at], n, **options)

    def _best(
        self,
        users: np.ndarray,
        n: int,
        items: Any = None,
        exclude: Any = None,
        exclude_seen: bool = True,
        rank_by: str = "relevance",
    ) -> tuple[np.ndarray, np.ndarray]:
        seen = self.seen if exclude_seen else None
        if exclude_seen and seen is None:
            message = "this model was saved without seen items, so its lists may include them"
            warn(message)

        def score(at: slice) -> np.ndarray:
            some = users[at]
            if min(some.tolist()) >= 0:
                scores = self._scores(some, rank_by)
            else:
                scores = self._scores(np.maximum(some, 0), rank_by)
                scores[some < 0] = self._general_scores(rank_by)
            if seen is not None:
                kernels.scoring.hide(scores, some, seen.offsets, seen.columns)
            return scores

        return self._select(score, len(users), n, items, exclude, rank_by)

    def recommend_for(
        self,
        ratings: Mapping[Any, float] | Iterable[Any],
        n: int = 10,
        *,
        items: Any = None,
        exclude: Any = None,
        exclude_seen: bool = True,
        rank_by: RankBy = "relevance",
    ) -> Recommendations:
        """The n best items for someone new, from `{item: rating}` or a list of items they like."""
        profile = self._profile(ratings)

        def score(_: slice) -> np.ndarray:
            if not profile.size:
                return self._general_scores(rank_by)[None]
            scores = self._scores_for(profile, rank_by)
            if exclude_seen:
                scores[0, profile.columns] = -np.inf
            return scores

        _, columns, scores = flatten(*self._select(score, 1, n, items, exclude, rank_by))
        shown = self._shown_ratings(lambda: self._ratings_for(profile)[columns])
        return Recommendations(None, self.item_vocabulary.at(columns), scores, shown)

    def _ratings_for(self, profile: CSR) -> np.ndarray:
        return (
            self._scores_for(profile, "rating")[0]
            if profile.size
            else self._general_scores("rating")
        )

    def _shown_ratings(self, predict: Callable[[], np.ndarray]) -> np.ndarray | None:
        """The predicted ratings to put beside a list, for a model that shows them."""
        return None

    def _select(
        self,
        score: Callable[[slice], np.ndarray],
        queries: int,
        n: int,
        items: Any = None,
        exclude: Any = None,
        rank_by: str = "relevance",
    ) -> tuple[np.ndarray, np.ndarray]:
        check_whole("n", n, 0)
        check_choice("rank_by", rank_by, ["relevance", "rating"])
        if rank_by == "rating" and not self.predicts_ratings:
            raise ValueError(f'{self!r} does not predict ratings: use rank_by="relevance"')
        width = len(self.item_vocabulary)
        check_memory(f"{queries:,} lists of {n:,}", 40 * queries * min(n, width))
        if items is None and exclude is None:
            return select_best(score, queries, width, n, self.threads)
        # One place more takes the unknown ids, whose index is -1.
        penalty = np.full(width + 1, -np.inf, np.float32)
        penalty[_find(self.item_vocabulary, items)] = 0
        penalty[_find(self.item_vocabulary, [] if exclude is None else exclude)] = -np.inf

        def score_allowed(at: slice) -> np.ndarray:
            scores = score(at)
            return np.add(scores, penalty[:width], out=scores)

        return select_best(score_allowed, queries, width, n, self.threads)

    def similar_items(self, items: Any, n: int = 10) -> Similar:
        """The n items most like each of these, never itself."""
        return Similar(*self._similar(self.item_vocabulary, items, n, self._nearest_items))

    def _nearest_items(self, items: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
        def score(at: slice) -> np.ndarray:
            scores = self._item_similarities(items[at])
            scores[np.arange(len(scores)), items[at]] = -np.inf
            return scores

        return select_best(score, len(items), len(self.item_vocabulary), n, self.threads)

    def _similar(
        self, known: Vocabulary, queries: Any, n: int, nearest: Callable[..., Any]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        check_whole("n", n)
        rows = known.find_all(queries)
        lines, found, scores = flatten(*nearest(rows, min(n, len(known))))
        return known.at(rows[lines]), known.at(found), scores.clip(-1, 1)

    def _bonus(self, rank_by: str) -> np.ndarray:
        """What turns a predicted rating into the score to rank by."""
        weight = POPULARITY_WEIGHT * self.deviation * (rank_by == "relevance")
        return (weight * np.log1p(self.item_counts)).astype(np.float32)

    def _general_scores(self, rank_by: str) -> np.ndarray:
        """Every item's score for someone of whom nothing is known: popular and well liked."""
        if not self.predicts_ratings:
            return self._popularity.copy()
        nobody = np.full(1, -1, np.int32)
        ratings = self._predict_grid(nobody, _find(self.item_vocabulary, None))[0]
        return ratings + self._bonus(rank_by)


def check_ratings(action: str, ratings: object) -> None:
    if not isinstance(ratings, Ratings):
        raise TypeError(
            f"{action} takes Ratings, not {type(ratings).__name__}: "
            "see read_ratings, Ratings.from_frame and Ratings.from_matrix"
        )


def _find(vocabulary: Vocabulary, ids: Any) -> np.ndarray:
    """The indices of some ids, or of all for None."""
    if ids is None:
        return np.arange(len(vocabulary), dtype=np.int32)
    return vocabulary.find(as_ids(ids, vocabulary.what))
