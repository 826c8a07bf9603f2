"""Outputs in an object store, which has neither renames nor locks.

Data is uploaded below a hidden sibling prefix, then copied within the store. When two runs write
one output, the later run deletes the earlier run's lock object and staged files, which stops it.
"""

import operator
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, override

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.parallel import map_in_threads
from fastprep.errors import FastprepError, UsageError
from fastprep.io.filesystem import dataset_paths
from fastprep.io.filesystem.files import RemoteFile
from fastprep.io.filesystem.object_store import MAX_CONCURRENT_REQUESTS, ObjectStore
from fastprep.io.write.commit.destination import (
    Destination,
    DirectoryDestination,
    FileDestination,
    create_foreign_file_error,
)

MAX_COPY_BYTES = 5 * 10**9
"""S3 copies no larger object in one request."""
_STREAMED_CHUNK_BYTES = 32 << 20


@frozen_dataclass
class _RemoteStagingArea:
    store: ObjectStore
    prefix: str
    output: str

    def put(self, data: bytes | memoryview) -> str:
        name = os.urandom(8).hex()
        with self.store.translate_errors(f"writing {self.output}"):
            self.store.put(f"{self.prefix}/{name}", data)
        return name

    def get(self, name: str, offset: int, length: int) -> bytes:
        with self.store.translate_errors(f"writing {self.output}"):
            return self.store.read(f"{self.prefix}/{name}", offset, length)


class _RemoteDestination(Destination):
    store: ObjectStore

    def __init__(self, path: str, store: ObjectStore) -> None:
        self.path, self.location, self.store = path, path.rstrip("/"), store
        self.generation = dataset_paths.create_generation_id()
        parent, _, name = self.location.rpartition("/")
        if not store.to_path(path):
            raise UsageError(
                t"{path} is a whole bucket. Add a name, as in {self.location}/clean/.",
                code="invalid_output_path",
            )
        self._staging_root = f"{parent}/{dataset_paths.get_staging_name(name)}"
        self._staging = f"{self._staging_root}/{self.generation}"
        self._is_locked = False

    @override
    def translate_errors(self) -> AbstractContextManager[None]:
        return self.store.translate_errors(f"writing {self.path}")

    @override
    def acquire_lock(self) -> None:
        other_run_urls = self._list_urls(self._staging_root)
        self.store.put(f"{self._staging}/claim", b"")
        self._is_locked = True
        # Lock objects are deleted first, so a run that still has its lock has all its files.
        self.store.delete(url for url in other_run_urls if url.endswith("/claim"))
        self.store.delete(other_run_urls)

    def _validate_lock(self) -> None:
        if not self.store.get_info(f"{self._staging}/claim"):
            raise UsageError(
                t"Another run has started writing {self.path}, so this one has stopped. "
                t"Wait for it, or choose another output.",
                code="output_locked",
            )

    @override
    def release(self) -> None:
        if self._is_locked:
            with suppress(FastprepError), self.translate_errors():
                self.store.delete_prefix(self._staging)

    def _list_urls(self, prefix: str) -> list[str]:
        return [info.url for info in self.store.list_objects(prefix)]


class RemoteFileDestination(_RemoteDestination, FileDestination):
    attempt: tuple[str, int] | None = None
    """The URL and size of the uploaded file, which `publish` then uses instead of `staged`."""

    def __init__(self, path: str, store: ObjectStore, scratch: Path) -> None:
        super().__init__(path, store)
        self.staged = scratch / "output"
        self.run_task: Callable[[Callable[[], None]], object] = operator.call
        """Runs a transfer that the store can't do itself. A cluster runs it on a worker."""

    @override
    def acquire_lock(self) -> None:
        if not self.store.get_info(self.path) and self.store.list_objects(self.path):
            raise UsageError(
                t"{self.path} is a directory. End it with /, or choose another name.",
                code="invalid_output_path",
            )
        super().acquire_lock()

    def upload_attempt(self) -> None:
        """Upload `staged` under a new name in the staging prefix, and set `attempt` to it."""
        url = f"{self._staging}/{os.urandom(8).hex()}"
        with self.translate_errors():
            self.store.upload(url, self.staged)
            self.attempt = url, self.staged.stat().st_size

    @override
    def prepare(self) -> None:
        size = self.attempt[1] if self.attempt else self.staged.stat().st_size
        self._can_copy = self.store.service != "s3" or size <= MAX_COPY_BYTES
        if self._can_copy and not self.attempt:
            self.upload_attempt()
        self._validate_lock()

    @override
    def publish(self) -> None:
        if not self.attempt:
            self.store.upload(self.location, self.staged)
        elif self._can_copy:
            self.store.copy(self.attempt[0], self.location)
        else:
            self.run_task(partial(_stream_object, self.store, *self.attempt, self.path))


