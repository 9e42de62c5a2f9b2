from numpy import ndarray

def multiply(
    offsets: ndarray, columns: ndarray, values: ndarray, dense: ndarray, product: ndarray
) -> None: ...
def combine(
    picks: ndarray,
    picked_rows: ndarray,
    weights: ndarray,
    offsets: ndarray,
    columns: ndarray,
    values: ndarray,
    wanted: ndarray | None,
    totals: ndarray,
) -> None: ...
def product(
    picks: ndarray,
    picked_rows: ndarray,
    weights: ndarray,
    offsets: ndarray,
    columns: ndarray,
    values: ndarray,
    width: int,
) -> tuple[ndarray, ndarray, ndarray]: ...
def add_dots(
    own_offsets: ndarray,
    own_columns: ndarray,
    own_values: ndarray,
    offsets: ndarray,
    columns: ndarray,
    values: ndarray,
    width: int,
    wanted: ndarray,
    totals: ndarray,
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
    losses: ndarray,
    floors: ndarray | None,
    key: int,
) -> None: ...
