"""Turns a column of dates or numbers into times."""

import re
from contextlib import suppress
from datetime import datetime
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from funkrec.core.errors import RowError
from funkrec.data.ids import is_arrow_text
from funkrec.data.tables.cells import as_text, matches, trimmed, without
from funkrec.data.tables.numbers import NO_NUMBER, numbers_from
from funkrec.data.tables.source import TableOptions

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
CLOCK_FORMATS = [
    *("", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p", ", %H:%M:%S", ", %I:%M:%S %p"),
    *(" %H:%M:%S.%f", "T%H:%M:%S", " %H:%M:%S UTC", " %H:%M:%S %z"),
]
ISO = r"\d{4}-\d\d-\d\d([T ]\d\d(:\d\d(:\d\d(\.\d{1,9})?)?)?)?"
ZONE = r"(Z|[-+]\d\d(:?\d\d)?)"
# Two formats of numbers: as they are, and a spreadsheet's days since 1900.
NUMBERS, SERIAL = "number", "serial"
SERIAL_1970, SERIAL_2100 = 25569, 73051
YEAR_1000 = -30610224000
HOW_TO_IGNORE = "time=False (--no-times) ignores all times"
HOW_TO_FORMAT = "give a time_format= (--time-format)"


def times_from(
    column: pa.Array, formats: list[str], options: TableOptions, may_be_serial: bool
) -> np.ndarray:
    """Seconds since 1970, from dates or from epoch seconds or smaller units; NaN where unreadable.

    An empty list of formats is filled with those that fit this piece, for the next ones.
    """
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return _seconds(column)
    is_dated = bool(formats) and formats[0] not in (NUMBERS, SERIAL)
    firsts = [] if formats else _first_cells(column)
    if firsts:
        is_number = [re.fullmatch(r"[-+]?[\d., ]*([eE][-+]?\d+)?", cell) for cell in firsts]
        is_dated = not any(is_number) or bool(formats_of(firsts[0]))
    if is_dated:
        column = column if is_arrow_text(column.type) else as_text(column)
        return _from_dates(column, firsts, formats)
    times = numbers_from(column, "time", options)[0]
    if not formats and len(known := times[np.isfinite(times)]):
        is_serial = may_be_serial and known.min() > SERIAL_1970 and known.max() < SERIAL_2100
        formats.append(SERIAL if is_serial else NUMBERS)
    if formats == [SERIAL]:
        return np.round((times - SERIAL_1970) * 86400, 3)
    for _unit in ("ms", "us", "ns"):
        if not (is_finer := np.abs(times) >= 1e11).any():  # as seconds, that is past the year 5000
            break
        times = np.where(is_finer, times / 1000, times)
    return times


def problem(cell: str) -> str:
    if cell == "''":
        return f"the time is missing; {HOW_TO_IGNORE}"
    example = "such as '%d/%m/%Y', with %y for a year of two digits"
    return f"the time {cell} cannot be read: {HOW_TO_FORMAT} {example}; {HOW_TO_IGNORE}"


def _first_cells(column: pa.Array) -> list[str]:
    """The first few that are no gaps."""
    for start in range(0, len(column), 4096):
        text = trimmed(as_text(column[start : start + 4096])).drop_null()
        if len(text := text.filter(~matches(text, NO_NUMBER))):
            return text[:5].to_pylist()
    return []


def _seconds(column: pa.Array) -> np.ndarray:
    return (column.to_numpy(zero_copy_only=False) - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _from_iso(column: pa.Array) -> np.ndarray | None:
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            column[:1].cast(pa.timestamp("ns", zone))  # fails sooner
            return _seconds(column.cast(pa.timestamp("ns", zone)))
    return None


def _from_dates(column: pa.Array, firsts: list[str], formats: list[str]) -> np.ndarray:
    if not formats and (times := _from_iso(column)) is not None:
        return times
    column = trimmed(column)
    if not formats and matches(pa.array(firsts), f"{ISO}{ZONE}?").any():
        # Some have a zone and some not, or some are no dates.
        parts = [_from_iso(without(column, ~matches(column, ISO + zone))) for zone in ("", ZONE)]
        if parts[0] is not None and parts[1] is not None:
            times = np.fmax(parts[0], parts[1])
            for form in ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M"):  # without padding
                times = np.fmax(times, _parsed(without(column, ~np.isnan(times)), form))
            return times
    tried = formats or next(filter(None, map(formats_of, firsts)), [])
    readings = {form: _parsed(column, form) for form in tried}
    if not readings:
        return np.full(len(column), np.nan)
    unread = {form: np.isnan(times).sum() for form, times in readings.items()}
    best, *others = fitting = [form for form in tried if unread[form] == min(unread.values())]
    for other in others:
        if (differs := np.abs(readings[other] - readings[best]) > 0).any():
            row = differs.argmax()
            problem = f"could be {best} or {other}: {HOW_TO_FORMAT}"
            raise RowError(row, f"the time {column[row].as_py()!r} {problem}")
    if not formats:
        formats += fitting
    return readings[best]


def _parsed(column: pa.Array, form: str) -> np.ndarray:
    """As by Python's `strptime`. Arrow's is C's, which has no %f and takes 24 for the year 0024."""
    before, has_fraction, after = form.partition("%f")
    fraction = 0
    if has_fraction:
        mark = before[-1] if before.endswith((".", ",", ":")) else ""
        before = before.removesuffix(mark)
        digits = dict.fromkeys("dmyHIMS", r"\d\d?") | {"Y": r"\d{4}"}
        start = re.sub("%(.)", lambda code: digits.get(code[1], r"\S+?"), re.escape(before))
        pattern = rf"^(?P<start>{start})(?:{re.escape(mark)}(?P<fraction>\d+))?"
        found = pc.struct_field(pc.extract_regex(column, pattern), "fraction")
        fraction = pc.utf8_replace_slice(found, 0, 0, "0.").cast(pa.float64())
        fraction = fraction.to_numpy(zero_copy_only=False)
        column = pc.replace_substring_regex(column, pattern, r"\1", max_replacements=1)
    times = _seconds(pc.strptime(column, before + after, "s", error_is_null=True)) + fraction
    return np.where(times < YEAR_1000, np.nan, times)


def formats_of(text: str) -> list[str]:
    if text.isdecimal():
        is_date = re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{6})?", text)
        return ["%Y%m%d" + "%H%M%S" * (len(text) > 8)] if is_date else []
    if len(re.findall(r"\d+|[^\W\d]+", text)) < 3:
        return []
    formats = []
    for date, clock in product(DATE_FORMATS, CLOCK_FORMATS):
        if clock.count(":") == text.count(":") or clock.endswith("%z"):
            with suppress(ValueError):
                datetime.strptime(text, date + clock)
                formats.append(date + clock)
    return formats


def is_time(cell: str) -> bool:
    """Whether a cell is a date, or a number that could be an epoch time and hardly a rating."""
    return bool(re.fullmatch(r"\d{9,19}(\.\d*)?|\d{4}-\d\d-\d\d.*", cell) or formats_of(cell))
