"""Local outputs: staged in a hidden sibling directory, then renamed to the target path."""

import os
import shutil
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import override

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import DataError, UsageError
from fastprep.io.filesystem import dataset_paths
from fastprep.io.filesystem.errors import translate_os_errors
from fastprep.io.filesystem.private_directory import PrivateDirectory, remove_stale_directories
from fastprep.io.write.commit import disk
from fastprep.io.write.commit.destination import (
    Destination,
    DirectoryDestination,
    FileDestination,
    create_foreign_file_error,
)

_DISPLACED = "displaced"
"""The name of the old output in the staging directory during a swap by two renames."""
_LOCK_ATTEMPTS = 10


class _LocalDestination(Destination):
    def __init__(self, path: str) -> None:
        self.path = path
        self.location = os.path.realpath(path)  # A symbolic link stays; its target is replaced.
        self._target = Path(self.location)
        name = self._target.name
        if len(encoded := os.fsencode(name)) > 200:
            name = f"{zlib.crc32(encoded):08x}"
        # The name depends only on the output, so that concurrent runs contend for one lock.
        self._staging = self._target.parent / dataset_paths.get_staging_name(name)
        self.staged = self._staging / "new"
        self._staging_lock: PrivateDirectory | None = None
        self._created_directories: list[Path] = []
        self._staged_status: os.stat_result | None = None

    @override
    def acquire_lock(self) -> None:
        parent = self._target.parent
        try:
            self._validate_target()
            self._created_directories = [
                directory for directory in self._target.parents if not disk.exists(directory)
            ]
            # Another run holds the lock briefly while it checks for stale directories.
            for _ in range(_LOCK_ATTEMPTS):
                parent.mkdir(parents=True, exist_ok=True)
                if staging_lock := PrivateDirectory.acquire(
                    self._staging, _get_staging_mode(sys.platform)
                ):
                    break
                time.sleep(0.02)
            else:
                raise UsageError(
                    t"Another run is writing {self.path}. Wait for it, or choose another output. "
                    t"If no run is active, remove {self._staging}.",
                    code="output_locked",
                )
            self._staging_lock = staging_lock
            self._restore_displaced()
            self._validate_target()  # The OS rejects an invalid name only if its parent exists.
        except OSError as error:
            if error.errno not in disk.INVALID_PATH_ERRNOS:
                raise
            raise UsageError(
                t"{self.path} can't be written: {error.strerror}. Choose another path.",
                code="invalid_output_path",
            ) from error
        staging_lock.clear()
        remove_stale_directories(parent, self._is_removable_staging)

    def _is_removable_staging(self, name: str) -> bool:
        return dataset_paths.is_staging(name) and not disk.exists(
            self._target.parent / name / _DISPLACED
        )

    def _restore_displaced(self) -> None:
        """Restore the old output if a swap was interrupted between its two renames."""
        if disk.exists(self._staging / _DISPLACED) and not disk.exists(self._target):
            os.rename(self._staging / _DISPLACED, self._target)

    def _validate_target(self) -> None:
        if disk.exists(self._target) and not os.access(self._target, os.W_OK):
            raise UsageError(
                t"{self.path} is read-only. Make it writable, or choose another path.",
                code="read_only_output",
            )

    @override
    def prepare(self) -> None:
        self._validate_target()
        with suppress(OSError):  # The new output keeps the permissions of the old one.
            shutil.copymode(self._target, self.staged)
            if hasattr(os, "chown"):
                previous = self._target.stat()
                os.chown(self.staged, previous.st_uid if os.geteuid() == 0 else -1, previous.st_gid)
        self._staged_status = self.staged.stat()

    def _is_published(self) -> bool:
        if self._staged_status is None or not disk.exists(self._target):
            return False
        return os.path.samestat(self._staged_status, self._target.stat())

    @override
    def finalize(self) -> None:
        for directory in {
            self._target.parent,
            *(created.parent for created in self._created_directories),
        }:
            with suppress(PermissionError):  # A directory can be writable but not readable.
                disk.sync_path(directory)

    @override
    def release(self) -> None:
        if self._staging_lock:
            self._staging_lock.remove()
        for directory in self._created_directories:
            with suppress(OSError):
                directory.rmdir()


class LocalFileDestination(_LocalDestination, FileDestination):
    @override
    def _validate_target(self) -> None:
        if os.path.exists(self.path) and not os.path.isfile(self.path):
            raise UsageError(
                t"{self.path} is a directory, pipe or device. "
                t"Give a file, or - for standard output.",
                code="invalid_output_path",
            )
        super()._validate_target()

    @override
    def prepare(self) -> None:
        disk.sync_path(self.staged)
        super().prepare()
        self._replaces_existing = disk.exists(self._target)
        with suppress(OSError):  # Without hard links, `roll_back` cannot restore the old file.
            os.link(self._target, self._staging / "old")

    @override
    def publish(self) -> None:
        os.replace(self.staged, self._target)

    @override
    def roll_back(self) -> None:
        with suppress(OSError):
            if self._is_published() and self._replaces_existing:
                os.replace(self._staging / "old", self._target)
            elif self._is_published():
                self._target.unlink()


