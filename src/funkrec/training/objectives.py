"""What FunkSVD's kernel is asked to fit, and the defaults that go with each aim."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from funkrec.data.ratings import Ratings
from funkrec.linalg.least_squares import Regression
from funkrec.training.epochs import Plan

if TYPE_CHECKING:
    from funkrec.models.funksvd import FunkSVD

STARTING_DEVIATION = 0.015
HIGHEST_DEFAULT_RATE = 0.15


@dataclass
class Objective:
    """Ratings, standardised, as targets."""

    model: "FunkSVD"

    rate_times_epochs = 1.2  # so fewer epochs take longer steps
    bias_rate_share = 0.75
    negatives_per_rating = 0

    @property
    def centre(self) -> float:
        return self.model.mean_rating if self.model.biases else 0.0

    @property
    def unit(self) -> float:
        """Rating units in one unit of the targets."""
        if not self.model.standardize:
            return 1.0
        # Without centring, the targets' size is what must stay moderate.
        return max(self.model.deviation, abs(self.model.mean_rating - self.centre) / 4)

    @property
    def default_shrinkage(self) -> tuple[float, float]:
        # Without biases, shrinking a sparse row pulls its predictions to 0, not to the mean.
        return (0.035, 5.0) if self.model.biases else (0.05, 0.2)

    @property
    def regularization(self) -> float:
        given = self.model.regularization
        return self.default_shrinkage[0] if given is None else given

    @property
    def prior_strength(self) -> float:
        given = self.model.prior_strength
        return self.default_shrinkage[1] if given is None else given

    @property
    def shrinkage_per_rating(self) -> float:
        return self.regularization * (1 + self.negatives_per_rating)

    def line(self) -> tuple[float, float]:
        """The gain and the offset that turn a rating into the kernel's target."""
        return 1 / self.unit, -self.centre / self.unit

    def targets(self, values: np.ndarray) -> np.ndarray:
        """What the fitted model should predict for these ratings."""
        return values

    def starting_range(self) -> tuple[float, float]:
        """Factors start at random around the level at which they predict the mean target."""
        model, spread = self.model, STARTING_DEVIATION * 3**0.5
        mean_target = (model.mean_rating - self.centre) / self.unit * model.predicts_ratings
        level = max((max(mean_target, 0) / model.rank) ** 0.5, spread * model.nonnegative)
        return level - spread, level + spread

    def exposure(self, side: str) -> tuple[np.ndarray, np.ndarray]:
        """Each row's updates in an epoch, and its slots in the pool for negatives."""
        counts = getattr(self.model, f"{side}_counts")
        return counts, np.zeros_like(counts)

    def plan(self, ratings: Ratings) -> Plan:
        model, (gain, offset) = self.model, self.line()
        # Fitting a target t takes factors whose squares add up to about 2t, and a step is only
        # stable while the rate times that sum stays small. So outliers lower the default rate.
        largest = max(1, *(abs(end * gain + offset) for end in ratings.summary.extremes))
        rate = min(self.rate_times_epochs / model.epochs, HIGHEST_DEFAULT_RATE, 0.6 / largest)
        mean_square = (model.mean_rating * gain + offset) ** 2 + (model.deviation * gain) ** 2
        return Plan(
            epochs=model.epochs,
            seed=model.seed,
            rate=model.learning_rate or rate,
            decay=model.decay,
            bias_rate_share=self.bias_rate_share * model.biases,
            rule={
                "gain": gain,
                "offset": offset,
                "regularization": self.regularization,
                "prior_strength": self.prior_strength,
                "nonnegative": model.nonnegative,
            },
            unit=self.unit,
            starting_loss=max(1, mean_square),
            negatives=self.negatives_per_rating * len(ratings),
        )

    def complete(self, regression: Regression, other_side: str) -> Regression:
        """Add to a new row's regression on its ratings whatever else training would show it."""
        return regression


class Ranking(Objective):
    """Chosen pairs have a target near 1, higher the better they were rated; random pairs have 0."""

    rate_times_epochs = 2.4
    bias_rate_share = 0.1
    negatives_per_rating = 5
    unit = 1.0
    centre = 0.0
    default_shrinkage = (0.007, 3.0)

    def line(self) -> tuple[float, float]:
        return self.model._preference_line()

    def targets(self, values: np.ndarray) -> np.ndarray:
        return self.model._preference(values)

    def exposure(self, side: str) -> tuple[np.ndarray, np.ndarray]:
        counts = getattr(self.model, f"{side}_counts")
        # Passing over a well-known item says more than passing over an obscure one.
        weights = counts ** (0.35 if side == "item" else 0.6)
        slots = np.ceil(8 * weights / weights.mean()).astype(np.int64)
        return counts + self.negatives_per_rating * counts.sum() * slots / slots.sum(), slots

    def complete(self, regression: Regression, other_side: str) -> Regression:
        slots = self.exposure(other_side)[1]
        weights = slots / slots.sum() * regression.column_offsets
        mean_offset = (weights.astype(np.float32) @ regression.features)[: len(regression.pull)]
        negatives = self.negatives_per_rating * regression.second_moment(slots)
        return replace(
            regression,
            scaled_precision=regression.scaled_precision + negatives,
            pull=-self.negatives_per_rating * mean_offset,
        )


OBJECTIVES: dict[str, type[Objective]] = {"rating": Objective, "ranking": Ranking}
