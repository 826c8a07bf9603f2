"""Directories that exist only as long as the process that locks them.

A run locks a file in each of its directories. The operating system releases the lock however the
process ends, so a directory whose lock is free is stale. A shared file system may have no locks, or
locks that are local to each host, so the file is also a lease that records its owner.
"""

import errno
import os
import shutil
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from fastprep.io.filesystem import lease

if sys.platform == "win32":
    lazy import msvcrt
else:
    lazy import fcntl

_LOCK_FILE = "lock"
_LOCKS_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL)


class PrivateDirectory:
    def __init__(self, path: Path, descriptor: int) -> None:
        self.path = path
        self._descriptor: int | None = descriptor
        self._heartbeat = lease.Heartbeat(partial(os.utime, path / _LOCK_FILE))

    @classmethod
    def acquire(cls, path: Path, mode: int = 0o700) -> PrivateDirectory | None:
        """Create and lock `path`, or take over a stale one.

        Return None if a live process holds it or another user owns it.
        """
        is_created = False
        with suppress(FileExistsError):
            os.mkdir(path, mode)
            is_created = True
        try:
            if not is_created and not _is_owned_directory(os.lstat(path)):
                return None
            descriptor = os.open(path / _LOCK_FILE, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        except FileNotFoundError:  # The previous owner has just removed it.
            return None
        with suppress(FileNotFoundError):
            if _try_lock(descriptor, path) and os.path.samestat(
                os.fstat(descriptor), os.stat(path / _LOCK_FILE)
            ):
                return cls(path, descriptor)
        os.close(descriptor)
        return None

    def __getstate__(self) -> dict[str, object]:
        """A copy in another process does not hold the lock."""
        return {"path": self.path, "_descriptor": None}

    def clear(self) -> None:
        for name in os.listdir(self.path):
            if name != _LOCK_FILE:
                remove_path(self.path / name)

    def remove(self) -> None:
        if self._descriptor is None:
            return
        try:
            with suppress(OSError):
                self.clear()
                os.unlink(self.path / _LOCK_FILE)
        finally:
            self._heartbeat.stop()
            os.close(self._descriptor)
            self._descriptor = None
        with suppress(OSError):
            if sys.platform == "win32":  # Windows cannot delete an open file.
                os.unlink(self.path / _LOCK_FILE)
            os.rmdir(self.path)


def remove_stale_directories(parent: Path, is_candidate: Callable[[str], object]) -> None:
    """Remove the unlocked directories in `parent` whose names satisfy `is_candidate`."""
    with suppress(OSError):
        for name in filter(is_candidate, os.listdir(parent)):
            with suppress(OSError):
                if stale_directory := PrivateDirectory.acquire(parent / name):
                    stale_directory.remove()


def remove_path(path: Path) -> None:
    """Remove the file or directory tree at `path`, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _is_owned_directory(status: os.stat_result) -> bool:
    is_owned = sys.platform == "win32" or status.st_uid == os.geteuid()
    return is_owned and stat.S_ISDIR(status.st_mode)


def _try_lock(descriptor: int, directory: Path) -> bool:
    """Lock the file, and append this process to it. The first live entry owns the directory."""
    has_os_lock = True
    try:
        if sys.platform == "win32":
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError, PermissionError:
        return False
    except OSError as error:
        if error.errno not in _LOCKS_UNSUPPORTED:
            raise
        has_os_lock = False

    def may_be_running(entry: str) -> bool:
        if (owner := lease.LeaseOwner.from_text(entry.partition(" ")[2])) is None:
            return False
        return not (has_os_lock and owner.is_on_this_host) and not owner.has_exited()

    previous_entries = _read_entries(descriptor)
    if any(map(may_be_running, previous_entries)) and not _is_expired(descriptor, directory):
        return False
    entry = f"{os.urandom(8).hex()} {lease.LeaseOwner.from_current_process()}"
    os.write(descriptor, f"{entry}\n".encode())
    return _read_entries(descriptor)[len(previous_entries) :][:1] == [entry]


def _read_entries(descriptor: int) -> list[str]:
    os.lseek(descriptor, 0, os.SEEK_SET)
    return os.read(descriptor, 1 << 20).decode(errors="replace").splitlines()


def _is_expired(descriptor: int, directory: Path) -> bool:
    os.utime(directory)  # Sets the file server's current time.
    age_seconds = directory.stat().st_mtime - os.fstat(descriptor).st_mtime
    return age_seconds > lease.LEASE_TIMEOUT_SECONDS
