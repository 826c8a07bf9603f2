"""An input file, on disk or in an object store, pinned to the version that was listed."""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Buffer
from dataclasses import dataclass, field
from typing import BinaryIO, ClassVar, override

from fastprep.errors import DataError, FastprepError, UsageError
from fastprep.io.filesystem.errors import create_machine_error
from fastprep.io.filesystem.object_store import ObjectInfo, ObjectStore

_MIN_BUFFER_BYTES = 512


def create_changed_error(path: str, operation: str) -> DataError:
    return DataError(
        t"{path} changed while it was being {operation}. "
        t"Wait until the program that writes it has finished, and run again.",
        code="input_changed",
    )


@dataclass(eq=False)
class InputFile(ABC):
    path: str
    size: int
    partitions: dict[str, str | None] = field(default_factory=dict, kw_only=True)
    string_keys: frozenset[str] = field(default=frozenset(), kw_only=True)
    """The keys of `partitions` that are known to be strings, so that no type is inferred."""
    is_local: ClassVar[bool]

    @abstractmethod
    def open(self) -> BinaryIO:
        """Return a seekable binary file, which the caller must close."""

    @abstractmethod
    def check_unchanged(self) -> None:
        """Raise `DataError` if the file was modified, replaced or removed since it was listed."""

    @abstractmethod
    def read(self, offset: int, length: int) -> bytes:
        """Return `length` bytes from `offset`, or fewer at the end of the file."""

    def _create_changed_error(self) -> DataError:
        return create_changed_error(self.path, "read")


@dataclass(eq=False)
class LocalFile(InputFile):
    version: tuple[int, int, int] = field(repr=False)
    absolute_path: str = field(repr=False)
    is_local = True

    @classmethod
    def from_path(cls, path: str) -> LocalFile:
        status = os.stat(path)
        return cls(path, status.st_size, _get_version(status), os.path.abspath(path))

    @override
    def open(self) -> BinaryIO:
        self.check_unchanged()
        try:
            return open(self.absolute_path, "rb")
        except OSError as error:
            raise self._translate_error(error) from error

    @override
    def read(self, offset: int, length: int) -> bytes:
        length = max(0, min(length, self.size - offset))
        try:
            with open(self.absolute_path, "rb", buffering=_MIN_BUFFER_BYTES) as file:
                file.seek(offset)
                data = file.read(length)
        except OSError as error:
            raise self._translate_error(error) from error
        self.check_unchanged()
        if len(data) < length:
            raise self._create_changed_error()
        return data

    @override
    def check_unchanged(self) -> None:
        try:
            status = os.stat(self.absolute_path)
        except OSError as error:
            raise self._translate_error(error) from error
        if (status.st_size, _get_version(status)) != (self.size, self.version):
            raise self._create_changed_error()

    def _translate_error(self, error: OSError) -> FastprepError:
        if isinstance(error, FileNotFoundError | IsADirectoryError):
            return self._create_changed_error()
        if isinstance(error, PermissionError):
            return UsageError(
                t"You have no permission to read {self.path}. Check its owner and mode.",
                code="permission_denied",
            )
        return create_machine_error(error, f"reading {self.path}")


def _get_version(status: os.stat_result) -> tuple[int, int, int]:
    # ctime also detects a writer that restores the modification time.
    return status.st_ino, status.st_mtime_ns, status.st_ctime_ns


@dataclass(eq=False)
class RemoteFile(InputFile):
    modified_ns: int = field(repr=False)
    store: ObjectStore = field(repr=False)
    etag: str | None = field(default=None, repr=False)
    is_local = False

    @classmethod
    def from_info(cls, info: ObjectInfo, store: ObjectStore) -> RemoteFile:
        return cls(info.url, info.size, info.modified_ns, store)

    @override
    def open(self) -> BinaryIO:
        return io.BufferedReader(_RemoteStream(self), 1 << 16)

    @override
    def read(self, offset: int, length: int) -> bytes:
        if (length := min(length, self.size - offset)) <= 0:
            return b""
        try:
            with self.store.translate_errors(f"reading {self.path}"):
                data, info = self.store.read_with_info(self.path, offset, length)
        except FastprepError:
            self.check_unchanged()  # The object may have been truncated or deleted.
            raise
        self._validate_version(info)
        return data

    @override
    def check_unchanged(self) -> None:
        with self.store.translate_errors(f"reading {self.path}"):
            self._validate_version(self.store.get_info(self.path))

    def _validate_version(self, info: ObjectInfo | None) -> None:
        # A listing has millisecond timestamps, but a response header only seconds.
        if info is None or abs(info.modified_ns - self.modified_ns) >= 10**9:
            raise self._create_changed_error()
        # Some services format the ETag differently in a listing, so the first header sets it.
        self.etag = self.etag or info.etag
        if (info.size, info.etag) != (self.size, self.etag):
            raise self._create_changed_error()


class _RemoteStream(io.RawIOBase):
    """A raw stream over a remote object, which raises fastprep's errors."""

    def __init__(self, file: RemoteFile) -> None:
        self._file, self._position = file, 0

    @override
    def readable(self) -> bool:
        return True

    @override
    def seekable(self) -> bool:
        return True

    @override
    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    @override
    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        data = self._read_bytes(len(view))
        view[: len(data)] = data
        return len(data)

    @override
    def readall(self) -> bytes:
        return self._read_bytes(self._file.size)

    def _read_bytes(self, length: int) -> bytes:
        data = self._file.read(self._position, length)
        self._position += len(data)
        return data
