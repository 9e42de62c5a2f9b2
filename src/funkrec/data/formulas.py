"""Text that a spreadsheet would run as a formula gets an apostrophe in CSV, and loses it again."""

import pyarrow as pa
import pyarrow.compute as pc

# A plain negative number is none. Apostrophes count in, so that taking one off is always right.
FORMULA = r"'*(?:\s*(?:[=+@]|-(?s:.*)[^0-9.])|[\t\r])"
HARMLESS = r"^[@+]?[\pL\pM\pN_-]+$"  # without brackets or marks, it can call nothing


def defused(column: pa.Array) -> tuple[pa.Array, int]:
    """The column, and how many of its cells changed."""
    is_formula = pc.match_substring_regex(column, f"^{FORMULA}")
    if not pc.any(is_formula).as_py():
        return column, 0
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(column, HARMLESS))
    marked = pc.utf8_replace_slice(column, 0, 0, "'")
    return pc.if_else(is_formula, marked, column), pc.sum(is_formula).as_py()


def restored(column: pa.Array) -> pa.Array:
    if not pc.any(pc.starts_with(column, "'")).as_py():
        return column
    return pc.replace_substring_regex(column, f"^'({FORMULA})", r"\1", max_replacements=1)