def _stream_object(store: ObjectStore, url: str, size: int, target_url: str) -> None:
    """Copy an object that exceeds `MAX_COPY_BYTES` through this process, atomically."""

    def read_chunk(offset: int) -> bytes:
        return store.read(url, offset, min(_STREAMED_CHUNK_BYTES, size - offset))

    # The end of the run deletes `url`, which aborts a late attempt. Reads need their own thread,
    # because `obstore` consumes the chunks inside its async runtime.
    with store.translate_errors(f"writing {target_url}"), ThreadPoolExecutor(1) as executor:
        chunks = executor.map(read_chunk, range(0, size, _STREAMED_CHUNK_BYTES), buffersize=1)
        store.upload_stream(target_url, chunks, size)


class RemoteDirectoryDestination(_RemoteDestination, DirectoryDestination):
    @override
    def acquire_lock(self) -> None:
        if self.store.get_info(self.location):
            raise UsageError(
                t"{self.path} is a file, and this output is a directory. Choose another path.",
                code="invalid_output_path",
            )
        self._list_files()
        super().acquire_lock()
        self.staging_area = _RemoteStagingArea(self.store, self._staging, self.path)

    def _list_files(self) -> list[str]:
        """Return the relative path of every object, and set `existing` to those not hidden."""
        urls = self._list_urls(self.location)
        hidden_urls = dataset_paths.find_hidden_parts(urls)
        paths = {}
        for url in urls:
            path = url.removeprefix(self.location + "/")
            *directories, name = path.split("/")
            if dataset_paths.is_fastprep_file(name) and all("=" in part for part in directories):
                paths[url] = path
            elif self.store.get_info(url):  # Otherwise it is a directory marker.
                raise create_foreign_file_error(self.path, path)
        parts = [
            path
            for url, path in paths.items()
            if dataset_paths.parse_generation(path) and url not in hidden_urls
        ]
        self.existing = {*parts, *dataset_paths.select_input_markers(paths.values(), parts)}
        return list(paths.values())

    @override
    def prepare(self) -> None:
        self._previous_paths = self._list_files()
        self._validate_lock()
        self._retained = self.apply_mode(self.location, self._staging)
        self._incoming = dataset_paths.build_incoming_marker(self.generation)
        self._commit_marker = dataset_paths.build_commit_marker(
            self.generation, self.mode == "replace_partitions"
        )

    @override
    def publish(self) -> None:
        def copy_part(part: str) -> None:
            self.store.copy(f"{self._staging}/{self.parts[part]}", f"{self.location}/{part}")

        # Other tools see both generations until `finalize`, so _SUCCESS must be absent.
        self._delete_files([dataset_paths.SUCCESS_MARKER])
        self._delete_stale_files()
        for marker in (self._incoming, *self.build_input_markers()):
            self._write_marker(marker)
        try:
            list(map_in_threads(copy_part, self.parts, MAX_CONCURRENT_REQUESTS))
        finally:
            self._validate_lock()
        self._write_marker(self._commit_marker)

    def _delete_stale_files(self) -> None:
        """Delete what interrupted runs left, in an order that never changes the visible table."""
        markers = set(filter(dataset_paths.is_commit_marker, self._previous_paths))
        self._delete_files(
            set(self._previous_paths) - {*self.existing, *markers, dataset_paths.SUCCESS_MARKER}
        )
        for marker in sorted(markers, key=lambda name: (dataset_paths.get_marker_rank(name), name)):
            self._delete_files([marker])

    @override
    def roll_back(self) -> None:
        with suppress(FastprepError), self.translate_errors():
            new_files = [*self.parts, *self.build_input_markers()]
            for stage in ([self._commit_marker], new_files, [self._incoming]):
                self._delete_files(stage)
            if dataset_paths.SUCCESS_MARKER in self._previous_paths:
                self._validate_lock()
                self._write_marker(dataset_paths.SUCCESS_MARKER)

    @override
    def finalize(self) -> None:
        replaced = set(self.existing).difference(self._retained)
        for stage in ([*replaced, self._incoming], [self._commit_marker]):
            self._delete_files(stage)
        self._write_marker(dataset_paths.SUCCESS_MARKER)

    def _write_marker(self, name: str) -> None:
        self.store.put(f"{self.location}/{name}", b"")

    def _delete_files(self, parts: Iterable[str]) -> None:
        self.store.delete(f"{self.location}/{part}" for part in parts)

    @override
    def _open_file(self, path: str) -> BinaryIO:
        if (info := self.store.get_info(path)) is None:
            raise FileNotFoundError(path)
        return RemoteFile.from_info(info, self.store).open()
