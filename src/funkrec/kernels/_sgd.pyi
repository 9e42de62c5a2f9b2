from numpy import ndarray

from funkrec.kernels._queue import Queue

class Side:
    def __init__(
        self,
        field: int,
        factors: ndarray,
        states: ndarray,
        first_row: int,
        pool: ndarray,
        pool_bounds: ndarray,
    ) -> None: ...

def run_tasks(
    ratings: ndarray,
    tasks: ndarray,
    queue: Queue,
    held: Side,
    streamed: Side,
    rules: ndarray,
    losses: ndarray,
) -> None: ...
