"""The caller's own ids: checked, and in one of two forms."""

from numbers import Integral
from typing import Any

import numpy as np

from funkrec.core.arrays import checksum
from funkrec.core.errors import RowError
from funkrec.kernels import _ids

# Ids in bulk: an int64 NumPy array, or text as an object array or a PyArrow array.
Ids = Any

FEW = 1024  # look-ups for which bisecting beats building a table, or importing PyArrow


def as_ids(given: Any, what: str) -> Ids:
    """Check one id or a sequence of them, and bring it into one of the forms of `Ids`."""
    if type(given) in (int, np.int64) and -(2**63) <= given < 2**63:
        return np.array([given], np.int64)  # a list for one user takes only microseconds
    if isinstance(given, set | frozenset) or hasattr(given, "__next__"):
        given = list(given)
    is_column = hasattr(given, "__array__") and len(getattr(given, "shape", [0])) == 1
    if is_column and not isinstance(given, np.ndarray):
        return _from_arrow(given, what) if len(given) > FEW else as_ids(np.asarray(given), what)
    # As objects, so that NumPy neither turns mixed ids into text nor rounds large ones.
    ids = np.atleast_1d(given if isinstance(given, np.ndarray) else np.array(given, dtype=object))
    if hasattr(ids, "mask") and np.ma.is_masked(ids):
        raise RowError(np.ma.getmaskarray(ids).argmax(), f"the {what} id is missing")
    if ids.ndim != 1:
        raise ValueError(f"{what} ids must be a flat sequence, not an array of shape {ids.shape}")
    if ids.dtype.kind in "iuf":
        return _from_numbers(ids, what)
    ids = (
        ids.astype(str).astype(object) if ids.dtype.kind == "S" else ids.astype(object, copy=False)
    )
    kinds = set(map(type, ids))
    if kinds and all(issubclass(kind, str) for kind in kinds):
        return ids
    if all(issubclass(kind, Integral) and kind is not bool for kind in kinds):
        try:
            return ids.astype(np.int64)
        except OverflowError:
            raise ValueError(f"{what} ids past 64 bits must be given as strings") from None
    if all(issubclass(kind, float | np.floating) for kind in kinds):
        return _from_numbers(ids.astype(np.float64), what)
    wanted = str if isinstance(ids[0], str) else Integral
    row = next((n for n, one in enumerate(ids) if not isinstance(one, wanted)), 0)
    if str(ids[row]) in ("None", "nan", "<NA>", "NaT"):
        raise RowError(row, f"the {what} id is missing")
    raise RowError(row, f"{what} ids must be all integers or all strings, found {ids[row]!r}")


def _from_numbers(ids: np.ndarray, what: str) -> np.ndarray:
    if ids.dtype.kind == "f":
        exact = (ids == np.rint(ids)) & (np.abs(ids) <= 2.0 ** (np.finfo(ids.dtype).nmant + 1))
        if not exact.all():
            row = int(exact.argmin())
            problem = "is missing" if np.isnan(ids[row]) else f"{ids[row]} is no exact integer"
            raise RowError(row, f"the {what} id {problem}")
    elif ids.dtype.kind == "u" and len(ids) and int(ids.max()) >= 2**63:
        raise ValueError(f"{what} ids from 2^63 up must be given as strings")
    return np.ascontiguousarray(ids, np.int64)


def _from_arrow(column: Any, what: str) -> Ids:
    import pyarrow as pa

    try:
        ids = pa.chunked_array(column if hasattr(column, "__arrow_c_stream__") else [column])
    except (pa.ArrowException, OverflowError):
        return as_ids(np.asarray(column), what)
    if ids.null_count:
        raise RowError(ids.is_null().to_numpy().argmax(), f"the {what} id is missing")
    if pa.types.is_dictionary(ids.type):
        plain = pa.large_string() if is_arrow_text(ids.type.value_type) else ids.type.value_type
        ids = pa.chunked_array(
            [c.dictionary.cast(plain).take(c.indices) for c in ids.chunks], plain
        )
    if is_arrow_text(ids.type):
        return ids.cast(pa.large_string())
    return as_ids(ids.to_numpy(zero_copy_only=False), what)


def is_arrow_text(kind: Any) -> bool:
    return str(kind) in ("string", "large_string", "string_view")


def is_text(ids: Ids) -> bool:
    return not isinstance(ids, np.ndarray) or ids.dtype == object


def to_arrow(ids: Ids, *, text: bool) -> Any:
    """Ids as one PyArrow array; integers are printed if text is asked for."""
    import pyarrow as pa

    array = pa.array(ids) if isinstance(ids, np.ndarray) else ids
    array = array.cast(pa.large_string()) if text else array
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def parse_integers(text: Any) -> tuple[np.ndarray, np.ndarray]:
    """A PyArrow string array as integers, and which of them print back as they were written."""
    _, offsets, data = text.cast("string").buffers()
    numbers, exact = np.empty(len(text), np.int64), np.empty(len(text), bool)
    _ids.parse_integers(
        np.frombuffer(data or b"", np.uint8),
        np.frombuffer(offsets, np.int32)[text.offset :],
        numbers,
        exact.view(np.uint8),
    )
    return numbers, exact


class Texts:
    """Strings as UTF-8 bytes and offsets, decoded only when asked for."""

    def __init__(self, data: np.ndarray, offsets: np.ndarray) -> None:
        if (data.dtype, offsets.dtype, data.ndim, offsets.ndim) != (np.uint8, np.int64, 1, 1):
            raise ValueError("its text is not stored as bytes and offsets")
        self.data, self.offsets = data, offsets

    @classmethod
    def of(cls, strings: Ids) -> "Texts":
        array = to_arrow(strings, text=True)
        _, offsets, data = array.buffers()
        offsets = np.frombuffer(offsets, np.int64)[array.offset :][: len(array) + 1]
        data = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
        return cls(data, offsets - offsets[0])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> str:
        return self.data[self.offsets[index] : self.offsets[index + 1]].tobytes().decode()

    def to_arrow(self) -> Any:
        import pyarrow as pa

        buffers = pa.py_buffer(self.offsets), pa.py_buffer(self.data)
        array = pa.LargeStringArray.from_buffers(len(self), *buffers)
        array.validate(full=True)
        return array


def hashed(strings: Ids) -> np.ndarray:
    """A 64-bit number for each string, which is the same on every run."""
    texts, numbers = Texts.of(strings), np.empty(len(strings), np.int64)
    _ids.hash_texts(texts.data, texts.offsets, numbers)
    return numbers


def fingerprint_of(*columns: np.ndarray | Texts) -> int:
    """A number that changes when any of these does."""
    arrays = []
    for column in columns:
        arrays += [column.data, column.offsets] if isinstance(column, Texts) else [column]
    return checksum(np.array(list(map(checksum, arrays)), np.uint64))


def join_ids(parts: list[Ids]) -> Ids:
    """One run of ids: integers if every part holds integers, else text."""
    if not any(map(is_text, parts)):
        return np.concatenate(parts)
    import pyarrow as pa

    return pa.concat_arrays([to_arrow(part, text=True) for part in parts])
