"""A dense or sparse matrix as events."""

from typing import Any

import numpy as np

from funkrec.data.events import Events
from funkrec.data.ids import as_ids
from funkrec.data.values import as_values


def events_of_matrix(matrix: Any, users: Any, items: Any) -> Events:
    if hasattr(matrix, "tocoo"):
        entries = matrix.tocoo(copy=True)
        if matrix.format == "coo":
            entries.sum_duplicates()
        rows, columns, values = entries.row, entries.col, entries.data
        known = ~np.isnan(values)
        rows, columns, values = rows[known], columns[known], values[known]
    else:
        if hasattr(matrix, "index") and hasattr(matrix, "columns"):
            users = matrix.index if users is None else users
            items = matrix.columns if items is None else items
            matrix = matrix.to_numpy(np.float64, na_value=np.nan)
        matrix = np.ma.filled(np.ma.asarray(matrix, dtype=np.float64), np.nan)
        if matrix.ndim != 2:
            raise ValueError(f"a matrix has two dimensions, not the shape {matrix.shape}")
        rows, columns = np.nonzero(~np.isnan(matrix))
        values = matrix[rows, columns]
    users = _named(rows, users, matrix.shape[0], "user")
    items = _named(columns, items, matrix.shape[1], "item")
    return Events.encode(as_ids(users, "user"), as_ids(items, "item"), values=as_values(values))


def _named(indices: np.ndarray, names: Any, count: int, what: str) -> np.ndarray:
    if names is None:
        return indices
    names = np.asarray(as_ids(names, what))
    if len(names) != count:
        raise ValueError(f"the matrix has {count} {what}s, but {len(names)} ids were given")
    return names[indices]
