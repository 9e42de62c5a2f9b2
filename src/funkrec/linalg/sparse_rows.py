"""`SparseRows`: a square sparse matrix in which a few rows can change without a copy."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from funkrec.linalg.csr import CSR


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Changed rows lie apart from the `base`, and hide its own. Rows beyond the base are empty."""

    base: CSR
    size: int
    places: np.ndarray  # of the changed rows, sorted
    changed: CSR

    @classmethod
    def of(cls, matrix: CSR) -> Self:
        nothing = np.empty(0, np.int32)
        return cls(matrix, matrix.height, nothing, matrix.take(nothing))

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.size + self.base.width - self.base.height

    @property
    def is_compact(self) -> bool:
        return self.size == self.base.height and not len(self.places)

    @property
    def parts(self) -> list[CSR]:
        return [self.base, self.changed] if len(self.places) else [self.base]

    def split(self, weights: CSR) -> list[CSR]:
        """Weights of the rows, as weights of those of each of `parts`."""
        if self.is_compact:
            return [weights]
        is_changed = np.isin(weights.columns, self.places)
        in_base = weights.where(~is_changed & (weights.columns < self.base.height))
        apart = weights.where(is_changed)
        apart = replace(apart, columns=self.places.searchsorted(apart.columns).astype(np.int32))
        return [in_base, apart][: len(self.parts)]

    def grown(self, size: int) -> Self:
        return replace(self, size=size)

    def with_rows(self, places: np.ndarray, rows: CSR) -> Self:
        """With other rows at some distinct places."""
        every, first = np.unique(np.concatenate([places, self.places]), return_index=True)
        changed = rows.followed_by(self.changed).take(first.astype(np.int32))
        return replace(self, places=every.astype(np.int32), changed=changed)

    @property
    def whole(self) -> CSR:
        return self.compacted(None).base

    def compacted(self, order: np.ndarray | None) -> Self:
        """As one matrix, whose rows and columns are the present ones in this order."""
        if self.is_compact and order is None:
            return self
        lines = np.arange(self.size, dtype=np.int32)
        lines[self.base.height :] = -1
        lines[self.places] = self.base.height + np.arange(len(self.places))
        whole = self.base.followed_by(self.changed).take(lines if order is None else lines[order])
        if order is not None:
            whole = replace(whole, columns=np.argsort(order).astype(np.int32)[whole.columns])
        return self.of(replace(whole, width=self.size))
