"""The caller's own ids, and the dense indices that stand for them inside."""

from bisect import bisect_left
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from funkrec.core.arrays import extremes, read_only
from funkrec.core.checks import MAX_ID_BYTES, MAX_IDS
from funkrec.core.errors import RowError
from funkrec.core.parallel import parallel_map, spans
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
    if not isinstance(given, np.ndarray) and hasattr(given, "__array__") and np.ndim(given) == 1:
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


class Vocabulary:
    """The distinct ids of the users or of the items, in rising order. An index is a place in it.

    `from_file` marks ids whose type was only inferred; they match ids of the other type that
    are spelt the same.
    """

    def __init__(self, sorted_ids: np.ndarray | Texts, what: str, from_file: bool = False) -> None:
        if isinstance(sorted_ids, np.ndarray) and (sorted_ids.dtype, sorted_ids.ndim) != (
            np.int64,
            1,
        ):
            raise ValueError("its ids are neither 64-bit integers nor text")
        if len(sorted_ids) > MAX_IDS:
            raise ValueError(f"there are {len(sorted_ids):,} {what}s; the limit is {MAX_IDS:,}")
        self.sorted_ids, self.what, self.from_file = sorted_ids, what, from_file
        self.is_text = isinstance(sorted_ids, Texts)

    @classmethod
    def encode(
        cls, ids: Ids, what: str, from_file: bool = False
    ) -> "tuple[Vocabulary, np.ndarray]":
        """The vocabulary of some ids, and the index of each."""
        if not is_text(ids) and len(ids):
            low, high = extremes(ids)
            if high - low < 4 * len(ids):
                present = np.zeros(high - low + 1, np.uint8)
                parallel_map(lambda at: _ids.mark(ids[at], low, present), spans(len(ids)))
                vocabulary = cls(np.flatnonzero(present) + low, what, from_file)
                return vocabulary, _look_up(present.cumsum(dtype=np.int32) - 1, ids, low)
            if len(ids) <= FEW:
                distinct, indices = np.unique(ids, return_inverse=True)
                return cls(distinct, what, from_file), indices.astype(np.int32)

        import pyarrow.compute as pc

        encoded = to_arrow(ids, text=is_text(ids)).dictionary_encode()
        order = pc.sort_indices(encoded.dictionary).to_numpy()
        distinct, codes = encoded.dictionary.take(order), encoded.indices.to_numpy()
        places = np.empty(len(order), np.int32)
        places[order] = np.arange(len(order))
        indices = _look_up(places, codes, 0)
        if not is_text(ids):
            return cls(distinct.to_numpy(), what, from_file), indices
        texts = Texts.of(distinct)
        lengths = np.diff(texts.offsets)
        if len(texts) and lengths[0] == 0:
            raise RowError(indices.argmin(), f"the {what} id is missing")
        if lengths.max(initial=0) > MAX_ID_BYTES:
            row = (indices == lengths.argmax()).argmax()
            raise RowError(row, f"the {what} id is longer than the limit of {MAX_ID_BYTES} bytes")
        return cls(texts, what, from_file), indices

    def __len__(self) -> int:
        return len(self.sorted_ids)

    @property
    def bulk(self) -> Ids:
        """Every id, without making Python strings."""
        return self.sorted_ids.to_arrow() if isinstance(self.sorted_ids, Texts) else self.sorted_ids

    @cached_property
    def ids(self) -> np.ndarray:
        return read_only(self.bulk.to_numpy(zero_copy_only=False) if self.is_text else self.bulk)

    def at(self, indices: np.ndarray) -> np.ndarray:
        if self.is_text and len(indices) <= FEW and "ids" not in vars(self):
            return np.array([self.sorted_ids[index] for index in indices], dtype=object)
        return self.ids[indices]

    def find(self, ids: Ids) -> np.ndarray:
        """The index of each id, or -1."""
        if not len(ids):
            return np.empty(0, np.int32)
        if is_text(ids) != self.is_text:
            known, asked = ("strings", "integers") if self.is_text else ("integers", "strings")
            raise TypeError(
                f"the known {self.what} ids are {known}, such as {self.at(np.array([0])).item()!r}"
                f", but {asked} were given, such as {np.asarray(ids[:1]).item()!r}"
            )
        if len(ids) > FEW:
            return self._find_many(ids)
        found = np.empty(len(ids), np.int32)
        if isinstance(self.sorted_ids, Texts):
            for n, one in enumerate(np.asarray(ids, dtype=object)):
                place = bisect_left(self.sorted_ids, one, hi=len(self) - 1)
                found[n] = place if self.sorted_ids[place] == one else -1
        else:
            _ids.bisect(ids, self.sorted_ids, found)
        return found

    def find_all(self, given: Any) -> np.ndarray:
        """The indices of ids that must be known."""
        ids = as_ids(given, self.what)
        indices = self.find(ids)
        if (indices < 0).any():
            raise ValueError(
                f"the {self.what} {np.asarray(ids).item(indices.argmin())!r} is unknown"
            )
        return indices

    def _find_many(self, ids: Ids) -> np.ndarray:
        if not self.is_text:
            low, high = extremes(self.ids)
            if high - low < 4 * (len(ids) + len(self)):
                table = np.full(high - low + 1, -1, np.int32)
                table[self.ids - low] = np.arange(len(self))
                return _look_up(table, ids, low)

        import pyarrow.compute as pc

        asked, known = (to_arrow(some, text=self.is_text) for some in (ids, self.bulk))
        return pc.index_in(asked, known).fill_null(-1).to_numpy()

    def match(self, other: "Vocabulary") -> np.ndarray:
        """The index here of each id of another vocabulary, or -1."""
        if other.is_text == self.is_text or not other.from_file:
            return self.find(other.bulk)
        if self.is_text:
            return self.find(to_arrow(other.bulk, text=True))
        numbers, exact = parse_integers(other.bulk)
        if not exact.any():
            self.find(other.bulk)  # no id could match, so this names the mismatch
        return np.where(exact, self.find(numbers), np.int32(-1))

    def subset(self, keep: np.ndarray) -> "Vocabulary":
        kept = Texts.of(self.bulk.filter(keep)) if self.is_text else self.ids[keep]
        return Vocabulary(kept, self.what, self.from_file)

    def union(self, other: "Vocabulary") -> "Vocabulary":
        """These ids and another vocabulary's, which take this one's type."""
        new = other.subset(self.match(other) < 0)
        if not len(new):
            return self
        added = new.bulk
        if new.is_text and not self.is_text:
            added, exact = parse_integers(added)
            if not exact.all():
                odd = new.sorted_ids[int(exact.argmin())]
                raise TypeError(f"the known {self.what} ids are integers, and {odd!r} is not one")
        return self.encode(join_ids([self.bulk, added]), self.what, self.from_file)[0]


def join_ids(parts: list[Ids]) -> Ids:
    """One run of ids: integers if every part holds integers, else text."""
    if not any(map(is_text, parts)):
        return np.concatenate(parts)
    import pyarrow as pa

    return pa.concat_arrays([to_arrow(part, text=True) for part in parts])


def _look_up(table: np.ndarray, keys: np.ndarray, low: int) -> np.ndarray:
    found = np.empty(len(keys), np.int32)
    parallel_map(
        lambda at: _ids.look_up(keys[at].astype(np.int64, copy=False), low, table, found[at]),
        spans(len(keys)),
    )
    return found
