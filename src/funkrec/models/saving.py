"""Models to and from files."""

from typing import Any

import numpy as np

import funkrec
from funkrec.core.checks import check_threads
from funkrec.data.catalog import Catalog
from funkrec.data.vocabulary import Vocabulary
from funkrec.estimator.model import Model
from funkrec.files.archive import read_archive, reporting_damage, write_archive
from funkrec.files.atomic import PathLike
from funkrec.linalg.csr import CSR
from funkrec.models import MODEL_NAMES

VERSION = 1


def save(model: Model, path: PathLike, seen: bool) -> None:
    if not seen:
        model = model._copy()
        model._drop_seen()
    write_archive(path, "model", VERSION, _pack(model))


def load(path: PathLike, *, mmap: bool = False, threads: int | None = None) -> Any:
    """The model in a file. Loading runs no code from it.

    `mmap=True` opens a large model at once and reads its parts as they are used. It skips the
    checksum, and the file must not be overwritten in place while the model is in use.
    """
    check_threads(threads)
    content = read_archive(path, "model", VERSION, mmap=mmap)
    with reporting_damage(path, "model"):
        return _unpack(content, {}, threads)


def _pack(model: Model) -> dict[str, Any]:
    name = type(model).__name__
    if name not in MODEL_NAMES.values():
        raise TypeError(f"only funkrec's own models can be saved; pickle a {name} instead")
    options = model.get_params()
    del options["threads"]  # it belongs to the machine
    if "catalog" in options:
        options["catalog"] = options["catalog"].to_tree()
    content = {"model": name, "options": options}
    for attribute, shape in model.all_learnt().items():
        value = getattr(model, attribute)
        content[attribute] = _pack(value) if shape == "model" and value is not None else value
    return content


def _unpack(content: dict[str, Any], sizes: dict[str, int], threads: int | None) -> Model:
    if content["model"] not in MODEL_NAMES.values():
        raise ValueError(f"the model {content['model']!r} is unknown")
    options = content["options"]
    if "catalog" in options:
        options["catalog"] = Catalog.from_tree(options["catalog"])
    model = getattr(funkrec, content["model"])(threads=threads, **options)
    state = model.get_params()
    for name, shape in model.all_learnt().items():
        value = content[name]
        if shape == "model":
            value = value and _unpack(
                value, {side: sizes[side] for side in ("users", "items")}, threads
            )
        elif shape and not (name == "seen" and value is None):
            _check_shape(name, value, shape, sizes)
        state[name] = value
    model.__setstate__(state)
    model._check_loaded()
    return model


def _check_shape(name: str, value: Any, expected: str, sizes: dict[str, int]) -> None:
    """Kernels trust that a model's arrays fit each other, so those from a file must."""
    kind, *dimensions = expected.split()
    shape: tuple[int, ...] | None = None
    if isinstance(value, Vocabulary) and kind == "ids":
        shape = (len(value),)
    elif isinstance(value, CSR) and kind == "pattern":
        value.check_layout()
        shape = value.height, value.width
    elif isinstance(value, CSR) and kind == "rows" and len(value.values) == value.size:
        value.check()
        shape = value.height, value.width
    elif isinstance(value, np.ndarray | float) and np.result_type(value) == kind:
        shape = np.shape(value)
    if (
        shape is None
        or 0 in shape
        or shape != tuple(map(sizes.setdefault, dimensions, shape))
        or len(shape) != len(dimensions)
    ):
        raise ValueError(f"{name} has the wrong type or shape")
