"""Replays the real schedule on more cores than there are, with measured block times."""

import heapq
import time
from collections import deque

import numpy as np

import funkrec as fr
from funkrec.data.trainset import Trainset
from funkrec.kernels._queue import Queue
from funkrec.training import fixed_point, starting
from funkrec.training.objectives import Objective
from funkrec.training.runner import as_records
from funkrec.training.schedule import schedule
from funkrec.training.threads import ThreadRunner, epochs_at_once


def block_times(ratings):
    """The default model's runner, and each task's least time of three, without the call's own."""
    objective = Objective(fr.FunkSVD(), Trainset.of(ratings, False, False))
    exposures = objective.exposure("user"), objective.exposure("item")
    runner = ThreadRunner(ratings, 64, exposures, None, fr.kernels.INSTRUCTION_SET)
    shards, blocks, sgd = (runner.users, runner.items), runner.blocks, fr.kernels.sgd
    starting.start_at_random(shards, objective)
    fixed_point.enter(runner, 64, None)
    sides = [shards[side].for_kernel(sgd, side) for side in (blocks.held, 1 - blocks.held)]
    rules, zero = as_records([objective.plan(ratings).epoch(0)]), np.zeros(1, np.int64)

    def seconds(task):
        arguments = blocks.triplets, task, Queue(zero, zero, 1), *sides, rules, np.empty(1)
        started = time.perf_counter()
        sgd.run_tasks(*arguments)
        return time.perf_counter() - started

    tasks = schedule(blocks)
    blocks.make_ready(np.arange(blocks.stripes**2), np.arange(0), 2)
    call = min(seconds(np.zeros_like(tasks[:1])) for _ in range(100))
    return blocks, np.min([list(map(seconds, tasks[:, None])) for _ in range(3)], axis=0) - call


def speed_up(blocks, times, threads):
    """As `Queue` deals the tasks out, over the epochs that one call would run."""
    epochs = min(epochs_at_once(len(blocks.triplets) * 64, threads), 30)
    stripes, times = np.tile(schedule(blocks)["stripes"], (epochs, 1)), np.tile(times, epochs)
    line_of, crossing_of = stripes[:, 1 - blocks.held].tolist(), stripes[:, blocks.held].tolist()
    lines, crossings = ([deque() for _ in range(blocks.stripes)] for _ in range(2))
    for task in range(len(times)):
        lines[line_of[task]].append(task)
        crossings[crossing_of[task]].append(task)
    ready, running, now = set(), [], 0.0

    def offer(waiting):
        if (
            waiting
            and lines[line_of[task := waiting[0]]][0] == crossings[crossing_of[task]][0] == task
        ):
            ready.add(task)

    for line in lines:
        offer(line)
    own = ()
    while ready or running:
        while ready and len(running) < threads:
            ready.remove(task := own[0] if own and own[0] in ready else min(ready))
            heapq.heappush(running, (now + times[task], task))
        now, task = heapq.heappop(running)
        own, crossing = lines[line_of[task]], crossings[crossing_of[task]]
        own.popleft(), crossing.popleft()
        offer(own), offer(crossing)
    return times.sum() / now
