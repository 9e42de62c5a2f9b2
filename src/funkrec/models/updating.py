"""Makes room in a fitted model for new users, items and ratings."""

from typing import NamedTuple

import numpy as np

from funkrec.data.ratings import Ratings
from funkrec.estimator.model import Model
from funkrec.linalg.csr import CSR, sort_triplets


class News(NamedTuple):
    """What an update brings for each row of one side, by the model's indices."""

    ratings: CSR
    first_ratings: CSR  # those of pairs that the model had not seen
    earlier: np.ndarray  # how many ratings the row had before


def extend(model: Model, ratings: Ratings) -> dict[str, News]:
    """Give every learnt array zeros for the new ids, and count the ratings in."""
    if ratings.has_values != model.has_values:
        kinds = ["interactions without ratings", "ratings"]
        raise ValueError(
            f"the model learnt from {kinds[model.has_values]}, "
            f"but was given {kinds[ratings.has_values]}"
        )
    model._check_on_scale(*ratings.summary.extremes)
    users = model.user_vocabulary.union(ratings.user_vocabulary)
    items = model.item_vocabulary.union(ratings.item_vocabulary)
    places = {
        "users": users.match(model.user_vocabulary),
        "items": items.match(model.item_vocabulary),
    }
    sizes = {"users": len(users), "items": len(items)}
    for name, shape in model.all_learnt().items():
        if isinstance(old := getattr(model, name), np.ndarray):
            side = str(shape).split()[1]
            grown = np.zeros((sizes[side], *old.shape[1:]), old.dtype)
            grown[places[side]] = old
            setattr(model, name, grown)
    model.user_vocabulary, model.item_vocabulary = users, items
    earlier = {"user": model.user_counts, "item": model.item_counts}

    added = ratings.matrix_in(users, items)
    first_rated = added
    if model.seen is not None:
        model.seen.check()
        rows, columns = places["users"][model.seen.rows_at()], places["items"][model.seen.columns]
        # Pairs seen before come last, so their NaN wins, and they are not counted twice.
        merged, _ = sort_triplets(
            np.concatenate([added.rows_at(), rows]),
            np.concatenate([added.columns, columns]),
            np.concatenate([added.values, np.full(len(rows), np.nan, np.float32)]),
            (len(users), len(items)),
        )
        model.seen, first_rated = merged.pattern(), merged.where(~np.isnan(merged.values))
    model.user_counts = model.user_counts + first_rated.row_counts()
    model.item_counts = model.item_counts + first_rated.column_counts()
    model.item_sums += np.bincount(
        first_rated.columns, first_rated.values - model.mean_rating, len(items)
    )
    low, high = ratings.summary.extremes
    model.scale = min(model.scale[0], low), max(model.scale[1], high)
    return {
        "user": News(added, first_rated, earlier["user"]),
        "item": News(added.transposed(), first_rated.transposed(), earlier["item"]),
    }
