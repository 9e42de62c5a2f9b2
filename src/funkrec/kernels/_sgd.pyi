from typing import Any

from numpy import ndarray

class Side:
    def __init__(
        self,
        factors: ndarray,
        states: ndarray,
        first_row: int,
        stripes: tuple[ndarray, ndarray, ndarray],
        rounds_done: ndarray,
    ) -> None: ...

def run_blocks(
    ratings: ndarray,
    blocks: ndarray,
    users: Side,
    items: Side,
    rule: dict[str, Any],
    claim: int,
    claims_made: ndarray,
    losses: ndarray,
) -> None: ...
def fill_uniform(
    factors: ndarray, first_row: int, rank: int, low: float, high: float, key: int
) -> None: ...
