"""Files of any size as events whose arrays are mapped from temporary files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from funkrec.core.arrays import Allocate
from funkrec.core.progress import Progress
from funkrec.data.events import EVENT_ARRAYS, Events
from funkrec.data.ids import Ids, join_ids, to_arrow
from funkrec.data.tables.reader import Batch, Reader
from funkrec.data.vocabulary import Vocabulary
from funkrec.files.reading import batches_of_files, is_stream

BYTES_PER_BUFFERED_ID = 256
BYTES_PER_DISTINCT_ID = 64


def spool_events(
    reader: Reader,
    paths: Any,
    scratch: Path,
    allocate: Allocate,
    memory_limit: int,
    threads: int,
    progress: Progress,
) -> Events:
    """The events that `read_ratings` would find. They map `*.spool` files in `scratch`."""
    sides = [IdSpool(scratch, what, memory_limit) for what in ("user", "item")]
    amounts = _spool(batches_of_files(reader, paths, threads), sides, scratch, progress)
    progress.show(0, "sorting")
    (users, rows), (items, columns) = [
        side.encode(allocate, inferred and not is_stream(paths))
        for side, inferred in zip(sides, reader.inferred_types, strict=True)
    ]
    return reader.finished(Events(users, items, rows, columns, **amounts), allocate)


def _spool(
    batches: Iterator[Batch], sides: "list[IdSpool]", folder: Path, progress: Progress
) -> dict[str, np.ndarray]:
    """Put the ids into their spools, and return the other columns, mapped from files."""
    paths, rows = {}, 0
    for batch in batches:
        sides[0].add(batch.users)
        sides[1].add(batch.items)
        for name, column in batch.amounts().items():
            paths[name] = folder / f"{name}.spool"
            with paths[name].open("ab") as file:
                file.write(np.ascontiguousarray(column, EVENT_ARRAYS[name]).data)
        rows += len(batch.users)
        progress.show(0, f"{rows:,} rows read")
    return {
        name: np.asarray(np.memmap(path, EVENT_ARRAYS[name], "r+")) for name, path in paths.items()
    }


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
