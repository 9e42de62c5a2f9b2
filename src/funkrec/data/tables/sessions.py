"""Session ids as 64-bit numbers, so that there may be more of them than memory could list."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from funkrec.data.events import NO_SESSION
from funkrec.data.ids import hashed, parse_integers
from funkrec.data.tables import cells
from funkrec.data.tables.frames import as_column


def as_sessions(given: Any) -> np.ndarray:
    """Whole numbers stay as they are, however they are written, and any other id is hashed."""
    if isinstance(given, str) or not hasattr(given, "__len__") or getattr(given, "ndim", 1) != 1:
        raise ValueError("sessions must be a flat sequence with one id for each row")
    column = cells.trimmed(as_column(given))
    if pa.types.is_floating(column.type):  # as pandas has integers with gaps
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())
    if pa.types.is_signed_integer(column.type):
        return np.array(column.cast(pa.int64()).fill_null(NO_SESSION))
    texts = cells.as_text(column).fill_null("").dictionary_encode()
    distinct = cells.without_zero_decimals(texts.dictionary)
    numbers, is_number = parse_integers(distinct)
    numbers = np.where(is_number, numbers, hashed(distinct))
    numbers[cells.matches(distinct, f"{cells.GAP}|")] = NO_SESSION
    return numbers[texts.indices.to_numpy()]
