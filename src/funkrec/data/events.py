"""`Events`: the rows of a log, with their ids encoded."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from funkrec.core.parallel import parallel_map
from funkrec.data.ids import Ids, Vocabulary

Repeats = Literal["last", "sum"]


@dataclass(frozen=True, eq=False)
class Events:
    user_vocabulary: Vocabulary
    item_vocabulary: Vocabulary
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray | None
    times: np.ndarray | None

    @classmethod
    def encode(
        cls,
        users: Ids,
        items: Ids,
        values: np.ndarray | None,
        times: np.ndarray | None,
        from_file: tuple[bool, bool] = (False, False),
    ) -> Self:
        sides = zip((users, items), ("user", "item"), from_file, strict=True)
        (known_users, rows), (known_items, columns) = parallel_map(
            lambda side: Vocabulary.encode(*side), sides
        )
        return cls(known_users, known_items, rows, columns, values, times)
