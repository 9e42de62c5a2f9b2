"""Turns a column of cells into text or ids."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from funkrec.core.errors import warn
from funkrec.data.ids import Ids, as_ids, is_arrow_text, parse_integers

SHEET_ERROR = r"#N/A|#(NULL|DIV/0|VALUE|REF|NUM|SPILL|CALC)!|#NAME\?"
# What R, pandas, databases and spreadsheets write for nothing.
GAP = rf"(?i:n/?a|nan|nat|null|none|<na>)|\\N|{SHEET_ERROR}"
UUID = pa.binary(16)
ZERO_DECIMALS = r"^(-?\d+)[.,]0+$"


def mask_of(flags: pa.Array) -> np.ndarray:
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)


def matches(column: pa.Array, pattern: str) -> np.ndarray:
    return mask_of(pc.match_substring_regex(column, f"^({pattern})$"))


def without(column: pa.Array, mask: np.ndarray) -> pa.Array:
    """The column with null wherever the mask is set."""
    return pc.if_else(mask, pa.nulls(1, column.type)[0], column) if mask.any() else column


def trimmed(column: pa.Array) -> pa.Array:
    """Text without surrounding spaces, and null for an empty cell or NaN."""
    if pa.types.is_floating(column.type):
        return without(column, np.isnan(column.to_numpy(zero_copy_only=False)))
    if not is_arrow_text(column.type):
        return column
    column = pc.utf8_trim_whitespace(column)
    return without(column, pc.binary_length(column).to_numpy(zero_copy_only=False) == 0)


def is_empty(column: pa.Array) -> np.ndarray:
    return mask_of(trimmed(column).is_null())


def is_list(column: pa.Array) -> bool:
    return isinstance(column, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)


def flattened(column: pa.Array, origins: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """The elements of a column of lists, each with the origin of its row."""
    if not is_list(column):
        return column, origins
    return column.flatten(), origins.repeat(pc.list_value_length(column).fill_null(0).to_numpy())


def as_text(column: pa.Array) -> pa.Array:
    """Any column as a CSV file would hold it."""
    column = getattr(column, "storage", column)
    if pa.types.is_decimal(column.type):  # Arrow prints a zero as 0E-10
        return pc.replace_substring_regex(column.cast("string"), r"^0E[-+]\d+$", "0")
    if column.type != UUID:
        with suppress(pa.ArrowException):
            return (trimmed(column) if pa.types.is_floating(column.type) else column).cast("string")
    with suppress(pa.ArrowException):
        return _uuids(column.cast(UUID))
    return printed(column.to_pylist())


def printed(cells: Any) -> pa.Array:
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def _uuids(column: pa.Array) -> pa.Array:
    raw = column.buffers()[1][16 * column.offset :][: 16 * len(column)]
    digits = np.frombuffer(raw.to_pybytes().hex().encode(), np.uint8).reshape(-1, 32)
    texts = np.ascontiguousarray(np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1))
    return pa.array(texts.view("S36").ravel(), mask=mask_of(column.is_null())).cast(pa.string())


def joined(parts: list[pa.Array]) -> pa.Array:
    """One column from several, as text if their types differ."""
    kinds = {part.type for part in parts} - {pa.null()}
    if len(kinds) > 1:
        return pa.concat_arrays([as_text(part) for part in parts])
    kind = kinds.pop() if kinds else pa.null()
    return pa.concat_arrays([p if p.type == kind else pa.nulls(len(p), kind) for p in parts])


def integers_or_text(column: pa.Array) -> pa.Array:
    numbers, exact = parse_integers(column)
    is_null = mask_of(column.is_null())
    return without(pa.array(numbers), is_null) if (exact | is_null).all() else column


def id_cells(column: pa.Array, is_text: bool, may_be_numbers: bool = True) -> pa.Array:
    """A column of ids as integers, floats or text, with null for a missing one."""
    if is_text:
        if not column.null_count and (numbers := _all_integers(column)) is not None:
            return pa.array(numbers)
        column = trimmed(column)
        if pc.any(pc.starts_with(column, "#")).as_py():
            column = without(column, matches(column, SHEET_ERROR))
        # Among numbers NA is a gap, whereas among words it may be a name.
        first = column.drop_null()[:20]
        if may_be_numbers and matches(first, rf"-?\d+(\.0+)?|{GAP}").all():
            is_gap, is_number = matches(column, GAP), matches(column, r"-?\d+(\.0+)?")
            if is_number.any() and (is_number | is_gap | mask_of(column.is_null())).all():
                column = without(column, is_gap)
        return column
    if is_arrow_text(column.type):
        return without(column, mask_of(pc.equal(column, "")))
    if pa.types.is_floating(column.type):
        return trimmed(column)
    if pa.types.is_decimal(column.type):
        return integers_or_text(without_zero_decimals(as_text(column)))
    if column.type == pa.uint64() and (pc.max(column).as_py() or 0) >= 2**63:
        return as_text(column)
    if pa.types.is_nested(column.type):
        raise ValueError('a cell holds several ids, which needs layout="lists" (--layout lists)')
    return column if pa.types.is_integer(column.type) else as_text(column)


def ids_from(column: pa.Array, what: str, is_text: bool) -> Ids:
    """From `id_cells` without gaps. Text is integers if every cell prints back as written."""
    if not is_arrow_text(column.type):
        return as_ids(column.to_numpy(zero_copy_only=False), what)
    numbers = _all_integers(column) if is_text else None
    return column if numbers is None else numbers


def _all_integers(column: pa.Array) -> np.ndarray | None:
    if not parse_integers(column[:1])[1].all():
        return None
    numbers, exact = parse_integers(column)
    return numbers if exact.all() else None


def without_zero_decimals(column: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(column, ZERO_DECIMALS, r"\1")


def whole_ids(ids: Ids, what: str) -> Ids:
    """All the ids of a text file: integers if they are only that, written like 7.0 or 1,200."""
    if isinstance(ids, np.ndarray) or not matches(ids[:1], r"-?\d[\d.,\pZeE+]*").all():
        return ids
    if (is_rounded := matches(ids, r"\d[.,]\d+[eE]\+\d\d")).any():
        example = ids[is_rounded.argmax()].as_py()
        warn(f"{what} ids such as {example} have been rounded, so different ones may have merged")
    if matches(ids, r"\d{1,3}").any() and matches(ids, r"\d{1,3}([.,\pZ]\d{3})*").all():
        plain = pc.replace_substring_regex(ids, r"[,\pZ]", "")  # a point may mean anything
    else:
        plain = without_zero_decimals(ids)
    numbers, exact = parse_integers(plain)
    return numbers if exact.all() else ids
