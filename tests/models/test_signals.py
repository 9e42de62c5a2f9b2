"""The blend's signals, against dense NumPy."""

import numpy as np
import pytest
from support import csr, sparse_matrix

from funkrec.linalg import subspace
from funkrec.linalg.csr import CSR
from funkrec.linalg.panels import unit_rows
from funkrec.models.blend import regression, tables


def assert_proportional(table, expected):
    np.fill_diagonal(expected, 0)
    found = table.to_scipy().toarray()
    np.testing.assert_allclose(found / abs(found).max(), expected / abs(expected).max(), atol=1e-4)


@pytest.mark.parametrize("walk", [tables.BROAD, tables.SPECIFIC])
def test_walk_table(walk):
    liked = sparse_matrix(40, 30)
    counts, lengths = liked.sum(axis=0).clip(1), (liked > 0).sum(axis=1, keepdims=True)
    sums = liked.T @ (liked * lengths**-0.9) * np.outer(counts**-walk.source, counts**-walk.target)
    assert_proportional(tables.walk_table(csr(liked), walk=walk), sums**walk.sharpness)


def test_follows_table():
    orders = np.random.default_rng(0).random((9, 20)).argsort(axis=1).astype(np.int32)
    expected = np.zeros((20, 20))
    for gap, weight in enumerate(tables.FOLLOWING, 1):
        np.add.at(expected, (orders[:, :-gap], orders[:, gap:]), weight)
    liked = CSR(np.arange(10) * 20, orders.ravel(), np.ones(180, np.float32), 20)
    assert_proportional(tables.follows_table(liked), expected)


def test_a_table_keeps_the_strongest():
    features = unit_rows(sparse_matrix(300, 25))
    cosines = features @ features.T - np.eye(300)
    squares = np.where(cosines >= np.sort(cosines)[:, [-tables.NEIGHBOURS]], cosines**2, 0)
    totals = squares.sum(axis=1)
    assert_proportional(
        tables.content_table(csr(features)), squares / np.outer(totals, totals) ** 0.5
    )


def test_content_embedding_is_exact_with_few_terms():
    features = unit_rows(sparse_matrix(50, 12))
    embedding = subspace.embedding(csr(features), 32, 0)
    np.testing.assert_allclose(embedding @ embedding.T, features @ features.T, atol=1e-4)


def test_regression_table():
    pairs = sparse_matrix(500, 150)
    lengths = (pairs > 0).sum(axis=1, keepdims=True)
    damped = pairs * lengths**-0.25 / np.average(lengths**-0.25, weights=lengths)
    gram = damped.T @ damped
    ridge = regression.RIDGE + regression.RIDGE_PER_CHOICE * np.diag(gram)
    inverse = np.linalg.inv(gram + np.diag(ridge))
    table = regression.regression_table(csr(pairs), regression.head_items(csr(pairs)))
    assert_proportional(table, -inverse / np.diag(inverse))
