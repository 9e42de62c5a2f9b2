"""Parses dates by `strptime`'s formats, alike on every platform.

A format becomes a regular expression, and NumPy puts its fields together. Arrow's own `strptime`
is the C library's, whose directives differ between systems.
"""

import re
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from funkrec.data.times import seconds_in

DAY = 86400
MANY = 1000  # cells
MONTH_NAMES = [
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
]
WEEKDAY_NAMES = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
# Hours east of Greenwich. CST, IST and BST are left out, since each names several zones.
ZONES = {
    **{"": 0, "z": 0, "ut": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2},
    **{"eet": 2, "eest": 3, "msk": 3, "hkt": 8, "sgt": 8, "jst": 9, "kst": 9, "aest": 10},
    **{"aedt": 11, "nzst": 12, "nzdt": 13, "edt": -4, "est": -5, "cdt": -5, "mdt": -6},
    **{"mst": -7, "pdt": -7, "pst": -8},
}
SHORTHANDS = {
    **{"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%X": "%H:%M:%S", "%R": "%H:%M", "%e": "%d"},
    **{"%D": "%m/%d/%y", "%x": "%m/%d/%y", "%c": "%a %b %d %H:%M:%S %Y", "%h": "%b"},
    **{"%r": "%I:%M:%S %p", "%k": "%H", "%l": "%I", "%B": "%b", "%A": "%a", "%:z": "%z"},
}
FIELDS = {
    **dict.fromkeys("YG", r"\d{4}"),
    **dict.fromkeys("mdHIMSUWV", r"\d\d?"),
    **dict.fromkeys("uw", r"\d"),
    "y": r"\d\d",
    "j": r"\d{1,3}",
    "f": r"\d+",
    "s": r"\d+",
    "p": r"[ap]\.?m\.?",
    "b": "(?:{})[a-z]*".format("|".join(name[:3] for name in MONTH_NAMES)),
    "a": "(?:{})[a-z]*".format("|".join(name[:3] for name in WEEKDAY_NAMES)),
    "z": r"z|[-+]\d\d?(?::?\d\d)?",
    "Z": r"[a-z]+",
}


def _field(code: str) -> str:
    if code not in FIELDS:
        raise ValueError(f"time_format= (--time-format) has no directive %{code}")
    return f"(?P<{code}>{FIELDS[code]})"


# What may follow a date whose format was recognised, and was not given.
CLOCK = (
    rf"{_field('H')}:{_field('M')}(?::{_field('S')}(?:[.,]{_field('f')})?)?"
    rf"[ \x{{202f}}]?{_field('p')}?"
)
ZONE = rf" ?{_field('Z')}?? ?{_field('z')}?"


@cache
def pattern_of(form: str, with_any_clock: bool) -> str:
    form = re.sub("%(?::z|.)", lambda code: SHORTHANDS.get(code[0], code[0]), form)
    if len(codes := re.findall(r"%-?([^%])", form.replace("%%", ""))) > len(set(codes)):
        raise ValueError("time_format= (--time-format) has a directive twice")
    pattern = ""
    for token in re.findall(r"[.,:]%f|%-?.|\s+|.", form):
        if token.endswith("%f") and len(token) > 2:  # whole seconds often go without
            pattern += f"(?:{re.escape(token[0])}{_field('f')})?"
        elif token.startswith("%") and token not in ("%", "%%"):
            pattern += _field(token[-1])
        else:
            pattern += r"[\s\pZ]+" if token.isspace() else re.escape(token[0])
    if with_any_clock and "%H" not in form:
        pattern = rf"(?:{FIELDS['a']},? )?{pattern}(?:(?:[t:]|,? +| at ){CLOCK}{ZONE})?"
    return f"(?i)^{pattern}$"


def parse_dates(column: pa.Array, form: str, *, with_any_clock: bool = False) -> np.ndarray:
    """Seconds since 1970, with NaN for a cell that does not fit. Without a zone, it is UTC."""
    column = column.fill_null("").cast(pa.string())
    day_form, _, clock_form = form.partition(" ")
    if len(column) < MANY or not re.fullmatch(r"(%[dmYyb]\W?){3}", day_form):
        return _parse_distinct(column, form, with_any_clock)
    # Days and times of day each come again and again, though together they seldom do.
    halves = pc.split_pattern(column, " ", max_splits=1)
    clocks = pc.binary_join(pc.list_slice(halves, 1), "")
    seconds = _parse_distinct(pc.list_element(halves, 0), day_form, False)
    seconds += parse_clocks(clocks, clock_form, with_any_clock)
    if len(unread := np.flatnonzero(np.isnan(seconds))):
        seconds[unread] = _parse_distinct(column.take(unread), form, with_any_clock)
    return seconds


def _parse_distinct(column: pa.Array, form: str, with_any_clock: bool) -> np.ndarray:
    encoded = column.dictionary_encode()
    found = pc.extract_regex(encoded.dictionary, pattern_of(form, with_any_clock))
    seconds = np.full(len(found), np.nan)
    if found.null_count < len(found):
        seconds[found.is_valid().to_numpy(False)] = Fields(found.drop_null()).seconds()
    return seconds[encoded.indices.to_numpy()]


