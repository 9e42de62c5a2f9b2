"""What a further column of an item or a user table holds: amounts, labels, vectors or text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from funkrec.core.arrays import offsets_of
from funkrec.core.errors import RowError, warn
from funkrec.data.ids import Texts, is_arrow_text
from funkrec.data.labels import LIST_MARK
from funkrec.data.tables import cells
from funkrec.data.tables.columns import position_of
from funkrec.data.tables.names import simplified
from funkrec.data.tables.numbers import NO_NUMBER, numbers_from
from funkrec.data.tables.rows import Rows
from funkrec.data.tables.source import Source

Kind = Literal["numbers", "labels", "vectors", "text"]
Columns = str | int | Sequence[str | int] | None

NO_LABEL = rf"(?i:\(no genres listed\)|unknown)|{cells.GAP}"
LIKE_A_NUMBER = r"\D{0,5}\d[-+\d\pZ.,'\x{2019}eE]*\D{0,4}"
# Simplified names of columns whose numbers are codes.
CODES = r".*(zip|postal|plz|code|occupation|phone|mobile)(number)?|ssn|ean|upc"
VECTOR_NAMES = r"(?i)embed|vector"
ELEMENT = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
PRINTED_VECTOR = rf"[\[(]?\s*{ELEMENT}([,;|\s]+{ELEMENT})+\s*[\])]?"
MOST_BRACKETS = 32  # distinct values, such as 1, 2 and 3+, that read better as labels


@dataclass
class Attributes:
    """Columns by name, with their rows in the table's order."""

    numbers: dict[str, np.ndarray] = field(default_factory=dict)
    labels: dict[str, pa.Array] = field(default_factory=dict)
    vectors: dict[str, np.ndarray] = field(default_factory=dict)
    text: dict[str, pa.Array] = field(default_factory=dict)

    def add(self, kind: Kind, rows: Rows, place: int, what: str) -> None:
        header, column = rows.source.header, rows.columns[place]
        name = header[place] if header else str(place)
        if kind == "numbers":
            self.numbers[name] = _numbers_in(column, name, rows, what)
        elif kind == "vectors":
            self.vectors[name] = _vectors_in(column, name)
        elif kind == "labels":
            text = as_text(column)
            self.labels[name] = pc.if_else(cells.matches(text, cells.GAP), "", text)
        else:
            self.text[name] = as_text(column)

    def in_order(self, order: np.ndarray) -> tuple[dict, dict[str, Texts], dict]:
        """The numbers, the labels and the vectors, as a `Catalog` takes them."""
        return (
            {name: column[order] for name, column in self.numbers.items()},
            {name: Texts.of(column.take(order)) for name, column in self.labels.items()},
            {name: column[order] for name, column in self.vectors.items()},
        )


def chosen_kinds(table: Source, given: dict[Kind, Columns]) -> dict[int, Kind]:
    """The kind of each column that the caller named."""
    kinds: dict[int, Kind] = {}
    for kind, names in given.items():
        for name in [names] if isinstance(names, str | int) else [] if names is None else names:
            if kinds.setdefault(position_of(name, table, kind), kind) != kind:
                raise ValueError(f"the column {name!r} was named for two purposes")
    return kinds


