"""What factor models share: scoring, similar items, new users and truncation."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from funkrec import kernels
from funkrec.core.checks import MAX_RANK, check_whole
from funkrec.core.parallel import parallel_map, spans
from funkrec.data.ratings import Ratings
from funkrec.estimator.model import Model, check_ratings
from funkrec.linalg.csr import CSR
from funkrec.linalg.decomposition import product_svd
from funkrec.linalg.least_squares import Regression, padded
from funkrec.models.updating import News, extend
from funkrec.ranking.panels import Panels, unit_rows


@dataclass(frozen=True)
class Prior:
    """How hard a row with n ratings is pulled to zero, in units of one rating's weight."""

    strength: float
    per_rating: float
    bias_strength: float


@dataclass(kw_only=True, eq=False, repr=False)
class FactorModel(Model):
    """Predicts `global_mean + user bias + item bias + user factors . item factors`."""

    rank: int = 64
    seed: int = 0

    learnt: ClassVar = {
        "global_mean": "float",
        "user_biases": "float32 users",
        "item_biases": "float32 items",
        "user_factors": "float32 users rank",
        "item_factors": "float32 items rank",
        "history": None,
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("rank", self.rank, 1, MAX_RANK)
        check_whole("seed", self.seed, 0)

    def _set_factors(
        self,
        global_mean: float,
        factors: tuple[np.ndarray, np.ndarray],
        biases: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        self.global_mean = float(global_mean)
        self.user_factors, self.item_factors = (_rows_of_floats(side) for side in factors)
        self.user_biases, self.item_biases = (
            np.array(side, np.float32) for side in biases or [np.zeros(len(f)) for f in factors]
        )

    def _predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        predictions = np.empty(len(users), np.float32)
        parts = self.user_factors, self.item_factors, self.user_biases, self.item_biases

        def predict(at: slice) -> None:
            pairs = users[at], items[at], predictions[at]
            kernels.scoring.predict_pairs(*parts, self.global_mean, *pairs)

        parallel_map(predict, spans(len(users), 1 << 16), self.threads)
        return predictions

    def _predict_grid(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        is_narrow = 8 * len(items) < len(self.item_biases)
        if is_narrow or min(users.min(), items.min()) < 0:
            return super()._predict_grid(users, items)
        return FactorModel._scores(self, users, "rating").take(items, axis=1)

    @cached_property
    def _panels(self) -> Panels:
        return Panels(self.item_factors)

    @cached_property
    def _item_offsets(self) -> dict[str, np.ndarray]:
        base = self.global_mean + self.item_biases
        return {by: self._panels.pad(base + self._bonus(by)) for by in ("relevance", "rating")}

    def _scores(self, users: np.ndarray, rank_by: str) -> np.ndarray:
        people = self.user_factors[users], self.user_biases[users], self.user_counts[users]
        return self._lines(*people, rank_by)

    def _scores_for(self, profile: CSR, rank_by: str) -> np.ndarray:
        return self._lines(*self._fold_in("user", profile), profile.row_counts(), rank_by)

    def _lines(
        self, factors: np.ndarray, biases: np.ndarray, counts: np.ndarray, rank_by: str
    ) -> np.ndarray:
        """Every item's score for people with these factors, biases and numbers of ratings."""
        return self._panels.scores(factors, biases, self._item_offsets[rank_by])

    @cached_property
    def _unit_panels(self) -> Panels:
        return Panels(unit_rows(self.item_factors))

    def _item_similarities(self, items: np.ndarray) -> np.ndarray:
        queries = unit_rows(self.item_factors[items]), np.zeros(len(items), np.float32)
        return self._unit_panels.scores(*queries, self._unit_panels.pad(0))

    def _side(self, side: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The factors, biases and counts of the users or the items."""
        factors, biases, counts = (
            getattr(self, f"{side}_{part}") for part in ("factors", "biases", "counts")
        )
        return factors, biases, counts

    def _prior(self) -> Prior:
        """A bias strength of infinity stands for a model without biases."""
        raise NotImplementedError

    @cached_property
    def _regressions(self) -> dict[str, Regression]:
        return {}

    def _regression(self, side: str) -> Regression:
        if side not in self._regressions:
            self._regressions[side] = self._make_regression(side)
        return self._regressions[side]

    def _make_regression(self, side: str) -> Regression:
        """Fits rows of one side, factors and then bias, to their ratings of the other."""
        factors, biases, _ = self._side(other_side(side))
        prior, rank = self._prior(), factors.shape[1]
        has_bias = np.isfinite(prior.bias_strength)
        return Regression(
            padded(factors, np.full(len(factors), has_bias)),
            column_offsets=self.global_mean + biases,
            column_weights=np.ones(len(factors)),
            precision=np.diag([prior.strength] * rank + [prior.bias_strength if has_bias else 1]),
            scaled_precision=np.diag([prior.per_rating] * rank + [0]),
            pull=np.zeros(rank + 1),
        )

    def _targets(self, values: np.ndarray) -> np.ndarray:
        """What the model should predict for these ratings."""
        return values

    def _floors(self, factors: np.ndarray) -> np.ndarray | None:
        """The least that may be added to these factors and their biases, if there is a limit."""
        return None

    def _fold_in(self, side: str, rows: CSR) -> tuple[np.ndarray, np.ndarray]:
        """The factors and biases of new rows with these ratings, the other side held still."""
        solutions = self._regression(side).solve(
            rows.with_values(self._targets(rows.values)),
            row_scales=rows.row_counts(),
            floors=self._floors(np.zeros((rows.height, self.item_factors.shape[1]))),
            threads=self.threads,
        )
        return np.ascontiguousarray(solutions[:, :-1]), solutions[:, -1].copy()

    def _adjustment(
        self, side: str, known: np.ndarray, news: News
    ) -> tuple[np.ndarray, np.ndarray]:
        """How the factors and biases of known rows change with further ratings.

        Their earlier ratings are not stored, so as many typical ones hold each row in place.
        """
        fresh, rows, earlier = self._regression(side), news.ratings.take(known), news.earlier[known]
        typical = fresh.second_moment(self._side(other_side(side))[2])
        regression = replace(
            fresh,
            column_offsets=np.zeros(rows.width),
            scaled_precision=fresh.scaled_precision + typical,
            pull=np.zeros_like(fresh.pull),
        )
        pairs = known[rows.rows_at()], rows.columns
        predicted = FactorModel._predict(self, *(pairs if side == "user" else pairs[::-1]))
        # The earlier ratings balanced the prior. Those now replaced no longer do their share.
        current = np.column_stack([part[known] for part in self._side(side)[:2]])
        prior_pull = earlier[:, None] * (fresh.pull - current @ fresh.scaled_precision)
        prior_pull -= current @ fresh.precision
        replaced = rows.row_counts() - news.first_ratings.row_counts()[known]
        changes = regression.solve(
            rows.with_values(self._targets(rows.values) - predicted),
            row_scales=earlier,
            floors=self._floors(current[:, :-1]),
            threads=self.threads,
            row_pulls=prior_pull * (replaced / earlier)[:, None],
        )
        return changes[:, :-1], changes[:, -1]

    def update(self, ratings: Ratings) -> Self:
        """Take in new users, items and ratings without training again. Changes this model."""
        check_ratings("update", ratings)
        with self._becoming(self._copy()) as draft:
            news = extend(draft, ratings)
            for side in news:
                draft._learn_new_rows(side, news[side])
            for side in news:
                draft._adjust_known_rows(side, news[side])
            draft._learn_new_rows("user", news["user"])  # again, now that the items have moved
        return self

    def _learn_new_rows(self, side: str, news: News) -> None:
        if len(new := np.flatnonzero(news.earlier == 0)):
            factors, biases, _ = self._side(side)
            factors[new], biases[new] = self._fold_in(side, news.ratings.take(new))
            self._regressions.clear()

    def _adjust_known_rows(self, side: str, news: News) -> None:
        if len(known := np.flatnonzero(news.earlier * news.ratings.row_counts()).astype(np.int32)):
            factors, biases, _ = self._side(side)
            factor_changes, bias_changes = self._adjustment(side, known, news)
            factors[known] += factor_changes
            biases[known] += bias_changes
            self._regressions.clear()

    def truncate(self, rank: int | None = None, *, energy: float | None = None) -> Self:
        """A copy with the best lower-rank form of the factors' product; the biases stay.

        Give the rank, or the share of the product's energy to keep.
        """
        product = product_svd(self.user_factors, self.item_factors).truncate(rank, energy=energy)
        smaller, roots = self._copy(), np.sqrt(product.s)
        smaller.user_factors = _rows_of_floats(product.u * roots)
        smaller.item_factors = _rows_of_floats(product.vt.T * roots)
        smaller.rank = len(roots)
        return smaller._copy()


def other_side(side: str) -> str:
    return "item" if side == "user" else "user"


def _rows_of_floats(factors: np.ndarray) -> np.ndarray:
    """The factors as kernels read them: float32, each row in one piece. Padding may lie between."""
    is_fit = factors.dtype == np.float32 and factors.strides[1] == 4
    return factors if is_fit else np.ascontiguousarray(factors, np.float32)
