"""What is done to any model's state, by its type hints: freezing it, and moving its rows."""

from collections.abc import Callable
from dataclasses import is_dataclass, replace
from typing import Annotated, Any, TypeVar, get_args, get_origin

import numpy as np

from funkrec.core.hints import hints_of
from funkrec.data.histories import Seen
from funkrec.data.trainset import Trainset
from funkrec.estimator.options import Options, is_own
from funkrec.linalg.rows import Rows
from funkrec.linalg.sparse_rows import SparseRows

AXES = "users", "items"
# For "users" and "items": the present index of each row in the order of the ids, if any moves.
Orders = dict[str, np.ndarray | None]
ByRow = Rows | SparseRows | Seen | np.ndarray
Change = Callable[[Any, str], ByRow]
Finish = Callable[[Any], Any]

State = TypeVar("State")


def freeze(state: object) -> None:
    """Make its arrays read-only: what is cached from them would go stale."""
    for value in vars(state).values() if is_dataclass(state) and hasattr(state, "__dict__") else ():
        if isinstance(value, np.ndarray):
            value.flags.writeable = False


def map_rows(
    state: State, change: Change, trainset: Trainset, finish: Finish = lambda part: part
) -> State:
    """A state with a change to each part that has a row for each user or item, given its axis.

    The models within it get the trainset. `finish` then changes each dataclass and each model.
    """
    return _mapped(state, None, change, trainset, finish)


def _mapped(value: Any, hint: Any, change: Change, trainset: Trainset, finish: Finish) -> Any:
    if isinstance(value, ByRow):
        axis = get_args(hint)[1] if get_origin(hint) is Annotated else None
        return change(value, axis) if axis in AXES else value
    if isinstance(value, list) and value and is_dataclass(value[0]):
        return [map_rows(one, change, trainset, finish) for one in value]
    if hasattr(value, "_with_state") and "state" in vars(value):
        # Only funkrec's own states are known to name all their axes. Others are fitted again.
        inner = value.state
        if is_own(type(value)):
            inner = map_rows(inner, change, trainset, finish)
        return finish(value._with_state(inner, trainset))
    if not is_dataclass(value) or isinstance(value, type):
        return value
    if isinstance(value, Options):
        return finish(value)
    hints = hints_of(type(value)).items()
    parts = {
        name: _mapped(getattr(value, name), one, change, trainset, finish) for name, one in hints
    }
    is_same = all(part is getattr(value, name) for name, part in parts.items())
    return finish(value if is_same else replace(value, **parts))


def grown(state: State, trainset: Trainset) -> State:
    """With empty rows for the ids that a trainset has gained."""

    def grow(rows: ByRow, axis: str) -> ByRow:
        if isinstance(rows, Seen):
            return rows.grown(trainset.shape)
        height = trainset.shape[AXES.index(axis)]
        return rows.grown(height) if isinstance(rows, Rows | SparseRows) else rows

    return map_rows(state, grow, trainset)


def widened(state: State, places: list[np.ndarray], trainset: Trainset) -> State:
    """With its users and items at these places among a trainset's, whose other rows are zeros."""

    def spread(rows: Rows, axis: str) -> Rows:
        side = AXES.index(axis)
        wider = np.zeros((trainset.shape[side], *rows.shape[1:]), rows.whole.dtype)
        wider[places[side]] = rows.whole
        return Rows(wider)

    return map_rows(state, spread, trainset)


def compacted_trainset(trainset: Trainset) -> tuple[Trainset, Orders]:
    """With what updates added put in its place, in the order of the ids."""
    users, user_order = trainset.user_vocabulary.in_order()
    items, item_order = trainset.item_vocabulary.in_order()
    orders = {"users": user_order, "items": item_order}
    moved = compacted(trainset, trainset, orders)
    return replace(moved, user_vocabulary=users, item_vocabulary=items), orders


def compacted(state: State, trainset: Trainset, orders: Orders) -> State:
    """With the rows that lie apart in their places, in these orders."""

    def compact(rows: ByRow, axis: str) -> ByRow:
        order = orders.get(axis)
        if isinstance(rows, Rows):
            return Rows(rows.whole if order is None else rows.whole[order])
        if isinstance(rows, Seen) and not rows.is_compact:
            return rows.compacted(order, orders["items"])
        return rows.compacted(order) if isinstance(rows, SparseRows) else rows

    return map_rows(state, compact, trainset)