@frozen_dataclass
class _LocalStagingArea:
    directory: Path
    output: str

    def put(self, data: bytes | memoryview) -> str:
        name = os.urandom(8).hex()
        with (
            translate_os_errors(f"writing {self.output}"),
            disk.create_file(self.directory / name) as file,
        ):
            file.write(data)
        return name

    def get(self, name: str, offset: int, length: int) -> bytes:
        with (
            translate_os_errors(f"writing {self.output}"),
            open(self.directory / name, "rb") as file,
        ):
            file.seek(offset)
            return file.read(length)


class LocalDirectoryDestination(_LocalDestination, DirectoryDestination):
    @override
    def acquire_lock(self) -> None:
        super().acquire_lock()
        self.generation = dataset_paths.create_generation_id()
        self._parts_directory = self._staging / "parts"
        self._parts_directory.mkdir()
        self.staging_area = _LocalStagingArea(self._parts_directory, self.path)

    @override
    def _validate_target(self) -> None:
        self.existing = []
        if not disk.exists(self._target):
            return
        if not self._target.is_dir():
            raise UsageError(
                t"{self.path} is a file, and this output is a directory. Choose another path.",
                code="invalid_output_path",
            )
        if os.path.ismount(self._target) or self._target == Path.cwd():
            raise UsageError(
                t"{self.path} is the working directory or a mount point, which can't be replaced. "
                t"Write to a directory inside it, such as {os.path.join(self.path, 'clean')}/.",
                code="invalid_output_path",
            )
        self.existing = list(self._list_files(""))
        super()._validate_target()

    def _list_files(self, prefix: str) -> Iterator[str]:
        """Yield the relative paths below `prefix`. Raise on a file that fastprep did not write."""
        for entry in list(os.scandir(f"{self.location}/{prefix}")):
            if entry.is_dir(follow_symlinks=False) and "=" in entry.name:
                yield from self._list_files(f"{prefix}{entry.name}/")
            elif entry.is_file(follow_symlinks=False) and dataset_paths.is_fastprep_file(
                entry.name
            ):
                yield prefix + entry.name
            else:
                raise create_foreign_file_error(self.path, prefix + entry.name)

    @override
    def prepare(self) -> None:
        self._validate_target()
        retained = self.apply_mode(self.location, os.fspath(self._parts_directory))
        self.staged.mkdir()
        directories = {"": os.fspath(self.staged)}
        files = []
        for part, name in self.parts.items():
            self._create_directory(part.rpartition("/")[0], directories)
            files.append(f"{self.staged}/{part}")
            os.rename(f"{self._parts_directory}/{name}", files[-1])
        for path in retained:  # Linked into the new directory, so that the commit is one swap.
            self._create_directory(path.rpartition("/")[0], directories)
            disk.link_or_copy(self._target / path, self.staged / path)
        for marker in (*self.build_input_markers(), dataset_paths.SUCCESS_MARKER):
            (self.staged / marker).touch()
        disk.sync_paths([*files, *directories.values()])
        super().prepare()

    def _create_directory(self, directory: str, directories: dict[str, str]) -> None:
        if directory in directories:
            return
        self._create_directory(directory.rpartition("/")[0], directories)
        directories[directory] = f"{self.staged}/{directory}"
        try:
            os.mkdir(directories[directory])
        except FileExistsError:
            raise DataError(
                t"This file system can't distinguish the directory {directory} from one that "
                t"differs only in case. Normalize the column's case, or partition by another.",
                code="partition_case_collision",
            ) from None

    @override
    def publish(self) -> None:
        if not disk.exists(self._target):
            os.rename(self.staged, self._target)
        elif not disk.exchange_directories(self.staged, self._target):
            os.rename(self._target, self._staging / _DISPLACED)
            os.rename(self.staged, self._target)

    @override
    def roll_back(self) -> None:
        with suppress(OSError):
            if self._is_published() and disk.exists(self.staged):
                disk.exchange_directories(self.staged, self._target)
            elif self._is_published():
                os.rename(self._target, self.staged)
            self._restore_displaced()

    @override
    def finalize(self) -> None:
        super().finalize()
        with suppress(FileNotFoundError):  # A partly deleted output must never be restored.
            os.rename(self._staging / _DISPLACED, self._staging / "old")


def _get_staging_mode(platform: str) -> int:
    """On Windows, 0o700 sets an owner-only ACL that staged files would keep after the rename."""
    return 0o777 if platform == "win32" else 0o700
