"""`Projection`: a short vector for each row of a table of features, now or later."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray

from funkrec.data.catalog import Catalog
from funkrec.data.encoding import Encoding
from funkrec.data.vocabulary import Vocabulary
from funkrec.linalg.products import times_dense
from funkrec.linalg.subspace import right_directions


@dataclass(frozen=True, eq=False)
class Projection:
    """Turns features into short vectors, which are 0 on average and for an undescribed id."""

    encoding: Encoding
    directions: Annotated[NDArray[np.float32], None, None]
    centre: Annotated[NDArray[np.float32], None]

    @classmethod
    def of(
        cls, table: Catalog, ids: Vocabulary, rank: int, seed: int, threads: int | None
    ) -> tuple[Self, np.ndarray]:
        """Also returns the vectors of the ids."""
        from funkrec.data.features import encoding_of, features_of  # it loads SciPy

        encoding = encoding_of(table)
        terms = features_of(table, ids, encoding)
        directions = right_directions(terms, rank, seed, threads, terms.transposed())
        rows, is_described = times_dense(terms, directions, threads), terms.row_counts() > 0
        centre = rows[is_described].sum(axis=0) / np.float32(max(is_described.sum(), 1))
        rows[is_described] -= centre
        return cls(encoding, directions, centre), rows

    def vectors(self, table: Catalog, ids: Vocabulary) -> np.ndarray:
        from funkrec.data.features import features_of  # it loads SciPy

        terms = features_of(table, ids, self.encoding)
        if self.directions.shape != (terms.width, len(self.centre)):
            raise ValueError("the model is damaged: its features do not fit their directions")
        rows = times_dense(terms, self.directions)
        rows[terms.row_counts() > 0] -= self.centre
        return rows


@dataclass(frozen=True, eq=False)
class FeatureRows:
    """What an update says of some users or items."""

    table: Catalog  # has their features, and perhaps those of others
    ids: Vocabulary
    rows: np.ndarray  # the index of each in the model

    def vectors(self, projection: Projection) -> np.ndarray:
        return projection.vectors(self.table, self.ids)
