"""Finds which columns hold the user, the item, the rating and the time."""

import re

from funkrec.data.tables.cells import is_time
from funkrec.data.tables.source import Source

# A column's name or its position from 0; None to find it, False to do without.
Column = str | int | None

# These stand for the rating only where no other column could.
WEAK_RATING_NAMES = "r value vote count play playcount weight"
NAMES = {
    "user": "user u uid customer cust reviewer member visitor reader profile account person client",
    "item": "item i iid movie film product book isbn asin parentasin song track artist anime game "
    "business article recipe joke sku",
    "rating": "rating score star overall rate grade " + WEAK_RATING_NAMES,
    "time": "time timestamp ts t date datetime ratedat createdat unixreviewtime ratingtimestamp",
}


TIME_HINT = r"(?i)time|date|when|[_ ](at|on)$"


def simplified(name: str) -> str:
    """A column's name without case, punctuation, a type after a colon, or a closing "id"."""
    name = re.sub(r"[\W_]", "", re.sub(r":(token|float)(_seq)?$", "", name).casefold())
    return name if name in ("id", "uid", "iid") else name.removesuffix("id").removesuffix("idx")


def role_of(name: str) -> str | None:
    simple = simplified(name)
    roles = (
        role
        for role, names in NAMES.items()
        if {simple, simple[:-1] * simple.endswith("s")} & set(names.split())
    )
    return next(roles, "rating" if simple.endswith("rating") else None)


def is_ratings_header(row: list[str], given: dict[str, Column]) -> bool:
    named = {column.casefold() for column in given.values() if isinstance(column, str)}
    # One-letter names could as well be the ids of a file without a header.
    roles = {role_of(cell) for cell in row if len(cell) > 1 or len(row) > 2} - {None}
    starts_with_user = len(row[0]) > 1 and role_of(row[0]) == "user" and any(row[1:])
    return len(roles) >= 2 or starts_with_user or any(cell.casefold() in named for cell in row)


def position_of(column: str | int, source: Source, role: str) -> int:
    names = source.header or []
    for spelling in (str, str.casefold):
        if isinstance(column, str) and spelling(column) in map(spelling, names):
            return list(map(spelling, names)).index(spelling(column))
    if str(column).isdecimal() and int(column) < source.width:
        return int(column)
    there = ", ".join(map(repr, names[:20])) or f"positions 0 to {source.width - 1}"
    raise ValueError(f"the {role} column {column!r} does not exist; there are {there}")


def find_columns(source: Source, given: dict[str, Column]) -> dict[str, int]:
    """The position of each role that the table has."""
    found = {
        role: position_of(column, source, role)
        for role, column in given.items()
        if column is not None and column is not False
    }
    if len(set(found.values())) < len(found):
        raise ValueError("one column was named for two purposes")
    wanted = [role for role, column in given.items() if column is None]
    is_numbered = source.header == [str(place) for place in range(source.width)]
    if source.header is None or is_numbered:
        return _by_position(source, found, wanted)
    return _by_name(source, source.header, found, wanted)


def _holds_times(source: Source, place: int) -> bool:
    cells = [row[place] for row in source.first_rows[:20] if row[place]]
    return bool(cells) and all(map(is_time, cells))


def _by_position(source: Source, found: dict[str, int], wanted: list[str]) -> dict[str, int]:
    free = [place for place in range(source.width) if place not in found.values()]
    if source.under_item_headings and "item" in wanted:
        found["item"] = 0
    for role in ("user", "item", "rating"):
        if role in wanted and role not in found and free:
            found[role] = free.pop(0)
    if "user" not in found or "item" not in found:
        raise ValueError(
            "a user and an item column are needed; if they are there, give the separator"
        )
    if "rating" in wanted and "rating" in found and _holds_times(source, found["rating"]):
        raise ValueError(
            f"column {found['rating']} (from 0) holds times, not ratings. Name the columns "
            "by position, as in rating=3, time=2 (--rating-column 3 --time-column 2), "
            "or give rating=False (--no-ratings)"
        )
    timed = [place for place in free if _holds_times(source, place)]
    firsts = [row[0] for row in source.first_rows]
    is_counted = len(firsts) > 2 and firsts == list(map(str, range(len(firsts))))
    if "user" in wanted and is_counted and len(free) > len(timed):
        raise ValueError(f"column 0 may be a row number and not the user: {_how_to_name('user')}")
    if "time" in wanted and timed:
        found["time"] = timed[0]
    return found


def _by_name(
    source: Source, header: list[str], found: dict[str, int], wanted: list[str]
) -> dict[str, int]:
    for role in wanted:
        fitting = [
            place
            for place, name in enumerate(header)
            if role_of(name) == role and place not in found.values()
        ]
        exact = [place for place in fitting if simplified(header[place]) == role]
        with_id = [place for place in exact or fitting if header[place].lower().endswith("id")]
        fitting = with_id or exact or fitting
        if len(fitting) > 1 and role != "time":
            names = " and ".join(repr(header[place]) for place in fitting)
            raise ValueError(f"both {names} could be the {role}: {_how_to_name(role)}")
        if fitting:
            found[role] = fitting[0]
    free = [
        place
        for place, name in enumerate(header)
        if place not in found.values() and name and not name.startswith("Unnamed:")
    ]
    if "time" in wanted and "time" not in found:
        timed = [p for p in free if re.search(TIME_HINT, header[p]) and _holds_times(source, p)]
        if timed:
            found["time"] = free.pop(free.index(timed[0]))
    if "rating" in wanted and "rating" in found and free and {"user", "item"} <= set(found):
        name = simplified(header[found["rating"]])
        if name.removesuffix("s") in WEAK_RATING_NAMES.split():
            raise ValueError(
                f"{header[found['rating']]!r} may not be the rating: {_how_to_name('rating')}"
            )
    for role, other in [("user", "item"), ("item", "user")]:
        if role not in found and len(free) == 1 and {other, "rating"} <= set(found):
            found[role] = free.pop()
    missing = [role for role in ("user", "item") if role not in found]
    # Beside other columns, a missing rating column more likely has an unusual name.
    missing += ["rating"] * ("rating" in wanted and "rating" not in found and bool(free))
    if missing:
        raise ValueError(
            f"no {missing[0]} column among {', '.join(map(repr, header[:12]))}: "
            f'{_how_to_name(missing[0])}. A matrix with a column per item needs layout="wide"'
        )
    return found


def _how_to_name(role: str) -> str:
    without = ", or give rating=False (--no-ratings) if there is none" * (role == "rating")
    return f"name it with {role}= (--{role}-column){without}"
