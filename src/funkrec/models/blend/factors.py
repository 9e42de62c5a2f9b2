"""The ranking factors as a signal."""

import math
from dataclasses import replace

import numpy as np

from funkrec.linalg.csr import CSR
from funkrec.models.funksvd import FunkSVD
from funkrec.training.folding import Population


class FoldIn:
    def __init__(self, model: FunkSVD) -> None:
        state = model.state
        self.item_factors, self.item_biases = state.item_factors.whole, state.item_biases.whole
        ridge = model.folding("user", Population(state, model.trainset, math.inf))
        self._solve = replace(ridge, targets=np.asarray).solver(state, slice(None))

    def fold_in(self, history: CSR) -> np.ndarray:
        """The factors of people with these preferences."""
        return self._solve(history)[:, :-1]
