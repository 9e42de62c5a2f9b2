"""`Remote`: a file or a folder at a URL that `pyarrow.fs` opens."""

import io
import re
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any, Self

import pyarrow as pa

# A `Path`, as the command line makes it, has lost the second slash.
URL = re.compile(r"([a-z][a-z0-9+]+):[/\\]+(.*)", re.DOTALL)


@dataclass(frozen=True)
class Remote:
    """It has the few methods of `Path` that reading needs. Printed, it shows no credentials."""

    scheme: str
    filesystem: Any
    path: str
    is_folder: bool

    def __str__(self) -> str:
        return f"{self.scheme}://{self.path}"

    def __fspath__(self) -> str:
        return self.path

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    def is_dir(self) -> bool:
        return self.is_folder

    def iterdir(self) -> list[Self]:
        from pyarrow.fs import FileSelector

        found = self.filesystem.get_file_info(FileSelector(self.path))
        return [replace(self, path=one.path, is_folder=not one.is_file) for one in found]

    def glob(self, pattern: str) -> list[Self]:
        first, _, rest = pattern.partition("/")
        fitting = [one for one in self.iterdir() if fnmatch(one.name, first)]
        if not rest:
            return fitting
        return [inner for one in fitting if one.is_folder for inner in one.glob(rest)]

    def open(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self.filesystem.open_input_file(self.path))


def located(path: Any) -> Path | Remote:
    if isinstance(path, Remote):
        return path
    if not (url := URL.fullmatch(str(path))) or Path(path).exists():
        return Path(path).expanduser()

    from pyarrow.fs import FileSystem, FileType

    scheme, rest = url[1], url[2].replace(" ", "%20")
    try:
        filesystem, inside = FileSystem.from_uri(f"{scheme}://{'/' * (scheme == 'file')}{rest}")
    except pa.ArrowException:  # its message would repeat any credentials
        raise ValueError(
            f"pyarrow.fs cannot open this {scheme}:// address. It takes file://, s3://, gs://, "
            "abfs:// and hdfs://; download anything else first"
        ) from None
    kind = filesystem.get_file_info(inside).type
    found = Remote(scheme, filesystem, inside, kind == FileType.Directory)
    if kind == FileType.NotFound:
        raise FileNotFoundError(2, "No such file or directory", str(found))
    return found
