from typing import Any

from numpy import ndarray

class Searcher:
    def __init__(
        self,
        panels: ndarray,
        offsets: ndarray,
        norms: ndarray,
        items: ndarray,
        largest_offset: float,
    ) -> None: ...
    def best(
        self, queries: Any, n: int, hidden: list[Any], is_allowed: ndarray | None
    ) -> tuple[ndarray, ndarray]: ...
