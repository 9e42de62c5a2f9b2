from numpy import ndarray

def group_entries(columns: ndarray, cursors: ndarray, entries: ndarray) -> None: ...

class Counter:
    def __init__(self, width: int) -> None: ...
    def strongest(
        self,
        offsets: ndarray,
        columns: ndarray,
        values: ndarray,
        rows: ndarray,
        item_offsets: ndarray,
        item_entries: ndarray,
        window: ndarray,
        before: int,
        scales: ndarray,
        first: int,
        counts: ndarray,
        most: int,
        best: ndarray,
        best_scores: ndarray,
    ) -> int: ...
