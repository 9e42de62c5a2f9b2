"""Typed objects to an archive's trees, and back.

The way back follows type hints, never names in the file, so a file cannot choose what code runs.
Kernels trust that a model's arrays fit each other, so their types and shapes are checked here.
"""

from dataclasses import dataclass, field, is_dataclass
from functools import singledispatch
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import numpy as np

from funkrec.core.hints import hints_of
from funkrec.data.histories import BasketLog, Histories, RepeatedEvents, Seen
from funkrec.data.ids import Texts
from funkrec.data.vocabulary import Vocabulary
from funkrec.linalg.csr import CSR
from funkrec.linalg.rows import Rows
from funkrec.linalg.sparse_rows import SparseRows
from funkrec.storage.archive import Guard

PLAIN = type(None), bool, int, float, str


@singledispatch
def to_tree(value: Any) -> Any:
    if isinstance(value, (*PLAIN, np.generic)):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value
    if isinstance(value, Rows | SparseRows | Seen):
        return to_tree(value.whole)
    if isinstance(value, list | tuple):
        return [to_tree(one) for one in value]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        # As pairs, so that no key of the user's is taken for one of the archive's.
        return {"$pairs": [[key, to_tree(one)] for key, one in value.items()]}
    if hasattr(value, "tocsr"):
        rows = value.tocsr()
        return {"scipy": [rows.data, rows.indices, rows.indptr], "shape": rows.shape}
    if is_dataclass(value) or isinstance(value, Vocabulary | Texts):
        return {name: to_tree(getattr(value, name)) for name in hints_of(type(value))}
    raise TypeError(
        f"this {type(value).__name__} cannot be saved; what can be are numbers, text, NumPy and "
        "SciPy arrays of numbers, and lists, dataclasses and dicts by name of those"
    )


@dataclass
class Decoder:
    """Holds the size of each named dimension, and the guards of arrays that are not checked yet."""

    guards: dict[int, Guard] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)

    def decode(self, node: Any, hint: Any, name: str = "it") -> Any:
        hint, *dimensions = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        if get_origin(hint) in (Union, UnionType):
            hint = next((one for one in get_args(hint) if _fits(node, one)), get_args(hint)[0])
        value = self._decode(node, hint, name) if _fits(node, hint) else ...
        if value is not ... and (value is None or not dimensions):
            return value
        shape = (len(value),) if isinstance(value, Vocabulary) else getattr(value, "shape", ())
        named = zip(dimensions, shape, strict=False)
        expected = tuple(
            size if key is None else self.sizes.setdefault(key, size) for key, size in named
        )
        is_empty = any(
            size == 0 for key, size in zip(dimensions, shape, strict=False) if key != "users"
        )
        if value is ... or is_empty or shape != expected or len(shape) != len(dimensions):
            raise ValueError(f"{name} has the wrong type or shape")
        return value

    def _decode(self, node: Any, hint: Any, name: str) -> Any:
        kind, arguments = get_origin(hint) or hint, get_args(hint)
        if kind is Rows:
            return Rows(node, self.guards.pop(id(node), None))
        if kind is SparseRows:
            return SparseRows.of(self.build(node, CSR))
        if kind in (Seen, RepeatedEvents, BasketLog):
            return self._seen(node, kind)
        if isinstance(node, np.ndarray):
            self.guards.pop(id(node), lambda: None)()
            return node
        if isinstance(node, list):
            is_mixed = kind is tuple and ... not in arguments and arguments
            hints = arguments if is_mixed else [(*arguments, Any)[0]] * len(node)
            parts = [self.decode(*pair, name) for pair in zip(node, hints, strict=True)]
            return tuple(parts) if kind is tuple else parts
        if not isinstance(node, dict):
            return node
        if "$pairs" in node:
            return {k: self.decode(v, (Any, *arguments)[-1], k) for k, v in node["$pairs"]}
        if "scipy" in node:
            from scipy import sparse

            maker = sparse.csr_matrix if issubclass(kind, sparse.spmatrix) else sparse.csr_array
            rows = maker(self.decode(node["scipy"], tuple), tuple(node["shape"]))
            rows.check_format()
            return rows.asformat(getattr(kind, "_format", None))
        return self.build(node, kind)

    def build(self, node: dict[str, Any], kind: Any) -> Any:
        """An object from the trees of its arguments. An older file may lack an optional one."""
        hints = {name: hint for name, hint in hints_of(kind).items() if name in node}
        value = kind(**{name: self.decode(node[name], hint, name) for name, hint in hints.items()})
        if isinstance(value, CSR):
            value.check()
        return value

    def _seen(self, node: dict[str, Any], kind: type[Seen]) -> Seen:
        """Its entries are checked as they are used."""
        matrix = node["matrix"] | {"offsets": self.decode(node["matrix"]["offsets"], np.ndarray)}
        parts = matrix["columns"], matrix["values"], node["times"], node["steps"]
        guards = [self.guards.pop(id(part)) for part in parts if id(part) in self.guards]
        return kind.from_file(Histories(CSR(**matrix), node["times"], node["steps"]), guards)


def _fits(node: Any, hint: Any) -> bool:
    """Whether a node is what `to_tree` makes of such a type."""
    kind = get_origin(hint) or hint
    if kind is Annotated:
        return _fits(node, get_args(hint)[0])
    if kind in (Any, object, Literal):
        return not isinstance(node, dict) or "$pairs" in node
    if getattr(kind, "__name__", "") in ("ndarray", "NDArray", "Rows"):
        return isinstance(node, np.ndarray) and np.issubdtype(node.dtype, _scalar_type(hint))
    if kind in (*PLAIN, None):
        plain = node.item() if isinstance(node, np.generic) else node
        return isinstance(plain, int | float if kind is float else kind or type(None))
    return isinstance(node, list if kind in (list, tuple) else dict)


def _scalar_type(hint: Any) -> Any:
    """The element type named anywhere in an array's hint, or that of every array."""
    if isinstance(hint, type) and issubclass(hint, np.generic):
        return hint
    found = (kind for kind in map(_scalar_type, get_args(hint)) if kind is not np.generic)
    return next(found, np.generic)
