from numpy import ndarray

def cut_into_blocks(
    offsets: ndarray,
    items: ndarray,
    values: ndarray,
    first_user: int,
    stop_user: int,
    stripe_of_item: ndarray,
    triplets: ndarray,
    starts: ndarray,
) -> None: ...
def arrange_runs(triplets: ndarray, blocks: ndarray, field: int) -> None: ...
