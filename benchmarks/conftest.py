import time
from functools import partial

import numpy as np
import pytest
import results
from measuring import TIME_LIMIT, Timing

STARTED = time.perf_counter()
DOCS, BUILD = results.ROOT / "docs", results.ROOT / "build"


@pytest.fixture
def race(benchmark):
    """Runs jobs in turns, and gives each one's `Timing`. pytest-benchmark records the first."""

    def run(*jobs, rounds=3, calls=1, limit=TIME_LIMIT):
        timings = [Timing(limit) for _ in jobs]

        def others():
            for timing, job in zip(timings[1:], jobs[1:], strict=True):
                timing.add(job, calls)

        benchmark.pedantic(
            timings[0].add, (jobs[0], calls), teardown=lambda *_: others(), rounds=rounds
        )
        return timings

    return run


@pytest.fixture
def race_epochs(race, benchmark):
    """For each pair of a fit and a number of epochs, the time of an epoch in each round.

    It is the difference from a fit of one epoch, which leaves the set-up out. A virtual machine is
    slow to hand out idle memory, so that fit runs before and after, and the quicker one counts.
    """

    def run(*sides):
        timings = race(
            *(partial(fit, n) for fit, epochs in sides for n in (1, epochs, 1)), limit=20
        )
        before, long, after = (np.array([one.times for one in timings[n::3]]) for n in range(3))
        times = (long - np.minimum(before, after)) / [[epochs - 1] for _, epochs in sides]
        benchmark.extra_info["seconds an epoch"] = times.tolist()
        return times

    return run


def pytest_terminal_summary(terminalreporter):
    """A page of the manual is replaced only by a run in which all its benchmarks passed."""
    others = ("deselected", "skipped", "failed", "error")
    reports = [one for outcome in others for one in terminalreporter.stats.get(outcome, [])]
    passed = [one.nodeid for one in terminalreporter.stats.get("passed", [])]
    for page in results.PAGES:
        files = [path.name for path in (results.ROOT / "benchmarks").glob(page.files)]
        is_whole = all(any(name in test for test in passed) for name in files)
        is_whole &= not any(name in one.nodeid for name in files for one in reports)
        is_whole &= not any("::" in argument for argument in terminalreporter.config.args)
        late = [one.head_line for one in terminalreporter.stats.get("xfailed", [])]
        if path := page.write(DOCS if is_whole else BUILD, time.perf_counter() - STARTED, late):
            terminalreporter.write_line(f"{path.read_text()}\nWritten to {path}")
