"""Makes room in a fitted model for new users, items and ratings."""

import numpy as np

from funkrec.models.base import Model
from funkrec.ratings import Ratings
from funkrec.sparse import SparseRows, sort_triplets


def extend(model: Model, ratings: Ratings) -> tuple[SparseRows, dict[str, np.ndarray]]:
    """Give every learnt array zeros for the new ids, and count the ratings in.

    Returns the ratings over the model's indices, and each side's counts before them.
    """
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
    return added, earlier
