"""Finds the column that says when each row happened."""

import re
from enum import IntEnum

import numpy as np
import pyarrow as pa

from funkrec.core.errors import warn
from funkrec.data.tables import times
from funkrec.data.tables.cells import matches
from funkrec.data.tables.dates import DAY, parse_dates
from funkrec.data.tables.names import role_of, simplified
from funkrec.data.tables.source import FIRST_ROWS, NUMBER, Source

TIME_HINT = r"(?i:time|date|datum|fecha|when|stamp|creat|modif|[_ ](at|on)$)|[a-z](At|On)$"
OTHER_DATES = r".*(release|birth|publi|expir).*|dob"  # of an item or a user, and not of the row
SERIAL_DAY = r"[345]\d{4}([.,]\d+)?"  # a spreadsheet's date from 1982 to 2064
TIME_OF_DAY = r"(?i)\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)?"


class Evidence(IntEnum):
    """What says that a column holds the times, the strongest first."""

    NAME = 0
    HINT_AND_CELLS = 1
    CELLS = 2
    HINT = 3  # its first rows are all empty


def find_times(source: Source, free: list[int], is_named: bool) -> dict[str, int]:
    """The position of the `"time"`, and of a `"time of day"` that completes it.

    Any other column that may hold the times is named in a warning.
    """
    names = {place: source.header[place] if source.header else str(place) for place in free}
    published = [place for place in free if "publi" in simplified(names[place])]
    free = [place for place in free if not re.fullmatch(OTHER_DATES, simplified(names[place]))]
    cells = {place: _first_cells(source, place) for place in free}
    clocks = [place for place in free if _all_match(TIME_OF_DAY, cells[place])]
    evidence = {
        place: _evidence(names[place] if is_named else None, cells[place]) for place in free
    }
    ranked = sorted(
        (strength, place)
        for place, strength in evidence.items()
        if strength is not None and place not in clocks
    )
    if not ranked:
        unread = [place for place in free if _is_unread(names[place], cells[place])]
        unread += [place for place in published if holds_times(_first_cells(source, place))]
        if unread:
            warn(
                f"the rows have no times, though the column {names[unread[0]]!r} may hold them: "
                "name it with time= and time_format= (--time-column, --time-format), "
                "or give time=False (--no-times)"
            )
        return {}

    (strength, best), *others = ranked
    finer = [place for _, place in others if _is_finer(source, place, best)]
    found = {"time": finer[0] if finer else best}
    clocks = [place for place in clocks if not is_named or _completes(names[place], names[best])]
    if clocks and not finer and _are_days(cells[best]):
        found["time of day"] = clocks[0]
    rivals = [
        repr(names[place])
        for other, place in others
        if other == strength and cells[place] and not finer and not _is_finer(source, best, place)
    ]
    if rivals or strength == Evidence.CELLS:
        not_from = f", and not from {' or '.join(rivals)}" if rivals else ""
        warn(
            f"the times were read from the column {names[found['time']]!r}{not_from}: "
            "time= (--time-column) names a column, and time=False (--no-times) reads none"
        )
    return found


def _completes(clock: str, date: str) -> bool:
    """Whether a column's name goes with that of a column of days, as a duration's would not."""
    own = simplified(date).replace("date", "time").replace("day", "time")
    return role_of(clock) == "time" or simplified(clock) in (own, "timeofday")


def holds_times(cells: list[str]) -> bool:
    """Whether most cells have digits, and all of those are dates or epoch times."""
    with_digits = [cell for cell in cells if re.search(r"\d", cell)]
    return 2 * len(with_digits) > len(cells) and all(map(times.is_time, with_digits))


def _first_cells(source: Source, place: int) -> list[str]:
    """Those that are no gaps, from as far down the first piece as it takes."""
    head = pa.array(source.first_cells(place), pa.string())
    if cells := head.filter(~matches(head, times.NO_TIME)).to_pylist():
        return cells
    piece = source.first_piece()
    return times.first_times(piece.parse([place])[0], FIRST_ROWS) if piece else []


def _all_match(pattern: str, cells: list[str]) -> bool:
    return bool(cells) and all(re.fullmatch(pattern, cell) for cell in cells)


def _evidence(name: str | None, cells: list[str]) -> Evidence | None:
    are_like_dates = bool(cells) and all(map(times.is_like_a_date, cells))
    if name is None:
        return Evidence.HINT_AND_CELLS if are_like_dates or holds_times(cells) else None
    if role_of(name) == "time":
        return Evidence.NAME if cells else Evidence.HINT
    if not re.search(TIME_HINT, name):
        are_dates = are_like_dates and all(map(times.formats_of, cells))
        return Evidence.CELLS if are_dates and not _are_versions(cells) else None
    if not cells:
        return Evidence.HINT
    are_serial = "time" not in name.lower() and _all_match(SERIAL_DAY, cells)
    return Evidence.HINT_AND_CELLS if are_like_dates or are_serial or holds_times(cells) else None


def _is_unread(name: str, cells: list[str]) -> bool:
    """Whether a column seems to hold times that are written in an unknown way."""
    if re.search("(?i)time|date", name):
        return _all_match(r".*\d\D+\d.*", cells) and not all(map(NUMBER.fullmatch, cells))
    return bool(cells) and all(map(times.is_like_a_date, cells)) and not _are_versions(cells)


def _are_versions(cells: list[str]) -> bool:
    return _all_match(r"(\d\d?\.){2}\d\d?", cells) and not _all_match(r"(\d\d\.){2}\d\d", cells)


def _readings(cells: list[str]) -> list[np.ndarray]:
    """Some cells as seconds, in each way in which they can be read."""
    if formats := times.formats_of(cells[0]):
        return [parse_dates(pa.array(cells), form, with_any_clock=True) for form in formats]
    if not _all_match(r"\d+(\.\d*)?", cells):
        return []
    numbers = np.array(cells, float)
    times.convert_numbers([numbers], None, may_be_serial=True, beside_dates=False)
    return [numbers]


def _are_days(cells: list[str]) -> bool:
    return bool(cells) and any((seconds % DAY == 0).all() for seconds in _readings(cells))


def _is_finer(source: Source, place: int, other: int) -> bool:
    """Whether a column has moments within the days of another, in any zone."""
    rows = [row for row in source.first_rows[:FIRST_ROWS] if row[other]]
    if not all(row[place] for row in rows):  # such as the moment of a return
        return False
    moments, days = [row[place] for row in rows], [row[other] for row in rows]
    if not _are_days(days) or _are_days(moments):
        return False
    return any(
        (np.abs(moment - (day + DAY / 2)) <= DAY).all()
        for moment in _readings(moments)
        for day in _readings(days)
    )
