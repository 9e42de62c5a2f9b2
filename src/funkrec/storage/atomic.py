"""Writes that either happen whole or leave what was there."""

import errno
import glob
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

if sys.platform != "win32":
    import fcntl

PathLike = str | os.PathLike[str]
TIME_TO_LOCK = 0.25  # seconds: a younger lock may be about to be taken


def check_target(path: PathLike) -> Path:
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise OSError(errno.EEXIST, "cannot write over something that is not a file", str(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "no such folder", str(Path(path).parent))
    return target


@contextmanager
def workspace(target: Path, *, exclusive: bool = False) -> Iterator[Path]:
    """A temporary folder beside the target. Errors in it are reported as the target's.

    Its writer holds a lock, so that later ones can tell it from what a killed writer left.
    """
    folder = target.with_name(f".{target.name}.{os.urandom(4).hex()}.partial")
    lock = folder.with_suffix(".lock")
    if target.name in _remove_leftovers(target) and exclusive:
        raise OSError(errno.EBUSY, "another run is writing there", str(target))
    try:
        with lock.open("wb") as file:
            _take(file)
            folder.mkdir()
            yield folder
    except OSError as error:
        if error.errno and folder.stem in str(error.filename or folder):
            raise OSError(error.errno, os.strerror(error.errno), str(target)) from error
        raise
    finally:
        _remove(folder, lock)


def _remove_leftovers(target: Path) -> set[str]:
    """Delete what killed writers left beside a target. Returns the targets of living ones."""
    living = set()
    for folder in target.parent.glob(".*." + "[0-9a-f]" * 8 + ".partial"):
        name, lock = folder.name[1:].rsplit(".", 2)[0], folder.with_suffix(".lock")
        if _is_held(lock):
            living.add(name)
        elif lock.exists() or name == target.name:  # else it may be another program's
            _remove(folder, lock)
    for lock in target.parent.glob(f".{glob.escape(target.name)}." + "[0-9a-f]" * 8 + ".lock"):
        with suppress(OSError):  # its writer was killed just before or after it had a folder
            if time.time() - lock.stat().st_mtime > TIME_TO_LOCK and not _is_held(lock):
                _remove(lock.with_suffix(".partial"), lock)
    return living


def _take(lock: IO[bytes]) -> bool:
    if sys.platform != "win32":
        with suppress(OSError):  # it is held, or the file system has no locks
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
    return False


def _is_held(lock: Path) -> bool:
    try:
        if sys.platform == "win32":
            lock.rename(lock)  # refused while the file is open
            return False
        with lock.open("r+b") as file:
            return not _take(file)
    except OSError as error:
        return error.errno != errno.ENOENT


def _remove(folder: Path, lock: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():  # else the lock stays, so that a later writer tries again
        with suppress(OSError):
            lock.unlink()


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


@contextmanager
def changing(path: PathLike) -> Iterator[None]:
    """Wait until no other run is between reading this file and replacing it."""
    from filelock import FileLock  # slow to load

    target = check_target(path)
    with FileLock(target.with_name(f".{target.name}.lock")):
        yield


def flush_to_disk(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
