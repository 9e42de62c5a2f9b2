"""Turns a table's column of dates or numbers into times."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa

from funkrec.core.errors import RowError
from funkrec.data.ids import is_arrow_text
from funkrec.data.tables.cells import as_text, matches, trimmed
from funkrec.data.tables.dates import DAY, parse_dates
from funkrec.data.tables.numbers import NO_NUMBER, numbers_from
from funkrec.data.tables.source import TableOptions
from funkrec.data.times import (
    LEAST_DATE,
    describe,
    each_to_seconds,
    seconds_in,
    to_seconds,
    typical_time,
)

# Any of these may have a time of day and a zone after it.
DATE_FORMATS = [
    *(f"%Y{mark}%m{mark}%d" for mark in "-/."),
    *(
        f"{a}{mark}{b}{mark}{year}"
        for year in ("%Y", "%y")
        for mark in "/-"
        for a, b in (("%d", "%m"), ("%m", "%d"))
    ),
    *("%y-%m-%d", "%d.%m.%Y", "%d.%m.%y", "%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d/%b/%Y"),
    *("%b %d, %Y", "%b %d %Y", "%Y-%m", "%Y-%m-%dT%H", "%Y%m%dT%H%M%S", "%Y%m%dT%H%M%S%z"),
    *("%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y"),
]
# The formats of numbers: all in one unit, each in its own, and a spreadsheet's days since 1900.
NUMBER_FORMATS = NUMBERS, EPOCH, SERIAL = "number", "epoch", "serial"
SERIAL_1970, SERIAL_2100 = 25569, 73051
WORD = r"[^\W\d]{2,12}\.?"
LIKE_A_DATE = re.compile(
    rf"""(?x) (?:{WORD},?[ ])?? (?:
        \d{{1,4}} ([-/.]) \d\d? \1 \d{{1,4}} (?!\1|\d)                        # 1/3/2024
        | \d\d? \w{{0,2}} \W+ (?:de[ ])? {WORD} \W+ (?:de[ ])? \d\d(?:\d\d)?\b  # 1. März 2024
        | {WORD} [ ]+ \d\d? \w{{0,2}} ,?[ ] (?:\d{{4}}|\d\d:\d\d)              # March 1st, 2024
        | \d{{4}} (?:-W\d\d|-\d\d$|年\d|\d{{4}}T\d{{4}})                       # 2024-W09
    )"""
)
NO_TIME = rf"{NO_NUMBER}|0000-00-00( 00:00:00)?"
HOW_TO_IGNORE = "time=False (--no-times) ignores all times"
HOW_TO_FORMAT = "give a time_format= (--time-format)"


class TimeColumn:
    """Reads the pieces of one table's column. The first that has a time settles how it is written.

    Attributes:
        formats: those that fit so far; none for numbers; or None while that is open.
    """

    def __init__(self, given: str | None, options: TableOptions, earlier: Sequence[str]) -> None:
        """Where two formats fit, one that an `earlier` table of the call used is taken."""
        self._options, self._earlier, self._is_given = options, earlier, given is not None
        self.formats = None if given is None else [] if given in NUMBER_FORMATS else [given]

    def read(self, column: pa.Array) -> tuple[np.ndarray, np.ndarray, bool]:
        """The times, NaN where there is none; which cells are unreadable; and if they are numbers.

        Numbers come back as they are, since only all of them together show their unit.
        """
        if pa.types.is_temporal(column.type) and not pa.types.is_time(column.type):
            return seconds_in(column.to_numpy(False)), np.zeros(len(column), bool), False
        if self.formats is None:
            if not (firsts := first_times(column)):
                return np.full(len(column), np.nan), np.zeros(len(column), bool), False
            self.formats = _formats_for(firsts)
        if not self.formats:
            numbers, is_word = numbers_from(column, "time", self._options)
            return numbers, is_word | np.isinf(numbers), True
        column = column if is_arrow_text(column.type) else as_text(column)
        times = self._from_dates(column)
        if (is_bad := np.isnan(times)).any():
            is_bad &= ~matches(trimmed(column).fill_null(""), NO_TIME)
        return times, is_bad, False

    def _from_dates(self, column: pa.Array) -> np.ndarray:
        formats = self.formats or []
        if formats == ["%Y-%m-%d"] and not self._is_given:
            for zone in (None, "UTC"):  # Arrow reads plain ISO 8601 much faster
                with suppress(pa.ArrowInvalid):
                    column[:1].cast(pa.timestamp("us", zone))  # fails sooner
                    return seconds_in(column.cast(pa.timestamp("us", zone)).to_numpy(False))
        column = trimmed(column)
        readings = {
            form: parse_dates(column, form, with_any_clock=not self._is_given) for form in formats
        }
        unread = {form: np.isnan(times).sum() for form, times in readings.items()}
        fitting = [form for form in formats if unread[form] == min(unread.values())]
        best, *others = fitting = [form for form in fitting if form in self._earlier] or fitting
        for other in others:
            if (differs := np.abs(readings[other] - readings[best]) > 0).any():
                row = differs.argmax()
                problem = f"could be {best} or {other}: {HOW_TO_FORMAT}"
                raise RowError(row, f"the time {column[row].as_py()!r} {problem}")
        self.formats = fitting
        return readings[best]


def problem(cell: str) -> str:
    example = "such as '%d/%m/%Y', with %y for a year of two digits"
    if re.search(r"\d:\d\d.* [A-Z]{3,4}\b(?<!UTC)", cell):
        example = "in which a zone that is unknown or ambiguous stands as plain text"
    return f"the time {cell} cannot be read: {HOW_TO_FORMAT} {example}; {HOW_TO_IGNORE}"


def first_times(column: pa.Array, count: int = 5) -> list[str]:
    """The first few cells that are no gaps."""
    for start in range(0, len(column), 4096):
        text = trimmed(as_text(column[start : start + 4096])).drop_null()
        if len(text := text.filter(~matches(text, NO_TIME))):
            return text[:count].to_pylist()
    return []


def _formats_for(firsts: list[str]) -> list[str]:
    """Those of the first cell that is a date, or none where the cells are numbers."""
    numbers = [cell for cell in firsts if re.fullmatch(r"[-+]?[\d., ]*([eE][-+]?\d+)?", cell)]
    if not all(map(formats_of, numbers)):
        return []
    return list(next(filter(None, map(formats_of, firsts)), DATE_FORMATS[:1]))


@lru_cache(256)
def formats_of(text: str) -> tuple[str, ...]:
    if text.isdecimal():
        is_date = re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{6})?", text)
        if not is_date:
            return ()
        return ("%Y%m%d%H%M%S" if len(text) > 8 else "%Y%m%d",)
    if not is_like_a_date(text):
        return ()
    cell = pa.array([text])
    marks = set(text) | {"%"}
    possible = (form for form in DATE_FORMATS if set(re.findall(r"\W", form)) <= marks)
    return tuple(
        form for form in possible if np.isfinite(parse_dates(cell, form, with_any_clock=True)[0])
    )


def is_like_a_date(text: str) -> bool:
    """Whether a cell has the shape of a date, whether or not its format is known."""
    return len(text) < 64 and bool(LIKE_A_DATE.match(text))


def is_time(cell: str) -> bool:
    """Whether a cell is a date, or a number that could be an epoch time and hardly a rating."""
    return bool(re.fullmatch(r"\d{9,19}(\.\d*)?|\d{4}-\d\d-\d\d.*", cell) or formats_of(cell))


def convert_numbers(
    parts: list[np.ndarray], given: str | None, may_be_serial: bool, beside_dates: bool
) -> str:
    """Bring all the numeric times of one call to seconds, in place. Returns their format."""
    low = np.fmin.reduce(list(map(np.fmin.reduce, parts))) if may_be_serial else 0
    is_serial = low > SERIAL_1970 and np.fmax.reduce(list(map(np.fmax.reduce, parts))) < SERIAL_2100
    if given == SERIAL or (given is None and is_serial):
        for part in parts:
            np.round((part - SERIAL_1970) * DAY, 3, out=part)
        return SERIAL
    if given == EPOCH:
        each_to_seconds(parts)
    else:
        how_to_mix = (
            'time_format="epoch" (--time-format epoch) reads each in its own unit, '
            'and "number" keeps their order'
        )
        to_seconds(parts, None if given else how_to_mix)
    if beside_dates and not given and (typical := typical_time(*parts)) < LEAST_DATE:
        raise ValueError(
            f"some times are dates, and others are numbers such as {describe(typical)}: say what "
            'those are with time_format="serial" or "number" (--time-format)'
        )
    return given or NUMBERS
