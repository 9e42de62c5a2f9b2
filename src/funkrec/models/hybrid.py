"""`Hybrid`: factors for ratings, and a learnt blend of signals for lists."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, get_args

import numpy as np

from funkrec.core.checks import check_choice
from funkrec.core.gpu import Device
from funkrec.data.catalog import Catalog, check_catalog
from funkrec.data.changes import Changes
from funkrec.data.ratings import Ratings
from funkrec.data.table import Columns, Table
from funkrec.estimator import updating
from funkrec.estimator.estimator import Traits, on_device, tunable
from funkrec.estimator.model import TIE_BREAK, Model
from funkrec.estimator.state import widened
from funkrec.files.atomic import PathLike
from funkrec.models.blend.blend import Blend
from funkrec.models.blend.explaining import explain
from funkrec.models.blend.fitting import fit_blend
from funkrec.models.blend.holdout import Kind
from funkrec.models.blend.learning import Contribution
from funkrec.models.blend.learnt import Learnt
from funkrec.models.blend.people import People
from funkrec.models.blend.signals import SIGNALS
from funkrec.models.content import ContentBased
from funkrec.models.feature_svd import FeatureSVD
from funkrec.models.funksvd import FunkSVD
from funkrec.ranking.index import Index, Probes
from funkrec.ranking.query import Query
from funkrec.ranking.ranker import EVERY, Best, Items
from funkrec.ranking.results import Reason
from funkrec.ranking.search import Search


@dataclass(frozen=True)
class Parts:
    rating_model: FeatureSVD | None
    ranking_model: FunkSVD
    lists: Learnt | None = None  # without it, they come from the ranking model alone

    def each(self, change: Any) -> Self:
        rating_model = self.rating_model and change(self.rating_model)
        return replace(self, rating_model=rating_model, ranking_model=change(self.ranking_model))


class Hybrid(Model):
    """The default model. It predicts with `rating_model`, and lists with a blend of signals.

    The blend's weights are learnt on held-out training data. It uses order and time, ratings and
    weights, and a catalogue, as far as there are any. Lists show each item's predicted rating.

    Args:
        catalog: adds the content signal, and items that nobody has touched. Predictions use it too.
        people: describes the users, for predictions: what `read_people` gives or takes.
        signals: some of factors, walk, regression, follows, low-pass, content, popularity, trend
            and repeats. By default, all that the data allows.
        holdout: the question to learn the weights for: the `"latest"` events of all, each person's
            `"last"` one, or `"random"` pairs. By default a mix that favours the latest; but for
            the training part of a `split` at random or by last events, what that held out.
        rank: of `rating_model`, a `FeatureSVD`, and of `ranking_model`, a `FunkSVD`. For
            interactions, the first is None.
        epochs: of each.
        seed: the same seed gives the same bits, whatever the threads.
        device: `"cuda"` trains the factors, and makes lists for many users, on a GPU.
    """

    catalog: Catalog | None = field(default=None, kw_only=False)
    people: Catalog | None = None
    signals: list[str] | None = None
    holdout: Kind | None = None
    rank: int = tunable(64, 8, 512)
    epochs: int = tunable(30, 10, 60)
    seed: int = 0
    device: Device = on_device()

    traits = Traits(needs_seen=False, reads_order=True, takes_item_rows=True, shows_ratings=True)

    def __post_init__(self) -> None:
        if self.catalog is not None:
            check_catalog(self, self.catalog)
        self.people = self._rating_part().people  # which checks the options that it shares
        check_choice("holdout", self.holdout, [None, *get_args(Kind)])
        if isinstance(self.signals, str):
            self.signals = self.signals.split(",")
        for name in () if self.signals is None else self.signals or [""]:
            check_choice("each of signals", name, SIGNALS)
            if name == "content" and self.catalog is None:
                raise ValueError("the content signal needs a catalog")

    @property
    def _shared(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("rank", "epochs", "seed", "threads", "device")
        }

    def _rating_part(self) -> FeatureSVD:
        return FeatureSVD(
            catalog=self.catalog, people=self.people, objective="rating", **self._shared
        )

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

        def inputs(name: str) -> dict[str, Any]:
            earlier, folder = (
                init and getattr(init, f"{name}_model"),
                checkpoint and f"{checkpoint}/{name}",
            )
            return {
                "validation": validation,
                "init": earlier,
                "checkpoint": folder,
                "client": client,
            }

        rating_model = None
        if ratings.has_values:
            rating_model = self._rating_part().with_state(None, self.trainset)
            rating_model = rating_model.with_state(rating_model.learn(ratings, **inputs("rating")))
        ranking_model = FunkSVD(objective="ranking", **self._shared).with_state(None, self.trainset)
        if ratings.narrower is None:
            factors = ranking_model.learn(ratings, **inputs("ranking"))
        else:  # without the further ids, a store is still one that workers can read
            narrow = replace(ranking_model).fit(ratings.narrower, **inputs("ranking"))
            factors = widened(
                narrow.state, self.trainset.places_of(ratings.narrower), self.trainset
            )
        parts = Parts(rating_model, ranking_model.with_state(factors))
        if set(names := self.signals or SIGNALS) == {"factors"}:
            return parts
        features = None
        if self.catalog is not None and "content" in names:
            from funkrec.data.features import features_of  # it loads SciPy

            features = features_of(self.catalog, ratings.item_vocabulary)
        kind = self.holdout or ratings.held_out
        return replace(parts, lists=fit_blend(ratings, parts.ranking_model, features, names, kind))

    @cached_property
    def _blend(self) -> Blend:
        return self.state.lists.scorer(self.state.ranking_model)

    @cached_property
    def popularity_bonus(self) -> np.ndarray:
        return TIE_BREAK * self.trainset.popularity

    @cached_property
    def _index(self) -> Index:
        return self._blend.index(self.popularity_bonus)

    def _probes(self, query: Query) -> Probes:
        return self._blend.probes(self._histories(query))

    def _search(self, rank_by: str) -> Search | None:
        if (type(self).score, type(self).rate) != (Hybrid.score, Hybrid.rate):
            return None  # a subclass scores in its own way
        if rank_by == "rating":
            return self._predictor._search(rank_by)
        if self.state.lists is None:
            return self.state.ranking_model._search(rank_by)
        return Search(self._index, self._probes, self.device)

    def _histories(self, query: Query) -> People:
        return People.of(query, self.trainset)

    def score(self, query: Query, items: Items) -> np.ndarray:
        if self.state.lists is None:
            return self.state.ranking_model.score(query, items)
        return self._index.scores(self._probes(query), items)

    def score_stranger(self) -> np.ndarray:
        if self.state.lists is None:
            return self.trainset.popularity
        return self.score(Query(self.trainset, np.full(1, -1, np.int32)), EVERY)[0]

    def reasons(self, query: Query, item: int) -> list[Reason]:
        if self.state.lists is None:
            return [("factors", *part[1:]) for part in super().reasons(query, item)]
        return explain(self._blend, self._histories(query), item)

    @property
    def blend(self) -> Table:
        """For each signal: its share in the scores, and its nDCG@10 alone on the held-out events.

        The last row is all of them together. Fixed weights have no figures.
        """
        lists = (model := self.pinned()).state.lists
        if not (report := lists and lists.report):
            names = model._blend.signal_names if lists else ["factors"]
            report = dict.fromkeys([*names, "together"], Contribution(np.nan, np.nan))
        figures = np.array([[one.share, one.ndcg] for one in report.values()])
        signals = np.array(list(report), object)
        return Columns({"signal": signals, "share": figures[:, 0], "ndcg@10": figures[:, 1]})

    @property
    def looks_ahead(self) -> bool:
        lists = self.state.lists
        return bool(lists and lists.blend.signals.is_ordered and lists.kind != "random")

    def _stored_params(self) -> dict[str, Any]:
        part = self.state.rating_model
        return self.portable_params() | {"people": part and part._stored_params()["people"]}

    def shareable(self) -> Parts:
        """The blend needs the histories, and its tables could give one away."""
        return replace(self.state.each(lambda part: part._for_sharing()), lists=None)

    def rate(self, query: Query, items: Items) -> np.ndarray:
        return self._predictor.rate(query, items)

    def rate_pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._predictor.rate_pairs(users, items)

    def knows_described(self, rank_by: str) -> bool:
        return rank_by == "rating" and self.people is not None

    @property
    def uses_times(self) -> bool:
        return self._predictor.uses_times

    def rate_at(self, users: np.ndarray, items: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self._predictor.rate_at(users, items, times)

    def item_vectors(self) -> np.ndarray:
        return self.state.ranking_model.item_vectors()

    def nearest_items(self, items: np.ndarray, n: int) -> Best:
        """An item that nobody has touched has no factors, and goes by its description."""
        nearest, cosines = super().nearest_items(items, n)
        if self.catalog is not None and (is_cold := self.trainset.item_counts[items] == 0).any():
            nearest[is_cold], cosines[is_cold] = self._by_content.nearest_items(items[is_cold], n)
        return nearest, cosines

    @cached_property
    def _by_content(self) -> ContentBased:
        model = ContentBased(self.catalog, threads=self.threads).with_state(None, self.trainset)  # type: ignore[arg-type]
        return model.with_state(model.terms())

    def update(self, ratings: Ratings) -> Self:
        """Take in new users, items and ratings without training again, as `FunkSVD.update` does."""
        updating.update(self, ratings)
        return self

    def absorb(self, changes: Changes) -> Parts:
        parts = self.state.each(lambda part: updating.absorbed(part, self.trainset, changes))
        return replace(parts, lists=parts.lists and parts.lists.with_events(changes, self.trainset))

    def truncate(self, rank: int | None = None, *, energy: float | None = None) -> Self:
        """A copy with both models truncated."""
        model = self.settled()
        parts = model.state.each(lambda part: part.truncate(rank, energy=energy))
        rank = max(parts.ranking_model.rank, (parts.rating_model or parts.ranking_model).rank)
        return replace(model, rank=rank).with_state(parts, model.trainset)
