"""A grocer's questions on Complete Journey, the sets for cold start, and simple answers to them."""

import functools

import numpy as np
import pandas as pd
from protocols import file
from scipy import sparse

import funkrec as fr

CUT = pd.Timestamp("2017-12-01")
COLUMNS = {
    "household_id": "user",
    "product_id": "item",
    "basket_id": "basket",
    "transaction_timestamp": "time",
    "quantity": "quantity",
}
HALF_LIFE = pd.Timedelta(days=120)


@functools.cache
def purchases():
    """Those before the cut, and the later ones of known households."""
    rows = pd.read_parquet(file("completejourney/transactions.parquet"), columns=list(COLUMNS))
    rows = rows.rename(columns=COLUMNS)
    past = rows[rows["time"] < CUT]
    return past, rows[(rows["time"] >= CUT) & rows["user"].isin(past["user"])]


@functools.cache
def products():
    return fr.read_items(file("completejourney/products.parquet"))


@functools.cache
def grocer(quantity=False):
    """The default model, fitted on everything before the cut."""
    return fr.Hybrid().fit(log_of(purchases()[0], quantity))


def log_of(rows, quantity=False):
    return fr.Ratings.from_frame(rows, weight=None if quantity else False)


@functools.cache
def next_baskets():
    later = purchases()[1]
    firsts = later.sort_values("time").groupby("user")["basket"].first()
    return later[later["basket"].isin(firsts)][["user", "item"]].drop_duplicates()


@functools.cache
def halves():
    """A random half of each next basket of four or more, and the rest of it."""
    rows = next_baskets().sample(frac=1, random_state=0)
    rows = rows[rows.groupby("user")["item"].transform("size") >= 4]
    by_user = rows.groupby("user")["item"]
    in_cart = by_user.cumcount() < by_user.transform("size") // 2
    return rows[in_cart], rows[~in_cart]


def quality(lists, wanted, metric="ndcg@10"):
    """Of finished recommendations, for a frame of users and items."""
    test = fr.Ratings(wanted["user"], wanted["item"])
    return fr.evaluate(lists, test, [metric], exclude_seen=False)[metric]


class Counts:
    """Plain sparse matrices of some rows, for the simple answers."""

    def __init__(self, rows):
        self.users, self.items = (pd.Index(np.unique(rows[side])) for side in ("user", "item"))
        self.rows = rows

    def matrix(self, rows=None, values=None):
        """Users by items. Rows with an unknown id are left out."""
        rows = self.rows if rows is None else rows
        places = self.users.get_indexer(rows["user"]), self.items.get_indexer(rows["item"])
        values = np.ones(len(rows)) if values is None else np.asarray(values)
        known = (places[0] >= 0) & (places[1] >= 0)
        entries = values[known], (places[0][known], places[1][known])
        return sparse.csr_array(entries, (len(self.users), len(self.items)), np.float32)

    def fading(self):
        return self.matrix(values=0.5 ** ((CUT - self.rows["time"]) / HALF_LIFE))

    @functools.cached_property
    def baskets(self):
        places = pd.factorize(self.rows["basket"])[0], self.items.get_indexer(self.rows["item"])
        return sparse.csr_array((np.ones(len(self.rows), np.float32), places))

    def together(self, carts):
        """For each user, how many baskets each item shares with those of their cart."""
        return (self.matrix(carts) @ self.baskets.T) @ self.baskets

    def lists(self, scores, hidden=None, n=10):
        scores = scores.toarray() if sparse.issparse(scores) else scores
        if hidden is not None:
            scores[self.matrix(hidden).nonzero()] = -np.inf
        return dict(zip(self.users, self.items.to_numpy()[best_columns(scores, n)], strict=True))


def best_columns(scores, n):
    some = np.argpartition(-scores, n, axis=1)[:, :n]
    order = np.argsort(-np.take_along_axis(scores, some, axis=1), axis=1)
    return np.take_along_axis(some, order, axis=1)


def heater(name):
    """The training and the test pairs of one of the Heater repository's sets."""
    frames = (pd.read_csv(file(f"{name}/{part}.csv")).astype(int) for part in ("train", "test"))
    return [frame.rename(columns={"uid": "user", "iid": "item"}) for frame in frames]


def article_tags():
    lines = file("CiteULike/item-tag.dat").read_text().splitlines()
    return {"item": list(range(len(lines))), "tags": [line.split()[1:] for line in lines]}


def friends():
    matrix = sparse.csr_array(sparse.load_npz(file("LastFM/user_content.npz")))
    lists = np.split(matrix.indices.astype(str), matrix.indptr[1:-1])
    return {"user": list(range(len(lists))), "friends": [list(one) for one in lists]}
