"""A catalogue as a sparse matrix of weighted terms, one unit row per item."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from funkrec.data.catalog import Catalog, split_labels
from funkrec.data.vocabulary import Vocabulary
from funkrec.linalg.csr import CSR

FIELD_WEIGHTS = {"genres": 1.0, "tags": 1.0, "text": 1.0, "title": 0.5}
NUMBERS_WEIGHT = 0.5
KNOTS = 9


def features_of(catalog: Catalog, items: Vocabulary) -> CSR:
    """TF-IDF over each field's terms, each number spread over two nearby quantiles, and vectors.

    An item that the catalogue lacks has an empty row.
    """
    fields = [
        FIELD_WEIGHTS[name] * _unit_rows(_term_matrix(*_terms(catalog, name), catalog))
        for name in catalog.texts
    ]
    if catalog.numbers:
        numbers = sparse.hstack(
            [_knot_matrix(column) for column in catalog.numbers.values()], "csr"
        )
        fields.append(NUMBERS_WEIGHT * _unit_rows(numbers))
    if catalog.categories:
        columns = map(split_labels, catalog.categories.values())
        labels = sparse.hstack([_term_matrix(*one, catalog) for one in columns], "csr")
        fields.append(_unit_rows(labels))
    fields += [_unit_rows(sparse.csr_array(rows)) for rows in catalog.vectors.values()]
    if not any(field.nnz for field in fields):
        what = catalog.vocabulary.what
        table = "catalogue" if what == "item" else "table of people"
        raise ValueError(f"the {table} holds nothing to compare {what}s by")
    features = CSR.from_scipy(_unit_rows(sparse.hstack(fields, "csr")))
    return features.take(catalog.rows_of(items).astype(np.int32))


def _terms(catalog: Catalog, field: str) -> tuple[np.ndarray, pa.Array]:
    if field in ("genres", "tags"):
        rows, labels = catalog.labels(field)
        return rows, pc.utf8_lower(labels)
    # A title's year is a number already, and single letters say nothing.
    text = pc.utf8_lower(catalog.texts[field].to_arrow())
    text = pc.replace_substring_regex(text, r"\(\d{4}\)|[^\pL\pM\pN ]+", " ")
    lists = pc.ascii_split_whitespace(text)
    is_word = pc.greater(pc.binary_length(words := lists.flatten()), 1)
    return lists.value_parent_indices().filter(is_word).to_numpy(), words.filter(is_word)


def _term_matrix(rows: np.ndarray, terms: pa.Array, catalog: Catalog) -> sparse.csr_array:
    encoded, items = terms.dictionary_encode(), len(catalog)
    entries = np.ones(len(rows), np.float32), (rows, encoded.indices.to_numpy())
    matrix = sparse.csr_array(entries, (items, max(len(encoded.dictionary), 1)))
    frequencies = np.bincount(matrix.indices)[matrix.indices]
    matrix.data = (1 + np.log(matrix.data)) * np.log1p(items / frequencies)
    if catalog.vocabulary.what == "user":  # a value that names one person is no feature
        matrix.data[frequencies < 2] = 0
        matrix.eliminate_zeros()
    return matrix


def _knot_matrix(column: np.ndarray) -> sparse.csr_array:
    rows = np.flatnonzero(np.isfinite(column))
    knots = np.unique(np.quantile(column[rows] if len(rows) else 0, np.linspace(0, 1, KNOTS)))
    share, lower = np.modf(np.interp(column[rows], knots, np.arange(len(knots))))
    places = np.tile(rows, 2), np.concatenate([lower, lower + 1]).astype(int)
    return sparse.csr_array((np.concatenate([1 - share, share]), places), (len(column), KNOTS + 1))


def _unit_rows(matrix: Any) -> sparse.csr_array:
    norms = np.sqrt(matrix.power(2).sum(axis=1))
    matrix.data /= np.repeat(np.where(norms > 0, norms, 1), np.diff(matrix.indptr))
    return matrix
