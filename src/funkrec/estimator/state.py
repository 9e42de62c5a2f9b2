"""What is done to any model's state, by its type hints: freezing it, and moving its rows."""

from collections.abc import Callable
from dataclasses import is_dataclass, replace
from functools import cache
from typing import Annotated, Any, cast, get_args, get_origin

import numpy as np

from funkrec.core.hints import hints_of
from funkrec.data.histories import Seen
from funkrec.data.trainset import Trainset
from funkrec.data.vocabulary import Vocabulary
from funkrec.linalg.rows import Rows

AXES = "users", "items"
# For "users" and "items": the present index of each row in the order of the ids, if any moves.
Orders = dict[str, np.ndarray | None]


def freeze(state: Any) -> None:
    """Make its arrays read-only: what is cached from them would go stale."""
    for value in vars(state).values() if is_dataclass(state) and hasattr(state, "__dict__") else ():
        if isinstance(value, np.ndarray):
            value.flags.writeable = False


def _with_rows(state: Any, change: Callable[[Rows, str], Rows]) -> Any:
    """With each `Rows` changed, given its axis; also in the parts that hold some."""
    changes: dict[str, Any] = {}
    for name, hint in hints_of(type(state)).items():
        value = getattr(state, name)
        if isinstance(value, Rows):
            changes[name] = change(value, axis_of(hint))
        elif _holds_rows(cast(Any, type(value))):
            changes[name] = _with_rows(value, change)
    return replace(state, **changes)


@cache
def _holds_rows(kind: Any) -> bool:
    if kind is Rows or get_origin(kind) is Rows:
        return True
    if isinstance(kind, type) and is_dataclass(kind):
        return not hasattr(kind, "settled") and any(map(_holds_rows, hints_of(kind).values()))
    return any(map(_holds_rows, get_args(kind)))


def grown(state: Any, trainset: Trainset) -> Any:
    """With rows of zeros for the ids that a trainset has gained."""
    heights = dict(zip(AXES, trainset.shape, strict=True))
    return _with_rows(state, lambda rows, axis: rows.grown(heights.get(axis, len(rows))))


def widened(state: Any, places: list[np.ndarray], trainset: Trainset) -> Any:
    """With its users and items at these places among a trainset's, whose other rows are zeros."""

    def spread(rows: Rows, axis: str) -> Rows:
        side = AXES.index(axis)
        wider = np.zeros((trainset.shape[side], *rows.shape[1:]), rows.whole.dtype)
        wider[places[side]] = rows.whole
        return Rows(wider)

    return _with_rows(state, spread)


def axis_of(hint: Any) -> str:
    return get_args(hint)[1] if get_origin(hint) is Annotated else ""


def settled_trainset(trainset: Trainset) -> tuple[Trainset, Orders]:
    """With what updates added put in its place, in the order of the ids."""
    users, user_order = trainset.user_vocabulary.settled()
    items, item_order = trainset.item_vocabulary.settled()
    orders = {"users": user_order, "items": item_order}
    moved = settled(trainset, trainset, orders)
    return replace(moved, user_vocabulary=users, item_vocabulary=items), orders


def settled(state: Any, trainset: Trainset, orders: Orders) -> Any:
    def in_order(rows: Rows, axis: str) -> Rows:
        return Rows(rows.whole if (order := orders.get(axis)) is None else rows.whole[order])

    state = _with_rows(state, in_order)
    changes: dict[str, Any] = {}
    for name in hints_of(type(state)):
        value = getattr(state, name)
        if isinstance(value, Seen) and len(value.changed_users):
            changes[name] = value.settled(orders["users"], orders["items"])
        elif hasattr(value, "with_state"):  # a model within a model
            changes[name] = value.with_state(settled(value.state, trainset, orders), trainset)
        elif hasattr(value, "settled") and not isinstance(value, Seen | Vocabulary):
            changes[name] = value.settled(trainset, orders["items"])
    return replace(state, **changes)
