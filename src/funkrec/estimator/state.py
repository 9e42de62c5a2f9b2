"""What is done to any model's state, by its type hints: freezing it, and moving its rows."""

from dataclasses import is_dataclass, replace
from typing import Annotated, Any, get_args, get_origin

import numpy as np

from funkrec.core.hints import hints_of
from funkrec.data.histories import Seen
from funkrec.data.trainset import Trainset
from funkrec.data.vocabulary import Vocabulary
from funkrec.linalg.rows import Rows

# For "users" and "items": the present index of each row in the order of the ids, if any moves.
Orders = dict[str, np.ndarray | None]


def freeze(state: Any) -> None:
    """Make its arrays read-only: what is cached from them would go stale."""
    for value in vars(state).values() if is_dataclass(state) and hasattr(state, "__dict__") else ():
        if isinstance(value, np.ndarray):
            value.flags.writeable = False


def grown(state: Any, trainset: Trainset) -> Any:
    """With rows of zeros for the ids that a trainset has gained."""
    heights = dict(zip(["users", "items"], trainset.shape, strict=True))
    changes = {
        name: value.grown(heights.get(_axis(hint), len(value)))
        for name, hint in hints_of(type(state)).items()
        if isinstance(value := getattr(state, name), Rows)
    }
    return replace(state, **changes)


def _axis(hint: Any) -> str:
    return get_args(hint)[1] if get_origin(hint) is Annotated else ""


def settled_trainset(trainset: Trainset) -> tuple[Trainset, Orders]:
    """With what updates added put in its place, in the order of the ids."""
    users, user_order = trainset.user_vocabulary.settled()
    items, item_order = trainset.item_vocabulary.settled()
    orders = {"users": user_order, "items": item_order}
    moved = settled(trainset, trainset, orders)
    return replace(moved, user_vocabulary=users, item_vocabulary=items), orders


def settled(state: Any, trainset: Trainset, orders: Orders) -> Any:
    changes: dict[str, Any] = {}
    for name, hint in hints_of(type(state)).items():
        value = getattr(state, name)
        if isinstance(value, Rows):
            order = orders.get(_axis(hint))
            changes[name] = Rows(value.whole if order is None else value.whole[order])
        elif isinstance(value, Seen) and len(value.changed_users):
            changes[name] = value.settled(orders["users"], orders["items"])
        elif hasattr(value, "with_state"):  # a model within a model
            changes[name] = value.with_state(settled(value.state, trainset, orders), trainset)
        elif hasattr(value, "settled") and not isinstance(value, Seen | Vocabulary):
            changes[name] = value.settled(trainset, orders["items"])
    return replace(state, **changes)
