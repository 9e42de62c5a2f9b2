from numpy import ndarray

def group_entries(columns: ndarray, cursors: ndarray, entries: ndarray) -> None: ...
def strongest(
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
    best: ndarray,
    best_scores: ndarray,
) -> None: ...
