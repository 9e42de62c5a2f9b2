import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from funkrec.linalg.csr import CSR
from funkrec.linalg.least_squares import Regression, padded
from funkrec.linalg.whitened import WhitenedRegression, Whitening


def regression_of(size, entries):
    random = np.random.default_rng(size)
    features, targets = random.standard_normal((entries, size)), random.standard_normal(entries)
    weights, offsets, pull = random.random(entries), random.random(entries), random.random(size)
    regression = Regression(
        padded(features), offsets, weights, np.eye(size), 2 * np.eye(size), pull
    )
    row = CSR(
        np.array([0, entries]), np.arange(entries, dtype=np.int32), np.float32(targets), entries
    )
    precision = 3 * np.eye(size) + features.T * weights @ features
    return (
        regression,
        row,
        precision,
        np.linalg.solve(precision, pull + features.T * weights @ (targets - offsets)),
    )


@given(st.integers(1, 70), st.integers(1, 150))
def test_least_squares_match_numpy(size, entries):
    regression, row, _, expected = regression_of(size, entries)
    np.testing.assert_allclose(regression.solve(row, np.ones(1), None, 1)[0], expected, atol=1e-4)


def test_gibbs_steps_sample_the_right_normal_distribution():
    regression, row, precision, mean = regression_of(3, 5)
    copies = row.take(np.zeros(20_000, np.int32))
    samples, pulls = (padded(np.zeros((20_000, 3))) for _ in range(2))
    for key in range(1, 40):
        regression.resample(copies, 1, pulls, samples, key * 7919, None)
    np.testing.assert_allclose(samples[:, :3].mean(axis=0), mean, atol=0.015)
    np.testing.assert_allclose(np.cov(samples[:, :3].T), np.linalg.inv(precision), atol=0.01)


@given(st.sampled_from([2, 17, 65]), st.sampled_from([0, 1, 3, 16, 47, 65, 66, 200]))
def test_short_and_long_rows_in_whitened_axes(size, entries):
    random = np.random.default_rng(size)
    features, offsets = random.standard_normal((200, size)) / size**0.5, random.random(200)
    precision, pull = np.diag(random.uniform(1, 3, size)), random.standard_normal(size) / 10
    scaled = features.T @ features / 50
    columns, targets = random.permutation(200)[:entries], random.standard_normal(entries)
    row = CSR(np.array([0, entries]), np.int32(columns), np.float32(targets), 200)
    found = WhitenedRegression(Whitening(precision, scaled, pull), features, offsets).solve(row)
    own = features[columns]
    expected = np.linalg.solve(
        precision + entries * scaled + own.T @ own,
        entries * pull + own.T @ (targets - offsets[columns]),
    )
    np.testing.assert_allclose(found[0], expected, atol=1e-4)