def parse_clocks(column: pa.Array, form: str = "", with_any_clock: bool = True) -> np.ndarray:
    """Times of day, such as `9:05 pm`, as seconds since midnight; or NaN."""
    encoded = column.fill_null("").dictionary_encode()
    dated = pc.utf8_rtrim_whitespace(pc.utf8_replace_slice(encoded.dictionary, 0, 0, "1970 "))
    return _parse_distinct(dated, f"%Y {form}".strip(), with_any_clock)[encoded.indices.to_numpy()]


class Fields:
    """The parts of some dates as they were written, by their directives. Bad ones give NaN."""

    def __init__(self, found: pa.StructArray) -> None:
        self._texts = {field.name: found.field(field.name) for field in found.type}
        self._size = len(found)

    def _number(self, code: str, low: int, high: float, default: int = 0) -> np.ndarray:
        if code not in self._texts:
            return np.full(self._size, float(default))
        text = self._texts[code]
        numbers = pc.if_else(pc.equal(text, ""), str(default), text).cast(pa.float64()).to_numpy()
        return np.where((low <= numbers) & (numbers <= high), numbers, np.nan)

    def _place_among(self, code: str, names: list[str]) -> np.ndarray:
        """Where each name, in full or cut short, stands in a list."""
        places = {name[:n]: at for at, name in enumerate(names) for n in (3, 4, len(name))}
        return self._looked_up(code, places)

    def _looked_up(self, code: str, table: dict[str, int]) -> np.ndarray:
        text = pc.ascii_lower(self._texts[code])
        places = pc.index_in(text, pa.array(list(table), text.type)).fill_null(-1).to_numpy()
        return np.array([*table.values(), np.nan])[places]

    def seconds(self) -> np.ndarray:
        if "s" in self._texts:
            return self._number("s", 0, np.inf) + self._fraction()
        return self._days() * DAY + self._clock() + self._fraction() - self._offset()

    def _days(self) -> np.ndarray:
        """Since 1970."""
        has = self._texts.__contains__
        year = self._number("G" if has("G") else "Y", 1, 9999, 1900)
        if has("y"):
            year = self._number("y", 0, 99)
            year = year + np.where(year < 69, 2000, 1900)
        if has("G") != has("V") and not has("d"):
            raise ValueError("in time_format= (--time-format), %G and %V go together")
        if has("j"):
            days = _first_days(year, 0) + self._number("j", 1, 366) - 1
            return np.where(days < _first_days(year, 12), days, np.nan)
        if not has("d") and any(map(has, "VUW")):
            return self._days_by_week(_first_days(year, 0))
        month = self._place_among("b", MONTH_NAMES) if has("b") else self._number("m", 1, 12, 1) - 1
        days = _first_days(year, month) + self._number("d", 1, 31, 1) - 1
        return np.where(days < _first_days(year, month + 1), days, np.nan)

    def _days_by_week(self, new_year: np.ndarray) -> np.ndarray:
        code = next(code for code in "VUW" if code in self._texts)
        weekday = np.full(self._size, 6.0 if code == "U" else 0.0)  # from 0 for Monday
        if "a" in self._texts:
            weekday = self._place_among("a", WEEKDAY_NAMES)
        elif "u" in self._texts or "w" in self._texts:
            weekday = (self._number("u" if "u" in self._texts else "w", 0, 7) - 1) % 7
        # Week 1 holds 4 January by ISO 8601, and otherwise 7 January. 1970 began on a Thursday.
        anchor, shift = new_year + (3 if code == "V" else 6), int(code == "U")
        first_week = anchor - (anchor + 3 + shift) % 7
        return first_week + 7 * (self._number(code, 0, 53) - 1) + (weekday + shift) % 7

    def _clock(self) -> np.ndarray:
        hours = self._number("I" if "I" in self._texts else "H", 0, 24)
        if "p" in self._texts:
            is_am, is_pm = (
                pc.starts_with(self._texts["p"], mark, ignore_case=True).to_numpy(False)
                for mark in "ap"
            )
            hours = np.where((is_am | is_pm) & (hours <= 12), hours % 12 + 12 * is_pm, hours)
        return 3600 * hours + 60 * self._number("M", 0, 59) + self._number("S", 0, 61)

    def _fraction(self) -> np.ndarray | float:
        if "f" not in self._texts:
            return 0.0
        return pc.utf8_replace_slice(self._texts["f"], 0, 0, "0.").cast(pa.float64()).to_numpy()

    def _offset(self) -> np.ndarray:
        """Seconds east of Greenwich. A number counts before a zone's name."""
        offsets = 3600 * self._looked_up("Z", ZONES) if "Z" in self._texts else np.zeros(self._size)
        if "z" in self._texts:
            encoded = self._texts["z"].dictionary_encode()
            written = np.array(list(map(_offset_of, encoded.dictionary.to_pylist())))
            written = written[encoded.indices.to_numpy()]
            offsets = np.where(np.isnan(written), offsets, written)
        return offsets


def _offset_of(text: str) -> float:
    if not (found := re.fullmatch(r"([-+])(\d\d?):?(\d\d)?", text)):
        return 0.0 if text else np.nan
    return float(found[1] + "1") * (3600 * int(found[2]) + 60 * int(found[3] or 0))


def _first_days(year: np.ndarray, month: np.ndarray | int) -> np.ndarray:
    """The day on which each month begins, counted from 0 for January."""
    months = 12 * (year - 1970) + month
    firsts = np.nan_to_num(months).astype(np.int64).astype("datetime64[M]")
    return np.where(np.isnan(months), np.nan, seconds_in(firsts) / DAY)
