import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from funkrec.linalg.csr import CSR
from funkrec.linalg.least_squares import Regression, padded
from funkrec.ranking.panels import Panels, select_best


@given(st.integers(1, 20), st.integers(1, 200), st.integers(1, 70))
def test_scores_match_numpy(queries, items, rank):
    random = np.random.default_rng(0)
    left, right = (random.standard_normal((rows, rank), np.float32) for rows in (queries, items))
    panels = Panels(right)
    scores = panels.scores(left, left[:, 0].copy(), panels.pad(right[:, 0]))
    np.testing.assert_allclose(scores, left @ right.T + left[:, :1] + right[:, 0], atol=1e-4)


@given(
    st.lists(st.sampled_from([-np.inf, -1, 0, 0.5, 2]), min_size=1, max_size=80), st.integers(1, 90)
)
def test_selection_matches_a_stable_sort(scores, n):
    line = np.float32([scores])
    best, _ = select_best(lambda at: line, 1, len(scores), n, 1)
    expected = [place for place in np.argsort(-line[0], kind="stable") if scores[place] > -np.inf]
    assert best[best >= 0].tolist() == expected[:n]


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
    copies = row.take(np.zeros(20_000, int))
    samples = padded(np.zeros((20_000, 3)))
    for key in range(1, 40):
        regression.resample(copies, 1, samples, key * 7919, None)
    np.testing.assert_allclose(samples[:, :3].mean(axis=0), mean, atol=0.015)
    np.testing.assert_allclose(np.cov(samples[:, :3].T), np.linalg.inv(precision), atol=0.01)
