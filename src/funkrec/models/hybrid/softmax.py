"""The weights under which held-out items are most likely among their candidates."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from funkrec import kernels
from funkrec.core.parallel import parallel_map, spans
from funkrec.linalg.minimizing import minimize
from funkrec.models.hybrid.terms import sum_lines

PRIOR_STRENGTH = 2.0  # in users
MOST_STEPS = 50
ROUGH, FINE = 1e-4, 1e-5  # the fall in the loss, relative to it, at which a search ends
MOST_EXPONENT = 30


def weights_in(context: np.ndarray, coefficients: np.ndarray, is_free: np.ndarray) -> np.ndarray:
    """Terms x users: linear in the context where the sign is free, and otherwise log-linear."""
    sums = sum_lines(coefficients.T[:, :, None] * context.T[:, None, :])
    return np.where(is_free[:, None], sums, np.exp(np.minimum(sums, MOST_EXPONENT))).astype(
        np.float32
    )


@dataclass(frozen=True, eq=False)
class Examples:
    features: np.ndarray  # users x terms x candidates, with the matrices' terms first
    context: np.ndarray  # users x contexts
    hits: np.ndarray  # users x candidates
    relevant: np.ndarray  # each user's held-out items, candidates or not
    shares: np.ndarray  # how much each user counts
    is_open: np.ndarray  # users x candidates: False where seen items fill up a short list

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        columns = {name: [vars(part)[name] for part in parts] for name in vars(parts[0])}
        return cls(**{name: np.concatenate(arrays) for name, arrays in columns.items()})

    def scaled(self, share: float) -> Self:
        return replace(self, shares=self.shares * share)

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(**{name: array[rows] for name, array in vars(self).items()})

    def scores(self, weights: np.ndarray, gain: float, saturating: int) -> np.ndarray:
        first, others = slice(saturating), slice(saturating, None)
        sums = np.einsum("tp,ptc->pc", weights[first], self.features[:, first])
        rest = np.einsum("tp,ptc->pc", weights[others], self.features[:, others])
        return rest + np.float32(gain) * sums / (1 + np.sqrt(1 + abs(sums)))


def fit_softmax(
    examples: Examples,
    prior: tuple[np.ndarray, float],
    start: tuple[np.ndarray, float],
    is_free: np.ndarray,
    saturating: int,
    threads: int | None,
    tolerance: float = FINE,
) -> tuple[np.ndarray, float]:
    """The coefficients and the gain. The fewer the examples, the nearer they stay to the prior."""
    # Users with many held-out items count for more, but far from in proportion.
    targets = examples.hits * (examples.shares / examples.relevant**0.75)[:, None]
    targets = (targets / targets.sum()).astype(np.float32)
    features = np.ascontiguousarray(examples.features, np.float32)
    is_open, ridge = examples.is_open.view(np.uint8), PRIOR_STRENGTH / len(targets)
    context = np.ascontiguousarray(examples.context.T, np.float32)
    centre, first = (np.append(matrix, np.log(gain)) for matrix, gain in (prior, start))
    # Item scores come in their own units, and the search is quickest in units of their spread.
    spreads = examples.features[::4].std(axis=2)
    spreads = spreads.sum(axis=0) / np.count_nonzero(spreads, axis=0).clip(1)
    spreads = np.where(is_free, spreads, 0.3).clip(0.05)
    units = np.append(np.repeat(spreads / 0.3, examples.context.shape[1]), 1)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        values = centre + point / units
        gain = np.exp(min(values[-1], 10))
        weights = np.einsum("tk,kp->tp", np.float32(values[:-1]).reshape(prior[0].shape), context)
        weights[~is_free] = np.exp(np.minimum(weights[~is_free], MOST_EXPONENT))
        by_weight = np.empty(weights.shape[::-1], np.float32)

        def part(at: slice) -> tuple[float, float]:
            return kernels.softmax.loss_and_slopes(
                features[at],
                weights.T[at],
                gain,
                saturating,
                is_open[at],
                targets[at],
                by_weight[at],
            )

        loss, by_gain = np.sum(parallel_map(part, spans(len(targets), 512), threads), axis=0)
        by_sum = np.where(is_free[:, None], 1, weights) * by_weight.T
        gradient = np.append(np.einsum("tp,kp->tk", by_sum, context), by_gain) / units
        return loss + ridge / 2 * (point**2).sum(), gradient + ridge * point

    point = minimize(objective, (first - centre) * units, MOST_STEPS, tolerance)
    values = centre + point / units
    return values[:-1].reshape(prior[0].shape), float(np.exp(min(values[-1], 10)))
