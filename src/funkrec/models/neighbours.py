"""A neighbourhood model's ratings, arranged to compare its users or its items."""

from itertools import pairwise
from typing import Any

import numpy as np

from funkrec.linalg.csr import CSR
from funkrec.linalg.similarity import QUERIES_PER_TASK, Similarities
from funkrec.ranking.ranker import Best


class Side:
    def __init__(self, model: Any, compares: str, sample: int | None = None) -> None:
        self._neighbours, self._caution, self._threads = (
            model.neighbours,
            model.caution,
            model.threads,
        )
        self._is_users, matrix = compares == "user", model.trainset.targets
        by_row, self.by_column = self.oriented(matrix, matrix.transposed())
        if sample is not None:
            self.by_column = self.by_column.strongest(by_row.row_counts(), sample)
        baseline = model.state.at(*self.oriented(self.by_column.columns, self.by_column.rows_at()))
        self.residuals = self.by_column.with_values(self.by_column.values - baseline)
        # Interactions all depart alike from the baseline, so their overlap is what tells.
        self.on_residuals = model.similarity == "pearson_baseline" and model.trainset.has_values
        if self.on_residuals:
            baseline = model.state.at(*self.oriented(by_row.rows_at(), by_row.columns))
            by_row = by_row.with_values(by_row.values - baseline)
        self.similarities = Similarities(
            self.residuals if self.on_residuals else self.by_column,
            model.similarity.replace("pearson_baseline", "cosine"),
            model.min_overlap,
            model.shrinkage,
        )
        self.queries = self.similarities.queries(by_row)

    def oriented(self, of_users: Any, of_items: Any) -> tuple[Any, Any]:
        """What belongs to the compared side, then what belongs to the other; or back again."""
        return (of_users, of_items) if self._is_users else (of_items, of_users)

    def nearest(self, rows: np.ndarray, n: int) -> Best:
        return self.similarities.nearest(self.queries, rows, n, True, self._threads)

    def averages(
        self,
        queries: Any,
        rows: np.ndarray,
        skip_self: bool,
        targets: np.ndarray,
        raters: CSR,
    ) -> np.ndarray:
        """For each of these queries, the mean residual of its nearest among a target's raters."""
        order = rows.argsort(kind="stable")
        rows, targets, averages = rows[order], targets[order], np.empty(len(rows), np.float32)
        firsts = np.flatnonzero(np.diff(rows, prepend=-1))[::QUERIES_PER_TASK].tolist()

        def average(comparer: Any, at: slice) -> None:
            comparer.average(
                *(*queries, rows[at], skip_self, targets[at]),
                *(raters.offsets, raters.columns, raters.values),
                *(min(self._neighbours, raters.width), self._caution, averages[at]),
            )

        tasks = [slice(*ends) for ends in pairwise([*firsts, len(rows)])]
        self.similarities.run(average, tasks, self._threads)
        in_given_order = np.empty_like(averages)
        in_given_order[order] = averages
        return in_given_order
