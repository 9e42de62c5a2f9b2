"""Numbers as people write them."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from funkrec.core.errors import RowError, warn
from funkrec.data.ids import is_arrow_text
from funkrec.data.tables.cells import GAP, as_text, mask_of, matches, trimmed, without
from funkrec.data.tables.source import TableOptions
from funkrec.data.values import as_numbers

NO_NUMBER = rf"{GAP}|(?i:n\.a\.|unknown|missing)|\p{{Pd}}+|[?.]|"
CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|BRL|SEK|NOK|DKK|PLN|kr\.?|zł|Kč"
# What to replace, in this order, to leave only a sign, digits, points and commas.
TIDYING = {
    r"(?i)^true$": "1",
    r"(?i)^false$": "0",
    "\N{MINUS SIGN}": "-",
    r"^\((.*)\)$": r"-\1",
    rf"^([-+]?)(?:{CURRENCY})\pZ*": r"\1",
    rf"\pZ*(?:{CURRENCY}|%)$": "",
    r"[\pZ'\x{2019}](\d{3})\b": r"\1",
}
STYLES = {
    decimal: rf"[-+]?((\d+|[1-9]\d{{0,2}}([{group}]\d\d\d?)*[{group}]\d{{3}})([{decimal}]\d*)?"
    rf"|[{decimal}]\d+)([eE][-+]?\d+)?"
    for decimal, group in [(".", ","), (",", ".")]
}


def numbers_from(
    column: pa.Array, what: str, options: TableOptions, *, is_amount: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Doubles, with NaN for a cell that has none; and which of those cells are not marks for a gap.

    An amount, unlike a rating, may well have thousands marks.
    """
    if pa.types.is_duration(column.type):
        return as_numbers(column.to_numpy(False), what), np.zeros(len(column), bool)
    kind = column.type
    is_typed = pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_()
    column = column if is_typed or is_arrow_text(kind) else as_text(column)
    if is_typed or options.decimal != ",":
        with suppress(pa.ArrowInvalid):
            numbers = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            if is_typed or not is_amount or not _may_have_thousands_points(column):
                return numbers, np.zeros(len(numbers), bool)
    encoded = column.fill_null("").dictionary_encode()
    codes, written = encoded.indices.to_numpy(), pc.utf8_trim_whitespace(encoded.dictionary)
    text = written
    for pattern, replacement in TIDYING.items():
        text = pc.replace_substring_regex(text, pattern, replacement)
    by_point, by_comma = (matches(text, STYLES[mark]) for mark in ".,")
    is_unclear = by_point & by_comma & matches(text, ".*[.,].*")
    decimal = options.decimal
    if not decimal and is_unclear.any():
        has_points = (by_point & ~by_comma).any() or matches(written, r"-?[$£¥].*").any()
        if has_points != (by_comma & ~by_point).any():
            decimal = "." if has_points else ","
        elif is_amount or matches(text.filter(is_unclear), ".*,.*").any():
            _doubt(written, codes, is_unclear, what, options, is_amount)
    if options.decimal:
        (by_comma if decimal == "." else by_point).fill(False)
    text = pc.if_else(
        by_comma & (~by_point | (decimal == ",")),
        pc.replace_substring(pc.replace_substring(text, ".", ""), ",", "."),
        pc.replace_substring(text, ",", ""),
    )
    is_none = ~(by_point | by_comma)
    numbers = without(text, is_none).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return numbers[codes], (is_none & ~matches(written, NO_NUMBER))[codes]


def _may_have_thousands_points(column: pa.Array) -> bool:
    """Whether some cells are like 1.234, and all the others have no point."""
    pointed = trimmed(column.filter(mask_of(pc.match_substring(column, "."))))
    return 0 < len(pointed) < len(column) - column.null_count and bool(
        matches(pointed, STYLES[","]).all()
    )


def _doubt(
    written: pa.Array,
    codes: np.ndarray,
    is_unclear: np.ndarray,
    what: str,
    options: TableOptions,
    is_amount: bool,
) -> None:
    way_out = f"name the decimal mark with {options.hint('decimal=', 'decimal')}"
    if is_amount:
        warn(f"for the {what}, 1,234 was read as 1234 and 1.234 as a fraction; or else {way_out}")
        return
    row = is_unclear[codes].argmax()
    problem = f"may have a decimal mark or a thousands mark: {way_out}"
    raise RowError(row, f"the {what} {written[codes[row]].as_py()!r} {problem}")
