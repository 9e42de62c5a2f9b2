"""The epoch loop: rates, history, divergence, early stopping and checkpoints."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np

from funkrec.core.errors import DivergenceError
from funkrec.core.progress import Progress
from funkrec.training.checkpoint import Checkpoint, Learnt
from funkrec.training.descent import LocalRunner, Rule, Shard
from funkrec.training.schedule import schedule

RUNAWAY = 100  # times the squared error at the start
BIAS_PRIOR_STRENGTH = 3.0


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
    negatives: int = 0  # pairs an epoch learns as zeros

    def rule_at(self, epoch: int) -> Rule:
        rate = self.rate * (1 - epoch / self.epochs if self.decay else 1)
        rates = {"rate": rate, "bias_rate": rate * self.bias_rate_share}
        return {"bias_prior_strength": BIAS_PRIOR_STRENGTH} | self.rule | rates

    def tasks_at(self, epoch: int, runner: LocalRunner) -> np.ndarray:
        tasks = schedule(runner.blocks, np.random.default_rng([self.seed, epoch]))
        if self.negatives:
            users, items = (
                np.diff(shard.pool_bounds) / shard.pool_bounds[-1]
                for shard in (runner.users, runner.items)
            )
            shares = users[tasks["user_stripe"]] * items[tasks["item_stripe"]]
            tasks["negatives"] = np.rint(self.negatives * shares)
        return tasks


@dataclass
class Validation:
    metric: str
    measure: Callable[[Shard, Shard], float] = field(repr=False)
    patience: int

    def epochs_since_best(self, history: list[dict[str, float]]) -> int:
        scores = np.array([entry[f"validation_{self.metric}"] for entry in history])
        return len(scores) - 1 - int(scores.argmin() if self.metric == "rmse" else scores.argmax())

    def has_stalled(self, history: list[dict[str, float]]) -> bool:
        return bool(history) and self.epochs_since_best(history) >= self.patience


def train(
    plan: Plan, runner: LocalRunner, validation: Validation | None, checkpoint: Checkpoint | None
) -> Learnt:
    """Run the epochs that are still to do, and return the last or the best state."""
    learnt = Learnt(runner.users, runner.items)
    if checkpoint:
        checkpoint.resume(learnt)
    history = learnt.history

    with checkpoint or nullcontext(), Progress("Training", plan.epochs) as progress:
        while len(history) < plan.epochs and not (validation and validation.has_stalled(history)):
            history.append(_run_epoch(plan, runner, history))
            if validation:
                runner.gather()
                score = validation.measure(runner.users, runner.items)
                history[-1][f"validation_{validation.metric}"] = score
                if validation.epochs_since_best(history) == 0:
                    learnt.best = runner.users.copy(), runner.items.copy()
            if checkpoint and checkpoint.is_due():
                checkpoint.save(learnt, runner.gather)
            progress.show(len(history), f"RMSE {history[-1]['train_rmse']:.4f}")
        runner.gather()
        if checkpoint:
            checkpoint.save(learnt, runner.gather)
    return learnt


def _run_epoch(
    plan: Plan, runner: LocalRunner, history: list[dict[str, float]]
) -> dict[str, float]:
    epoch = len(history)
    tasks, rule = plan.tasks_at(epoch, runner), plan.rule_at(epoch)
    # fsum is exact, so the total does not depend on how the blocks were grouped.
    total = math.fsum(runner.run_epoch(tasks, rule))
    loss = total / (len(runner.blocks.triplets) + int(tasks["negatives"].sum()))
    first_loss = (history[0]["train_rmse"] / plan.unit) ** 2 if history else 0
    if not (math.isfinite(loss) and loss <= RUNAWAY * max(plan.starting_loss, first_loss)):
        raise diverged(epoch + 1, plan)
    return {"epoch": epoch + 1, "learning_rate": rule["rate"], "train_rmse": plan.unit * loss**0.5}


def diverged(epoch: int, plan: Plan) -> DivergenceError:
    return DivergenceError(
        f"training diverged in epoch {epoch}: lower learning_rate, which is {plan.rate:g}"
    )
