"""Stages all the outputs of one run, and commits them together."""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Self

from fastprep.errors import UsageError
from fastprep.io.filesystem.discovery import PathLike, normalize_path
from fastprep.io.filesystem.files import InputFile
from fastprep.io.filesystem.object_store import ObjectStore, StorageOptions, is_url
from fastprep.io.filesystem.scratch import ScratchDirectory
from fastprep.io.filesystem.table_locations import get_protected_path
from fastprep.io.write.commit.destination import (
    Destination,
    DirectoryDestination,
    FileDestination,
    StandardOutput,
)
from fastprep.io.write.commit.guards import OverlapGuard
from fastprep.io.write.commit.local import LocalDirectoryDestination, LocalFileDestination
from fastprep.io.write.commit.remote import RemoteDirectoryDestination, RemoteFileDestination
from fastprep.io.write.directory import DirectoryWriter
from fastprep.io.write.formats.selection import select_format
from fastprep.io.write.modes import InputFiles, Mode, validate_mode
from fastprep.io.write.writers import FileWriter, TableWriter, TextWriter, Writer
from fastprep.messages import Option


class Outputs:
    """A context manager: open each output, write it, then `commit`. Otherwise nothing changes.

    `inputs` are the paths that no output may overwrite. `temp_dir` stages data for standard output
    or a single remote object. `buffer_bytes` is the memory that a file's writer may use.
    """

    def __init__(
        self,
        inputs: Iterable[PathLike] = (),
        storage_options: StorageOptions = None,
        temp_dir: PathLike | None = None,
        buffer_bytes: int = 0,
    ) -> None:
        self._buffer_bytes = buffer_bytes
        input_paths = filter(None, map(get_protected_path, inputs))
        self._guard = OverlapGuard(list(map(normalize_path, input_paths)), storage_options)
        self._storage_options = storage_options
        self._temp_dir = temp_dir
        self._writers: list[Writer] = []
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def open_table(
        self,
        path: PathLike,
        *,
        partition_by: str | Sequence[str] = (),
        format: str | None = None,
        mode: Mode | None = "replace",
    ) -> TableWriter:
        """Lock a table output. With `mode=None`, replace a directory only if no rows are lost."""
        path = normalize_path(path)
        keys = (partition_by,) if isinstance(partition_by, str) else tuple(partition_by or ())
        writer: TableWriter
        if keys or _is_directory_path(path):
            if path == "-":
                raise UsageError(
                    t"{Option('partition_by')} writes a directory. Give one instead of -.",
                    code="invalid_output_path",
                )
            file_format = select_format(path, format, default="parquet")
            validate_mode(mode, path, bool(keys) and file_format.suffix == ".parquet")
            self._guard.add_output(path, file_format.suffix, keys)
            directory = (
                RemoteDirectoryDestination(path, ObjectStore.from_url(path, self._storage_options))
                if is_url(path)
                else LocalDirectoryDestination(path)
            )
            directory.mode = mode
            writer = DirectoryWriter(self._lock_destination(directory), file_format, keys)
        else:
            file_format = select_format(path, format, default="csv" if path == "-" else None)
            validate_mode(mode, path, is_partitioned_parquet=False)
            writer = FileWriter(
                self._open_file(path), replace(file_format, buffer_bytes=self._buffer_bytes)
            )
        self._writers.append(writer)
        return writer

    def open_text(self, path: PathLike) -> TextWriter:
        path = normalize_path(path)
        if _is_directory_path(path):
            raise UsageError(
                t"{path} is a directory. Give the name of a file.", code="invalid_output_path"
            )
        writer = TextWriter(self._open_file(path))
        self._writers.append(writer)
        return writer

    def add_writer(self, writer: Writer, directory: str | None) -> None:
        """Add a writer that manages its own location, and keeps Parquet files in `directory`."""
        if directory is not None:
            self._guard.add_output(directory, ".parquet")
        self._writers.append(writer)

    def set_input_files(self, files: Collection[InputFile]) -> None:
        """Record the files that the run reads, which decide whether a directory is replaced."""
        for destination in (writer.destination for writer in self._writers):
            if files and isinstance(destination, DirectoryDestination):
                destination.set_inputs(InputFiles.from_files(files))

    def commit(self, skip: Collection[Writer | None] = ()) -> None:
        """Publish the written outputs, except `skip`, in the order that they were opened."""
        destinations = [
            writer.destination for writer in self._writers if writer.written and writer not in skip
        ]
        for destination in destinations:
            with destination.translate_errors():
                destination.prepare()
        with ExitStack() as rollback_stack:
            for destination in destinations:
                rollback_stack.callback(destination.roll_back)
                with destination.translate_errors():
                    destination.publish()
            rollback_stack.pop_all()
        for destination in destinations:
            with destination.translate_errors():
                destination.finalize()
        self._writers.clear()

    def _open_file(self, path: str) -> FileDestination:
        self._guard.add_output(path)
        if path != "-" and not is_url(path):
            return self._lock_destination(LocalFileDestination(path))
        scratch = self._cleanup.enter_context(ScratchDirectory(self._temp_dir))
        if path == "-":
            return StandardOutput(scratch())
        return self._lock_destination(
            RemoteFileDestination(
                path, ObjectStore.from_url(path, self._storage_options), scratch()
            )
        )

    def _lock_destination[D: Destination](self, destination: D) -> D:
        self._cleanup.callback(destination.release)
        with destination.translate_errors():
            destination.acquire_lock()
        return destination


def write_text(path: PathLike, text: str, storage_options: StorageOptions = None) -> None:
    """Write one text file atomically."""
    with Outputs((), storage_options) as outputs:
        outputs.open_text(path).write(text)
        outputs.commit()


def _is_directory_path(path: str) -> bool:
    return path.endswith(("/", os.sep)) or (path != "-" and os.path.isdir(path))
