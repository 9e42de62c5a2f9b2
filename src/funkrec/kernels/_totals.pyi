from numpy import ndarray

def count(keys: ndarray, shift: int, counts: ndarray) -> None: ...
def add_up(
    keys: ndarray, values: ndarray, shift: float, counts: ndarray, sums: ndarray
) -> float: ...
def sweep_biases(
    offsets: ndarray,
    items: ndarray,
    values: ndarray,
    mean: float,
    damping: float,
    item_biases: ndarray,
    user_biases: ndarray,
    item_sums: ndarray,
) -> None: ...
def peel(
    user_offsets: ndarray,
    items: ndarray,
    item_offsets: ndarray,
    users: ndarray,
    least: int,
    user_counts: ndarray,
    item_counts: ndarray,
) -> None: ...
