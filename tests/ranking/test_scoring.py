import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from funkrec.linalg.panels import Panels
from funkrec.ranking.ranker import select_best


@given(st.integers(1, 20), st.integers(1, 200), st.integers(1, 70))
def test_scores_match_numpy(queries, items, rank):
    random = np.random.default_rng(0)
    left, right = (random.standard_normal((rows, rank), np.float32) for rows in (queries, items))
    panels = Panels(right)
    scores = panels.scores(left, left[:, 0].copy(), right[:, 0].copy())
    np.testing.assert_allclose(scores, left @ right.T + left[:, :1] + right[:, 0], atol=1e-4)


@given(
    st.lists(st.sampled_from([-np.inf, -1, 0, 0.5, 2]), min_size=1, max_size=80), st.integers(1, 90)
)
def test_selection_matches_a_stable_sort(scores, n):
    line = np.float32([scores])
    best, _ = select_best(lambda at: line, 1, len(scores), n, 1)
    expected = [place for place in np.argsort(-line[0], kind="stable") if scores[place] > -np.inf]
    assert best[best >= 0].tolist() == expected[:n]
