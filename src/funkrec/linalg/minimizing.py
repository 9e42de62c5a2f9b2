"""Minimises a smooth function of a few dozen numbers by BFGS.

Loading SciPy's optimisers would take longer than all of this takes on small data.
"""

from collections.abc import Callable

import numpy as np

ENOUGH_DESCENT = 1e-4  # of what the slope promises
MOST_HALVINGS = 20


def minimize(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    point: np.ndarray,
    most_steps: int,
    tolerance: float,
) -> np.ndarray:
    """The objective gives the loss and its gradient. It stops once the loss hardly falls."""
    loss, gradient = objective(point)
    inverse = np.eye(len(point)) / (np.linalg.norm(gradient) or 1)  # of the Hessian, roughly
    for number in range(most_steps):
        step = -inverse @ gradient
        for _ in range(MOST_HALVINGS):
            new_loss, new_gradient = objective(point + step)
            if new_loss <= loss + ENOUGH_DESCENT * (gradient @ step):
                break
            step /= 2
        else:
            break
        point, change, fall = point + step, new_gradient - gradient, loss - new_loss
        loss, gradient = new_loss, new_gradient
        if fall <= tolerance * abs(loss):
            break
        if (curvature := step @ change) > 0:
            inverse *= max(curvature / (change @ inverse @ change), number > 0)
            turn = np.eye(len(point)) - np.outer(step, change) / curvature
            inverse = np.einsum("ij,kj->ik", np.einsum("ij,jk->ik", turn, inverse), turn)
            inverse += np.outer(step, step) / curvature
    return point
