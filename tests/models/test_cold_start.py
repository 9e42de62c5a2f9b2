"""Users and items that are known only by their features, at a fit and afterwards."""

import copy

import numpy as np
import pandas as pd
import pytest

import funkrec as fr

GROUPS, USERS, ITEMS = 5, 400, 200
pytestmark = pytest.mark.filterwarnings("error::funkrec.DataWarning")


@pytest.fixture(scope="module")
def liked():
    """Users mostly choose, and rate highly, the items of their own group."""
    random = np.random.default_rng(0)
    is_own = np.arange(USERS)[:, None] % GROUPS == np.arange(ITEMS) % GROUPS
    users, items = np.nonzero(random.random(is_own.shape) < np.where(is_own, 0.3, 0.04))
    return users, items, np.where(is_own[users, items], 5, 2) - random.integers(0, 2, len(users))


def people(ids, shift=0):
    return pd.DataFrame({"user": ids, "club": [f"club {(one + shift) % GROUPS}" for one in ids]})


def labelled(ids, shift=0):
    return fr.read_items({"item": ids, "shelf": [f"shelf{(n + shift) % GROUPS}" for n in ids]})


def embedded(ids, shift=0):
    """Only the directions tell the groups apart. Like a text model's, they all lean one way."""
    centres = np.random.default_rng(1).normal(1, 1, (GROUPS, 96))
    random = np.random.default_rng(len(ids))
    vectors = centres[(np.array(ids) + shift) % GROUPS] + random.normal(0, 0.7, (len(ids), 96))
    lengths = np.exp(random.normal(0, 2, (len(ids), 1)))
    return fr.read_items({"item": ids, "embedding": (vectors * lengths).tolist()})


def saved_and_loaded(model, folder):
    model.save(folder / "model")
    return fr.load(folder / "model")


@pytest.mark.parametrize("describe", [labelled, embedded])
@pytest.mark.parametrize("has_ratings", [False, True])
def test_new_items_reach_their_users(liked, describe, has_ratings, tmp_path):
    ratings, new = fr.Ratings(*liked[: 2 + has_ratings]), list(range(-20, 0))
    at_fit = fr.Hybrid(describe([*new, *range(ITEMS)])).fit(ratings)
    earlier = fr.Hybrid(describe(list(range(ITEMS)))).fit(ratings)
    later = saved_and_loaded(earlier, tmp_path).update(catalog=describe(new))
    for model in (at_fit, later, saved_and_loaded(later, tmp_path)):
        found = model.recommend(n=2, items=new)
        assert np.mean(found.items % GROUPS == found.users % GROUPS) > 0.9
        assert (model.similar_items(-3, 5).items % GROUPS == -3 % GROUPS).all()
        if has_ratings:
            assert model.predict(0, -5)[0] > model.predict(0, -4)[0] + 0.5


@pytest.mark.parametrize("kind", [fr.Hybrid, fr.FeatureSVD, fr.BayesianMF])
def test_an_update_changes_features(liked, kind, tmp_path):
    model = kind(labelled(list(range(ITEMS + 1))), people=people(range(USERS + 1)))
    model = saved_and_loaded(model.fit(fr.Ratings(*liked)), tmp_path)
    before = model.predict([1, USERS], [ITEMS, 1])
    model.update(catalog=labelled([ITEMS], 1), people=people([USERS, -4], 1))
    for one in (model, saved_and_loaded(model, tmp_path)):
        assert (one.predict([1, USERS], [ITEMS, 1]) > before + 0.5).all()
        assert one.predict(-4, 2)[0] > one.predict(-4, 3)[0] + 0.5
        assert ITEMS in one.catalog.where(shelf="shelf1") and len(one.catalog) == ITEMS + 1


def test_people_shape_the_recommendations_of_new_users(liked, tmp_path):
    new = list(range(USERS, USERS + 10))
    model = fr.Hybrid(people=people(range(USERS + 5))).fit(fr.Ratings(*liked[:2]))
    model = saved_and_loaded(model, tmp_path).update(people=people(new[5:]))
    found = model.recommend(new)
    assert (found.items % GROUPS == found.users % GROUPS).all()
    among = model.recommend(items={new[1]: [5, 6, 7], 1: [8], -1: [9]}, n=1)
    assert among.items[0] == 6


def test_people_help_a_user_with_one_item(liked):
    users, items, _ = liked
    is_kept = (users % 2 == 0) | (np.diff(users, prepend=-1) > 0) | (np.diff(users, append=-1) != 0)
    ratings, shares = fr.Ratings(users[is_kept], items[is_kept]), []
    for table in (None, people(range(USERS))):
        found = fr.Hybrid(people=table).fit(ratings).recommend(range(1, USERS, 2))
        shares.append(np.mean(found.items % GROUPS == found.users % GROUPS))
    assert shares[1] > shares[0] + 0.1


def test_features_that_say_nothing_leave_the_general_list(liked, random):
    noise = pd.DataFrame({"user": range(USERS + 1), "x": random.random(USERS + 1)})
    model = fr.Hybrid(people=noise).fit(fr.Ratings(*liked[:2]))
    assert len(set(model.recommend(USERS).items) & set(model.recommend(-1).items)) >= 8


def test_events_and_features_in_one_update(shop):
    model, new = copy.copy(shop), fr.read_items({"item": [-7], "aisle": ["Aisle 2"]})
    model.update(fr.Ratings([1, 999], [-7, -7], times=[1.7e9] * 2), catalog=new)
    assert -7 in model.recommend(999, 500, exclude_seen=False).items
    assert -7 in model.recommend(2, rules=[fr.Reserve(new, 1)], context=[41]).items
    assert -7 in model.catalog.where(aisle="aisle 2") and -7 not in shop.item_ids


def test_bad_updates_change_nothing(liked, shop):
    ratings, model = fr.Ratings(*liked), copy.copy(shop)
    for one, given, problem in [
        (model, {}, "was given none"),
        (model, {"people": people([1])}, "fitted without people="),
        (model, {"catalog": embedded([1000, 1001])}, "none of the columns"),
        (model, {"catalog": [1]}, "takes a Catalog"),
        (fr.FunkSVD(epochs=1).fit(ratings), {"catalog": labelled([1])}, "takes no catalog"),
    ]:
        with pytest.raises((ValueError, TypeError), match=problem):
            one.update(**given)
    assert model.state is shop.state


def test_an_update_of_one_column_keeps_the_others(shop):
    model = copy.copy(shop).update(catalog=pd.DataFrame({"item": [41], "brand": ["Own"]}))
    assert [model.catalog.texts["text"][row] for row in (41, 43)] == [
        "Aisle 2 Own",
        "Aisle 2 National",
    ]
    with pytest.raises(ValueError, match="none of the columns"):
        model.update(catalog={"item": [41], "supplier": ["Acme"]})
