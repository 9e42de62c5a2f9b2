"""A blend's signals and one task's weights as an index, and a score taken apart."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from funkrec.core.gpu import Device
from funkrec.data.sequences import Sequences
from funkrec.data.trainset import Trainset
from funkrec.estimator.model import TIE_BREAK, Model
from funkrec.linalg.csr import CSR
from funkrec.linalg.panels import ItemRows
from funkrec.linalg.rows import Rows
from funkrec.models.hybrid.blend import Blend, Weights
from funkrec.models.hybrid.softmax import weights_in
from funkrec.models.hybrid.terms import (
    MatrixTerms,
    ModelTerms,
    ScoreTerms,
    Terms,
    Users,
    VectorTerms,
    sum_lines,
    terms_of,
)
from funkrec.ranking.index import Index, QueryVectors
from funkrec.ranking.query import Query
from funkrec.ranking.ranker import EVERY, Best, Items, select_best
from funkrec.ranking.results import Reason
from funkrec.ranking.search import Search
from funkrec.ranking.sparse_search import ItemSummaries, SparseSearch
from funkrec.signals.repeats import (
    PLAIN_FEATURES,
    Repeats,
    Visits,
    basket_features,
    beside_baskets,
    repeat_features,
)

CONTEXTS = 4

Kind = TypeVar("Kind", bound=Terms)


class Evidence:
    """The terms of a blend's signals, without their weights. It serves every task."""

    def __init__(
        self,
        blend: Blend,
        trainset: Trainset,
        ranking_model: Model | None,
        has_context: bool = False,
    ) -> None:
        self.blend, self.trainset, self.ranking_model = blend, trainset, ranking_model
        self.decays = blend.settings.decays[: None if blend.is_ordered else 1]
        parts = [part for part in blend.parts if has_context or not part.signal._reads_context]
        if has_context:  # a model may know only the users that it was fitted on
            parts = [part for part in parts if part.learnt.model is None]
        self.terms = terms_of(parts, len(self.decays), ranking_model, blend.people)
        self.repeats = next((one.learnt for one in parts if isinstance(one.signal, Repeats)), None)
        self.names = [name for terms in self.terms for name in terms.names]
        counts = [terms.count for terms in self.terms]
        stops = np.cumsum(counts).tolist()
        self.lines = [slice(stop - count, stop) for count, stop in zip(counts, stops, strict=True)]
        self.signals = np.repeat([terms.signal for terms in self.terms], counts)
        self.is_free = np.repeat([isinstance(one, ScoreTerms) for one in self.terms], counts) > 0
        self.is_general = np.repeat([terms.is_general for terms in self.terms], counts) > 0
        self.saturating = sum(terms.count for terms, _ in self.of_kind(MatrixTerms))

    def of_kind(self, kind: type[Kind]) -> list[tuple[Kind, slice]]:
        """Those terms, each with its lines among all."""
        pairs = zip(self.terms, self.lines, strict=True)
        return [(terms, lines) for terms, lines in pairs if isinstance(terms, kind)]

    def only(self, signal: str) -> "Evidence":
        parts = [part for part in self.blend.parts if part.signal.name == signal]
        return Evidence(replace(self.blend, parts=parts), self.trainset, self.ranking_model)

    @cached_property
    def index(self) -> Index:
        blocks = [terms.rows for terms, _ in self.of_kind(VectorTerms)]
        columns = [terms.scores for terms, _ in self.of_kind(ScoreTerms)]
        if columns or not blocks:  # an index has at least one column
            columns = columns or [np.zeros((self.trainset.shape[1], 1))]
            blocks.append(Rows(np.hstack(columns, dtype=np.float32)))
        matrices = [part for terms, _ in self.of_kind(MatrixTerms) for part in terms.matrix.parts]
        return Index(ItemRows(*blocks), TIE_BREAK * self.trainset.popularity, matrices)

    @cached_property
    def summaries(self) -> ItemSummaries:
        return ItemSummaries(self.index)

    def users_of(self, query: Query) -> Users:
        users = self.users_with(Sequences.of(query.histories, self.trainset), query)
        return users if query._context is None else self.in_context(users, query._context)

    def in_context(self, users: Users, context: CSR) -> Users:
        """A fuller cart says more, though not in proportion."""
        lengths = context.row_counts()
        rows = context.with_values(np.repeat(np.sqrt(lengths), lengths))
        own = Sequences(rows, context.values, None, is_ordered=True)
        return replace(users, context=Users(own, self.decays, None))

    def users_with(self, histories: Sequences, query: Query | None) -> Users:
        if self.trainset.has_values:
            rows = self.blend.settings.low_ratings.as_dislikes(histories.preferences)
            histories = replace(histories, preferences=rows)
        return Users(histories, self.decays, query)

    def staleness(self, times: np.ndarray | None) -> np.ndarray | None:
        """From 0 for now, through a half for the start of the latest events, towards 1."""
        if self.blend.horizon is None or times is None:
            return None
        ages = np.maximum((self.trainset.latest_time or 0) - times, 0)
        return ages / (ages + self.blend.horizon)

    def contexts(self, users: Users) -> np.ndarray:
        """A line for each user: 1, two measures of their history's length, and how stale it is."""
        histories, contexts = users.histories, np.zeros((CONTEXTS, len(users)))
        lengths = np.minimum(np.maximum(histories.lengths, 1), self.blend.settings.longest_context)
        contexts[0], contexts[1], contexts[2] = 1, np.log(lengths / 10), 2 / np.sqrt(lengths) - 0.6
        if histories.times is not None and len(histories.times):
            last = histories.times[histories.preferences.offsets[1:] - 1]
            if (staleness := self.staleness(last)) is not None:
                contexts[3] = staleness
        return contexts.T

    def repeat_features(self, users: Users, count: int) -> np.ndarray:
        """At most so many lines, with a column for each entry. Those of a dislike are 0."""
        histories, rows = users.histories, users.histories.preferences
        features = repeat_features(histories, self.staleness(histories.times), self.trainset)
        if count > PLAIN_FEATURES and self.repeats and self.repeats.totals is not None:
            rates = self.repeats.totals[rows.columns][:, 0]
            further = basket_features(rows, visits_of(users), self.blend.horizon, rates)
            features = beside_baskets(features, further, histories)
        features = features[:count]  # older models have fewer weights
        return features if rows.values.min(initial=1) > 0 else features * (rows.values > 0)


