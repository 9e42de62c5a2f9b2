"""The container of models, checkpoints and store indexes: a tree of values in a safetensors file.

Arrays become tensors. The rest of the tree is JSON, so reading runs no code.
"""

import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from funkrec.core.arrays import checksum
from funkrec.data.ids import Texts
from funkrec.data.vocabulary import Vocabulary
from funkrec.files.atomic import PathLike, replacing
from funkrec.linalg.csr import CSR

KEY = "funkrec"
DTYPES = {"F32": "<f4", "F64": "<f8", "I32": "<i4", "I64": "<i8", "U8": "u1", "U64": "<u8"}
# The objects that a tree may hold, with the attributes that their constructors take.
CLASSES: dict[str, tuple[type, tuple[str, ...]]] = {
    "Texts": (Texts, ("data", "offsets")),
    "Vocabulary": (Vocabulary, ("sorted_ids", "what", "from_file")),
    "SparseRows": (CSR, ("offsets", "columns", "values", "width")),
}


def write_archive(path: PathLike, kind: str, version: int, content: dict[str, Any]) -> None:
    tensors: dict[str, np.ndarray] = {}
    names: dict[int, str] = {}  # so that an array held in two places is written once

    def pack(node: Any, name: str) -> Any:
        if isinstance(node, np.ndarray):
            if names.setdefault(id(node), name) == name:
                tensors[name] = np.ascontiguousarray(node)
            return {"$tensor": names[id(node)]}
        for stored_name, (kind_, fields) in CLASSES.items():
            if type(node) is kind_:
                node = {"$class": stored_name} | {key: getattr(node, key) for key in fields}
        if isinstance(node, dict):
            return {key: pack(value, f"{name}.{key}".lstrip(".")) for key, value in node.items()}
        if isinstance(node, list | tuple):
            return [pack(value, f"{name}.{place}") for place, value in enumerate(node)]
        return node.item() if isinstance(node, np.generic) else node

    tree = pack(content, "")
    header = {"format": kind, "version": version, "content": tree}
    header["checksum"] = _checksum(tree, tensors)
    with replacing(path) as draft:
        try:
            save_file(tensors, draft, {KEY: json.dumps(header)})
        except SafetensorError as error:
            code = re.search(r"os error (\d+)", str(error))
            raise (OSError(int(code[1]), str(error)) if code else OSError(str(error))) from error


def is_archive(path: Path) -> bool:
    """Whether a file starts as safetensors do: with a short header's length, and then JSON."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(9)[5:] == b"\0\0\0{"


def read_archive(path: PathLike, kind: str, version: int, *, mmap: bool = False) -> dict[str, Any]:
    """The tree in a file. With `mmap`, arrays are read as they are used, and not checksummed."""
    with Path(path).expanduser().open("rb") as file:
        with reporting_damage(path, kind):
            with safe_open(file.name, "numpy") as checked:
                if KEY not in (checked.metadata() or {}):
                    raise ValueError("another program wrote it")
                header = json.loads(checked.metadata()[KEY])
            if header["format"] != kind:
                raise ValueError(f"it is a {header['format']}")
            is_newer = header["version"] > version
        if is_newer:
            raise ValueError(f"{path} has {kind} format {header['version']}: upgrade funkrec")
        with reporting_damage(path, kind):
            tensors = _read_tensors(file, mmap)
            if not mmap and _checksum(header["content"], tensors) != header["checksum"]:
                raise ValueError("its checksum is wrong")
            return _unpack(header["content"], tensors)


@contextmanager
def reporting_damage(path: PathLike, kind: str) -> Iterator[None]:
    """Turn whatever goes wrong while a file's content is taken apart into one clear error."""
    try:
        yield
    except (SafetensorError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is damaged or is not a funkrec {kind}: {error}") from error


def _read_tensors(file: Any, mmap: bool) -> dict[str, np.ndarray]:
    # safetensors has checked the layout, but its own loader always copies, and copies twice.
    layout = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    del layout["__metadata__"]
    start = file.tell()
    data = np.asarray(np.memmap(file, mode="r"))[start:] if mmap else np.fromfile(file, np.uint8)
    tensors = {}
    for name, entry in layout.items():
        flat = data[slice(*entry["data_offsets"])].view(DTYPES[entry["dtype"]])
        tensors[name] = np.require(flat.reshape(entry["shape"]), requirements="A")
    return tensors


def _unpack(node: Any, tensors: dict[str, np.ndarray]) -> Any:
    if isinstance(node, list):
        return [_unpack(value, tensors) for value in node]
    if not isinstance(node, dict):
        return node
    if "$tensor" in node:
        return tensors[node["$tensor"]]
    fields = {key: _unpack(value, tensors) for key, value in node.items() if key != "$class"}
    return CLASSES[node["$class"]][0](**fields) if "$class" in node else fields


def _checksum(tree: Any, tensors: dict[str, np.ndarray]) -> int:
    sums = {name: (tensors[name].shape, checksum(tensors[name])) for name in sorted(tensors)}
    return zlib.crc32(json.dumps([tree, sums]).encode())
