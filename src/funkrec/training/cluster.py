"""The runner for Dask workers: each task is one square of blocks, read from a shared store.

A group of user stripes stays on its worker, and item stripes pass from worker to worker. Tasks
change their stripes in place, because copying them would cost as much as the work. So each
carries a count of its steps: when Dask replays a task after losing a worker, the count is wrong,
and the client starts again from the last state that it gathered.
"""

import math
import time
from dataclasses import dataclass
from functools import lru_cache
from operator import getitem
from typing import Any

import numpy as np

from funkrec.core.checks import import_extra
from funkrec.data.blocks import Blocks, power_of_two_below
from funkrec.data.ratings import Ratings
from funkrec.files.store import Store, open_store
from funkrec.kernels import instruction_sets
from funkrec.training.checkpoint import Throttle
from funkrec.training.runner import Rule, Shard
from funkrec.training.schedule import in_squares
from funkrec.training.threads import ThreadRunner, run_tasks

ATTEMPTS = 5  # in a row, without finishing an epoch
WAIT_FOR_WORKERS = 120  # seconds
LEAST_SECONDS_BETWEEN_GATHERS = 30


class StaleStripes(Exception):
    """A task was given stripes that had already moved on."""


@dataclass(eq=False)
class Travelling:
    shard: Shard
    steps: int = 0

    def __sizeof__(self) -> int:
        # Dask moves the smaller input to the larger, and spills by this figure.
        return self.shard.factors.nbytes + self.shard.states.nbytes

    def __reduce__(self) -> Any:
        # A copy, since the shard may be worked on while a message that holds it is still queued.
        return Travelling, (self.shard.copy(), self.steps)


@dataclass(frozen=True)
class Job:
    store: str
    fingerprint: int
    instruction_set: str


@lru_cache(maxsize=1)
def _open_blocks(job: Job) -> Blocks:
    store = open_store(job.store)
    if store.fingerprint() != job.fingerprint:
        raise ValueError(f"a worker sees other data at {job.store} than the client does")
    return store.blocks()


def _run_square(
    job: Job, tasks: np.ndarray, rule: Rule, step: int, users: Travelling, items: Travelling
) -> tuple[Travelling, Travelling, np.ndarray]:
    if users.steps != step or items.steps != step:
        raise StaleStripes
    users.steps = items.steps = -1
    threads = import_extra("distributed", "cluster").get_worker().state.nthreads
    blocks = _open_blocks(job)
    losses = run_tasks(blocks, tasks, users.shard, items.shard, rule, threads, job.instruction_set)
    return Travelling(users.shard, step + 1), Travelling(items.shard, step + 1), losses


class ClusterRunner(ThreadRunner):
    """It uses the given instruction set, or the best below it that all workers have."""

    def __init__(self, client: Any, store: Ratings, *arguments: Any) -> None:
        if not isinstance(store, Store):
            raise TypeError("a cluster trains from a store that its workers can read: see prepare")
        super().__init__(store, *arguments)
        self.client, self.store = client, store
        client.wait_for_workers(1, timeout=WAIT_FOR_WORKERS)
        own = instruction_sets()
        allowed = own[: own.index(self.instruction_set) + 1]
        answers = client.run(instruction_sets, on_error="return").values()
        theirs = [sets for sets in answers if isinstance(sets, list)]  # one may just have died
        self.instruction_set = [one for one in allowed if all(one in sets for sets in theirs)][-1]
        self._since_gather: list[tuple[np.ndarray, Rule]] = []
        self._remote: list[list[Any]] = []  # futures of user and item groups
        self._homes: list[str] = []
        self._step, self._throttle, self._gathered_at = 0, Throttle(), time.monotonic()

    def run_tasks(self, tasks: np.ndarray, rule: Rule) -> np.ndarray:
        is_old = time.monotonic() - self._gathered_at > LEAST_SECONDS_BETWEEN_GATHERS
        if is_old and self._throttle.is_due():
            self.gather()
        losses = self._surviving_losses(lambda: self.client.gather(self._submit(tasks, rule)))
        self._since_gather.append((tasks, rule))
        return np.concatenate(losses)

    def gather(self) -> None:
        if not self._since_gather:
            return
        started = time.monotonic()
        for local, remote in zip(self._groups(), self._surviving_losses(self._fetch), strict=True):
            for shard, arrived in zip(local, remote, strict=True):
                shard.factors[:], shard.states[:] = arrived.shard.factors, arrived.shard.states
        self._since_gather.clear()
        self._throttle.ran_since(started)
        self._gathered_at = time.monotonic()

    def _fetch(self) -> list[list[Travelling]]:
        sides = self.client.gather(self._remote)
        if any(group.steps != self._step for side in sides for group in side):
            raise StaleStripes
        return sides

    def _surviving_losses(self, action: Any) -> Any:
        """Do something with the workers' state, rebuilding it whenever a worker has died."""
        from concurrent.futures import CancelledError

        from distributed import KilledWorker

        for attempts_left in reversed(range(ATTEMPTS)):
            if not self._remote:
                self.client.wait_for_workers(1, timeout=WAIT_FOR_WORKERS)
            try:
                if not self._remote:
                    self._scatter()
                    for tasks, rule in self._since_gather:
                        self.client.gather(self._submit(tasks, rule))
                return action()
            except (StaleStripes, CancelledError, KilledWorker, OSError) as error:
                # A closed or timed-out connection is an OSError too, but names no file.
                if getattr(error, "filename", None):
                    raise
                self._remote = []
                if not attempts_left:
                    raise ConnectionError(f"the cluster lost workers {ATTEMPTS} times") from error

    def _groups(self) -> list[list[Shard]]:
        side = self.blocks.stripes // len(self._homes)
        return [
            [shard.part(first, first + side) for first in range(0, self.blocks.stripes, side)]
            for shard in (self.users, self.items)
        ]

    def _scatter(self) -> None:
        workers = sorted(self.client.nthreads())
        # With a number of workers that is no power of two, more groups share out more evenly.
        groups = power_of_two_below(len(workers))
        groups = min(groups if groups == len(workers) else 8 * groups, self.blocks.stripes)
        self._homes = [workers[group % len(workers)] for group in range(groups)]
        self._step = 0
        self._remote = [
            [
                self.client.scatter(Travelling(shard), workers=[home], hash=False, timeout=2)
                for shard, home in zip(side, self._homes, strict=True)
            ]
            for side in self._groups()
        ]

    def _submit(self, tasks: np.ndarray, rule: Rule) -> list[Any]:
        job = Job(str(self.store.path), self.store.fingerprint(), self.instruction_set)
        users, items = self._remote
        side, losses = math.isqrt(len(tasks)) // len(users), []
        for square in in_squares(tasks, side):
            user, item = square["user_stripe"][0] // side, square["item_stripe"][0] // side
            step = self._step + int(square["round"][0]) // side
            at_home = {"workers": [self._homes[user]], "allow_other_workers": True, "pure": False}
            done = self.client.submit(
                _run_square, job, square, rule, step, users[user], items[item], **at_home
            )
            users[user], items[item], loss = self.client.map(
                getitem, [done] * 3, range(3), **at_home
            )
            losses.append(loss)
        self._step += len(users)
        return losses
