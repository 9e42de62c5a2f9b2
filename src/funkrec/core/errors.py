"""The errors and the warning that funkrec raises."""

import sys
import warnings
from typing import SupportsInt

from funkrec.core.text import printable


class DataWarning(UserWarning):
    """Some of the input was left out, for the reason given."""


class RetrainWarning(DataWarning):
    """So much has come in through `update` that a new `fit` would do clearly better."""


def warn(message: str, kind: type[Warning] = DataWarning) -> None:
    """A warning that points at the caller's own code."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(
        ("funkrec.", "contextlib")
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(printable(message), kind, stacklevel=level)


class NotFittedError(ValueError, AttributeError):
    """A model was used before `fit`."""


class DivergenceError(ValueError):
    """Training ran away instead of settling."""


class NoRowsError(ValueError):
    """A table without data, which is no fault in one part of a data set or in an update."""


class RowError(ValueError):
    """A bad value at a position, which a reader can turn into a line of its file."""

    def __init__(self, row: SupportsInt, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = int(row), problem

    def __str__(self) -> str:
        return f"row {self.row}: {self.problem}"
