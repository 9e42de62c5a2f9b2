"""What the signals know of the items, and how they read a history."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from funkrec.data.trainset import Trainset
from funkrec.linalg.csr import CSR
from funkrec.linalg.subspace import embedding
from funkrec.models.blend.factors import FoldIn
from funkrec.models.blend.lowpass import graph_embedding
from funkrec.models.blend.people import People, later_entries
from funkrec.models.blend.regression import regression_table
from funkrec.models.blend.tables import (
    BROAD,
    SPECIFIC,
    content_table,
    follows_table,
    item_counts,
    walk_table,
)
from funkrec.models.blend.trend import Trend

SIGNALS = (
    *("factors", "walk", "regression", "follows", "low-pass"),
    *("content", "popularity", "trend", "repeats"),
)
CONTENT_RANK = 32
DECAYS = (1.0, 0.7, 0.2)  # of an item's weight in a profile, with each later item
_FADING = np.power.outer(DECAYS, np.arange(33))
_FADING[_FADING < 2e-5] = 0
_TOTALS = _FADING.cumsum(axis=1)

ByItem = Annotated[NDArray[np.float32], "items", None]


@dataclass(frozen=True, eq=False)
class Signals:
    """Each part is keyed by its signal's name."""

    tables: dict[str, Annotated[CSR, "items", "items"]]  # of neighbours
    embeddings: dict[str, ByItem]
    offsets: dict[str, ByItem]  # columns that are the same for everyone
    factors: FoldIn | None  # they belong to the ranking model, and are not saved here
    trend: Trend | None
    is_ordered: bool
    width: int

    @cached_property
    def all_offsets(self) -> dict[str, np.ndarray]:
        offsets = dict(self.offsets)
        if self.trend is not None:
            offsets["trend"] = self.trend.lifts()
        if self.factors is not None:
            offsets["factors"] = self.factors.item_biases[:, None]
        return offsets

    def after(self, items: np.ndarray, weight: float, trainset: Trainset) -> "Signals":
        """With the trainset's new items at the end, and counts moved on by these events."""
        width, trend = trainset.shape[1], self.trend
        extra = width - self.width
        tables = {
            name: replace(table, offsets=np.pad(table.offsets, (0, extra), "edge"), width=width)
            for name, table in self.tables.items()
        }
        grown = self._with_rows(lambda rows: np.pad(rows, [(0, extra), (0, 0)]))
        if (logs := grown.offsets.get("popularity")) is not None:
            logs[:, 0] = np.log1p(
                np.expm1(logs[:, 0]) + weight * np.bincount(items, minlength=width)
            )
        if grown.trend is not None:
            trend = replace(grown.trend.advanced(items, weight), now=trainset.latest_time or 0.0)
        return replace(grown, tables=tables, trend=trend, width=width)

    def reordered(self, order: np.ndarray) -> "Signals":
        """With the items in another order."""
        places = np.argsort(order).astype(np.int32)
        moved = {name: table.take(order) for name, table in self.tables.items()}
        tables = {name: replace(one, columns=places[one.columns]) for name, one in moved.items()}
        return replace(self._with_rows(lambda rows: rows[order]), tables=tables)

    def _with_rows(self, change: Callable[[np.ndarray], np.ndarray]) -> "Signals":
        return replace(
            self,
            embeddings={name: change(rows) for name, rows in self.embeddings.items()},
            offsets={name: change(rows) for name, rows in self.offsets.items()},
            trend=self.trend and replace(self.trend, counts=change(self.trend.counts)),
        )


def build_signals(
    people: People,
    names: Collection[str],
    shared: Signals,
    head: np.ndarray,
    seed: int,
    threads: int | None,
    on_step: Callable[[str], None],
) -> Signals:
    """Add to the signals that need no histories those that do."""
    history = people.history
    liked = history.where(history.values > 0) if history.values.min(initial=1) <= 0 else history
    tables, embeddings, offsets = dict(shared.tables), dict(shared.embeddings), {}

    def is_wanted(name: str, is_possible: bool = True) -> bool:
        if is_possible and name in names:
            on_step(name)
        return is_possible and name in names

    if is_wanted("walk"):
        tables["walk"] = walk_table(liked, threads, SPECIFIC if "popularity" in names else BROAD)
    if is_wanted("regression", len(head) > 0):
        tables["regression"] = regression_table(history, head, threads)
    if is_wanted("follows", people.is_ordered):
        tables["follows"] = follows_table(liked, threads)
    if is_wanted("low-pass"):
        name, build = ("follows", follows_table) if people.is_ordered else ("walk", walk_table)
        graph = tables.get(name) or build(liked, threads)
        embeddings["low-pass"] = graph_embedding(graph, seed, threads)
    if is_wanted("popularity"):
        offsets["popularity"] = _popularity(liked, people.is_ordered)
    return Signals(
        tables, embeddings, offsets, shared.factors, shared.trend, people.is_ordered, history.width
    )


def content_signals(features: CSR | None, width: int, seed: int, threads: int | None) -> Signals:
    tables, embeddings = {}, {}
    if features is not None and features.size:
        tables["content"] = content_table(features, threads)
        embeddings["content"] = embedding(features, CONTENT_RANK, seed, threads)
    return Signals(tables, embeddings, {}, None, None, False, width)


def _popularity(liked: CSR, is_ordered: bool) -> np.ndarray:
    """The logarithm of each item's count, and of how much it leans to the ends of histories."""
    counts = item_counts(liked)
    columns = [np.log1p(counts)]
    if is_ordered and liked.size:
        weights = _FADING[1].take(later_entries(liked), mode="clip")
        late = item_counts(liked.with_values(liked.values * weights))
        columns.append(np.log((late + 1) / (counts * weights.mean() + 1)))
    return np.column_stack(columns).astype(np.float32)


def profiles(query: People, is_ordered: bool) -> np.ndarray:
    """Each entry's preference times its share of the history, in a line for each decay."""
    history, lines = query.history, len(DECAYS) if is_ordered else 1
    lengths = np.repeat(history.row_counts(), history.row_counts())
    weights = np.tile(history.values / lengths, (lines, 1))
    if is_ordered and query.is_ordered:
        fading = _FADING[1:].take(later_entries(history), axis=1, mode="clip")
        totals = _TOTALS[1:].take(lengths - 1, axis=1, mode="clip")
        weights[1:] = history.values * fading / totals
    return weights.astype(np.float32)
