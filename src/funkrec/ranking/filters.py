"""Which items may be listed: the same for everyone, or a set for each person."""

from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from funkrec.data.catalog import Catalog
from funkrec.data.ids import Ids, as_ids
from funkrec.data.itemset import ItemSet
from funkrec.data.ratings import Ratings
from funkrec.data.table import Table
from funkrec.data.tables.names import role_of
from funkrec.data.vocabulary import Vocabulary
from funkrec.linalg.csr import CSR, sort_triplets

# Sorted indices for everyone, or a sorted row for each person.
Sets = np.ndarray | CSR | None


class Filter(NamedTuple):
    allowed: Sets = None
    excluded: Sets = None

    @classmethod
    def of(cls, items: Any, exclude: Any, users: Ids, known: Vocabulary) -> "Filter":
        """From a caller's ids. Those that are unknown could not be listed, and are passed over."""
        allowed, excluded = _resolved(items, users, known), _resolved(exclude, users, known)
        if allowed is None or not isinstance(excluded, np.ndarray):
            return cls(allowed, excluded)
        if isinstance(allowed, CSR):
            return cls(allowed.where(~np.isin(allowed.columns, excluded)))
        return cls(allowed[~np.isin(allowed, excluded)])

    def mask(self, width: int) -> np.ndarray | None:
        """Whether each item may be listed, as far as that is the same for everyone."""
        if isinstance(self.allowed, np.ndarray):
            return np.bincount(self.allowed, minlength=width) > 0
        if isinstance(self.excluded, np.ndarray):
            return np.bincount(self.excluded, minlength=width) == 0
        return None

    def take(self, lines: np.ndarray | slice) -> "Filter":
        """For some of the people."""
        if not (isinstance(self.allowed, CSR) or isinstance(self.excluded, CSR)):
            return self
        rows = (np.r_[lines] if isinstance(lines, slice) else lines).astype(np.int32)
        return Filter(*(one.take(rows) if isinstance(one, CSR) else one for one in self))


def as_sets(given: Any) -> Any:
    """A catalogue, a result, a frame or a Series as ids, a mapping or `Ratings`."""
    if isinstance(given, Catalog):
        return ItemSet(given.vocabulary)
    if hasattr(given, "iloc") and len(given):  # pandas, where the users may be the index
        if given.ndim == 1 and isinstance(given.iloc[0], list | tuple | set | np.ndarray):
            return given.to_dict()
        if role_of(str(given.index.name)) == "user":
            given = (given.rename("item") if given.ndim == 1 else given).reset_index()
    if not hasattr(given, "columns"):
        return given
    given = given.columns() if isinstance(given, Table) else given
    names = {
        role_of(str(name)): name
        for name in getattr(given, "column_names", getattr(given, "columns", given))
    }
    if "item" in names and ("user" not in names or not len(given[names["item"]])):
        return given[names["item"]]
    return Ratings.from_frame(given, rating=False, weight=False, time=False)


def named_users(given: Any) -> Any:
    """The users that a set for each user is for, or None if it is one set for all."""
    if isinstance(given, Ratings):
        return given.user_ids
    return list(given) if isinstance(given, Mapping) else None


def _resolved(given: Any, users: Ids, known: Vocabulary) -> Sets:
    if given is None:
        return None
    if isinstance(given, ItemSet):
        return given.indices_in(known)
    if not isinstance(given, Mapping | Ratings):
        found = np.sort(known.find(as_ids(given, "item")))
        is_wanted = found >= 0
        is_wanted[1:] &= found[1:] != found[:-1]
        return found[is_wanted]
    if users is None:
        raise ValueError("this list is for no user, so give one set of items and not one per user")
    if isinstance(given, Ratings):
        asked, lines = Vocabulary.encode(users, "user")
        rows = np.full(len(asked) + 1, -1, np.int32)
        rows[asked.match(given.user_vocabulary)] = np.arange(given.matrix.height)
        sets = given.matrix.take(rows[lines])
        counts, columns = sets.row_counts(), known.match(given.item_vocabulary)[sets.columns]
    else:
        counts, columns = _from_mapping(given, np.asarray(users).tolist(), known)
    is_known = columns >= 0
    lines = np.repeat(np.arange(len(counts), dtype=np.int32), counts)[is_known]
    ones = np.ones(len(lines), np.float32)
    return sort_triplets(lines, columns[is_known], ones, (len(counts), len(known)))[0]


def _from_mapping(given: Mapping, users: list, known: Vocabulary) -> tuple[Any, np.ndarray]:
    if any(user not in given for user in users):
        for key in (key for key in given if isinstance(key, str) != isinstance(users[0], str)):
            raise TypeError(f"the user ids are such as {users[0]!r}, but a set is for {key!r}")
    sets = [given.get(user, ()) for user in users]
    sets = [
        one if type(one) in (list, tuple) else np.asarray(as_ids(one, "item")).tolist()
        for one in sets
    ]
    return list(map(len, sets)), known.find(as_ids(list(chain.from_iterable(sets)), "item"))
