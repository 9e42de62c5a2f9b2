"""`Labels`: a column of a catalogue in which a row has any number of names."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from funkrec.core.text import listing
from funkrec.data.ids import Texts
from funkrec.data.vocabulary import Vocabulary
from funkrec.linalg.csr import CSR, sort_triplets

LIST_MARK = "|"


def split_labels(column: Texts, *, without_gaps: bool = False) -> tuple[np.ndarray, Any]:
    """Each label of a column as its row and, in a PyArrow array, its name."""
    import pyarrow.compute as pc

    from funkrec.data.tables.cells import GAP

    lists = pc.split_pattern(column.to_arrow(), LIST_MARK)
    names = pc.utf8_trim_whitespace(lists.flatten())
    is_named = pc.greater(pc.binary_length(names), 0)
    if without_gaps:
        is_named = pc.and_not(is_named, pc.match_substring_regex(names, f"^({GAP})$"))
    return lists.value_parent_indices().filter(is_named).to_numpy(), names.filter(is_named)


class Labels:
    """Letter case does not tell labels apart.

    Attributes:
        matrix: a row for each of the catalogue's, and a column for each label.
        by_item: the same in the order of a model's items, once they have been looked up.
    """

    def __init__(self, column: str, rows: np.ndarray, names: Any, height: int) -> None:
        import pyarrow.compute as pc

        encoded = pc.utf8_lower(names).dictionary_encode()
        self._column, self._names = column, names
        self._codes = {name: code for code, name in enumerate(encoded.dictionary.to_pylist())}
        entries = rows.astype(np.int32), encoded.indices.to_numpy(), np.ones(len(rows), np.float32)
        self.matrix, _ = sort_triplets(*entries, (height, max(len(self._codes), 1)))
        self.by_item: WeakKeyDictionary[Vocabulary, CSR] = WeakKeyDictionary()

    def having(self, label: object) -> np.ndarray:
        """A mask of the rows."""
        import pyarrow.compute as pc

        if (code := self._codes.get(pc.utf8_lower(str(label).strip()).as_py())) is None:
            known = listing(sorted(self._names.unique().to_pylist())) or "none"
            what = {"genres": "genre", "tags": "tag"}.get(self._column, self._column)
            raise ValueError(f"the {what} {label!r} is unknown; the known ones are: {known}")
        has = np.zeros(self.matrix.height, bool)
        has[
            self.matrix.offsets.searchsorted(np.flatnonzero(self.matrix.columns == code), "right")
            - 1
        ] = True
        return has
