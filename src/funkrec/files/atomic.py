"""Writes that either happen whole or leave what was there."""

import errno
import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


def partial_path(target: Path) -> Path:
    return target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")


def remove_leftovers(target: Path) -> None:
    """Delete what killed writers of a file left beside it."""
    for leftover in target.parent.glob(f".{glob.escape(target.name)}.*.partial"):
        shutil.rmtree(leftover, ignore_errors=True)


def check_target(path: PathLike) -> Path:
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise OSError(errno.EEXIST, "cannot write over something that is not a file", str(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "no such folder", str(Path(path).parent))
    return target


@contextmanager
def workspace(target: Path) -> Iterator[Path]:
    """A temporary folder on the target's file system. Errors in it are reported as the target's."""
    folder = partial_path(target)
    try:
        folder.mkdir()
        yield folder
    except OSError as error:
        if error.errno and folder.name in str(error.filename or folder):
            raise OSError(error.errno, os.strerror(error.errno), str(target)) from error
        raise
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` once the block ends without an error."""
    target = check_target(path)
    with workspace(target) as folder:
        draft = folder / target.name
        draft.touch()
        mode = (target if target.exists() else draft).stat().st_mode
        yield draft
        flush_to_disk(draft)
        draft.chmod(mode)
        draft.replace(target)


def flush_to_disk(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
