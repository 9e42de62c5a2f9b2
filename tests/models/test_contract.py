"""What every model promises."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone
from support import catalog_for, ndcg

import funkrec as fr

MAKERS = {
    "funksvd": lambda items: fr.FunkSVD(rank=5),
    "ranking": lambda items: fr.FunkSVD(rank=20, objective="ranking"),
    "no-biases": lambda items: fr.FunkSVD(rank=3, biases=False, nonnegative=True),
    "hybrid": lambda items: fr.Hybrid(rank=8),
    "bayesian": lambda items: fr.BayesianMF(rank=4, sweeps=10),
    "truncated": lambda items: fr.TruncatedSVD(rank=4),
    "user-knn": lambda items: fr.UserKNN(),
    "item-knn": lambda items: fr.ItemKNN(similarity="kendall"),
    "content": lambda items: fr.ContentBased(catalog_for(items)),
    "knowledge": lambda items: fr.KnowledgeBased(catalog_for(items)),
    "baseline": lambda items: fr.Baseline(),
    "popular": lambda items: fr.Popular(),
}


@pytest.fixture(scope="module", params=MAKERS)
def make(request):
    return MAKERS[request.param]


@pytest.fixture(scope="module", params=["integers", "strings"])
def ratings(request, small):
    if request.param == "integers":
        return fr.Ratings(small.users * 2**50 - 2**52, small.items * 3, small.values)
    return fr.Ratings(
        [f"ü{u}" for u in small.users], [f"{i:04}" for i in small.items], small.values
    )


@pytest.fixture(scope="module")
def model(make, ratings):
    return make(ratings.item_ids).fit(ratings)


@pytest.fixture
def stranger(ratings):
    return "nobody" if ratings.user_ids.dtype == object else 1_000_001


def same_lists(a, b):
    return all(
        np.array_equal(x, y)
        for x, y in zip(a.columns().values(), b.columns().values(), strict=True)
    )


def test_predictions_agree_with_the_matrix(model, ratings):
    predictions = model.predict(ratings.users, ratings.items)
    places = model.user_ids.searchsorted(ratings.users), model.item_ids.searchsorted(ratings.items)
    assert predictions.dtype == np.float32
    np.testing.assert_allclose(predictions, model.predict_matrix()[places], atol=1e-5)
    if model.predicts_ratings:
        assert 1 <= predictions.min() <= predictions.max() <= 5
        assert np.mean((predictions - ratings.values) ** 2) < ratings.values.var()


def test_unknown_ids_fall_back(model, ratings, stranger):
    user, item = ratings.users[0], ratings.items[0]
    predictions = model.predict([stranger, user, stranger], [item, stranger, stranger])
    assert np.isfinite(predictions).all()
    if model.predicts_ratings:
        assert predictions[2] == pytest.approx(ratings.values.mean(), abs=0.2)
    top = model.recommend([stranger], n=5)
    assert top.users.tolist() == [stranger] * 5
    assert top.items.tolist() == model.recommend_for({}, n=5).items.tolist()


def test_the_wrong_id_type_is_an_error(model, ratings):
    wrong = 196 if ratings.user_ids.dtype == object else "196"
    with pytest.raises(TypeError, match=r"user ids are (integers|strings).*196"):
        model.predict(wrong, ratings.items[0])
    with pytest.raises(TypeError, match="user ids are"):
        model.recommend(wrong)


def test_lists_hold_each_unseen_item_once_best_first(model, ratings):
    user = ratings.user_ids[3]
    top = model.recommend(user, n=10**6)
    assert sorted(top.items) == sorted(
        set(model.item_ids) - set(ratings.items[ratings.users == user])
    )
    ranked = list(zip(-top.scores, top.items, strict=True))
    assert ranked == sorted(ranked)  # ties go to the lower id
    assert len(model.recommend(user, n=10**6, exclude_seen=False)) == len(model.item_ids)


def test_a_list_is_the_same_alone_in_a_batch_and_from_threads(model):
    together = model.recommend(n=3, exclude_seen=False)
    with ThreadPoolExecutor(3) as pool:
        alone = list(
            pool.map(lambda user: model.recommend(user, n=3, exclude_seen=False), model.user_ids)
        )
    np.testing.assert_array_equal(together.items, np.concatenate([top.items for top in alone]))
    assert together.to_frame()["user"].tolist() == np.repeat(model.user_ids, 3).tolist()


def test_allowed_and_excluded_items(model, ratings, stranger):
    user = ratings.user_ids[3]
    full = model.recommend(user, n=20).items.tolist()
    assert model.recommend(user, n=5, exclude=[*full[:4], stranger]).items.tolist() == full[4:9]
    assert model.recommend(user, items=[full[7], full[2], stranger]).items.tolist() == [
        full[2],
        full[7],
    ]
    assert len(model.recommend(user, items=[])) == len(model.recommend([])) == 0


def test_ranking_by_rating_uses_unclipped_predictions(model, ratings):
    if not model.predicts_ratings:
        with pytest.raises(ValueError, match="does not predict ratings"):
            model.recommend(rank_by="rating")
        return
    top = model.recommend(ratings.user_ids[:4], rank_by="rating")
    np.testing.assert_allclose(
        top.scores, model.predict(top.users, top.items, clip=False), atol=1e-5
    )


@pytest.mark.parametrize("rank_by", ["relevance", "rating"])
def test_someone_new(model, stranger, rank_by):
    if rank_by == "rating" and not model.predicts_ratings:
        return
    rated = dict(zip(model.recommend_for({}, n=3).items, [5, 4.5, 1], strict=True))
    with pytest.warns(fr.DataWarning, match="left out 1 item"):
        top = model.recommend_for(rated | {stranger: 3}, n=7, rank_by=rank_by)
    assert len(top) == 7
    assert not set(top.items) & set(rated)
    with pytest.raises(ValueError, match="outside the scale"):
        model.recommend_for({model.item_ids[0]: 80})


def test_similar_items(model, ratings, stranger):
    queries = model.recommend_for({}, n=3).items
    if type(model) in (fr.Baseline, fr.Popular, fr.KnowledgeBased):
        with pytest.raises(ValueError, match="does not know which items are alike"):
            model.similar_items(queries)
        return
    similar = model.similar_items(queries, n=4)
    assert similar.queries.tolist() == np.repeat(queries, 4).tolist()
    assert (similar.items != similar.queries).all()
    assert np.abs(similar.scores).max() <= 1
    with pytest.raises(ValueError, match="is unknown"):
        model.similar_items(stranger)


@pytest.mark.parametrize("way", ["file", "mapped", "pickle"])
def test_a_stored_model_gives_the_same_answers(model, ratings, tmp_path, way):
    model.save(tmp_path / "model")
    twin = (
        pickle.loads(pickle.dumps(model))
        if way == "pickle"
        else fr.load(tmp_path / "model", mmap=way == "mapped")
    )
    assert type(twin) is type(model)
    np.testing.assert_array_equal(twin.predict_matrix(), model.predict_matrix())
    assert same_lists(twin.recommend(), model.recommend())
    liked = list(model.item_ids[:4])
    assert same_lists(twin.recommend_for(liked), model.recommend_for(liked))


def test_fitting_again_starts_afresh(make, model, ratings):
    other = make(ratings.item_ids).fit(ratings.split(0.5)[0])
    other.recommend()
    assert same_lists(other.fit(ratings).recommend(), model.recommend())


def test_scikit_learn_conventions(model):
    twin = clone(model)
    assert repr(twin) == repr(model)
    assert twin.set_params(threads=1).get_params() == model.get_params() | {"threads": 1}
    with pytest.raises(fr.NotFittedError, match="call fit first"):
        twin.predict(1, 1)
    with pytest.raises(TypeError, match="thraeds"):
        twin.set_params(thraeds=1)
    with pytest.raises(TypeError, match="fit takes Ratings"):
        twin.fit(np.ones((3, 3)))


@pytest.mark.parametrize(
    "columns",
    [
        ([1], [1], [3]),
        ([1, 1, 1], [1, 2, 3], [1, 2, 3]),
        ([1, 2, 3], [1, 1, 1], [1, 2, 3]),
        ([1, 1, 2, 3], [1, 2, 2, 3], [4, 4, 4, 4]),
        ([1, 1, 2, 3], [1, 2, 2, 3], [0, 0, 0, 0]),
        ([1, 1, 2, 3], [1, 2, 2, 3], [-1e6, 1e6, 0, 5]),
        ([1, 1, 2, 3, 3], [1, 2, 2, 3, 3]),
    ],
)
def test_degenerate_data(make, columns, tmp_path):
    ratings = fr.Ratings(*columns)
    make(ratings.item_ids).fit(ratings).save(tmp_path / "model")
    model = fr.load(tmp_path / "model")
    assert np.isfinite(model.predict_matrix(clip=False)).all()
    assert len(model.recommend(exclude_seen=False)) == len(model.user_ids) * len(model.item_ids)
    assert len(model.recommend_for([1], exclude_seen=False)) == len(model.item_ids)


@pytest.mark.parametrize(
    "kind", [fr.FunkSVD, fr.Hybrid, fr.BayesianMF, fr.TruncatedSVD, fr.UserKNN, fr.ItemKNN]
)
def test_default_lists_match_popularity_on_real_data(kind, real_split):
    train, test = real_split
    assert ndcg(kind().fit(train), test) >= ndcg(fr.Popular().fit(train), test)
