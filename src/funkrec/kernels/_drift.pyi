from numpy import ndarray

def solve(
    offsets: ndarray,
    times: ndarray,
    rates: ndarray,
    variances: ndarray,
    values: ndarray,
    doubts: ndarray | None,
) -> None: ...
def simulate(
    offsets: ndarray,
    times: ndarray,
    rates: ndarray,
    variances: ndarray,
    key: int,
    paths: ndarray,
    noise: ndarray,
) -> None: ...
def add_at(
    spans: ndarray,
    times: ndarray,
    weights: ndarray,
    rates: ndarray,
    variances: ndarray,
    offsets: ndarray,
    moments: ndarray,
    sums: ndarray,
) -> None: ...
