"""The data sets for lists, each split as its published figures were."""

import functools
import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from measuring import real_file, real_split
from scipy import sparse

import funkrec as fr

FOLDER = Path(os.environ.get("FUNKREC_LISTS", "."))


@dataclass
class Task:
    train: fr.Ratings
    test: fr.Ratings  # only the relevant pairs
    k: int = 10
    asked_with: fr.Ratings | None = None  # the histories, if they are not the training ones
    catalog: fr.Catalog | None = None
    exclude_seen: bool = True

    def lists(self, model):
        if self.asked_with is not None:
            return model.recommend_for(self.asked_with, self.k)
        return model.recommend(self.test.user_ids, self.k, exclude_seen=self.exclude_seen)

    def histories(self):
        """The test users, and their 0/1 rows by the training items, as peers take them."""
        known = self.asked_with or self.train
        users, items = pd.Index(self.test.user_ids), pd.Index(self.train.item_ids)
        rows, columns = users.get_indexer(known.users), items.get_indexer(known.items)
        is_kept = (rows >= 0) & (columns >= 0)
        entries = np.ones(is_kept.sum(), np.float32), (rows[is_kept], columns[is_kept])
        return sparse.csr_matrix(entries, (len(users), len(items)))

    def quality_of(self, score):
        """Of a peer, which scores all training items for some rows of `histories`."""
        histories, best = self.histories(), []
        for start in range(0, histories.shape[0], 1000):
            rows = histories[start : start + 1000]
            scores = np.asarray(score(rows))
            scores[rows.nonzero()] = -np.inf
            top = np.argpartition(-scores, self.k, axis=1)[:, : self.k]
            order = np.argsort(-np.take_along_axis(scores, top, axis=1), axis=1)
            best.append(np.take_along_axis(top, order, axis=1))
        return self.judge(
            self.test.user_ids.repeat(self.k), self.train.item_ids[np.vstack(best).ravel()]
        )

    def judge(self, users, items):
        """Recall and nDCG over all test users, of lists that are each in one piece, best first."""
        lists = pd.DataFrame({"user": users, "item": items})
        lists["gain"] = 1 / np.log2(lists.groupby("user").cumcount() + 2)
        hits = lists.merge(self.test.to_frame("pandas"))
        relevant = pd.Series(self.test.matrix.row_counts(), self.test.user_ids)[
            hits["user"]
        ].to_numpy()
        ideal = (1 / np.log2(np.arange(self.k) + 2)).cumsum()[np.minimum(relevant, self.k) - 1]
        people = len(self.test.user_ids)
        return (1 / relevant).sum() / people, (hits["gain"] / ideal).sum() / people

    def quality(self, model):
        lists = self.lists(model)
        return self.judge(lists.users, lists.items)


def file(name):
    if not (FOLDER / name).exists():
        pytest.skip(f"{FOLDER / name} is absent")
    return FOLDER / name


def lightgcn(name):
    parts = [sparse.load_npz(file(f"{name}_{part}.npz")).tocoo() for part in ("train", "test")]
    return Task(*(fr.Ratings(part.row, part.col) for part in parts), k=20)


def sequences(name, tags=False):
    """Fit on all but each user's last two events, and ask for the last with all the others."""
    known, test = fr.read_ratings(file(f"{name}.txt"), layout="lists").split(by="last")
    catalog = None
    if tags:
        labels = json.loads(file(f"{name}_item2attributes.json").read_text())
        columns = {
            "item": list(map(int, labels)),
            "tags": [list(map(str, one)) for one in labels.values()],
        }
        catalog = fr.read_items(columns)
    return Task(known.split(by="last")[0], test, 10, known, catalog)


def online_retail():
    rows = pd.read_csv(
        file("onlineretail.csv"), dtype={"StockCode": str}, parse_dates=["InvoiceDate"]
    )
    rows = rows[rows["CustomerID"].notna() & (rows["Quantity"] > 0)]
    return fr.Ratings(rows["CustomerID"], rows["StockCode"], times=rows["InvoiceDate"])


def by_time(log, again=False):
    """Known users' pairs in the last tenth: the new ones, or all."""
    train, test = log.split(by="time")
    is_asked = np.isin(test.users, train.user_ids)
    if not again:
        pairs = [pd.MultiIndex.from_arrays([part.users, part.items]) for part in (test, train)]
        is_asked &= ~pairs[0].isin(pairs[1])
    return Task(train, test.subset(is_asked), exclude_seen=not again)


def tweets():
    return fr.read_ratings(real_file("MovieTweetings"), rating=False)


def at_random(name):
    train, test = real_split(name)
    return Task(train, test.subset(test.values >= test.scale[1] - np.ptp(test.scale) / 4))


TASKS = {
    "Gowalla @20": lambda: lightgcn("gowalla"),
    "Yelp2018 @20": lambda: lightgcn("yelp"),
    "Beauty": lambda: sequences("Beauty"),
    "Beauty, with tags": lambda: sequences("Beauty", True),
    "Sports": lambda: sequences("Sports_and_Outdoors"),
    "Sports, with tags": lambda: sequences("Sports_and_Outdoors", True),
    "Toys": lambda: sequences("Toys_and_Games"),
    "Toys, with tags": lambda: sequences("Toys_and_Games", True),
    "MovieTweetings, by time": lambda: by_time(tweets()),
    "Online Retail, by time": lambda: by_time(online_retail()),
    "Buying again, Online Retail": lambda: by_time(online_retail(), again=True),
    "MovieLens 1M, at random": lambda: at_random("MovieLens 1M"),
}


@functools.cache
def task(name):
    return TASKS[name]()
