from numpy import ndarray

FIXED_POINT_UNIT: float
FIXED_POINT_PADDING: int

def fill_uniform(
    factors: ndarray, first_row: int, rank: int, low: float, high: float, key: int
) -> None: ...
def to_fixed_point(floats: ndarray, fixed: ndarray) -> None: ...
def to_floats(fixed: ndarray, floats: ndarray) -> None: ...
