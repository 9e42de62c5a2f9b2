from numpy import ndarray

def loss_and_slopes(
    features: ndarray,
    weights: ndarray,
    gain: float,
    saturating: int,
    is_open: ndarray,
    targets: ndarray,
    by_weight: ndarray,
) -> tuple[float, float]: ...
