"""Trains RecTools' SASRec for some seconds and writes its lists, in an environment of its own."""

import logging
import sys
import time
from pathlib import Path

import pandas as pd
from rectools.dataset import Dataset
from rectools.models import SASRecModel

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    folder, allowed = Path(sys.argv[1]), float(sys.argv[2])
    names = {"user": "user_id", "item": "item_id"}
    frames = [pd.read_csv(folder / f"{part}.csv") for part in ("train", "known")]
    train, known = (
        Dataset.construct(
            frame.rename(columns=names).assign(weight=1, datetime=pd.to_datetime(frame.index))
        )
        for frame in frames
    )
    # The sizes of the published runs on this set.
    model = SASRecModel(n_blocks=2, n_heads=2, n_factors=64, session_max_len=50, dropout_rate=0.5)
    started, epochs = time.perf_counter(), 0
    while time.perf_counter() - started < allowed:
        model.fit_partial(train, min_epochs=1, max_epochs=1)
        epochs += 1
    elapsed = time.perf_counter() - started
    users = known.user_id_map.external_ids
    lists = model.recommend(users, known, 10, filter_viewed=True, on_unsupported_targets="ignore")
    lists.to_csv(folder / "lists.csv")
    print(elapsed, epochs)
