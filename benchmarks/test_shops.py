"""The questions that a shop or a site asks, each beside a simple answer."""

import functools

import numpy as np
import pandas as pd
import pytest
import shops
from peers import library
from results import SHOP_RESULTS, Table, seconds
from shops import Counts, grocer, halves, next_baskets, purchases, quality

import funkrec as fr

QUALITY = SHOP_RESULTS.add(Table("How good are the answers?", "Question"))
TIMES = SHOP_RESULTS.add(Table("How long do they take?", "On Complete Journey"))
AUDIENCE, CAMPAIGNS, FEWEST_BUYERS, WITHHELD = 200, 300, 10, 1000

pytestmark = pytest.mark.filterwarnings("ignore::funkrec.DataWarning")


def record(question, ours, simple_name, simple):
    QUALITY.put(question, "`Hybrid`", f"{ours:.4f}")
    QUALITY.put(question, "A simple answer", f"{simple_name}: {simple:.4f}")


@functools.cache
def counts():
    return Counts(purchases()[0])


@pytest.mark.parametrize("quantity", [False, True])
def test_buy_again(race, quantity):
    log = shops.log_of(purchases()[0], quantity)
    (timing,) = race(lambda: fr.Hybrid().fit(log), rounds=1)
    ours = quality(timing.result.recommend(exclude_seen=False), next_baskets())
    simple = quality(counts().lists(counts().fading()), next_baskets())
    question = "The next basket" + (", with the quantity as a weight" if quantity else "")
    record(f"{question}, nDCG@10", ours, "A count that halves in 120 days", simple)
    TIMES.put("A fit", "Time", seconds(timing.median))


def test_a_known_users_cart():
    carts, rests = halves()
    ours = quality(grocer().recommend(context=carts, exclude_seen=False), rests)
    shared, fading = counts().together(carts).toarray(), counts().fading().toarray()
    shared /= shared.max(axis=1, keepdims=True).clip(1)
    simple = max(
        quality(counts().lists(fading + weight * shared, carts), rests) for weight in (1, 3, 10)
    )
    record(
        "The rest of a known user's cart, nDCG@10", ours, "That count plus co-occurrence", simple
    )
    without = quality(grocer().recommend(exclude=carts, exclude_seen=False), rests)
    record(
        "The same without the context",
        without,
        "That count",
        quality(counts().lists(fading, carts), rests),
    )


def test_an_anonymous_cart():
    (carts, rests), model = halves(), grocer()
    simple = quality(counts().lists(counts().together(carts), carts), rests)
    known = carts[carts["item"].isin(model.item_ids)].groupby("user")["item"].agg(list)
    answers = {
        "The rest of an anonymous cart": lambda cart: model.recommend(context=cart),
        "The same from `related_items`": model.related_items,
    }
    for question, answer in answers.items():
        lists = {user: answer(cart).items for user, cart in known.items()}
        record(f"{question}, nDCG@10", quality(lists, rests), "Co-occurrence", simple)


@pytest.mark.parametrize("first_time", [True, False])
def test_audiences(first_time):
    """For a sample of the items that enough households go on to buy."""
    past, later = purchases()
    bought, buyers = counts().matrix().T.tocsr(), counts().matrix(later).T.tocsr() > 0
    buyers = buyers > (bought > 0) if first_time else buyers
    enough = np.flatnonzero(buyers.sum(axis=1) >= FEWEST_BUYERS)
    items = np.sort(np.random.default_rng(0).choice(enough, CAMPAIGNS, replace=False))
    bought, buyers = bought[items].toarray(), buyers[items].toarray()

    def recall(users):
        return np.mean(np.take_along_axis(buyers, users, axis=1).sum(axis=1) / buyers.sum(axis=1))

    def recall_by(scores):
        return recall(
            shops.best_columns(np.where(first_time & (bought > 0), -np.inf, scores), AUDIENCE)
        )

    found = grocer().recommend_users(counts().items[items], AUDIENCE, exclude_seen=first_time)
    ours = recall(counts().users.get_indexer(found.users).reshape(CAMPAIGNS, AUDIENCE))
    lines = past.groupby("user").size().to_numpy()
    simple = {"Past buyers, then the heaviest shoppers": recall_by(bought + lines / lines.max())}
    if first_time:
        simple = {
            "The heaviest shoppers": recall_by(lines),
            "implicit's ALS": max(map(recall_by, als_scores(items))),
        }
    question = f"An item's {'first-time ' if first_time else ''}buyers in December, recall@200"
    QUALITY.put(question, "`Hybrid`", f"{ours:.4f}")
    QUALITY.put(
        question, "A simple answer", "; ".join(f"{name}: {one:.4f}" for name, one in simple.items())
    )


