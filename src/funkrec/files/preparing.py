"""`prepare`: files of any size to a store.

It runs the same code as `read_ratings` and `Ratings.split`, so the results have the same bits.
Only the arrays with one element per rating differ: they are mapped from temporary files.
"""

import errno
import re
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from funkrec.core.arrays import Allocate
from funkrec.core.checks import check_share
from funkrec.core.parallel import thread_count
from funkrec.core.progress import Progress
from funkrec.data.events import Events
from funkrec.data.ids import Ids, join_ids, to_arrow
from funkrec.data.ratings import Ratings
from funkrec.data.splits import at_random
from funkrec.data.tables.reader import Batch, Reader
from funkrec.data.vocabulary import Vocabulary
from funkrec.files.atomic import PathLike, remove_leftovers, workspace
from funkrec.files.reading import batches_of_files
from funkrec.files.store import INDEX, TEST, Store, mapped_array, write_store

LEAST_MEMORY = 128 << 20
BYTES_PER_THREAD = 96 << 20
BYTES_PER_BUFFERED_ID = 256
BYTES_PER_DISTINCT_ID = 64


def prepare(
    paths: PathLike | Iterable[PathLike],
    store: PathLike,
    *,
    test_size: float | None = None,
    seed: int = 0,
    memory_limit: int | str = "1GiB",
    overwrite: bool = False,
    **options: Any,
) -> Store:
    """Turn files that need not fit in memory into a store to train from.

    Args:
        test_size, seed: hold out a random share, as `Ratings.split` would, as the store's `test`.
        memory_limit: bytes, or text such as `"2GB"`. The distinct ids must fit within it.
        overwrite: replace a store that is already there. Nothing else is ever replaced.
        options: as for `read_ratings`.
    """
    reader, limit = Reader(**options), _bytes_in(memory_limit)
    if test_size is not None:
        check_share("test_size", test_size)
    target = Path(store).expanduser().resolve()
    _check_target(target, overwrite)
    threads = min(thread_count(), limit // BYTES_PER_THREAD)
    remove_leftovers(target)

    with workspace(target) as scratch, Progress("Preparing", None) as progress:
        numbers = count()

        def allocate(size: int, dtype: Any) -> np.ndarray:
            return mapped_array(scratch / f"{next(numbers)}.bin", size, dtype)

        sides = [IdSpool(scratch, what, limit) for what in ("user", "item")]
        values, times = _spool(batches_of_files(reader, paths, threads), sides, scratch, progress)
        progress.show(0, "sorting")
        (users, rows), (items, columns) = [
            side.encode(allocate, inferred)
            for side, inferred in zip(sides, reader.inferred_types, strict=True)
        ]
        ratings = Ratings.from_events(
            Events(users, items, rows, columns, values, None, times),
            reader.scale,
            reader.repeats,
            allocate,
            threads,
        )
        ratings.times = None
        del rows, columns, values, times
        for spent in scratch.glob("*.spool"):
            spent.unlink()

        progress.show(0, "writing blocks")
        draft = scratch / "store"
        draft.mkdir()
        if test_size is not None:
            held_out = at_random(ratings.matrix, test_size, seed, allocate=allocate)
            write_store(ratings.subset(held_out, True, allocate), draft / TEST, False, threads)
            ratings = ratings.subset(held_out, False, allocate)
        write_store(ratings, draft, test_size is not None, threads)
        _check_target(target, overwrite)
        if target.exists():
            target.rename(scratch / "replaced")
        draft.rename(target)
    return Store(target)


def _check_target(target: Path, overwrite: bool) -> None:
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return
    own = {INDEX, TEST, "items.bin", "values.bin", "blocks.bin"}
    if not (target / INDEX).exists() or {path.name for path in target.iterdir()} - own:
        raise FileExistsError(errno.EEXIST, "something other than a store is there", str(target))
    if not overwrite:
        raise FileExistsError(errno.EEXIST, "a store is there; overwrite replaces it", str(target))


def _bytes_in(limit: int | str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*) ?([kmgt]?)(i?)b?", str(limit).strip().lower())
    size = match and float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(
        match[2] or " "
    )
    if not size or size < LEAST_MEMORY:
        raise ValueError(f'memory_limit must be a size from "128MiB" up, not {limit!r}')
    return int(size)


def _spool(
    batches: Iterator[Batch], sides: "list[IdSpool]", folder: Path, progress: Progress
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Put the ids into their spools, and return the values and the times, mapped from files."""
    paths, rows = [folder / "values.spool", folder / "times.spool"], 0
    with paths[0].open("wb") as values, paths[1].open("wb") as times:
        for batch in batches:
            sides[0].add(batch.users)
            sides[1].add(batch.items)
            for file, column in [(values, batch.values), (times, batch.times)]:
                file.write(b"" if column is None else column.data)
            rows += len(batch.users)
            progress.show(0, f"{rows:,} rows read")
    mapped = [
        np.asarray(np.memmap(path, dtype, "r")) if path.stat().st_size else None
        for path, dtype in zip(paths, (np.float32, np.float64), strict=True)
    ]
    return mapped[0], mapped[1]


class IdSpool:
    """Encodes ids a bufferful at a time, and merges the vocabularies at the end."""

    def __init__(self, folder: Path, what: str, memory_limit: int) -> None:
        self._folder, self._what, self._limit = folder, what, memory_limit
        self._buffer: list[Ids] = []
        self._buffered = self._size = self._parts = 0
        self._distinct: list[Ids] = []

    def add(self, ids: Ids) -> None:
        self._buffer.append(ids)
        self._size += len(ids)
        self._buffered += max(len(ids) * BYTES_PER_BUFFERED_ID, 16 * ids.nbytes)
        if self._buffered > self._limit:
            self._flush()

    def _flush(self) -> None:
        if not self._buffer:
            return
        vocabulary, indices = Vocabulary.encode(join_ids(self._buffer), self._what)
        self._buffer, self._buffered = [], 0
        distinct = to_arrow(vocabulary.bulk, text=vocabulary.is_text)
        batch = pa.record_batch([pa.DictionaryArray.from_arrays(indices, distinct)], ["ids"])
        with self._path(self._parts).open("wb") as file, pa.ipc.new_file(file, batch.schema) as out:
            out.write(batch)
        self._parts += 1
        self._distinct.append(vocabulary.bulk)
        if sum(map(len, self._distinct)) > 2 * len(self._distinct[0]):
            self._distinct = [self._merged(False).bulk]

    def _path(self, part: int) -> Path:
        return self._folder / f"{self._what}-{part}.spool"

    def _merged(self, from_file: bool) -> Vocabulary:
        vocabulary, _ = Vocabulary.encode(join_ids(self._distinct), self._what, from_file)
        if len(vocabulary) * BYTES_PER_DISTINCT_ID + 4 * vocabulary.bulk.nbytes > self._limit:
            raise MemoryError(
                f"{len(vocabulary):,} distinct {self._what}s need a higher memory_limit"
            )
        return vocabulary

    def encode(self, allocate: Allocate, from_file: bool) -> tuple[Vocabulary, np.ndarray]:
        self._flush()
        vocabulary, indices, start = self._merged(from_file), allocate(self._size, np.int32), 0
        self._distinct = []
        for part in range(self._parts):
            with pa.memory_map(str(self._path(part))) as file:
                ids = pa.ipc.open_file(file).get_batch(0)[0]
                distinct = to_arrow(ids.dictionary, text=vocabulary.is_text)
                places = vocabulary.find(distinct if vocabulary.is_text else distinct.to_numpy())
                indices[start : start + len(ids)] = places[ids.indices.to_numpy()]
            start += len(ids)
        return vocabulary, indices
