"""The search that rules items out, against scoring every item."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import funkrec as fr
from funkrec.ranking.filters import Filter
from funkrec.ranking.query import Query
from funkrec.ranking.ranker import rank
from funkrec.synthetic import generate


@pytest.fixture(scope="module")
def model():
    return fr.FunkSVD(rank=2, epochs=1).fit(fr.Ratings(*generate(230, 900, 20_000)))


@given(
    st.sampled_from([1, 7, 64]),
    st.sampled_from([0, 1e-20, 0.1, 1, 1e6]),
    st.sampled_from([0, 1e-7, 1, 1e6]),
    st.booleans(),
    st.sampled_from([1, 10, 2000]),
    st.sampled_from(["none", "allowed", "excluded", "own"]),
    st.integers(0, 99),
)
def test_the_same_lists_bit_for_bit(model, size, scale, bias, has_ties, n, limit, seed):
    random, shape = np.random.default_rng(seed), model.trainset.shape

    def draw(*sizes):
        values = random.standard_normal(sizes) * random.lognormal(size=(sizes[0], 1))
        return np.rint(values) if has_ties else values

    factors = [draw(rows, size) * scale for rows in shape]
    state = model.state.of(3, factors, [draw(rows, 1)[:, 0] * bias for rows in shape])
    model = replace(model, rank=size)._with_state(state, model.trainset)
    users = np.append(np.arange(shape[0]), [-1, 5]).astype(np.int32)
    some = np.flatnonzero(random.random(shape[1]) < 0.5).astype(np.int32)
    own = model.trainset.history.take(users[::-1].copy())
    limits = {
        "allowed": Filter(some),
        "excluded": Filter(None, some),
        "own": Filter(some).without(own),
        "none": Filter(),
    }
    query, choice = Query(model.trainset, users), limits[limit]

    found = model._best_items(query, n, choice, rank_by="rating")
    expected = rank(model._scoring.scorer("rating"), query, shape[1], n, choice, True, 1)
    assert "on_cpu" in vars(model._cache["search by rating"])
    filled = expected[0] >= 0
    assert np.count_nonzero(found[0] >= 0) == filled.sum()
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours[:, : theirs.shape[1]][filled], theirs[filled])


def test_a_subclass_keeps_its_own_scores(small):
    class Reversed(fr.FunkSVD):
        def score(self, query, items):
            return -super().score(query, items)

    forth, back = (kind(epochs=2).fit(small).recommend(1, 999) for kind in (fr.FunkSVD, Reversed))
    np.testing.assert_array_equal(back.scores, -forth.scores[::-1])
