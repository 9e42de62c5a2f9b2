from numpy import ndarray

def loss_and_gradients(
    features: ndarray,
    contexts: ndarray,
    coefficients: ndarray,
    is_free: ndarray,
    gain: float,
    saturating: int,
    is_open: ndarray,
    targets: ndarray,
    gradients: ndarray,
) -> float: ...
