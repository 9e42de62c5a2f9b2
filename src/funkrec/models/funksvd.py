"""`FunkSVD`: factors learnt by stochastic gradient descent."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from funkrec import kernels
from funkrec.core.arrays import padded_width
from funkrec.core.checks import check_choice, check_memory, check_number, check_whole
from funkrec.core.parallel import parallel_map, spans, thread_count
from funkrec.data.blocks import Blocks
from funkrec.data.ratings import Ratings
from funkrec.estimator.model import check_ratings
from funkrec.evaluation.metrics import evaluate
from funkrec.files.atomic import PathLike
from funkrec.linalg.least_squares import Regression
from funkrec.models.factors import FactorModel, Prior, other_side
from funkrec.training.checkpoint import Checkpoint
from funkrec.training.descent import LocalRunner, Shard
from funkrec.training.epochs import BIAS_PRIOR_STRENGTH, Plan, Validation, diverged, train
from funkrec.training.objectives import OBJECTIVES, Objective

# Added to ranking scores: it steadies lists where the factors have little to go on.
POPULARITY_WEIGHT = 0.15


@dataclass(kw_only=True, eq=False, repr=False)
class FunkSVD(FactorModel):
    """Matrix factorisation that learns from the known cells only.

    Options left at None follow from the objective, the data and the number of epochs.

    Args:
        rank: factors per user and item.
        objective: `"rating"` predicts ratings. `"ranking"` learns what people choose, for lists,
            and is the default for interactions.
        epochs: passes over the ratings.
        learning_rate: the starting rate, in standardised units.
        regularization, prior_strength: each update shrinks a row with n ratings by
            `prior_strength / n + regularization`, times the rate.
        biases: learn a bias per user and item, around the mean rating.
        nonnegative: keep every factor at or above 0.
        standardize: train on ratings divided by their standard deviation.
        decay: let the rate fall linearly to 0.
        patience: with a validation set, stop after this many epochs without a new best.
        seed: the same seed gives the same bits, whatever the threads or the order of the rows.
        threads: by default, the cores that the process may use.
    """

    objective: Literal["rating", "ranking"] | None = None
    epochs: int = 30
    learning_rate: float | None = None
    regularization: float | None = None
    prior_strength: float | None = None
    biases: bool = True
    nonnegative: bool = False
    standardize: bool = True
    decay: bool = True
    patience: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("objective", self.objective or "rating", OBJECTIVES)
        check_whole("epochs", self.epochs)
        check_whole("patience", self.patience)
        for name in ("learning_rate", "regularization", "prior_strength"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), positive=name == "learning_rate")
        for name in ("biases", "nonnegative", "standardize", "decay"):
            check_choice(name, getattr(self, name), [True, False])

    @classmethod
    def textbook(cls, *, learning_rate: float = 0.005, **options: Any) -> Self:
        """The plain rule `U += 2 a e V; V += 2 a e U`, at the constant rate a."""
        plain: dict[str, Any] = dict.fromkeys(["biases", "standardize", "decay"], False)
        plain |= {"regularization": 0.0, "prior_strength": 0.0}
        check_number("learning_rate", learning_rate, positive=True)
        return cls(learning_rate=2 * learning_rate, **plain | options)

    @property
    def predicts_ratings(self) -> bool:
        return self.objective == "rating" if self.objective else vars(self).get("has_values", True)

    @property
    def _objective(self) -> Objective:
        return OBJECTIVES["rating" if self.predicts_ratings else "ranking"](self)

    def fit(
        self,
        ratings: Ratings,
        validation: Ratings | None = None,
        *,
        init: FactorModel | tuple[Any, Any] | None = None,
        checkpoint: PathLike | None = None,
        client: Any = None,
    ) -> Self:
        """Learn from ratings or a store, forgetting anything learnt before.

        Args:
            validation: measured after each epoch. Training stops early and keeps the best epoch.
            init: an earlier model to start from, matched by id; or user and item factors, with
                one row per sorted id.
            checkpoint: a folder in which to save progress. The same call resumes from it.
            client: a Dask client whose workers run the epochs. It needs a store.
        """
        inputs = {
            "validation": validation,
            "init": init,
            "checkpoint": checkpoint,
            "client": client,
        }
        return self._fit_afresh(ratings, **inputs)

    def _fit(
        self,
        ratings: Ratings,
        validation: Ratings | None = None,
        init: Any = None,
        checkpoint: PathLike | None = None,
        client: Any = None,
    ) -> None:
        rows = len(self.user_counts) + len(self.item_counts)
        copies = 1 if validation is None else 3
        what = f"factors of rank {self.rank} for {rows:,} users and items"
        check_memory(what, 4 * copies * rows * padded_width(self.rank))
        plan = self._objective.plan(ratings)
        blocks = ratings.blocks(self.threads)
        users, items = self._starting_shards(blocks, init)
        runner = LocalRunner(blocks, users, items, thread_count(self.threads))
        saver = None if checkpoint is None else Checkpoint(checkpoint)
        if saver:
            runner.instruction_set = saver.instruction_set()
        if client is not None:
            from funkrec.training.cluster import on_cluster

            runner = on_cluster(runner, client, ratings)
        if saver:
            saver.identity = self._identity(plan, runner, ratings, validation)
        learnt = train(plan, runner, self._validation(validation), saver)

        self.history = learnt.history
        if not self._adopt(*learnt.best or (users, items)):
            raise diverged(len(self.history), plan)

    def _identity(
        self, plan: Plan, runner: LocalRunner, ratings: Ratings, validation: Ratings | None
    ) -> dict[str, Any]:
        """Everything that decides a run's bits."""
        options = self.get_params() | {"learning_rate": plan.rate}
        del options["threads"]
        return options | {
            "the training data's fingerprint": ratings.fingerprint(),
            "the scale": list(ratings.scale),
            "the validation data's fingerprint": validation and validation.fingerprint(),
            "the starting factors' fingerprint": runner.users.fingerprint()
            ^ runner.items.fingerprint(),
            "the instruction set": runner.instruction_set,
        }

    def _validation(self, ratings: Ratings | None) -> Validation | None:
        if ratings is None:
            return None
        check_ratings("validation", ratings)
        metric = "rmse" if self.predicts_ratings else "ndcg@10"

        def measure(users: Shard, items: Shard) -> float:
            snapshot = self._copy()
            snapshot._adopt(users.copy(), items.copy())
            return evaluate(snapshot, ratings, [metric])[metric]

        return Validation(metric, measure, self.patience)

    def _starting_shards(self, blocks: Blocks, init: Any) -> tuple[Shard, Shard]:
        objective = self._objective
        keys = np.random.SeedSequence(self.seed).generate_state(2, np.uint64)
        users = Shard.zeros(self.rank, *objective.exposure("user"), blocks.user_bounds)
        items = Shard.zeros(self.rank, *objective.exposure("item"), blocks.item_bounds)
        low, high = objective.starting_range()

        def fill(task: tuple[Shard, slice, int]) -> None:
            shard, at, key = task
            kernels.sgd.fill_uniform(shard.factors[at], at.start, self.rank, low, high, key)

        tasks = [
            (shard, at, key)
            for shard, key in zip((users, items), keys, strict=True)
            for at in spans(len(shard.factors), 1 << 14)
        ]
        parallel_map(fill, tasks, self.threads)
        if init is not None:
            self._start_from(init, {"user": users, "item": items})
        return users, items

    def _start_from(self, init: Any, sides: dict[str, Shard]) -> None:
        objective = self._objective
        if not isinstance(init, FactorModel) and not (
            isinstance(init, tuple | list) and len(init) == 2
        ):
            raise TypeError("init must be a fitted factor model, or (user factors, item factors)")
        for place, (side, shard) in enumerate(sides.items()):
            if isinstance(init, FactorModel):
                if init.predicts_ratings != self.predicts_ratings or init.rank > self.rank:
                    raise ValueError(f"init, {init!r}, must have this objective and no higher rank")
                old, new = (getattr(model, f"{side}_vocabulary") for model in (init, self))
                rows = new.match(old)
                factors, biases = (part[rows >= 0] for part in init._side(side)[:2])
                rows = rows[rows >= 0]
                shift = (init.global_mean - objective.centre) / 2
                shard.biases[rows] = (biases + shift) / objective.unit * self.biases
            else:
                factors, rows = np.atleast_2d(np.asarray(init[place], float)), slice(None)
                if (
                    factors.shape != (len(shard.factors), self.rank)
                    or not np.isfinite(factors).all()
                ):
                    raise ValueError(
                        f"init needs {len(shard.factors)} x {self.rank} finite {side} factors, "
                        f"and has the shape {factors.shape}"
                    )
            shard.factors[rows, : factors.shape[1]] = factors / objective.unit**0.5

    def _adopt(self, users: Shard, items: Shard) -> bool:
        """Take over the shards' memory, in rating units. Returns whether all of it is finite."""
        unit = self._objective.unit

        def rescale(piece: np.ndarray) -> bool:
            with np.errstate(all="ignore"):
                return bool(np.isfinite(np.multiply(piece, unit**0.5, out=piece)).all())

        flat = [shard.factors.reshape(-1) for shard in (users, items)]
        pieces = [side[at] for side in flat for at in spans(len(side))]
        is_finite = all(parallel_map(rescale, pieces, self.threads))
        self._set_factors(
            self._objective.centre,
            (users.factors[:, : self.rank], items.factors[:, : self.rank]),
            (users.biases * unit, items.biases * unit),
        )
        return is_finite

    def _predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        predictions = super()._predict(users, items)
        if not self.biases and self.predicts_ratings:  # an unknown id would otherwise get 0
            unknown = np.flatnonzero((users < 0) | (items < 0))
            predictions[unknown] = self.mean_rating + self._item_effects[items[unknown]]
        return predictions

    def _bonus(self, rank_by: str) -> np.ndarray:
        if self.predicts_ratings:
            return super()._bonus(rank_by)
        return self._popularity * (POPULARITY_WEIGHT * (rank_by == "relevance"))

    def _prior(self) -> Prior:
        objective = self._objective
        # Without any shrinkage, a few ratings would not determine a new row.
        strength = max(objective.prior_strength, 0.01) * objective.unit
        bias_strength = BIAS_PRIOR_STRENGTH if self.biases else np.inf
        return Prior(strength, objective.shrinkage_per_rating * objective.unit, bias_strength)

    def _make_regression(self, side: str) -> Regression:
        return self._objective.complete(super()._make_regression(side), other_side(side))

    def _targets(self, values: np.ndarray) -> np.ndarray:
        return self._objective.targets(values)

    def _floors(self, factors: np.ndarray) -> np.ndarray | None:
        return (
            np.column_stack([-factors, np.full(len(factors), -np.inf)])
            if self.nonnegative
            else None
        )

    def truncate(self, rank: int | None = None, *, energy: float | None = None) -> Self:
        smaller = super().truncate(rank, energy=energy)
        smaller.nonnegative = False  # singular vectors have both signs
        return smaller
