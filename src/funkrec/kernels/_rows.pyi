from numpy import ndarray

def multiply(
    offsets: ndarray, columns: ndarray, values: ndarray, dense: ndarray, product: ndarray
) -> None: ...
def solve(
    offsets: ndarray,
    columns: ndarray,
    targets: ndarray,
    features: ndarray,
    column_terms: ndarray,
    precisions: ndarray,
    pull: ndarray,
    size: int,
    row_weights: ndarray,
    row_scales: ndarray,
    solutions: ndarray,
    row_pulls: ndarray | None,
    floors: ndarray | None,
    errors: ndarray | None,
    key: int,
) -> None: ...
def add_overlaps(basis: ndarray, block: ndarray, overlaps: ndarray) -> None: ...
def subtract_parts(basis: ndarray, overlaps: ndarray, block: ndarray) -> None: ...
def solve_short(
    offsets: ndarray,
    columns: ndarray,
    targets: ndarray,
    features: ndarray,
    column_offsets: ndarray,
    growth: ndarray,
    pull: ndarray,
    longest: int,
    solutions: ndarray,
) -> None: ...
