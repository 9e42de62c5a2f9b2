from numpy import ndarray

MEASURES: tuple[str, ...]
MOST_TABLE_LEVELS: int

class Comparer:
    def __init__(
        self,
        offsets: ndarray,
        rows: ndarray,
        values: ndarray,
        height: int,
        levels: ndarray,
        table_levels: int,
        measure: str,
        min_overlap: int,
        shrinkage: float,
    ) -> None: ...
    def similarity(self, columns: ndarray, xs: ndarray) -> float: ...
    def nearest(
        self,
        offsets: ndarray,
        columns: ndarray,
        xs: ndarray,
        queries: ndarray,
        skip_self: bool,
        best: ndarray,
        scores: ndarray,
    ) -> None: ...
    def average(
        self,
        offsets: ndarray,
        columns: ndarray,
        xs: ndarray,
        queries: ndarray,
        skip_self: bool,
        targets: ndarray,
        target_offsets: ndarray,
        raters: ndarray,
        residuals: ndarray,
        neighbours: int,
        damping: float,
        averages: ndarray,
    ) -> None: ...
