from typing import Any

from numpy import ndarray

def choose(
    items: ndarray,
    scores: ndarray,
    labels: Any,
    is_member: ndarray,
    quotas: ndarray,
    width: int,
    best: ndarray,
    best_scores: ndarray,
    lowest: ndarray,
) -> None: ...