def kind_of(rows: Rows, place: int) -> Kind:
    """Judged by a column's type, its name and an even sample of its cells."""
    column, table = rows.columns[place].drop_null(), rows.source
    is_named_vector = bool(table.header and re.search(VECTOR_NAMES, table.header[place]))
    if cells.is_list(column):
        kind = column.type.value_type
        is_even = len(set(pc.list_value_length(column).unique().to_pylist()) - {0}) == 1
        if is_named_vector and (pa.types.is_floating(kind) or pa.types.is_integer(kind)):
            return "vectors"
        return "vectors" if pa.types.is_floating(kind) and is_even else "text"
    if pa.types.is_nested(column.type):
        return "text"
    sample = cells.as_text(column[:: len(column) // 1000 + 1])
    sample = sample.filter(~cells.matches(sample, NO_NUMBER))
    if _are_printed_vectors(sample, is_named_vector):
        return "vectors"
    if 2 * cells.matches(sample, LIKE_A_NUMBER).sum() <= len(sample):
        return "text"
    styles = (replace(rows.options, decimal=mark) for mark in ".,")
    is_word = np.all([numbers_from(sample, "", style)[1] for style in styles], axis=0)
    if 2 * is_word.sum() >= len(sample):
        return "text"
    is_typed_text = not table.is_text and is_arrow_text(column.type)
    are_codes = (
        place in table.categorical
        or (is_typed_text and cells.matches(sample, r"\d+").all())
        or (table.header and re.fullmatch(CODES, simplified(table.header[place])))
        or cells.matches(sample, r"0\d+").any()
    )
    has_brackets = cells.matches(sample.filter(is_word), r".*\d.*").any()
    if are_codes or (has_brackets and len(column.unique()) <= MOST_BRACKETS):
        return "labels"
    return "numbers"


def _are_printed_vectors(sample: pa.Array, is_named: bool) -> bool:
    if not (len(sample) and cells.matches(sample, PRINTED_VECTOR).all()):
        return False
    is_even = len(pc.count_substring_regex(sample, ELEMENT).unique()) == 1
    # Without brackets, it takes two fractions to tell a vector from 1.234,5 or from some ids.
    has_fractions = cells.matches(sample, r"(?s)\[.*\..*|.*\..*[,;|\s].*\..*").any()
    return is_named or bool(is_even and has_fractions)


def joined_lists(labels: pa.Array, rows: np.ndarray, count: int) -> pa.Array:
    """Labels in the order of their rows, as one text for each row."""
    is_named = cells.mask_of(labels.is_valid())
    offsets = offsets_of(np.bincount(rows[is_named], minlength=count)).astype(np.int32)
    return pc.binary_join(pa.ListArray.from_arrays(offsets, labels.filter(is_named)), LIST_MARK)


def as_text(column: pa.Array) -> pa.Array:
    if not cells.is_list(column):
        return cells.as_text(column).fill_null("")
    labels, rows = cells.flattened(column, np.arange(len(column)))
    if pa.types.is_struct(labels.type) and "name" in labels.type.names:
        labels = pc.struct_field(labels, "name")
    labels = cells.as_text(labels)
    return joined_lists(cells.without(labels, cells.matches(labels, NO_LABEL)), rows, len(column))


def _numbers_in(column: pa.Array, name: str, rows: Rows, what: str) -> np.ndarray:
    numbers, is_word = numbers_from(column, name, rows.options, is_amount=True)
    if (is_word := is_word | np.isinf(numbers)).any():
        row = int(is_word.argmax())
        problem = f"the {name} {str(column[row])[:80]!r} is not a number"
        if not np.isfinite(numbers).any():
            raise RowError(row, problem)
        warn(
            f"{rows.piece.place(rows.origins[row])}: {problem}, so {is_word.sum():,} {what}(s) "
            f"have no {name}; {rows.options.hint('labels=', 'label-column')} keeps every value"
        )
    return np.where(is_word, np.nan, numbers)


def _vectors_in(column: pa.Array, name: str) -> np.ndarray:
    """A row for each cell, which is all zeros for an empty one."""
    if not cells.is_list(column):
        text = pc.replace_substring_regex(cells.as_text(column), r"[\[\](),;|]", " ")
        text = cells.trimmed(text)
        column = pc.utf8_split_whitespace(cells.without(text, cells.matches(text, cells.GAP)))
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    if not len(filled := np.flatnonzero(lengths)):
        raise ValueError(f"the column {name!r} holds no vectors")
    size = lengths[filled[0]]
    if (is_odd := lengths[filled] != size).any():
        row = filled[is_odd.argmax()]
        raise RowError(row, f"the {name} has {lengths[row]} numbers, and the first has {size}")
    try:
        numbers = column.flatten().cast(pa.float32(), safe=False).to_numpy(False)
    except pa.ArrowException as error:
        raise ValueError(f"the column {name!r} must hold lists of numbers: {error}") from None
    if not (is_finite := np.isfinite(numbers)).all():
        raise RowError(filled[is_finite.argmin() // size], f"the {name} has a gap or an infinity")
    vectors = np.zeros((len(column), size), np.float32)
    vectors[filled] = numbers.reshape(-1, size)
    return vectors
