"""A run's scratch files that other hosts can read: in a shared directory or an object store."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Protocol

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import FastprepError
from fastprep.io.filesystem import lease
from fastprep.io.filesystem.errors import translate_os_errors
from fastprep.io.filesystem.files import InputFile, LocalFile, RemoteFile
from fastprep.io.filesystem.object_store import ObjectStore, StorageOptions
from fastprep.io.filesystem.scratch import ScratchDirectory

_LEASE_NAME = "lease"
_RUN_ID = re.compile(r"[0-9a-f]{16}(?=/)")


class SharedScratch(Protocol):
    """Files that are written once, by name. It is picklable."""

    @property
    def location(self) -> str: ...

    def write(self, name: str, data: bytes) -> None: ...

    def read(self, name: str) -> bytes: ...

    def has_file(self, name: str) -> bool: ...

    def delete(self, names: Collection[str]) -> None:
        """Never raises, since the end of the run removes every file."""

    def is_accessible(self) -> bool:
        """Return whether this process sees the location that the run created."""

    def open_directory(self) -> AbstractContextManager[Callable[[], Path]]:
        """Yield a function that returns a directory for files to pass to `share_file`."""

    def share_file(self, file: LocalFile) -> InputFile:
        """Return `file`, from a `ScratchDirectory` of this `temp_dir`, as any host can read it."""


@frozen_dataclass
class DirectoryScratch:
    location: str

    def write(self, name: str, data: bytes) -> None:
        with translate_os_errors("writing scratch files"):
            Path(self.location, name).write_bytes(data)

    def read(self, name: str) -> bytes:
        with translate_os_errors("reading scratch files"):
            return Path(self.location, name).read_bytes()

    def has_file(self, name: str) -> bool:
        return os.path.exists(Path(self.location, name))

    def delete(self, names: Collection[str]) -> None:
        for name in names:
            with suppress(OSError):
                os.remove(Path(self.location, name))

    def is_accessible(self) -> bool:
        return os.access(self.location, os.R_OK | os.W_OK | os.X_OK)

    def open_directory(self) -> AbstractContextManager[Callable[[], Path]]:
        return nullcontext(partial(Path, self.location))

    def share_file(self, file: LocalFile) -> InputFile:
        return file


@frozen_dataclass
class RemoteScratch:
    store: ObjectStore
    location: str

    def write(self, name: str, data: bytes) -> None:
        with self._translate_errors("writing"):
            self.store.put(f"{self.location}/{name}", data)

    def read(self, name: str) -> bytes:
        with self._translate_errors("reading"):
            return self.store.read(f"{self.location}/{name}")

    def read_ranges(self, name: str, byte_ranges: Sequence[tuple[int, int]]) -> Sequence[bytes]:
        """Read each offset and length. Ranges that are close together share a request."""
        with self._translate_errors("reading"):
            return self.store.read_ranges(f"{self.location}/{name}", byte_ranges)

    def has_file(self, name: str) -> bool:
        with self._translate_errors("reading"):
            return self.store.get_info(f"{self.location}/{name}") is not None

    def list_names(self) -> list[str]:
        with self._translate_errors("listing"):
            return [info.name for info in self.store.list_objects(self.location)]

    def delete(self, names: Collection[str]) -> None:
        if names:
            with suppress(FastprepError), self._translate_errors("deleting"):
                self.store.delete([f"{self.location}/{name}" for name in names])

    def is_accessible(self) -> bool:
        return self.has_file(_LEASE_NAME)

    def open_directory(self) -> ScratchDirectory:
        return ScratchDirectory()

    def share_file(self, file: LocalFile) -> InputFile:
        url = f"{self.location}/{os.urandom(16).hex()}.input"
        with self._translate_errors("writing"):
            self.store.upload(url, Path(file.absolute_path))
            if (info := self.store.get_info(url)) is None:
                raise FileNotFoundError(url)
        return RemoteFile.from_info(info, self.store)

    def _translate_errors(self, verb: str) -> AbstractContextManager[None]:
        return self.store.translate_errors(f"{verb} scratch files in {self.location}")


@contextmanager
def open_remote_scratch(temp_dir: str, storage_options: StorageOptions) -> Iterator[RemoteScratch]:
    """Lease a new prefix below the URL `temp_dir`, and remove those of killed runs."""
    store = ObjectStore.from_url(temp_dir, storage_options)
    root = f"{temp_dir.rstrip('/')}/fastprep-scratch"
    scratch = RemoteScratch(store, f"{root}/{os.urandom(8).hex()}")
    owner = lease.LeaseOwner.from_current_process()
    renew_lease = partial(scratch.write, _LEASE_NAME, str(owner).encode())
    renew_lease()
    heartbeat = lease.Heartbeat(renew_lease)
    try:
        with suppress(FastprepError), store.translate_errors(f"cleaning {root}"):
            _remove_stale_runs(scratch, root)
        yield scratch
    finally:
        heartbeat.stop()
        with suppress(FastprepError), store.translate_errors(f"cleaning {root}"):
            store.delete_prefix(scratch.location)


def _remove_stale_runs(scratch: RemoteScratch, root: str) -> None:
    """A run writes its lease first, so objects without one are those of a late task attempt."""
    store = scratch.store
    matches = (_RUN_ID.match(info.url, len(root) + 1) for info in store.list_objects(root))
    locations = {f"{root}/{match[0]}" for match in matches if match} - {scratch.location}
    if not locations or not (own_lease := store.get_info(f"{scratch.location}/{_LEASE_NAME}")):
        return
    for location in locations:
        with suppress(FileNotFoundError):
            text, other_lease = store.read_with_info(f"{location}/{_LEASE_NAME}", 0, None)
            age_seconds = (own_lease.modified_ns - other_lease.modified_ns) / 1e9
            owner = lease.LeaseOwner.from_text(text.decode(errors="replace"))
            if age_seconds <= lease.LEASE_TIMEOUT_SECONDS and not (owner and owner.has_exited()):
                continue
        store.delete_prefix(location)
