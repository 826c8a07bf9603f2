"""Durable file writes and atomic renames on a local file system."""

import errno
import io
import os
import shutil
import sys
from collections.abc import Buffer, Sequence
from pathlib import Path
from typing import BinaryIO, override
lazy import ctypes

from fastprep.core.parallel import map_in_threads

INVALID_PATH_ERRNOS = (
    errno.EACCES,
    errno.EPERM,
    errno.EROFS,
    errno.ENOTDIR,
    errno.EEXIST,
    errno.ENOENT,
    errno.ENAMETOOLONG,
    errno.ELOOP,
)
"""Error numbers that mean an invalid path, so that a retry would not help."""

_WRITEBACK_BYTES = 2 << 20
_MAX_CACHED_BYTES, _EVICTION_LAG_BYTES = 200 << 20, 64 << 20
_SYNC_THREADS = 16


def exists(path: Path) -> bool:
    """As `Path.exists`, but raise any OSError other than FileNotFoundError."""
    try:
        path.stat()
    except FileNotFoundError:
        return False
    return True


def create_file(path: Path) -> BinaryIO:
    """Create a file that starts writeback as data arrives, so that the final fsync is short."""
    return io.BufferedWriter(_WritebackFile(path))


class _WritebackFile(io.FileIO):
    def __init__(self, path: Path) -> None:
        super().__init__(os.fspath(path), "w")
        self._writeback_offset = 0

    @override
    def write(self, data: Buffer) -> int:
        byte_count = super().write(data)
        if self.tell() - self._writeback_offset >= _WRITEBACK_BYTES:
            self._start_writeback()
        return byte_count

    @override
    def close(self) -> None:
        if not self.closed:
            self._start_writeback()
        super().close()

    def _start_writeback(self) -> None:
        # POSIX_FADV_DONTNEED starts writeback of dirty pages and evicts clean ones. A large file
        # evicts its earlier pages, because reusing them is faster than allocating new ones.
        start = (
            self._writeback_offset - _EVICTION_LAG_BYTES
            if self._writeback_offset > _MAX_CACHED_BYTES
            else self._writeback_offset
        )
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(self.fileno(), start, 0, os.POSIX_FADV_DONTNEED)
        self._writeback_offset = self.tell()


def link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # No hard links on this file system, or to another user's file.
        shutil.copy2(source, target)
        sync_path(target)


def sync_path(path: str | Path) -> None:
    if sys.platform == "win32" and os.path.isdir(path):
        return
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some mounts do not support fsync.
            raise
    finally:
        os.close(descriptor)


def sync_paths(paths: Sequence[str | Path]) -> None:
    """Sync `paths` concurrently, so that the calls share one device flush."""

    def sync_slice(start: int) -> None:
        for path in paths[start::_SYNC_THREADS]:
            sync_path(path)

    list(map_in_threads(sync_slice, range(min(_SYNC_THREADS, len(paths))), _SYNC_THREADS))


def exchange_directories(first: Path, second: Path) -> bool:
    """Swap two directories atomically. Return False if the platform cannot."""
    if sys.platform != "linux":
        return False
    at_fdcwd, rename_exchange = -100, 2
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    return (
        rename is not None
        and rename(at_fdcwd, bytes(first), at_fdcwd, bytes(second), rename_exchange) == 0
    )
