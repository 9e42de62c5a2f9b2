"""The search of an index with matrices or bonuses. `_sparse_search.pyx` has the method."""

from collections.abc import Sequence

import numpy as np

from funkrec import kernels
from funkrec.core.arrays import LINE, aligned_zeros, offsets_of, padded_width
from funkrec.linalg.csr import CSR
from funkrec.linalg.rows import Rows
from funkrec.ranking.index import Index, QueryVectors
from funkrec.ranking.ranker import EVERY, Best, Subset, no_lists, select_best

TRIAL = 16  # queries
MOST_GIVEN_UP = 0.6

Hidden = list[tuple[CSR, np.ndarray]]  # matrices of items, each with every query's row in it


def _row_norms(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ik,ik->i", rows, rows))


def _norms(block: Rows) -> np.ndarray:
    """Those of the base are worked out once, for all later versions."""
    _, others, places = block.apart()
    norms = block.from_base(_row_norms)
    return norms if places is None else np.append(norms, _row_norms(others)[::-1])[places]


def _by_falling(values: np.ndarray) -> np.ndarray:
    """Their order, with ties in their own. One sort of integers is far quicker than `argsort`."""
    sizes = np.abs(values).astype(np.float32).view(np.int32)
    keys = -sizes.astype(np.int64) << 32 | np.arange(len(values))
    return np.sort(keys).astype(np.int32)


class ItemSummaries:
    """What the searches of an index share, whatever its gain."""

    def __init__(self, index: Index) -> None:
        exact, wide, first, self.exact_columns = [], [], 0, np.empty(0, np.int32)
        for block in index.rows.blocks:
            own = np.arange(first, first := first + block.shape[1], dtype=np.int32)
            if len(own) < LINE:
                exact += list(block.whole.T)
                self.exact_columns = np.append(self.exact_columns, own)
            else:
                wide.append((block, int(own[0])))
        columns = [index.offsets, *exact, *(_norms(block) for block, _ in wide)]
        summaries = aligned_zeros(index.width, -(-len(columns) // 4) * 4)
        np.stack(columns, axis=1, out=summaries[:, : len(columns)])

        size = kernels.sparse_search.GROUP_ITEMS
        order = np.pad(_by_falling(index.offsets), (0, -index.width % size), constant_values=-1)
        extremes = np.zeros((2, len(columns), padded_width(len(order) // size)), np.float32)
        kernels.sparse_search.summarise_groups(summaries, order, extremes)
        blocks = [(*block.apart(), first_column) for block, first_column in wide]
        self.items = kernels.sparse_search.Items(
            summaries, order, extremes, blocks, list(index.matrices)
        )
        self.idle_workers: list[kernels.sparse_search.Worker] = []


class SparseSearch:
    """Lists from some subsets of the items cost little more, and come first in each line."""

    def __init__(
        self, index: Index, summaries: ItemSummaries, subsets: Sequence[Subset] = ()
    ) -> None:
        self._index, self._summaries = index, summaries
        self._starts = offsets_of([one.n for one in subsets]).tolist()
        items = np.concatenate([np.empty(0, np.int32), *(one.items for one in subsets)])
        offsets = offsets_of([len(one.items) for one in subsets])
        self._subsets = CSR(offsets, items, np.empty(0, np.float32), index.width)

    def with_subsets(self, subsets: Sequence[Subset]) -> "SparseSearch":
        return SparseSearch(self._index, self._summaries, subsets)

    def best(
        self, queries: QueryVectors, n: int, hidden: Hidden, is_allowed: np.ndarray | None
    ) -> Best:
        """A query gets the same bits alone as in a batch."""
        best, scores, has_given_up = self._pruned(queries, n, hidden, is_allowed)
        if len(lines := np.flatnonzero(has_given_up).astype(np.int32)):
            first = self._starts[-1]
            found = self._among_all(queries, lines, n - first, hidden, is_allowed)
            best[lines, first:], scores[lines, first:] = found
        return best, scores

    def best_of_batch(self, queries: QueryVectors, n: int, hidden: Hidden) -> Best:
        """If a few queries show that the bounds rule out too little, the others try none."""
        lines = np.arange(len(queries.vectors), dtype=np.int32)
        if self._pruned(queries.take(lines[:TRIAL]), n, hidden, None)[2].mean() > MOST_GIVEN_UP:
            return self._among_all(queries, lines, n, hidden, None)
        return self.best(queries, n, hidden, None)

    def _pruned(
        self, queries: QueryVectors, n: int, hidden: Hidden, is_allowed: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The items, their scores, and a mask of the queries that the kernel gave up on."""
        shared, (best, scores) = self._summaries, no_lists(len(queries.vectors), n)
        try:
            worker = shared.idle_workers.pop()
        except IndexError:
            worker = kernels.sparse_search.Worker(shared.items)
        has_given_up = worker.search(
            *(queries, shared.exact_columns, self._index.gain, hidden, is_allowed),
            *(self._subsets, np.array([*self._starts, n], np.int64), best, scores),
        )
        shared.idle_workers.append(worker)
        scores += queries.offsets[:, None]
        return best, scores, has_given_up

    def _among_all(
        self,
        queries: QueryVectors,
        lines: np.ndarray,
        n: int,
        hidden: Hidden,
        is_allowed: np.ndarray | None,
    ) -> Best:
        def scores_of(at: slice) -> np.ndarray:
            scores = self._index.scores(queries.take(lines[at]), EVERY)
            for matrix, rows in hidden:
                kernels.scoring.hide(scores, rows[lines[at]], matrix.offsets, matrix.columns)
            if is_allowed is not None:
                np.copyto(scores, -np.inf, where=~is_allowed)
            return scores

        return select_best(scores_of, len(lines), self._index.width, n, 1)
