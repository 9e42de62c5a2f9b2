"""A score taken apart, by signal and by past item."""

import numpy as np

from funkrec.linalg.csr import CSR
from funkrec.linalg.products import add_product, one_by_one
from funkrec.models.blend.blend import Blend
from funkrec.models.blend.factors import FoldIn
from funkrec.models.blend.people import People
from funkrec.models.blend.repeats import repeat_bonuses
from funkrec.ranking.results import Reason


def explain(blend: Blend, query: People, item: int) -> list[Reason]:
    """The parts of one person's score for an item. They add up to the score."""
    signals, history, weights = blend.signals, query.history, blend.weights(query)
    picks, by_entry = blend.picks(query, weights), {}
    for name, table in signals.tables.items():
        sums = np.zeros((history.size, 1), np.float32)
        add_product(one_by_one(picks["table", name]), table, sums, np.array([item], np.int32))
        by_entry[name] = sums[:, 0].astype(np.float64)
    # Saturation shrinks every piece of evidence in the same proportion.
    shrinkage = blend.gain / (1 + (1 + abs(np.sum(list(by_entry.values())))) ** 0.5)
    by_entry = {name: shrinkage * sums for name, sums in by_entry.items()}
    for name, rows in signals.embeddings.items():
        likeness = rows[history.columns] @ rows[item]
        by_entry[name] = by_entry.get(name, 0) + picks["embedding", name].values * likeness
    general = {
        name: weights[blend.lines["offset", name], 0] @ columns[item]
        for name, columns in signals.all_offsets.items()
    }
    if signals.factors is not None and history.size:
        weight = weights[blend.lines["factors", "factors"]].item()
        slopes, rest = _factor_slopes(signals.factors, history, item)
        by_entry["factors"] = weight * slopes * history.values
        general["factors"] += weight * rest
    if blend.repeats is not None:
        bonuses = repeat_bonuses(query, signals.trend, blend.repeats)
        by_entry["repeats"] = bonuses * (history.columns == item)

    parts = [(name, -1, float(score)) for name, score in general.items()]
    for name, scores in by_entry.items():
        at = np.flatnonzero(scores)
        parts += [(name, int(history.columns[place]), float(scores[place])) for place in at]
    return parts


def _factor_slopes(factors: FoldIn, history: CSR, item: int) -> tuple[np.ndarray, float]:
    """The dot product's slope in each preference, and its value when all of them are 0.

    Folding in is linear in the preferences, and sees only their projection on the items' factors
    and a constant. So one fold-in for each of those directions finds every slope.
    """
    seen = np.column_stack([factors.item_factors[history.columns], np.ones(history.size)])
    basis = np.linalg.qr(seen)[0]
    trials = np.vstack([basis.T, np.zeros(history.size)])
    copies = history.take(np.zeros(len(trials), np.int32)).with_values(trials.ravel())
    scores = factors.fold_in(copies) @ factors.item_factors[item]
    return basis @ (scores[:-1] - scores[-1]), float(scores[-1])
