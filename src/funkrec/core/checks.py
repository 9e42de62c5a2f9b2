"""The stated limits, and the checks that turn bad arguments into clear errors."""

import math
import re
from collections.abc import Collection
from importlib import import_module
from numbers import Real
from typing import Any

import numpy as np

from funkrec.core import machine

MAX_RANK = 4096
MAX_IDS = 2**31 - 1
MAX_ID_BYTES = 4096
MAX_LINE_BYTES = 16 << 20
MAX_RATING = 1e15  # its square, and sums of many, must stay within float32
MAX_THREADS = 1024
LEAST_MEMORY = 128 << 20


def check_whole(name: str, value: Any, least: int = 1, most: float = math.inf) -> None:
    is_whole = type(value) is int or isinstance(value, np.integer)
    if not (is_whole and least <= value <= most):
        limit = f" to {most}" if most < math.inf else " up"
        raise ValueError(f"{name} must be a whole number from {least}{limit}, not {value!r}")


def check_threads(threads: int | None) -> None:
    if threads is not None:
        check_whole("threads", threads, 1, MAX_THREADS)


def check_number(name: str, value: object, *, positive: bool = False) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf or (positive and not value):
        least = "above 0" if positive else "from 0 up"
        raise ValueError(f"{name} must be a number {least}, not {value!r}")


def check_share(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must be a share between 0 and 1, not {value!r}")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_memory(what: str, size: int) -> None:
    """Refuse at once what the system would otherwise grant, and later kill the process for."""
    if size > 1 << 20 and size > (memory := machine.memory()):
        raise MemoryError(
            f"{what} would take {size / 2**30:,.1f} GiB, "
            f"and this process may use {memory / 2**30:,.1f} GiB"
        )


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f'this needs {module}: run pip install ".[{extra}]" in the funkrec checkout'
        ) from error


def bytes_in(limit: int | str) -> int:
    """Of a `memory_limit`."""
    match = re.fullmatch(r"(\d+\.?\d*) ?([kmgt]?)(i?)b?", str(limit).strip().lower())
    size = match and float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(
        match[2] or " "
    )
    if not size or size < LEAST_MEMORY:
        raise ValueError(f'memory_limit must be a size from "128MiB" up, not {limit!r}')
    return int(size)
