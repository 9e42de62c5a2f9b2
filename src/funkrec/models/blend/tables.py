"""Tables of each item's nearest neighbours: by people, by sequence and by content."""

from typing import NamedTuple

import numpy as np

from funkrec import kernels
from funkrec.core.arrays import offsets_of
from funkrec.core.parallel import parallel_map, spans
from funkrec.linalg.csr import CSR
from funkrec.linalg.products import filled

NEIGHBOURS = 200
MOST_ENTRIES = 1 << 24  # of one table: a large catalogue gets fewer neighbours an item
FEWEST_NEIGHBOURS = 32
MOST_PAIRS = 1 << 30  # that are counted for one table
FOLLOWING = np.arange(1, 33) ** -0.7  # the weight of the next item, the one after it, and so on

Window = tuple[np.ndarray, int]  # weights, and how many places back they start


class Walk(NamedTuple):
    """The powers of the source's and the target's count that damp a walk, and that of the whole."""

    source: float
    target: float
    sharpness: float


BROAD = Walk(0.7, 0.2, 1.0)  # lists well alone
SPECIFIC = Walk(0.75, 0.45, 1.3)  # leaves popularity to another signal


def walk_table(
    liked: CSR, threads: int | None = None, walk: Walk = BROAD, *, shuffle: bool = False
) -> CSR:
    """A walk from an item to its people and on to their items, damped by all three's counts.

    On large data, only entries near each other in a row are paired. So rows that are in neither
    time order nor a random one must be shuffled.
    """
    counts, lengths = item_counts(liked).clip(1), liked.row_counts()
    window = _widest_window(lengths)
    if shuffle and window[1] < lengths.max():
        order = shuffled(liked, np.random.default_rng(0))
        liked = CSR(liked.offsets, liked.columns[order], liked.values[order], liked.width)
    damped = liked.with_values(liked.values * np.repeat(lengths.clip(1) ** -0.45, lengths))
    table = _table(damped, window, counts**-walk.source, counts**-walk.target, threads)
    return table.with_values(table.values**walk.sharpness)


def shuffled(rows: CSR, random: "np.random.Generator") -> np.ndarray:
    """The places of the entries, each row's in a random order."""
    return np.argsort(rows.rows_at() + random.random(rows.size) / 2)


def follows_table(liked: CSR, threads: int | None = None) -> CSR:
    """The items that come soon after each, in histories that run from oldest to newest."""
    counts = item_counts(liked).clip(1)
    return _table(liked, (FOLLOWING, -1), counts**-0.15, counts**-0.3, threads)


def content_table(features: CSR, threads: int | None = None) -> CSR:
    """Squared cosines of the items' unit rows of terms. One among many alike counts for less."""
    by_term, ones = features.transposed(), np.ones(features.height)
    table = _table(by_term, _widest_window(by_term.row_counts()), ones, ones, threads)
    sources, squares = table.rows_at(), table.values**2
    totals = np.bincount(sources, squares, table.height)
    crowds = np.sqrt(totals / (np.median(totals) or 1)).clip(0.25).astype(np.float32)
    return table.with_values(squares / (crowds[sources] * crowds[table.columns]))


def item_counts(liked: CSR) -> np.ndarray:
    return np.bincount(liked.columns, liked.values, liked.width)


def _widest_window(lengths: np.ndarray) -> Window:
    """A flat window over whole rows, or over as much of the longest as can be afforded."""
    reach = int(lengths.max(initial=1))
    while reach > 1 and (lengths * np.minimum(lengths, 2 * reach)).sum() > MOST_PAIRS:
        reach = reach * 3 // 4
    return np.ones(2 * reach + 1), reach


def _table(
    rows: CSR,
    window: Window,
    source_scales: np.ndarray,
    target_scales: np.ndarray,
    threads: int | None,
) -> CSR:
    """The strongest sums over pairs of entries in one row, weighted by their distance."""
    items = rows.width
    size = min(NEIGHBOURS, max(MOST_ENTRIES // items, FEWEST_NEIGHBOURS), items)
    item_offsets, entries = offsets_of(rows.column_counts()), np.empty(rows.size, np.int32)
    kernels.cooccurrence.group_entries(rows.columns, item_offsets[:-1].copy(), entries)
    inputs = rows.offsets, rows.columns, rows.values, rows.rows_at(), item_offsets, entries
    weights = window[0].astype(np.float32), window[1], target_scales.astype(np.float32)
    best, scores = np.empty((items, size), np.int32), np.empty((items, size), np.float32)

    def fill(at: slice) -> None:
        kernels.cooccurrence.strongest(*inputs, *weights, at.start, best[at], scores[at])
        scores[at] *= source_scales[at, None]

    parallel_map(fill, spans(items, items // 128 + 64), threads)
    return as_table(best, scores, np.diff(item_offsets))


def as_table(best: np.ndarray, scores: np.ndarray, counts: np.ndarray) -> CSR:
    """Lines of neighbours, scaled so that a typical entry's best one has 1.

    Weights learnt with a table of part of the data then suit the table of all of it.
    """
    strongest = scores.max(axis=1).clip(0)
    weights = counts * (strongest > 0)
    unit = np.average(strongest, weights=weights) if weights.any() else 1
    table = filled(best, scores, len(best))
    return table.with_values(table.values / np.float32(unit))
