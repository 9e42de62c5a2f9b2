"""`Store`: ratings in a folder, mapped into memory, so that they need not fit in it."""

import errno
import os
import threading
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from funkrec.core.arrays import TRIPLET, checksum
from funkrec.core.parallel import parallel_map
from funkrec.data.blocks import MOST_STRIPES, Blocks, power_of_two_below
from funkrec.data.ratings import Ratings
from funkrec.data.summary import Summary
from funkrec.files.archive import read_archive, reporting_damage, write_archive
from funkrec.files.atomic import PathLike, flush_to_disk
from funkrec.kernels import _verify
from funkrec.linalg.csr import CSR

VERSION = 1
INDEX = "index.safetensors"
TEST = "test"


class Store(Ratings):
    """`Ratings` on disk, as `prepare` wrote them. `test` is the held-out part, or None."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser().resolve()
        if not self.path.exists():
            raise FileNotFoundError(errno.ENOENT, "no such store", str(path))
        if not (self.path / INDEX).is_file():
            raise ValueError(f"{path} is not a whole funkrec store: make one with prepare")
        self._index = index = read_archive(self.path / INDEX, "store", VERSION)
        with reporting_damage(path, "store"):
            self.user_vocabulary, self.item_vocabulary = index["users"], index["items"]
            self.scale, self.has_values = tuple(index["scale"]), index["has_values"]
            self.is_scale_declared, self.repeats = False, "last"
            self.merged_repeats, self.times = index["merged_repeats"], None
            self._rows = CSR(
                index["offsets"],
                self._map("items.bin", np.int32),
                self._map("values.bin", np.float32),
                len(self.item_vocabulary),
            )
            self._rows.check_layout()
            self.summary = Summary(**index["summary"])
            triplets = self._map("blocks.bin", TRIPLET)
            self._blocks = StoredBlocks(triplets, **index["blocks"], path=self.path)
            self._blocks.check_layout(len(self.user_vocabulary), len(self.item_vocabulary))
            shape = self._rows.height, len(self.summary.item_counts)
            if shape != (len(self.user_vocabulary), len(self.item_vocabulary)):
                raise ValueError("its ids do not fit its ratings")

    def _map(self, name: str, dtype: Any) -> np.ndarray:
        path, size = self.path / name, int(self._index["offsets"][-1])
        if not path.is_file() or path.stat().st_size != size * np.dtype(dtype).itemsize:
            raise ValueError(f"{name} is missing or has the wrong size")
        return np.asarray(np.memmap(path, dtype, "r"))

    @cached_property
    def matrix(self) -> CSR:  # type: ignore[override]
        with reporting_damage(self.path, "store"):
            self._rows.check()
            if [checksum(self._rows.columns), checksum(self._rows.values)] != self._index["sums"]:
                raise ValueError("the checksum of its ratings is wrong")
        return self._rows

    @cached_property
    def test(self) -> "Store | None":
        return Store(self.path / TEST) if self._index["has_test"] else None

    def __len__(self) -> int:
        return self._rows.size

    def __reduce__(self) -> Any:
        return Store, (self.path,)

    def blocks(self, threads: int | None = None) -> Blocks:
        return self._blocks

    def fingerprint(self) -> int:
        return int(self._index["fingerprint"])


def open_store(path: PathLike) -> Store:
    """Open what `prepare` wrote. Its ratings are checked as they are first read."""
    return Store(path)


@dataclass(eq=False)
class StoredBlocks(Blocks):
    sums: np.ndarray
    path: Path
    _checked: set[int] = field(default_factory=set)

    def check_layout(self, users: int, items: int) -> None:
        stripes = self.stripes
        for edges, count, end in [
            (self.starts, stripes**2, len(self.triplets)),
            (self.user_bounds, stripes, users),
            (self.item_bounds, stripes, items),
        ]:
            fits = edges.dtype == np.int64 and edges.shape == (count + 1,)
            if not fits or (edges[0], edges[-1]) != (0, end) or (edges[1:] < edges[:-1]).any():
                raise ValueError("its blocks do not fit its ratings")
        if (
            stripes != power_of_two_below(min(stripes, MOST_STRIPES))
            or len(self.sums) != stripes**2
        ):
            raise ValueError("its grid has the wrong size")

    def make_ready(self, numbers: np.ndarray, following: np.ndarray, threads: int) -> None:
        if len(following) and hasattr(os, "posix_fadvise"):
            threading.Thread(target=self._read_ahead, args=[following], daemon=True).start()
        unchecked = set(numbers.tolist()) - self._checked
        with reporting_damage(self.path, "store"):
            parallel_map(self._check_block, sorted(unchecked), threads)
        self._checked |= unchecked

    def _read_ahead(self, numbers: np.ndarray) -> None:
        starts, stops = (self.starts[np.sort(numbers) + edge] * TRIPLET.itemsize for edge in (0, 1))
        with (self.path / "blocks.bin").open("rb") as file:
            for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
                if stop > start:  # a length of 0 would mean the rest of the file
                    os.posix_fadvise(file.fileno(), start, stop - start, os.POSIX_FADV_WILLNEED)

    def _check_block(self, number: int) -> None:
        block = self.triplets[self.starts[number] : self.starts[number + 1]]
        user, item = divmod(number, self.stripes)
        ranges = *self.user_bounds[user : user + 2], *self.item_bounds[item : item + 2]
        if checksum(block, 1) != int(self.sums[number]) or not _verify.inside(block, *ranges):
            raise ValueError(f"block {number} has changed since it was written")


def mapped_array(path: Path, size: int, dtype: Any) -> np.ndarray:
    """A new file as an array. Its space is claimed first: a full disk would crash a kernel."""
    length = max(size, 1) * np.dtype(dtype).itemsize
    with path.open("wb") as file:
        zeros = memoryview(bytes(min(length, 1 << 22)))
        for start in range(0, length, len(zeros)):
            file.write(zeros[: length - start])
    return np.asarray(np.memmap(path, dtype, "r+"))[:size]


def write_store(ratings: Ratings, folder: Path, has_test: bool, threads: int | None) -> None:
    folder.mkdir(exist_ok=True)
    matrix = ratings.matrix
    for name, array in [("items.bin", matrix.columns), ("values.bin", matrix.values)]:
        with (folder / name).open("wb") as file:
            file.write(array.data)
    blocks = Blocks.of(
        matrix,
        ratings.summary.item_counts,
        lambda size, dtype: mapped_array(folder / "blocks.bin", size, dtype),
        threads,
    )
    pieces = (blocks.triplets[start:stop] for start, stop in pairwise(blocks.starts))
    sums = np.array(parallel_map(lambda block: checksum(block, 1), pieces, threads), np.uint64)
    grid = {name: getattr(blocks, name) for name in ("starts", "user_bounds", "item_bounds")}
    index = {
        "users": ratings.user_vocabulary,
        "items": ratings.item_vocabulary,
        "scale": ratings.scale,
        "has_values": ratings.has_values,
        "merged_repeats": ratings.merged_repeats,
        "has_test": has_test,
        "offsets": matrix.offsets,
        "sums": [checksum(matrix.columns), checksum(matrix.values)],
        "fingerprint": ratings.fingerprint(),
        "summary": vars(ratings.summary),
        "blocks": grid | {"sums": sums},
    }
    for path in folder.glob("*.bin"):
        flush_to_disk(path)
    write_archive(folder / INDEX, "store", VERSION, index)
