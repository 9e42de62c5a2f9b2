"""Rules, against a plain loop over every item's score."""

from collections import Counter

import numpy as np
import pytest
from support import AISLE_SIZE, catalog_for, shop_catalog

import funkrec as fr

CATALOG = shop_catalog()
OWN, RARE = CATALOG.where(brand="own"), fr.ItemSet([17, 133, 258, 399])
RULES = {
    "boost": [fr.Boost(OWN, 1.5)],
    "a huge boost and a penalty": [fr.Boost(RARE, 1e4), fr.Boost(OWN, 0.2)],
    "cap": [fr.Cap(CATALOG, "aisle", 1)],
    "caps that leave a short list": [fr.Cap(CATALOG, "Brand", 3), fr.Cap(CATALOG, "aisle", 1)],
    "overlapping reserves": [fr.Reserve(RARE, 3), fr.Reserve(OWN, 5)],
    "more places than items": [fr.Reserve(RARE, 6)],
    "all three": [fr.Boost(OWN, 2), fr.Cap(CATALOG, "aisle", 2), fr.Reserve(RARE, 1)],
}
LABELS = {"aisle": lambda item: item // AISLE_SIZE, "brand": lambda item: item % 3 == 0}


def by_hand(ranked, rules, n, are_log_odds):
    scores = dict(zip(ranked.items.tolist(), ranked.scores.astype(float), strict=True))
    for rule in (one for one in rules if isinstance(one, fr.Boost)):
        for item in set(rule.items) & set(scores):
            scaled = scores[item] * rule.factor ** np.sign(scores[item])
            scores[item] = scores[item] + np.log(rule.factor) if are_log_odds else scaled
    order, chosen = sorted(scores, key=lambda item: (-np.float32(scores[item]), item)), []
    caps = [(LABELS[one.column.lower()], one.most) for one in rules if isinstance(one, fr.Cap)]
    quotas = [(set(one.items), one.places) for one in rules if isinstance(one, fr.Reserve)]
    for members, places in [*quotas, (set(scores), n)]:
        for item in order:
            has_room = all(Counter(map(label, chosen))[label(item)] < most for label, most in caps)
            if item in members - set(chosen) and has_room and len(members & set(chosen)) < places:
                chosen.append(item)
    return [(item, scores[item]) for item in order if item in chosen]


@pytest.fixture(scope="module", params=[fr.Hybrid, fr.FunkSVD, fr.Popular, fr.ItemKNN])
def model(request, shop, purchases):
    kind = request.param
    return shop if kind is fr.Hybrid else kind().fit(fr.Ratings.from_frame(purchases))


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"exclude_seen": False, "exclude": [0, 17], "context": [21, 22]},
        {"items": {1: range(0, 400, 2), 5: [17, 18], -1: range(150)}},
    ],
)
def test_rules_are_exact(model, name, options):
    users, rules = [1, 5, -1], RULES[name]
    found = model.recommend(users, 10, rules=rules, **options)
    for user in users:
        ranked, own = model.recommend(user, 400, **options), found[found.users == user]
        expected = by_hand(ranked, rules, 10, isinstance(model, fr.Hybrid))
        assert own.items.tolist() == [item for item, _ in expected]
        np.testing.assert_allclose(own.scores, [score for _, score in expected], 1e-4, 1e-5)


def test_an_item_counts_for_each_of_its_genres(small):
    catalog = catalog_for(small.item_ids)
    found = fr.Baseline().fit(small).recommend(1, 10, rules=fr.Cap(catalog, "genres", 2))
    counts = [len(set(found.items) & set(catalog.where(genre))) for genre in catalog.genres]
    assert max(counts) == 2 and len(found) >= 4


def test_rules_serve_new_users_and_batches(shop):
    rules = RULES["all three"]
    assert len(set(shop.recommend_for([3, 4], rules=rules).items) & set(RARE)) >= 1
    batches = list(shop.recommend_in_batches(rules=rules))
    assert (batches[0].items == shop.recommend(rules=rules).items).all()
    assert len(shop.recommend(1, rules=RULES["boost"], diversity=0.3)) == 10


def test_where_takes_any_label_column():
    assert list(CATALOG.where(aisle="AISLE 0", brand=["own"])) == list(range(0, 20, 3))
    assert len(CATALOG.where(aisle=["aisle 0", "aisle 1"])) == 40
    assert not len(CATALOG.where(aisle=[]))
    others = fr.read_items({"item": [1, 2, 3], "city": ["İzmir", "NULL", "b"], "floor": [3, 4, 5]})
    assert list(others.where(city="İzmir", floor=3)) == [1] and list(
        others.where(floor={3, 5})
    ) == [1, 3]
    with pytest.raises(ValueError, match="the brand 'x' is unknown; the known ones are: 'Nat"):
        CATALOG.where(brand="x")


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: fr.Boost([1], 0), "factor must be a number above 0"),
        (lambda: fr.Boost([1], float("nan")), "factor must be"),
        (lambda: fr.Boost({1: [2]}, 2), "one set of items"),
        (lambda: fr.Cap(CATALOG, "colour", 2), "the columns are: 'aisle', 'brand'"),
        (lambda: fr.Cap(CATALOG, "aisle", 0), "whole number from 1"),
        (lambda: fr.Cap([1], "aisle", 1), "takes a Catalog"),
        (lambda: fr.Reserve([1], 0.5), "whole number"),
        (lambda: fr.Reserve([1], 11), "reserve 11 places, and n is only 10"),
        (lambda: "cheap", "each of rules must be"),
    ],
)
def test_bad_rules(shop, make, problem):
    with pytest.raises((ValueError, TypeError), match=problem):
        shop.recommend(1, rules=[make()])


def test_what_cannot_work_is_said(shop):
    with pytest.raises(ValueError, match="diversity would undo"):
        shop.recommend(1, rules=RULES["cap"], diversity=0.2)
    with pytest.warns(fr.DataWarning, match=r"update\(catalog=\)"):
        assert len(shop.recommend(1, rules=[fr.Reserve([999], 1)])) == 10
    with pytest.warns(fr.DataWarning, match=r"update\(catalog=\)"):
        assert not len(shop.recommend(1, items=[999]))
