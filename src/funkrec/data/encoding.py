"""What a model keeps of a table of features, so that later rows get the same columns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

KNOTS = 9  # quantiles of a numeric column


@dataclass(frozen=True, eq=False)
class TermWeights:
    """The words or the labels of one column, as sorted hashes, and how rare each is."""

    hashes: NDArray[np.int64]
    weights: NDArray[np.float32]

    def __post_init__(self) -> None:
        if self.hashes.ndim != 1 or self.hashes.shape != self.weights.shape:
            raise ValueError("its terms do not fit their weights")


@dataclass(frozen=True, eq=False)
class Encoding:
    """By the kinds and names of a `Catalog`'s columns."""

    texts: dict[str, TermWeights]
    numbers: dict[str, NDArray[np.float64]]  # the knots
    categories: dict[str, TermWeights]
    vectors: dict[str, int]  # the lengths
