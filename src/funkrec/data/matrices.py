"""A dense or sparse matrix as events."""

from typing import Any

import numpy as np

from funkrec.core.checks import check_choice
from funkrec.core.errors import RowError
from funkrec.data import kinds
from funkrec.data.events import Events
from funkrec.data.ids import as_ids
from funkrec.data.values import as_values
from funkrec.data.vocabulary import Vocabulary

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # rows, columns and values


def events_of_matrix(
    matrix: Any, users: Any, items: Any, kind: kinds.Kind, missing: float | None
) -> Events:
    """The vocabularies have every row and column, also those without an entry."""
    check_choice("kind", kind, kinds.KINDS)
    labels = None, None
    if hasattr(matrix, "iloc") or hasattr(matrix, "__arrow_c_stream__"):
        from funkrec.data.tables.frames import labelled_matrix  # it loads PyArrow

        matrix, *labels = labelled_matrix(matrix)  # type: ignore[assignment]
    if not (is_sparse := hasattr(matrix, "tocoo")):
        matrix = np.ma.filled(np.ma.asarray(matrix, dtype=np.float64), np.nan)
    if matrix.ndim != 2:
        raise ValueError(f"a matrix has two dimensions, not the shape {matrix.shape}")
    rows, columns, values = (_sparse_entries if is_sparse else _dense_entries)(matrix, missing)
    try:
        values = as_values(values)
    except RowError as error:
        place = f"row {rows[error.row]}, column {columns[error.row]}"
        raise ValueError(f"{place}: {error.problem}") from None
    by_user = _encoded(labels[0] if users is None else users, matrix.shape[0], "user")
    by_item = _encoded(labels[1] if items is None else items, matrix.shape[1], "item")
    events = Events(by_user[0], by_item[0], by_user[1][rows], by_item[1][columns], values)
    return kinds.of_matrix(events, kind, is_sparse)


def _is_known(values: np.ndarray, missing: float | None) -> np.ndarray:
    return ~np.isnan(values) & (values != (np.nan if missing is None else missing))


def _dense_entries(matrix: np.ndarray, missing: float | None) -> Entries:
    rows, columns = np.nonzero(_is_known(matrix, missing))
    return rows, columns, matrix[rows, columns]


def _sparse_entries(matrix: Any, missing: float | None) -> Entries:
    """Duplicates stay apart, whereas SciPy would add them up."""
    entries = matrix.tocoo()
    known = _is_known(entries.data, missing)
    if matrix.format in ("bsr", "dia"):  # zeros pad their blocks and diagonals
        known &= entries.data != 0
    return entries.row[known], entries.col[known], entries.data[known]


def _encoded(names: Any, count: int, what: str) -> tuple[Vocabulary, np.ndarray]:
    ids = np.arange(count, dtype=np.int64) if names is None else as_ids(names, what)
    if len(ids) != count:
        raise ValueError(f"the matrix has {count} {what}s, but {len(ids)} ids were given")
    return Vocabulary.encode(ids, what)
