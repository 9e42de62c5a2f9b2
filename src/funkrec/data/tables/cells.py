"""Turns a column of cells into ids, numbers or times."""

import re
from contextlib import suppress
from datetime import datetime
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from funkrec.core.errors import RowError
from funkrec.data.ids import Ids, as_ids, is_arrow_text, parse_integers
from funkrec.data.values import as_times

DATE_FORMATS = [
    *(f"%Y{mark}%m{mark}%d" for mark in "-/."),
    *(
        f"{a}{mark}{b}{mark}{year}"
        for year in ("%Y", "%y")
        for mark in "/-"
        for a, b in (("%d", "%m"), ("%m", "%d"))
    ),
    *("%y-%m-%d", "%d.%m.%Y", "%d.%m.%y", "%d %B %Y", "%d %b %Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%B %d, %Y", "%b %d, %Y", "%B %d %Y", "%b %d %Y"),
]
CLOCK_FORMATS = ["", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p", ", %H:%M:%S"]


def trimmed(column: pa.Array) -> pa.Array:
    """Text without surrounding spaces, and with null for an empty cell."""
    if not is_arrow_text(column.type):
        return column
    column = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.equal(pc.binary_length(column), 0), pa.nulls(1, column.type)[0], column)


def ids_from_text(column: pa.Array, what: str) -> Ids:
    """Integers if every cell prints back as it was written, else text."""
    if not column.null_count:
        numbers, exact = parse_integers(column)
        if exact.all():
            return numbers
    column = trimmed(column)
    if column.null_count:
        raise RowError(_first_null(column), f"the {what} id is missing")
    if (row := pc.index(pc.match_substring(column, "\n"), True).as_py()) >= 0:
        raise RowError(row, f"the {what} id runs over several lines; is a quote left open?")
    numbers, exact = parse_integers(column)
    return numbers if exact.all() else column


def ids_from(column: pa.Array, what: str, is_text: bool) -> Ids:
    return ids_from_text(column, what) if is_text else as_ids(column, what)


def numbers_from(column: pa.Array, what: str) -> pa.Array:
    """Doubles, with null for an empty cell. A decimal comma is understood."""
    if not is_arrow_text(column.type):
        return column.cast(pa.float64(), safe=False)
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.float64())
    column = trimmed(column)
    with_comma = pc.match_substring(column, ",")
    unclear = pc.match_substring_regex(column, r"^[-+]?[1-9]\d{0,2},\d{3}$")
    if pc.any(unclear).as_py() and unclear.equals(with_comma):
        row = pc.index(unclear, True).as_py()
        problem = "may have a decimal comma or a thousands mark: save it without the comma"
        raise RowError(row, f"the {what} {column[row].as_py()!r} {problem}")
    pointed = pc.replace_substring(pc.replace_substring(column, ",", "."), "\N{MINUS SIGN}", "-")
    return cast(pointed, pa.float64(), what, written=column)


def cast(column: pa.Array, kind: pa.DataType, what: str, written: pa.Array = None) -> pa.Array:
    """Text as numbers, or an error that names the first cell that is none."""
    try:
        return column.cast(kind)
    except pa.ArrowInvalid:
        row = _first_uncastable(column, kind)
        cell = (column if written is None else written)[row].as_py()[:80]
        whole = "whole " * pa.types.is_integer(kind)
        raise RowError(row, f"the {what} {cell!r} is not a {whole}number") from None


def _first_uncastable(column: pa.Array, kind: pa.DataType) -> int:
    low, high = 0, len(column)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            column[low:middle].cast(kind)
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low


def _first_null(column: pa.Array) -> int:
    return pc.index(column.is_null(), True).as_py()


def times_from(column: pa.Array, formats: list[str]) -> np.ndarray:
    """Seconds since 1970, from dates or from epoch seconds, milliseconds or smaller units.

    An empty list of formats is filled with those that fit these dates, for the next piece.
    """
    if is_arrow_text(column.type) and len(column):
        first = (column[0].as_py() or "").strip()
        is_number = re.fullmatch(r"[-+]?\d*[.,]?\d*([eE][-+]?\d+)?", first)
        if is_number and not formats and not _formats_of(first):
            column = numbers_from(column, "time")
        else:
            column = _dates_from(trimmed(column), first, formats)
    if column.null_count:
        raise RowError(_first_null(column), "the time is missing; time=False ignores all times")
    times = as_times(column.to_numpy(zero_copy_only=False))
    # As seconds, 10^11 would lie in the year 5138.
    while len(times) and np.abs(times).max() >= 1e11:
        times = np.where(np.abs(times) >= 1e11, times / 1000, times)
    return times


def _dates_from(column: pa.Array, first: str, formats: list[str]) -> pa.Array:
    if not formats:
        for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
            with suppress(pa.ArrowInvalid):
                return column.cast(kind)
    tried = formats or _formats_of(first)
    readings = {form: pc.strptime(column, form, "s", error_is_null=True) for form in tried}
    fitting = [form for form in tried if readings[form].null_count == column.null_count]
    if not fitting:
        row = max(map(_first_null, readings.values()), default=0)
        problem = "cannot be read: give a time_format such as '%d/%m/%Y', or time=False"
        raise RowError(row, f"the time {column[row].as_py()!r} {problem}")
    dates = readings[fitting[0]]
    for other in fitting[1:]:
        if not readings[other].equals(dates):
            row = pc.index(pc.equal(readings[other], dates), False).as_py()
            problem = f"could be {fitting[0]} or {other}: give the time_format"
            raise RowError(row, f"the time {column[row].as_py()!r} {problem}")
    if not formats:
        formats += fitting
    return dates


def _formats_of(text: str) -> list[str]:
    if text.isdecimal():
        is_date = re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{6})?", text)
        return ["%Y%m%d" + "%H%M%S" * (len(text) > 8)] if is_date else []
    formats = []
    for date, clock in product(DATE_FORMATS, CLOCK_FORMATS):
        with suppress(ValueError):
            datetime.strptime(text, date + clock)
            formats.append(date + clock)
    return formats


def is_time(cell: str) -> bool:
    """Whether a cell is a date, or a number that could be an epoch time and hardly a rating."""
    return bool(re.fullmatch(r"\d{9,19}(\.\d*)?|\d{4}-\d\d-\d\d.*", cell) or _formats_of(cell))