def visits_of(users: Users) -> Visits:
    baskets = None if users.query is None else users.query._baskets
    if users.query is None or baskets is None:
        return Visits.guessed(users.histories)
    return Visits.of(baskets, users.query.histories)


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores `other terms + gain * saturate(the matrices' terms) + repeats`.

    The matrices are added up before they saturate, so that they do not count one piece of evidence
    several times. Only item scores can have a negative weight, so a dislike always pushes away.
    """

    evidence: Evidence
    weights: Weights

    @cached_property
    def coefficients(self) -> np.ndarray:
        """A line for each term, and a column for each context."""
        lines = [self.weights.coefficients[name] for name in self.evidence.names]
        return np.array(lines).reshape(len(lines), CONTEXTS)

    @cached_property
    def index(self) -> Index:
        has_bonuses = self.weights.repeats is not None
        return replace(self.evidence.index, gain=self.weights.gain, has_bonuses=has_bonuses)

    def term_weights(self, users: Users, are_new: bool) -> np.ndarray:
        """A line for each term, and a column for each user."""
        evidence, lengths = self.evidence, users.histories.lengths
        weights = weights_in(evidence.contexts(users), self.coefficients, evidence.is_free)
        if are_new and users.context is None:
            # What a new user has just picked is what they want now, however rare it is.
            damping = evidence.blend.settings.general_damping / lengths.clip(1) ** 2
            weights[evidence.is_general] *= (1 - damping).astype(np.float32)
        if weights.size and (is_cold := lengths == 0).any():
            weights[:, is_cold] = [[self.weights.cold.get(name, 0)] for name in evidence.names]
        return weights

    def search(self, device: Device) -> Search:
        evidence = self.evidence
        return Search(self.index, device, lambda: evidence.summaries)

    def query_vectors(self, query: Query, of_seen: bool) -> QueryVectors:
        """They are kept with the query, since rules may search several times."""
        if (found := query._prepared.get((self, of_seen))) is None:
            users = self.evidence.users_of(query)
            weights = self.term_weights(users, query.users is None)
            found = query._prepared[self, of_seen] = self._query_vectors(users, weights, of_seen)
        return found

    def _query_vectors(
        self, users: Users, weights: np.ndarray, of_seen: bool = True
    ) -> QueryVectors:
        evidence, bonuses = self.evidence, None
        vectors = [one.vectors(users, weights[at]) for one, at in evidence.of_kind(VectorTerms)]
        vectors.append(weights[evidence.is_free].T)
        history_weights = [
            rows
            for terms, at in evidence.of_kind(MatrixTerms)
            for rows in terms.history_weights(users, weights[at])
        ]
        if of_seen and self.weights.repeats is not None:
            bonuses = users.histories.preferences.with_values(self._bonuses(users))
        joined = np.concatenate(vectors, axis=1)
        joined = np.ascontiguousarray(
            joined if joined.size else np.zeros((len(users), 1)), np.float32
        )
        return QueryVectors(joined, np.zeros(len(users), np.float32), history_weights, bonuses)

    def _bonuses(self, users: Users) -> np.ndarray:
        weights = np.asarray(self.weights.repeats)
        features = self.evidence.repeat_features(users, len(weights))
        return sum_lines(features * weights[: len(features), None]).astype(np.float32)

    def score(self, users: Users, items: Items = EVERY, *, are_new: bool = False) -> np.ndarray:
        weights = self.term_weights(users, are_new)
        scores = self.index.scores(self._query_vectors(users, weights), items)
        for terms, at in self.evidence.of_kind(ModelTerms):
            scores += weights[at].T * terms.scores(users, items)
        return scores

    def best(self, users: Users, n: int, bonuses: CSR | None = None) -> Best:
        """Among the unseen items, or among all with these bonuses for the seen ones."""
        seen, n = users.histories.preferences, min(n, self.index.width)
        if self.evidence.of_kind(ModelTerms):
            scores = self.score(users)
            scores[seen.rows_at(), seen.columns] += -np.inf if bonuses is None else bonuses.values
            return select_best(scores.__getitem__, len(users), self.index.width, n, 1)
        vectors = self._query_vectors(users, self.term_weights(users, False), of_seen=False)
        rows = [seen] if bonuses is None else []
        if users.context is not None:
            rows.append(users.context.histories.preferences)
        hidden = [(one, np.arange(len(users), dtype=np.int32)) for one in rows]
        search = SparseSearch(self.index, self.evidence.summaries)
        return search.best_of_batch(vectors._replace(bonuses=bonuses), n, hidden)

    def explain(self, query: Query, item: int) -> list[Reason]:
        """The parts of one user's score for an item. They add up to the score."""
        evidence, user = self.evidence, self.evidence.users_of(query)
        weights, past = self.term_weights(user, False), user.histories.preferences.columns
        amounts = [
            (terms, *terms.amounts(user, weights[at], item))
            for terms, at in evidence.of_kind(Terms)
        ]
        # Saturation shrinks every piece of evidence in the same proportion.
        total = sum(
            np.sum(np.asarray(one)) for _, one, _ in amounts[: len(evidence.of_kind(MatrixTerms))]
        )
        shrinkage = self.weights.gain / (1 + (1 + abs(total)) ** 0.5)
        general: dict[str, float] = {}
        by_item: dict[str, np.ndarray] = {}
        for terms, through_items, rest in amounts:
            if through_items is not None:
                factor = shrinkage if isinstance(terms, MatrixTerms) else 1
                by_item[terms.signal] = by_item.get(terms.signal, 0) + factor * through_items
            if rest is not None:
                general[terms.signal] = general.get(terms.signal, 0) + rest
        if self.weights.repeats is not None:
            by_item["repeats"] = self._bonuses(user) * (past == item)

        reasons = [(signal, -1, amount) for signal, amount in general.items()]
        for signal, parts in by_item.items():
            reasons += [(signal, int(past[at]), float(parts[at])) for at in np.flatnonzero(parts)]
        return reasons
