"""Cuts a model down to what a file for others holds: no histories, or nothing of any user."""

from dataclasses import is_dataclass, replace
from typing import Any, TypeVar

import numpy as np

from funkrec.core.hints import hints_of
from funkrec.data.catalog import Catalog
from funkrec.data.trainset import Trainset
from funkrec.estimator.estimator import OUTSIDE, Estimator, stored_name
from funkrec.estimator.state import AXES, axis_of
from funkrec.linalg.rows import Rows

FEWEST_USERS = 5  # from whom anything in a file without users is learnt

AnyModel = TypeVar("AnyModel", bound=Estimator)


def without_histories(model: AnyModel) -> AnyModel:
    """It still has each user's factors, and predicts for them as before."""
    if model.traits.needs_seen:
        name = type(model).__name__
        raise ValueError(f"{name} works from who rated what, and cannot be saved without it")
    trainset = replace(model.trainset, seen=None, repeats=None, latest_time=None, typical_time=0.0)
    if not model._rates_by_item_means:  # the sum for an item that one user rated is their rating
        is_common = trainset.item_counts.whole >= FEWEST_USERS
        trainset = replace(trainset, item_sums=Rows(trainset.item_sums.whole * is_common))
    return model._for_sharing(trainset)


def without_users(model: AnyModel) -> AnyModel:
    """Only the items of enough users stay, and those of a catalogue as if nobody knew them."""
    if stored_name(type(model)).startswith(OUTSIDE):
        raise ValueError(
            f"funkrec cannot tell what {type(model).__name__} has learnt from single users, so "
            "users=False is only for its own models"
        )
    model = without_histories(model)
    trainset, catalog = model.trainset, model.get_params().get("catalog")
    counts = trainset.item_counts.whole
    if not (is_kept := counts >= FEWEST_USERS).any():
        raise ValueError(f"no item has {FEWEST_USERS} users, so nothing can be shared safely")
    is_blank = (counts > 0) & ~is_kept
    if isinstance(catalog, Catalog):
        is_kept |= catalog.rows_of(trainset.item_vocabulary) >= 0
    cut = Cut(is_kept, is_blank[is_kept])
    trainset = replace(
        cut.of(trainset, trainset),
        user_vocabulary=trainset.user_vocabulary.subset(np.zeros(trainset.shape[0], bool)),
        item_vocabulary=trainset.item_vocabulary.subset(is_kept),
    )
    return cut.of(model, trainset)


class Cut:
    """Takes every user's row out of a state, and drops or blanks the rows of some items."""

    def __init__(self, is_kept: np.ndarray, is_blank: np.ndarray) -> None:
        self._is_kept, self._is_blank = is_kept, is_blank

    def of(self, value: Any, trainset: Trainset, axis: str = "") -> Any:
        if isinstance(value, Estimator):
            return value.with_state(self.of(value._summarising_users(), trainset), trainset)
        if isinstance(value, Rows):
            return Rows(self.of(value.whole, trainset, axis))
        if isinstance(value, np.ndarray) and axis in AXES:
            return value[:0] if axis == "users" else self._of_items(value)
        if not is_dataclass(value) or isinstance(value, type):
            return value
        hints = hints_of(type(value)).items()
        parts = {name: self.of(getattr(value, name), trainset, axis_of(one)) for name, one in hints}
        return replace(value, **parts)

    def _of_items(self, rows: np.ndarray) -> np.ndarray:
        rows = rows[self._is_kept]
        rows[self._is_blank] = 0
        return rows
