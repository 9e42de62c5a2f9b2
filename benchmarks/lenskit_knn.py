"""Prints LensKit's time and RMSE for kNN. It runs in an environment of its own."""

import sys
import time

import pandas as pd
from lenskit.batch import predict
from lenskit.data import ItemListCollection, from_interactions_df
from lenskit.knn import ItemKNNScorer, UserKNNScorer
from lenskit.pipeline import predict_pipeline

if __name__ == "__main__":
    kind, *paths = sys.argv[1:]
    train, test = (
        pd.read_parquet(path).rename(columns={"user": "user_id", "item": "item_id"})
        for path in paths
    )
    data, pairs = from_interactions_df(train), ItemListCollection.from_df(test, "user_id")
    started = time.perf_counter()
    pipeline = predict_pipeline(
        {"UserKNN": UserKNNScorer, "ItemKNN": ItemKNNScorer}[kind](max_nbrs=40)
    )
    pipeline.train(data)
    predictions = predict(pipeline, pairs, n_jobs=1)
    elapsed = time.perf_counter() - started
    table = predictions.to_df()
    errors = table["score"].clip(train["rating"].min(), train["rating"].max()) - table["rating"]
    print(elapsed, (errors**2).mean() ** 0.5)
