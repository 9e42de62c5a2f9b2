from numpy import ndarray

def distribute(
    rows: ndarray,
    columns: ndarray,
    values: ndarray,
    times: ndarray | None,
    shift: int,
    bucket_of: ndarray,
    cursors: ndarray,
    triplets: ndarray,
    moved_times: ndarray | None,
) -> None: ...
def sort_bucket(
    triplets: ndarray,
    times: ndarray | None,
    first_row: int,
    row_bits: int,
    column_bits: int,
    add_repeats: bool,
    row_counts: ndarray,
    columns: ndarray,
    values: ndarray,
    sorted_times: ndarray | None,
) -> int: ...
def sort_in_rows(offsets: ndarray, keys: ndarray, order: ndarray) -> None: ...
def locate(
    offsets: ndarray,
    columns: ndarray,
    wanted_rows: ndarray,
    wanted_columns: ndarray,
    places: ndarray,
) -> None: ...
def take_rows(
    offsets: ndarray, columns: ndarray, values: ndarray, rows: ndarray
) -> tuple[ndarray, ndarray, ndarray]: ...
def keep_strongest(
    offsets: ndarray, columns: ndarray, strengths: ndarray, most: int, keep: ndarray
) -> None: ...
