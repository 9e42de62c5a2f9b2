"""`Plan`: the rule and the rate of each epoch."""

from dataclasses import dataclass

from funkrec.training.runner import Epoch, Rule

BIAS_PRIOR_STRENGTH = 3.0
LONGEST_STEP = 0.35  # of a batch, as a share of its error
SMALLEST_BATCH, LARGEST_BATCH = 2, 8


@dataclass
class Plan:
    """What each epoch does. It follows from the options and the data alone."""

    epochs: int
    seed: int
    rate: float
    decay: bool
    bias_rate_share: float
    rule: Rule  # the fields that no epoch changes
    unit: float  # rating units in one unit of the targets
    starting_loss: float  # a mean squared error that untrained factors could have
    largest_target: float
    negatives: int = 0  # pairs an epoch learns as zeros

    def epoch(self, number: int) -> Epoch:
        rate = self.rate * (1 - number / self.epochs if self.decay else 1)
        # A row's squares add up to about its targets' size. A batch's steps must not overshoot.
        batch = LONGEST_STEP / (rate * self.starting_loss**0.5 or 1)
        own = {
            "rate": rate,
            "bias_rate": rate * self.bias_rate_share,
            "bias_prior_strength": BIAS_PRIOR_STRENGTH,
            "batch": int(min(max(batch, SMALLEST_BATCH), LARGEST_BATCH)),
            "phase": number,
        }
        return Epoch(self.rule | own, self.negatives, (self.seed, number))
