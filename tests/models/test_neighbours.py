import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial import distance
from support import dense, rmse

import funkrec as fr

REFERENCES = {
    "pearson": lambda x, y: stats.pearsonr(x, y)[0] if len(x) > 1 else np.nan,
    "spearman": lambda x, y: stats.spearmanr(x, y)[0],
    "kendall": lambda x, y: stats.kendalltau(x, y)[0],
    "euclidean": lambda x, y: 1 / (1 + distance.euclidean(x, y)),
    "manhattan": lambda x, y: 1 / (1 + distance.cityblock(x, y)),
    "cosine": lambda x, y: 1 - distance.cosine(x, y) if x.any() and y.any() else np.nan,
}


def reference(x, y, measure, min_overlap=1, shrinkage=0):
    both = ~np.isnan(x + y)
    if both.sum() < min_overlap:
        return np.nan
    with warnings.catch_warnings(action="ignore"):
        return REFERENCES[measure](x[both], y[both]) * both.sum() / (both.sum() + shrinkage)


@pytest.mark.parametrize("measure", REFERENCES)
@given(st.integers(1, 60), st.sampled_from([1, 2, 5, 12, 40, 10**6]), st.integers(0, 99))
def test_similarity_matches_scipy_with_ties_and_gaps(measure, size, levels, seed):
    random = np.random.default_rng(seed)
    x, y = np.where(
        random.random((2, size)) < 0.2, np.nan, random.integers(levels, size=(2, size)) / 10
    )
    assert fr.similarity(x, y, measure) == pytest.approx(
        reference(x, y, measure), abs=1e-9, nan_ok=True
    )


@pytest.mark.parametrize("measure", [*REFERENCES, "pearson_baseline"])
@pytest.mark.parametrize("kind", [fr.UserKNN, fr.ItemKNN])
@pytest.mark.parametrize("jitter", [0, 0.3])
def test_predictions_match_a_naive_version(small, random, kind, measure, jitter):
    ratings = fr.Ratings(
        small.users, small.items, small.values + jitter * random.random(len(small))
    )
    model = kind(similarity=measure, neighbours=500, min_overlap=3, shrinkage=7, caution=0).fit(
        ratings
    )
    matrix, baseline = dense(ratings), fr.Baseline().fit(ratings).predict_matrix(clip=False)
    predicted = model.predict_matrix(clip=False)
    if kind is fr.ItemKNN:
        matrix, baseline, predicted = matrix.T, baseline.T, predicted.T
    row, residuals = np.isfinite(matrix).sum(axis=1).argmax(), matrix - baseline
    compared, name = (residuals, "cosine") if measure == "pearson_baseline" else (matrix, measure)
    weights = np.array([reference(compared[row], other, name, 3, 7) for other in compared])
    weights[row] = np.nan
    weights = np.where(np.isfinite(residuals) & (weights > 1e-7)[:, None], weights[:, None], 0)
    departures = np.nansum(weights * residuals, axis=0) / weights.sum(axis=0).clip(1e-30)
    np.testing.assert_allclose(predicted[row], baseline[row] + departures, atol=2e-4)


@pytest.mark.parametrize("kind", [fr.UserKNN, fr.ItemKNN])
def test_explanations_add_up(small, kind):
    model = kind(neighbours=3).fit(small)
    user, item = (
        model.user_ids[model.user_counts.argmax()],
        model.item_ids[model.item_counts.argmax()],
    )
    why = model.explain(user, item)
    assert len(why) == 3
    assert why.prediction == pytest.approx(model.predict(user, item, clip=False)[0], abs=1e-5)
    for neighbour, rating in zip(why.neighbours, why.ratings, strict=True):
        pair = (neighbour, item) if kind is fr.UserKNN else (user, neighbour)
        assert small.values[(small.users == pair[0]) & (small.items == pair[1])] == rating


@pytest.mark.parametrize("kind", [fr.UserKNN, fr.ItemKNN])
def test_explanations_of_interactions_add_up_to_the_score(small, kind):
    model = kind().fit(fr.Ratings(small.users, small.items))
    best = model.recommend(3)[0]
    why = model.explain(3, best.item)
    assert why.prediction == pytest.approx(best.score) == model.predict(3, best.item)[0]
    assert (why.contributions > 0).all()
    assert why.contributions.sum() > why.baseline / 10
    chosen = (
        small.users[small.items == best.item]
        if kind is fr.UserKNN
        else small.items[small.users == 3]
    )
    assert set(why.neighbours) <= set(chosen)


def test_a_prediction_draws_on_the_raters_with_the_most_ratings(small):
    model, item = fr.UserKNN(sample=12, min_overlap=1).fit(small), np.bincount(small.items).argmax()
    counts = np.bincount(small.users)
    why = model.explain(counts.argmax(), item)
    assert counts[why.neighbours].min() >= np.sort(counts[small.users[small.items == item]])[-12]
    assert why.prediction == pytest.approx(model.predict(counts.argmax(), item, clip=False)[0])


def test_two_series_are_matched_by_label():
    x, y = pd.Series({"a": 1, "b": 2, "c": 4, "d": 9}), pd.Series({"c": 5, "a": 1, "b": 3})
    expected = pytest.approx(stats.pearsonr([1, 2, 4], [1, 3, 5])[0])
    assert fr.similarity(x, y) == fr.similarity(x.to_dict(), y.to_dict()) == expected


def test_similar_users_need_overlap_and_variation():
    nan = np.nan
    matrix = [
        [1, 2, 5, nan, nan],
        [1, 3, 5, 5, 1],
        [5, nan, nan, 1, 5],
        [4, 4, 4, 4, 4],
        [5, 4, 1, 1, 5],
    ]
    model = fr.UserKNN(similarity="pearson", shrinkage=0).fit(fr.Ratings.from_matrix(matrix))
    similar = model.similar_users(0)
    assert similar.users.tolist() == [1, 4]
    assert similar.scores[0] == pytest.approx(stats.pearsonr([1, 2, 5], [1, 3, 5])[0])
    assert model.recommend(0).items.tolist() == [3, 4]  # as the one similar user rated them


@pytest.mark.parametrize("kind", [fr.UserKNN, fr.ItemKNN])
def test_neighbours_improve_on_the_baseline(movielens, kind):
    train, test = movielens.split()
    assert rmse(kind().fit(train), test) < 0.99 * rmse(fr.Baseline().fit(train), test)


def test_many_items_need_no_square_matrix():
    items = np.arange(300_000)
    ratings = fr.Ratings(
        np.r_[items // 5, items // 5 + 10**6], np.r_[items, items], np.r_[items % 5, items % 5]
    )
    assert set(fr.ItemKNN(similarity="cosine").fit(ratings).similar_items(6).items) == {7, 8, 9}
