"""`Rows`: an array in which a few rows can change without a copy of all the others."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, Self, TypeVar

import numpy as np

from funkrec.core.arrays import read_only

Scalar = TypeVar("Scalar", bound=np.generic)
Made = TypeVar("Made")


class Rows(Generic[Scalar]):
    """A row for each user or item. It never changes: `with_rows` makes another that shares most.

    `rows[indices]` reads some rows, and `whole` is the plain array. If it is mapped from a file, a
    guard checks each range of rows before it is read.
    """

    def __init__(self, array: np.ndarray, guard: Callable[..., None] | None = None) -> None:
        self._base, self._guard, self.shape = read_only(array), guard, array.shape
        self._places, self._changed = np.empty(0, np.int32), array[:0]
        self._whole = None if guard else self._base
        self._from_base: dict[Callable, Any] = {}

    def __len__(self) -> int:
        return self.shape[0]

    def __reduce__(self) -> Any:
        return Rows, (self.whole,)

    @property
    def whole(self) -> np.ndarray:
        if self._whole is None:
            if self._guard:
                self._guard()
            whole = self._base
            if len(self._places) or len(self) > len(whole):
                whole = np.zeros(self.shape, whole.dtype)
                whole[: len(self._base)], whole[self._places] = self._base, self._changed
            self._whole = read_only(whole)
        return self._whole

    @property
    def is_compact(self) -> bool:
        return not len(self._places) and len(self) == len(self._base)

    @property
    def changed_places(self) -> np.ndarray:
        """The rows that are neither the base's nor zeros after it."""
        return self._places

    def apart(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The base, the other rows, and each row's place: in the base, or from -1 down among those.

        Without any other rows, there are no places.
        """
        base, zeros = self.from_base(np.asarray), np.zeros((1, *self.shape[1:]), self._base.dtype)
        if self.is_compact:
            return base, zeros, None
        places = np.arange(len(self), dtype=np.int32)
        places[len(base) :], places[self._places] = -1, -2 - np.arange(len(self._places))
        return base, np.concatenate([zeros, self._changed]), places

    def from_base(self, make: Callable[[np.ndarray], Made]) -> Made:
        """What is made of the rows before any changed. It is made once, for all later versions."""
        if make not in self._from_base:
            if self._guard:
                self._guard()
            self._from_base[make] = make(self._base)
        return self._from_base[make]

    def __getitem__(self, indices: Any) -> np.ndarray:
        if not self.shape[0] and not isinstance(indices, slice):  # only -1 can be asked for
            return np.zeros(indices.shape + self.shape[1:], self._base.dtype)
        if self._whole is not None or isinstance(indices, slice) or 8 * indices.size > len(self):
            return self.whole[indices]
        indices = indices % len(self)
        in_base = np.minimum(indices, len(self._base) - 1)
        if self._guard:
            self._guard(in_base, in_base + 1)
        rows = self._base[in_base]
        rows[indices != in_base] = 0
        is_changed = np.isin(indices, self._places)
        rows[is_changed] = self._changed[self._places.searchsorted(indices[is_changed])]
        return rows

    def grown(self, height: int) -> Self:
        """With rows of zeros up to this height."""
        if height == len(self):
            return self
        twin = self._twin()
        twin.shape = (height, *self.shape[1:])
        return twin

    def with_rows(self, places: np.ndarray, rows: np.ndarray) -> Self:
        """With other rows at some distinct places."""
        twin = self._twin()
        twin._places, first = np.unique(np.concatenate([places, self._places]), return_index=True)
        twin._changed = np.concatenate([rows, self._changed], dtype=self._base.dtype)[first]
        return twin

    def plus(self, places: np.ndarray, changes: np.ndarray) -> Self:
        return self.with_rows(places, self[places] + changes)

    def _twin(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = vars(self) | {"_whole": None}
        return twin


def plain_rows(arrays: Sequence[Rows], indices: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Plain arrays that hold some rows of these, and where the rows are in them. -1 stays -1."""
    if all(one._whole is not None for one in arrays) or 8 * len(indices) > len(arrays[0]):
        return [one.whole for one in arrays], indices
    places = np.where(indices < 0, -1, np.arange(len(indices), dtype=np.int32))
    indices = indices if len(indices) else np.zeros(1, np.int32)  # kernels take no empty array
    return [one[indices] for one in arrays], places