def als_scores(items):
    """Under a few settings, of which the best counts."""
    als, pairs = (
        library("implicit.als"),
        library("scipy.sparse").csr_matrix(counts().matrix().sign()),
    )
    for factors, alpha in [(16, 1), (16, 5), (64, 1), (64, 5)]:
        model = als.AlternatingLeastSquares(factors, 30, alpha, random_state=0)
        with library("threadpoolctl").threadpool_limits(1, "blas"):
            model.fit(pairs, show_progress=False)
        yield model.item_factors[items] @ model.user_factors.T


def new_items(question, train, test, catalog, words, metric, log_of):
    """Only the test's items are ranked. `words` has a text for each item."""
    new, plain = np.unique(test["item"]), Counts(train)
    test = test[test["user"].isin(plain.users)]
    lists = fr.Hybrid(catalog).fit(log_of(train)).recommend(np.unique(test["user"]), 20, items=new)

    text = library("sklearn.feature_extraction.text")
    rows = text.TfidfVectorizer(token_pattern=r"[^|]+").fit_transform([*words, ""])
    old_rows, new_rows = (rows[words.index.get_indexer(ids)] for ids in (plain.items, new))
    scores = (plain.matrix().sign() @ old_rows @ new_rows.T).toarray()
    simple = dict(zip(plain.users, new[shops.best_columns(scores, 20)], strict=True))
    figures = quality(lists, test, metric), quality(simple, test, metric)
    record(
        f"{question}, {metric.replace('ndcg', 'nDCG')}", figures[0], "A TF-IDF profile", figures[1]
    )


def pairs_of(rows):
    return fr.Ratings(rows["user"], rows["item"])


def test_new_articles():
    tags = shops.article_tags()
    words = pd.Series(map("|".join, tags["tags"]), tags["item"])
    sets = shops.heater("CiteULike")
    new_items("CiteULike's new articles", *sets, fr.read_items(tags), words, "ndcg@20", pairs_of)


def test_new_products():
    (past, later), table = (
        purchases(),
        pd.read_parquet(shops.file("completejourney/products.parquet")),
    )
    table = table.set_index("product_id").drop(columns="package_size").astype(str)
    words = (table.fillna("") + table.columns).agg("|".join, axis=1)
    buyers = later[later["item"].isin(words.index)].groupby("item")["user"].nunique()
    new = np.random.default_rng(0).choice(buyers.index[buyers >= 3], WITHHELD, replace=False)
    sets = past[~past["item"].isin(new)], later[later["item"].isin(new)]
    catalog = fr.read_items({"item": words.index, "tags": words.str.split("|").tolist()})
    new_items("1,000 withheld products", *sets, catalog, words, "ndcg@10", shops.log_of)


def test_new_users():
    train, test = shops.heater("LastFM")
    models = fr.Hybrid(people=fr.read_people(shops.friends())), fr.Popular()
    lists = (model.fit(pairs_of(train)).recommend(np.unique(test["user"]), 20) for model in models)
    ours, simple = (quality(one, test, "ndcg@20") for one in lists)
    record("Last.fm's new users, nDCG@20", ours, "Popularity", simple)


def test_requests(race):
    """Each household of the test in turn."""
    model, catalog, (past, _) = grocer(), shops.products(), purchases()
    carts = halves()[0]
    carts = carts[carts["item"].isin(model.item_ids)].groupby("user")["item"].agg(list).to_dict()
    first_sold = past.groupby("item")["time"].min()
    rules = [
        fr.Boost(catalog.where(brand="private"), 1.5),
        fr.Cap(catalog, "department", 2),
        fr.Reserve(first_sold.nlargest(WITHHELD).index, 1),
    ]
    requests = {
        "One user's top 10": lambda user: model.recommend(user, exclude_seen=False),
        "The same with a context": lambda user: model.recommend(
            user, context=carts[user], exclude_seen=False
        ),
        "With a context and three rules": lambda user: model.recommend(
            user, context=carts[user], exclude_seen=False, rules=rules
        ),
        "`related_items` for one item": lambda user: model.related_items(carts[user][0]),
        "`recommend_users` for one item": lambda user: model.recommend_users(carts[user][0], 200),
    }
    timings = race(*(lambda ask=ask: list(map(ask, carts)) for ask in requests.values()))
    for name, timing in zip(requests, timings, strict=True):
        TIMES.put(name, "Time", seconds(timing.median / len(carts)))
