"""From a request to recommendations: what is hidden, the context, the rules and diversity."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from funkrec.core.checks import check_whole
from funkrec.data.ids import Ids
from funkrec.data.trainset import Trainset
from funkrec.linalg.csr import CSR
from funkrec.ranking.contexts import context_rows
from funkrec.ranking.diversity import diversify, shortlist_length
from funkrec.ranking.filters import Filter
from funkrec.ranking.query import Query
from funkrec.ranking.ranker import Best, joined_lists
from funkrec.ranking.ruled_lists import RuledLists
from funkrec.ranking.rules import Boost, Rule


class Request(NamedTuple):
    """Whom recommendations are for, and among which items."""

    ids: Ids | None  # None for one person without an id
    query: Query
    choice: Filter
    context: CSR | None

    @classmethod
    def of(
        cls, ids: Ids, query: Query, context: Any, items: Any, exclude: Any, trainset: Trainset
    ) -> "Request":
        known = trainset.item_vocabulary
        rows = None if context is None else context_rows(context, ids, known)
        return cls(ids, query, Filter.of(items, exclude, ids, known).without(rows), rows)

    def without_shown(self, shown: CSR) -> "Request":
        """An item that was chosen too is hidden only as a seen one."""
        is_only_shown = self.query.history.locate(shown.rows_at(), shown.columns) < 0
        return self._replace(choice=self.choice.without(shown.where(is_only_shown)))

    def take(self, at: slice) -> "Request":
        lines = np.arange(at.start, at.stop, dtype=np.int32)
        ids, context = None if self.ids is None else self.ids[at], self.context
        return Request(
            ids, self.query.take(at), self.choice.take(at), context and context.take(lines)
        )


class Listing(NamedTuple):
    model: Any
    n: int
    exclude_seen: bool
    rules: list[Rule]
    rank_by: str
    diversity: float

    def best(self, request: Request) -> Best:
        check_whole("n", self.n, 0)
        trainset, users = self.model.trainset, request.query.users
        if trainset.shown and users is not None:
            request = request.without_shown(trainset.shown.take(users).matrix)
        _, query, choice, context = request
        if context is None or not context.size:
            return self._arranged(query, choice)

        groups = self._groups(query, context)
        if len(groups) == 1:
            return self._arranged(groups[0][1], choice)
        parts = [(lines, self._arranged(own, choice.take(lines))) for lines, own in groups]
        return joined_lists(parts, len(query), min(self.n, trainset.shape[1]))

    def _groups(self, query: Query, context: CSR) -> list[tuple[np.ndarray, Query]]:
        """Those without a context are asked about as always."""
        if (has_context := context.row_counts() > 0).all():
            return self.model._in_context(query, context, self.rank_by)
        lines, others = np.flatnonzero(has_context).astype(np.int32), np.flatnonzero(~has_context)
        groups = self.model._in_context(query.take(lines), context.take(lines), self.rank_by)
        return [(others, query.take(others)), *((lines[at], own) for at, own in groups)]

    def _arranged(self, query: Query, choice: Filter) -> Best:
        if self.diversity == 0:
            return self._ruled(query, self.n, choice)
        model = self.model
        length = shortlist_length(min(self.n, model.trainset.shape[1]), self.diversity)
        if not all(isinstance(rule, Boost) for rule in self.rules):
            raise ValueError("diversity would undo a Cap or a Reserve, so give only one of the two")
        shortlists = self._ruled(query, length, choice)
        return diversify(
            shortlists, self.n, self.diversity, model._scoring.directions(), model.threads
        )

    def _ruled(self, query: Query, n: int, choice: Filter) -> Best:
        model, exclude_seen, rank_by = self.model, self.exclude_seen, self.rank_by
        if not self.rules:
            return model._best_items(query, n, choice, exclude_seen, rank_by)
        model._check_ranking(query, exclude_seen, rank_by)
        ruled = RuledLists(
            self.rules, model.trainset.item_vocabulary, model._gives_log_odds(rank_by)
        )
        ranker = partial(model._scoring.shortlists, exclude_seen=exclude_seen, rank_by=rank_by)
        return ruled.best(ranker, query, n, choice.without(model.trainset.withdrawn))
