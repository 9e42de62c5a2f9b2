"""Users' text as it goes into a message or onto a terminal."""

MOST_NAMES_SHOWN = 60


def listing(names: list[str]) -> str:
    """Names for a message, which says so if there are too many to show."""
    shown, rest = ", ".join(map(repr, names[:MOST_NAMES_SHOWN])), len(names) - MOST_NAMES_SHOWN
    return f"{shown} and {rest:,} more" if rest > 0 else shown


def printable(text: str) -> str:
    """The text with its control characters written out, as in `\\x1b`."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\xa0\u200d" else repr(c)[1:-1] for c in text)
