import copy

import numpy as np
import pandas as pd
import pytest
from support import catalog_for

import funkrec as fr

GONE, MOMENT = "user 7 who left", 1_500_000_123.25


@pytest.fixture(scope="module")
def ratings(small):
    users = np.array([GONE if user == 7 else f"user {user}" for user in small.users], object)
    times = np.where(
        users == GONE, MOMENT, np.random.default_rng(0).integers(1.4e9, 1.6e9, len(small))
    )
    return fr.Ratings(users, small.items, small.values, times, sessions=small.items % 3)


def models_for(ratings):
    catalog = catalog_for(ratings.item_ids)
    people = pd.DataFrame({"user": ratings.user_ids, "age": np.arange(len(ratings.user_ids)) % 9})
    return [
        fr.Hybrid(catalog, people=people),
        fr.Hybrid(signals=["walk", fr.FeatureSVD(people=people), fr.UserKNN()]),
        fr.BayesianMF(people=people, sweeps=10),
        *(kind() for kind in (fr.FunkSVD, fr.TruncatedSVD, fr.ItemKNN, fr.Baseline, fr.Popular)),
        *(kind(catalog) for kind in (fr.ContentBased, fr.KnowledgeBased)),
    ]


@pytest.mark.parametrize("number", range(10))
def test_a_user_leaves_the_model_and_its_file(ratings, number, tmp_path):
    model, path = models_for(ratings)[number].fit(ratings), tmp_path / "model"
    traces = [GONE.encode()]
    if number:  # the trend keeps a few moments of the whole log, without their users
        traces.append(np.float64(MOMENT).tobytes())
    if hasattr(model, "user_factors"):
        traces.append(model.user_factors[model.user_ids == GONE][0, :8].tobytes())
    before = model.predict("user 8", ratings.item_ids)
    model.save(path)
    assert traces[0] in path.read_bytes()

    for one in (model, fr.load(path, mmap=True)):
        one.forget(users=[GONE]).save(tmp_path / "later")
        assert not any(trace in (tmp_path / "later").read_bytes() for trace in traces)
        later = fr.load(tmp_path / "later")
        assert (
            GONE not in later.user_ids and later.item_counts.sum() == (ratings.users != GONE).sum()
        )
        assert later.recommend(GONE).items.tolist() == later.recommend("nobody").items.tolist()
        assert np.corrcoef(later.predict("user 8", ratings.item_ids), before)[0, 1] > 0.98


def test_others_keep_their_recommendations(shop):
    model = copy.copy(shop).forget(users=[0, 5])
    for options in ({}, {"context": [41], "exclude_seen": False}):
        lists = [one.recommend([4, 6], 5, **options) for one in (shop, model)]
        np.testing.assert_allclose(lists[0].scores, lists[1].scores, atol=0.05)
    assert 5 not in model.recommend_users(41, 1000).users
    model.update(fr.Ratings([5], [41], times=[1.7e9]))
    assert model.user_counts[model.user_ids == 5] == 1


@pytest.mark.parametrize("number", [0, 3, 5, 7])
def test_a_withdrawn_item_is_listed_nowhere(ratings, number, tmp_path):
    model = models_for(ratings)[number].fit(ratings)
    best, *rest = model.recommend("user 1", 4).items.tolist()
    model.forget(items=best).save(tmp_path / "model")
    for one in (model, fr.load(tmp_path / "model")):
        assert one.recommend("user 1", 3).items.tolist() == rest
        lists = [
            one.recommend(n=200, exclude_seen=False, rules=[fr.Reserve([best], 1)]),
            one.recommend(items={"user 1": [best, rest[0]]}),
            one.recommend_for(rest, 200),
            one.related_items(one.item_ids, 200, each=True),
        ]
        lists += [] if number == 7 else [one.similar_items(rest, 200)]
        assert not any(best in found.items for found in lists)


def test_a_withdrawal_outlasts_updates_until_the_catalogue_names_the_item(shop):
    model = copy.copy(shop).forget(items=[0])
    model.update(fr.Ratings([1, 1], [0, -9], times=[1.7e9] * 2))
    assert 0 not in model.recommend(exclude_seen=False).items
    model.update(catalog=fr.read_items({"item": [0], "brand": ["Own"]}))
    assert 0 in model.recommend(1, exclude_seen=False).items


def test_bad_arguments(shop, small):
    class Mine(fr.Popular):
        pass

    model = copy.copy(shop)
    with pytest.raises(TypeError, match="given neither"):
        model.forget()
    with pytest.raises(TypeError, match="ids are integers"):
        model.forget(users=["7"])
    with pytest.raises(ValueError, match="every user"):
        model.forget(users=model.user_ids)
    with pytest.warns(fr.DataWarning, match="does not know 1 of the users"):
        model.forget(users=[-3])
    with pytest.raises(ValueError, match="cannot tell what Mine has learnt"):
        Mine().fit(small).forget(users=[1])


def test_straight_after_an_update(shop):
    model = copy.copy(shop).update(fr.Ratings([-1], [41], times=[1.7e9])).forget(users=[-1, 8])
    assert model.user_ids.tolist() == [user for user in shop.user_ids if user != 8]


def test_the_top_of_a_catalogue_lacks_withdrawn_items(ratings):
    model = models_for(ratings)[-1].fit(ratings)
    best, *rest = model.top(n=3).items.tolist()
    assert model.forget(items=pd.DataFrame({"item": [best]})).top(n=2).items.tolist() == rest
