"""`Factors`: what a factor model has learnt."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np

from funkrec import kernels
from funkrec.core.parallel import parallel_map, spans
from funkrec.linalg.rows import Rows, plain_rows

SIDES = "user", "item"


@dataclass(frozen=True)
class Factors:
    """It predicts `global_mean + user bias + item bias + user factors . item factors`."""

    global_mean: float
    user_factors: Annotated[Rows[np.float32], "users", "rank"]
    item_factors: Annotated[Rows[np.float32], "items", "rank"]
    user_biases: Annotated[Rows[np.float32], "users"]
    item_biases: Annotated[Rows[np.float32], "items"]
    history: list[dict[str, float]]  # of training, by epoch

    @classmethod
    def of(
        cls, global_mean: float, factors: Any, biases: Any = None, history: Any = (), **more: Any
    ) -> Self:
        """From the users' and the items' plain arrays."""
        biases = [
            np.array(one, np.float32) for one in biases or [np.zeros(len(f)) for f in factors]
        ]
        arrays: Any = map(Rows, [*map(_rows_of_floats, factors), *biases])
        return cls(float(global_mean), *arrays, history=list(history), **more)  # type: ignore[misc]

    def side(self, side: str) -> tuple[Rows, Rows]:
        """The factors and the biases of the `"user"`s or the `"item"`s."""
        return getattr(self, f"{side}_factors"), getattr(self, f"{side}_biases")

    def with_rows(self, side: str, rows: np.ndarray, solutions: np.ndarray) -> Self:
        """With other factors, and in the last column other biases, for some rows."""
        factors, biases = self.side(side)
        changed: Any = {
            f"{side}_factors": factors.with_rows(rows, solutions[:, :-1]),
            f"{side}_biases": biases.with_rows(rows, solutions[:, -1]),
        }
        return replace(self, **changed)

    def with_factors(self, factors: Any) -> Self:
        users, items = (Rows[np.float32](_rows_of_floats(side)) for side in factors)
        return replace(self, user_factors=users, item_factors=items)

    def predict(self, users: np.ndarray, items: np.ndarray, threads: int | None) -> np.ndarray:
        """For pairs. An index of -1 adds nothing."""
        (user_factors, user_biases), users = plain_rows(self.side("user"), users)
        (item_factors, item_biases), items = plain_rows(self.side("item"), items)
        parts = user_factors, item_factors, user_biases, item_biases, self.global_mean
        predictions = np.empty(len(users), np.float32)

        def predict(at: slice) -> None:
            kernels.scoring.predict_pairs(*parts, users[at], items[at], predictions[at])

        parallel_map(predict, spans(len(users), 1 << 16), threads)
        return predictions


def other_side(side: str) -> str:
    return "item" if side == "user" else "user"


def _rows_of_floats(factors: np.ndarray) -> np.ndarray:
    """The factors as kernels read them: float32, each row in one piece. Padding may lie between."""
    is_fit = factors.dtype == np.float32 and factors.strides[1] == 4
    return factors if is_fit else np.ascontiguousarray(factors, np.float32)
