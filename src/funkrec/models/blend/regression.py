"""EASE on the most chosen items: each regressed on all the others, and then pruned."""

import numpy as np

from funkrec.core.parallel import parallel_map, spans
from funkrec.linalg.csr import CSR
from funkrec.linalg.dense import invert
from funkrec.linalg.products import add_product
from funkrec.models.blend.tables import NEIGHBOURS, as_table
from funkrec.ranking.ranker import select_best

MOST_ITEMS = 3072
WORK_PER_PAIR = 30_000  # the inverse takes the cube of the items, and must not outgrow the data
FEWEST_PEOPLE = 10
RIDGE = 400
RIDGE_PER_CHOICE = 0.3


def head_items(pairs: CSR) -> np.ndarray:
    """The items to regress. There are none if they hold too little of the data to pay."""
    counts, most = (
        pairs.column_counts(),
        min(int((WORK_PER_PAIR * pairs.size) ** (1 / 3)), MOST_ITEMS),
    )
    head = np.argsort(-counts, kind="stable")[:most].astype(np.int32)
    head = head[counts[head] >= FEWEST_PEOPLE]
    return head if len(head) > 1 and 2 * counts[head].sum() > pairs.size else head[:0]


def regression_table(pairs: CSR, head: np.ndarray, threads: int | None = None) -> CSR:
    """Each item's largest coefficients, of either sign."""
    size = len(head)
    coefficients = _gram(pairs, head, threads)
    diagonal = np.diag_indices(size)
    coefficients[diagonal] += RIDGE + RIDGE_PER_CHOICE * coefficients[diagonal]
    invert(coefficients, threads)
    coefficients /= -coefficients[diagonal]
    coefficients[diagonal] = 0
    largest, sizes = select_best(lambda at: abs(coefficients[at]), size, size, NEIGHBOURS, threads)

    best = np.full((pairs.width, largest.shape[1]), -1, np.int32)
    scores = np.zeros(best.shape, np.float32)
    best[head] = np.where(sizes > 0, head[largest], -1)
    scores[head] = np.take_along_axis(coefficients, largest, axis=1)
    return as_table(best, scores, pairs.column_counts())


def _gram(pairs: CSR, head: np.ndarray, threads: int | None) -> np.ndarray:
    """The head's Gram matrix, in which people with many items count for less."""
    lengths = pairs.row_counts()
    damping = np.repeat(lengths.clip(1) ** -0.25, lengths)
    places = np.full(pairs.width, -1, np.int32)
    places[head] = np.arange(len(head))
    kept = pairs.with_values(pairs.values * damping / damping.mean())
    kept = kept.where(places[pairs.columns] >= 0)
    by_user = CSR(kept.offsets, places[kept.columns], kept.values, len(head))
    by_item, gram = by_user.transposed(), np.zeros((len(head), len(head)), np.float32)

    def fill(at: slice) -> None:
        add_product(by_item.take(np.arange(at.start, at.stop, dtype=np.int32)), by_user, gram[at])

    parallel_map(fill, spans(len(head), 32), threads)
    return gram
