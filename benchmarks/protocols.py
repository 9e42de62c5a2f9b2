"""The data sets for lists, each split as its published figures were."""

import functools
import json
import os
from dataclasses import dataclass, field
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
    test: fr.Ratings
    validation: dict  # how to part the training data in the same way, for a search
    metric: str = "ndcg@10"
    asking: dict = field(default_factory=dict)  # for `evaluate`
    catalog: fr.Catalog | None = None

    def quality(self, model):
        return fr.evaluate(model, self.test, [self.metric], **self.asking)[self.metric]


def file(name):
    if not (FOLDER / name).exists():
        pytest.skip(f"{FOLDER / name} is absent")
    return FOLDER / name


def lightgcn(name):
    parts = [sparse.load_npz(file(f"{name}_{part}.npz")).tocoo() for part in ("train", "test")]
    return Task(*(fr.Ratings(part.row, part.col) for part in parts), {"test_size": 0.1}, "ndcg@20")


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
    return Task(
        known.split(by="last")[0], test, {"by": "last"}, "ndcg@10", {"history": known}, catalog
    )


def online_retail():
    rows = pd.read_csv(
        file("onlineretail.csv"), dtype={"StockCode": str}, parse_dates=["InvoiceDate"]
    )
    rows = rows[rows["CustomerID"].notna() & (rows["Quantity"] > 0)]
    return fr.Ratings(rows["CustomerID"], rows["StockCode"], times=rows["InvoiceDate"])


def by_time(log):
    """Known users' new pairs in the last tenth."""
    train, test = log.split(by="time")
    return Task(train, test.subset(np.isin(test.users, train.user_ids)), {"by": "time"})


def tweets():
    return fr.read_ratings(real_file("MovieTweetings"), rating=False)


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
    "MovieLens 100K, at random": lambda: Task(*real_split("MovieLens 100K"), {"test_size": 0.1}),
    "MovieLens 1M, at random": lambda: Task(*real_split("MovieLens 1M"), {"test_size": 0.1}),
}


@functools.cache
def task(name):
    return TASKS[name]()
