"""`Blend`: the signals' weighted sum."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from funkrec.linalg.csr import CSR
from funkrec.linalg.panels import ItemRows
from funkrec.linalg.products import times_dense
from funkrec.linalg.rows import Rows
from funkrec.models.blend.people import People, sum_lines
from funkrec.models.blend.repeats import repeat_bonuses
from funkrec.models.blend.signals import Signals, profiles
from funkrec.models.blend.terms import Term, contexts, terms_of, weights_in
from funkrec.ranking.index import Index, Probes
from funkrec.ranking.ranker import EVERY, Items

GENERAL_DAMPING = 0.5  # for one item; it falls with the square of their number

Picks = dict[tuple[str, str], CSR]


@dataclass(frozen=True, eq=False)
class Blend:
    """Scores `dense terms + gain * saturate(table terms) + repeats`.

    The tables are added up before they saturate, so that they do not count one piece of evidence
    several times. Only offsets can have a negative weight, so a dislike always pushes away.
    """

    signals: Signals
    coefficients: np.ndarray  # a line for each term, and a column for each context
    gain: float
    repeats: np.ndarray | None  # the weights of `repeat_features`

    @cached_property
    def terms(self) -> list[Term]:
        return terms_of(self.signals)

    @property
    def signal_names(self) -> list[str]:
        return list(dict.fromkeys(term.signal for term in self.terms))

    @cached_property
    def is_free(self) -> np.ndarray:
        """Whether each term's weight may be negative."""
        return np.array([term.kind == "offset" for term in self.terms], bool)

    @cached_property
    def _is_general(self) -> np.ndarray:
        """Whether each term says much the same for any short history."""
        return np.array([term.kind in ("offset", "factors") for term in self.terms], bool)

    @cached_property
    def lines(self) -> dict[tuple[str, str], slice]:
        """The terms of each kind and signal."""
        return {
            (term.kind, term.signal): slice(number - term.line, number + 1)
            for number, term in enumerate(self.terms)
        }

    @cached_property
    def _general_weights(self) -> np.ndarray:
        """For an empty history: about the logarithm of each item's recent count."""
        weights = {("popularity", 0): 1, ("trend", 1): 0.5, ("trend", 2): 0.5, ("factors", 0): 0.1}
        return np.array([[weights.get((name, line), 0)] for name, _, line in self.terms])

    @cached_property
    def _item_rows(self) -> ItemRows:
        signals = self.signals
        parts = [*signals.embeddings.values(), *signals.all_offsets.values()]
        parts += [] if signals.factors is None else [signals.factors.item_factors]
        return ItemRows(Rows(np.hstack(parts or [np.zeros((signals.width, 1))], dtype=np.float32)))

    def alone(self, name: str) -> "Blend":
        """With one signal only, and its weights here."""
        signals = self.signals
        parts: Any = {
            kind: {key: part for key, part in getattr(signals, kind).items() if key == name}
            for kind in ("tables", "embeddings", "offsets")
        }
        parts |= {kind: None for kind in ("factors", "trend") if kind != name}
        is_own = [term.signal == name for term in self.terms]
        return Blend(replace(signals, **parts), self.coefficients[is_own], self.gain, None)

    def weights(self, query: People) -> np.ndarray:
        """A line for each term, and a column for each person."""
        weights = weights_in(contexts(query, self.signals), self.coefficients, self.is_free)
        if query.are_new:
            # What someone new has just picked is what they want now, however rare it is.
            lengths = query.history.row_counts().clip(1)
            weights[self._is_general] *= (1 - GENERAL_DAMPING / lengths**2).astype(np.float32)
        if weights.size and (is_empty := query.history.row_counts() == 0).any():
            weights[:, is_empty] = self._general_weights
        return weights

    def picks(self, query: People, weights: np.ndarray) -> Picks:
        """The weight of each past item's row, in each table and embedding."""
        shares = profiles(query, self.signals.is_ordered)
        by_entry = np.repeat(weights, query.history.row_counts(), axis=1)
        return {
            key: query.history.with_values(sum_lines(by_entry[at] * shares))
            for key, at in self.lines.items()
            if key[0] in ("table", "embedding")
        }

    def score(self, query: People, items: Items = EVERY) -> np.ndarray:
        return self.index().scores(self.probes(query), items)

    def index(self, ties: Any = None) -> Index:
        """The ties are small amounts for each item, which are added to its scores."""
        ties = np.zeros(self.signals.width, np.float32) if ties is None else ties
        tables = list(self.signals.tables.values())
        return Index(self._item_rows, ties, tables, self.gain, self.repeats is not None)

    def probes(self, query: People) -> Probes:
        history, weights, bonuses = query.history, self.weights(query), None
        picks = self.picks(query, weights)
        if self.repeats is not None:
            bonuses = history.with_values(repeat_bonuses(query, self.signals.trend, self.repeats))
        vectors, zeros = self._vectors(history, weights, picks), np.zeros(len(query), np.float32)
        return Probes(
            vectors, zeros, [picks["table", name] for name in self.signals.tables], bonuses
        )

    def _vectors(self, history: CSR, weights: np.ndarray, picks: Picks) -> np.ndarray:
        """What each person multiplies the item rows by."""
        signals = self.signals
        parts = [
            times_dense(picks["embedding", name], rows) for name, rows in signals.embeddings.items()
        ]
        parts.append(weights[self.is_free].T)
        if signals.factors is not None:
            weight = weights[self.lines["factors", "factors"]].T
            parts.append(signals.factors.fold_in(history) * weight)
        vectors = np.concatenate(parts, axis=1)
        return np.ascontiguousarray(vectors if vectors.size else np.zeros((len(vectors), 1)), "f")
