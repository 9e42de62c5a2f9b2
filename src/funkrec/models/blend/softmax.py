"""The weights under which held-out items are most likely among their candidates."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from funkrec.core.parallel import parallel_map, spans
from funkrec.linalg.minimizing import minimize
from funkrec.models.blend.terms import weights_in

PRIOR_STRENGTH = 2.0  # in people
MOST_STEPS = 50


@dataclass(frozen=True, eq=False)
class Examples:
    features: np.ndarray  # people x terms x candidates, with the tables' terms first
    context: np.ndarray  # people x contexts
    hits: np.ndarray  # people x candidates
    relevant: np.ndarray  # each person's held-out items, candidates or not
    shares: np.ndarray  # how much each person counts
    is_open: np.ndarray  # people x candidates: False where seen items fill up a short list

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        columns = {name: [vars(part)[name] for part in parts] for name in vars(parts[0])}
        return cls(**{name: np.concatenate(arrays) for name, arrays in columns.items()})

    def scores(
        self, weights: np.ndarray, gain: float, tables: int, at: slice = slice(None)
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The scores, the saturated evidence in them, and its slope."""
        features, weights = self.features[at], weights[:, at].T
        sums = np.einsum("pt,ptc->pc", weights[:, :tables], features[:, :tables])
        roots = np.sqrt(1 + abs(sums))
        evidence = sums / (1 + roots)
        dense = np.einsum("pt,ptc->pc", weights[:, tables:], features[:, tables:])
        return dense + np.float32(gain) * evidence, evidence, 0.5 / roots


def fit_softmax(
    examples: Examples,
    prior: tuple[np.ndarray, float],
    start: tuple[np.ndarray, float],
    is_free: np.ndarray,
    tables: int,
    threads: int | None,
) -> tuple[np.ndarray, float]:
    """The coefficients and the gain. The fewer the examples, the nearer they stay to the prior."""
    # People with many held-out items count for more, but far from in proportion.
    targets = examples.hits * (examples.shares / examples.relevant**0.75)[:, None]
    targets = (targets / targets.sum()).astype(np.float32)
    masses, ridge = targets.sum(axis=1, keepdims=True), PRIOR_STRENGTH / len(targets)
    centre, first = (np.append(matrix, np.log(gain)) for matrix, gain in (prior, start))
    # Offsets come in their own units, and the search is quickest in units of their spread.
    spreads = examples.features[::4].std(axis=2)
    spreads = spreads.sum(axis=0) / np.count_nonzero(spreads, axis=0).clip(1)
    spreads = np.where(is_free, spreads, 0.3).clip(0.05)
    units = np.append(np.repeat(spreads / 0.3, examples.context.shape[1]), 1)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        values = centre + point / units
        gain = np.exp(min(values[-1], 10))
        weights = weights_in(examples.context, values[:-1].reshape(prior[0].shape), is_free)
        by_weight = np.empty(weights.shape[::-1], np.float32)

        def part(at: slice) -> tuple[float, float]:
            scores, evidence, slopes = examples.scores(weights, gain, tables, at)
            scores -= scores.max(axis=1, keepdims=True, where=examples.is_open[at], initial=-np.inf)
            odds = np.exp(scores.clip(-50, 0)) * examples.is_open[at]
            totals = odds.sum(axis=1, keepdims=True)
            errors = odds * (masses[at] / totals) - targets[at]
            features, inner = examples.features[at], errors * slopes * np.float32(gain)
            by_weight[at, :tables] = np.einsum("pc,ptc->pt", inner, features[:, :tables])
            by_weight[at, tables:] = np.einsum("pc,ptc->pt", errors, features[:, tables:])
            loss = (targets[at] * (np.log(totals) - scores)).sum(dtype=np.float64)
            return loss, gain * (errors * evidence).sum(dtype=np.float64)

        loss, by_gain = np.sum(parallel_map(part, spans(len(targets), 512), threads), axis=0)
        by_sum = by_weight.T * np.where(is_free[:, None], 1, weights)
        gradient = np.append(np.einsum("tp,pk->tk", by_sum, examples.context), by_gain) / units
        return loss + ridge / 2 * (point**2).sum(), gradient + ridge * point

    point = minimize(objective, (first - centre) * units, MOST_STEPS, 1e-6)
    values = centre + point / units
    return values[:-1].reshape(prior[0].shape), float(np.exp(min(values[-1], 10)))
