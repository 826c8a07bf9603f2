"""The commit protocol that every output location implements."""

import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO, Protocol, override

lazy import pyarrow.parquet as pq

from fastprep.errors import UsageError
from fastprep.io.filesystem import dataset_paths
from fastprep.io.filesystem.errors import translate_os_errors
from fastprep.io.filesystem.object_store import ObjectStore
from fastprep.io.write import modes


class Destination(ABC):
    """The location of one output, and its two-phase commit.

    The order is: `acquire_lock`, stage the contents, `prepare`, `publish`, then `finalize` or
    `roll_back`, and always `release`.
    """

    path: str
    """The path as the user gave it, for messages."""
    location: str
    """The absolute path or URL, for reading the output back."""
    store: ObjectStore | None = None

    def translate_errors(self) -> AbstractContextManager[None]:
        return translate_os_errors(f"writing {self.path}")

    def acquire_lock(self) -> None:  # noqa: B027
        """Validate that the location is writable, lock it, and create the staging directory."""

    def prepare(self) -> None:  # noqa: B027
        """Do the work that is slow or likely to fail, without changing the visible output."""

    @abstractmethod
    def publish(self) -> None: ...

    def roll_back(self) -> None:  # noqa: B027
        """Undo a complete or partial `publish`, where possible. Never raises."""

    def finalize(self) -> None:  # noqa: B027
        """Make the published output durable, and delete what it replaced."""

    def release(self) -> None:  # noqa: B027
        """Remove the staging directory. Never raises."""


class FileDestination(Destination):
    staged: Path


class StagingArea(Protocol):
    """A run's private storage for part files. `put` returns a unique name for the data."""

    def put(self, data: bytes | memoryview) -> str: ...

    def get(self, name: str, offset: int, length: int) -> bytes: ...


class DirectoryDestination(Destination):
    staging_area: StagingArea
    generation: str
    parts: dict[str, str]
    """Maps each path in the published directory to the file's name in `staging_area`."""
    mode: modes.Mode | None
    inputs: modes.InputFiles | None = None
    existing: Collection[str]
    """The relative paths of the output's current files, refreshed by `prepare`."""

    def set_inputs(self, inputs: modes.InputFiles) -> None:
        self.inputs = inputs
        if self.mode is None:
            modes.validate_replacement(self.path, self.existing, inputs, ())

    def apply_mode(self, root: str, staging_root: str) -> list[str]:
        """Return the existing files that stay, or raise if `mode` forbids the replacement."""

        def read_metadata(part: str) -> pq.FileMetaData:
            path = f"{staging_root}/{self.parts[part]}" if part in self.parts else f"{root}/{part}"
            with self._open_file(path) as file:
                return pq.read_metadata(file)

        if self.mode is None:
            modes.validate_replacement(self.path, self.existing, self.inputs, self.parts)
        if self.mode != "replace_partitions":
            return []
        retained = modes.select_retained_parts(self.path, self.existing, self.parts, read_metadata)
        if retained:  # The unpartitioned part of a run with no rows is then not needed.
            self.parts = {part: name for part, name in self.parts.items() if "/" in part}
        return retained + dataset_paths.select_input_markers(self.existing, retained)

    def _open_file(self, path: str) -> BinaryIO:
        return open(path, "rb")

    def build_input_markers(self) -> list[str]:
        return [self.inputs.build_marker(self.generation)] if self.inputs and self.parts else []


class StandardOutput(FileDestination):
    def __init__(self, scratch: Path) -> None:
        self.path = self.location = "standard output"
        self.staged = scratch / "output"

    @override
    def publish(self) -> None:
        sys.stdout.flush()
        if (binary := getattr(sys.stdout, "buffer", None)) is None:  # As in a notebook.
            sys.stdout.write(self.staged.read_text("utf-8"))
            return
        with self.staged.open("rb") as file:
            shutil.copyfileobj(file, binary, 1 << 20)
        binary.flush()


def create_foreign_file_error(directory: str, name: str) -> UsageError:
    return UsageError(
        t"The directory {directory} holds {name}, which fastprep didn't write, so it is not "
        t"replaced. Choose a new or empty directory, or move that file.",
        code="foreign_file",
    )
