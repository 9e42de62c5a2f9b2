"""The cores and the memory that this process may use, container limits included."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

OWN_GROUPS = Path("/proc/self/cgroup")
GROUPS = Path("/sys/fs/cgroup")


def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = _limits("cpu", ("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))
    return min([count or 1, *(math.ceil(quota / period) for quota, period in quotas)])


def memory() -> float:
    """In bytes, or infinity where the system does not say."""
    if not hasattr(os, "sysconf"):
        return math.inf
    limits = _limits("memory", ("memory.max",), ("memory.limit_in_bytes",))
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *map(min, limits)])


@cache
def _limits(controller: str, *versions: tuple[str, ...]) -> list[list[int]]:
    """The numbers in some files of each control group that sets a limit."""
    found = []
    for folder in _groups(controller):
        for names in versions:
            with suppress(OSError, ValueError):  # "max" and -1 stand for no limit
                text = " ".join((folder / name).read_text() for name in names)
                if min(numbers := [int(word) for word in text.split()]) > 0:
                    found.append(numbers)
    return found


def _groups(controller: str) -> Iterator[Path]:
    """This process's control group and those around it, since any of them may be the tightest."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []:
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root, own = GROUPS / (controllers and controller), PurePosixPath(name.lstrip("/"))
            yield from (root / group for group in (own, *own.parents))
