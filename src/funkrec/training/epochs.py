"""The epoch loop: rates, history, divergence, early stopping and checkpoints."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np

from funkrec.core.errors import DivergenceError
from funkrec.core.progress import Progress
from funkrec.training import fixed_point
from funkrec.training.checkpoint import Checkpoint, Learnt
from funkrec.training.plan import Plan
from funkrec.training.prior_steps import PriorStep
from funkrec.training.runner import Runner, Shard

RUNAWAY = 100  # times the squared error at the start
PRIOR_STEPS = 10  # in a run, about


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
    plan: Plan,
    runner: Runner,
    validation: Validation | None,
    checkpoint: Checkpoint | None,
    pulls: Sequence[PriorStep],
) -> Learnt:
    """Run the epochs that are still to do, and return the last or the best state.

    In fixed point, it may raise `OutOfRange`.
    """
    learnt = Learnt(runner.users, runner.items)
    if checkpoint:
        checkpoint.resume(learnt)
    history = learnt.history

    with checkpoint or nullcontext(), Progress("Training", plan.epochs) as progress:
        while len(history) < plan.epochs and not (validation and validation.has_stalled(history)):
            most = 1 if validation or checkpoint else runner.epochs_at_once
            if pulls:
                most = min(most, _step_to_priors(plan, runner, len(history), pulls))
            _run_epochs(plan, runner, history, most)
            if validation:
                runner.gather()
                fixed_point.check_factors(runner)
                score = validation.measure(runner.users.in_floats(), runner.items.in_floats())
                history[-1][f"validation_{validation.metric}"] = score
                if validation.epochs_since_best(history) == 0:
                    learnt.best = runner.users.in_floats(), runner.items.in_floats()
            if checkpoint and checkpoint.is_due():
                checkpoint.save(learnt, runner.gather)
            progress.show(len(history), f"RMSE {history[-1]['train_rmse']:.4f}")
        runner.gather()
        fixed_point.check_factors(runner)
        if checkpoint:
            checkpoint.save(learnt, runner.gather)
    return learnt


def _step_to_priors(plan: Plan, runner: Runner, done: int, pulls: Sequence[PriorStep]) -> int:
    """Pull the rows if that is due. Returns the epochs until it next is."""
    every = max(plan.epochs // PRIOR_STEPS, 1)
    if done and done % every == 0:
        runner.gather()
        coming = [plan.epoch(number) for number in range(done, plan.epochs)[:every]]
        for pull, shard in zip(pulls, (runner.users, runner.items), strict=True):
            pull.apply(shard, coming)
        runner.scatter()
    return every - done % every


def _run_epochs(plan: Plan, runner: Runner, history: list[dict[str, float]], most: int) -> None:
    epochs = [plan.epoch(number) for number in range(len(history), plan.epochs)[:most]]
    for epoch, loss in zip(epochs, runner.run_epochs(epochs), strict=True):
        number, rate = len(history) + 1, epoch.rule["rate"]
        fixed_point.check_loss(runner, loss, plan, number)
        first_loss = (history[0]["train_rmse"] / plan.unit) ** 2 if history else 0
        if not (math.isfinite(loss) and loss <= RUNAWAY * max(plan.starting_loss, first_loss)):
            raise diverged(number, plan)
        history.append(
            {"epoch": number, "learning_rate": rate, "train_rmse": plan.unit * loss**0.5}
        )


def diverged(epoch: int, plan: Plan) -> DivergenceError:
    return DivergenceError(
        f"training diverged in epoch {epoch}: lower learning_rate, which is {plan.rate:g}"
    )
