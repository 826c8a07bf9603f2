"""A run's load into a Delta or database table: its input files, its rejects and its commit."""

import hashlib
import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import polars as pl

from fastprep.core.expressions import Schema
from fastprep.errors import DataError, FastprepError, UsageError
from fastprep.io.filesystem.discovery import PathLike, find_files, normalize_path
from fastprep.io.filesystem.object_store import ObjectStore, is_url
from fastprep.io.filesystem.table_locations import is_database_uri, redact_location
from fastprep.io.formats import infer_format
from fastprep.io.read import ReadOptions
from fastprep.io.tables.loaded_files import FileSelector
from fastprep.io.tables.open import open_database
from fastprep.io.tables.options import LoadOptions
from fastprep.io.tables.store import LoadConflictError, TableStore
from fastprep.io.tables.writer import TransactionalTableWriter
from fastprep.io.write import Outputs, TableWriter
from fastprep.io.write.writers import Writer
from fastprep.messages import Option
from fastprep.runtime.job import Job
from fastprep.runtime.options import get_input_paths
from fastprep.runtime.table_inputs import build_store_resources, list_input_files
from fastprep.runtime.table_output import TableOutput
lazy from fastprep.io.tables.delta import DeltaStore

_REJECTS_NAME = re.compile(r"\d+T\d+Z-([-0-9a-f]+)\.(csv|jsonl|parquet)")
_MAX_NAMED_FILE_COUNT = 4
"""The number of input files in a rejects file's name. Loading any one of them supersedes it."""


class Load:
    """`output` is the table. No rejects file may overwrite one of `protected_paths`."""

    def __init__(
        self,
        job: Job,
        output: TableOutput,
        read: ReadOptions,
        protected_paths: Collection[PathLike],
    ) -> None:
        self._job, self._protected_paths = job, protected_paths
        self._path = normalize_path(output.path)
        if job.options.cluster is not None:
            raise UsageError(
                t"A run with {Option('cluster')} can't load {redact_location(self._path)}. "
                t"Write Parquet on the cluster, and load that with a local run.",
                code="table_output_with_cluster",
            )
        self.options = LoadOptions(
            output.mode,
            _to_names(output.key),
            _to_names(output.order_by),
            output.new_columns,
            _to_names(output.partition_by),
        )
        store = self._open_store(output)
        self.writer = TransactionalTableWriter(store, self.options)
        table_selection = read.model_dump(include={"sheet", "table_number"}, exclude_none=True)
        self.selector = FileSelector(store, self.options.is_incremental, table_selection)
        self._source_paths: Collection[str] = ()
        self._rejects_directory: str | None = None
        self._rejects_outputs: Outputs | None = None
        self._rejects_path = ""

    def register_writer(self, outputs: Outputs) -> None:
        """Add the table to `outputs`. Call this last: its commit can't be rolled back."""
        outputs.add_writer(self.writer, None if is_database_uri(self._path) else self._path)

    def select_files(self, data: object) -> list[str] | None:
        """Return the paths of the files in `data` that are new, or None to read all of it."""
        self.selector.select_files(list_input_files(data, self._job.options.storage_options))
        files, has_skipped = self.selector.selected.values(), self.selector.skipped_count > 0
        if has_skipped and not any(file.size for file in files):
            return []
        if not self.options.is_incremental:
            return None
        if not files and len(get_input_paths(data)) > 1:
            raise UsageError(
                t"{Option('mode', self.options.mode)} can't skip loaded files if another input "
                t"is a stream or a table. Load that input in a separate run.",
                code="mixed_inputs",
            )
        return [file.path for file in files] or None

    def set_rejects_directory(self, directory: PathLike) -> None:
        path = normalize_path(directory)
        if path == "-" or infer_format(path)[0] or os.path.isfile(path):
            raise UsageError(
                t"With {Option('mode', self.options.mode)}, a file is read only once, so "
                t"{Option('rejects')} is a directory that keeps a file for each load. Give a "
                t"directory instead of {redact_location(path)}.",
                code="rejects_directory_required",
            )
        self._rejects_directory = path.rstrip("/")

    def set_source_files(self, paths: Collection[str]) -> None:
        """Set the files that the run reads, which the commit records as loaded."""
        self._source_paths = paths

    def open_rejects(self, schema: Schema) -> TableWriter | None:
        """Open this load's file in the rejects directory, named by its table and input files."""
        if (directory := self._rejects_directory) is None:
            return None
        load_id = "-".join(self._compute_file_ids()[:_MAX_NAMED_FILE_COUNT]) or os.urandom(6).hex()
        timestamp = f"{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}"
        self._rejects_path = f"{directory}/{timestamp}-{load_id}.{self._choose_format(schema)}"
        self._rejects_outputs = self._job.create_outputs(self._protected_paths)
        return self._rejects_outputs.open_table(self._rejects_path)

    def commit(self, outputs: Outputs, skip: Collection[Writer | None]) -> bool:
        """Publish the rejects, and then `outputs` with the record of the source files.

        Return False if a concurrent run loaded one of them first.
        """
        self.writer.destination.files = self.selector.get_loaded_files(self._source_paths)
        if self._rejects_outputs is not None:
            self._rejects_outputs.commit()
        try:
            outputs.commit(skip)
        except (LoadConflictError, DataError, UsageError) as error:
            # After any other error the table may have committed, so the rejects must stay.
            if self._rejects_path and error.code != "delta_error":
                self._delete_file(self._rejects_path)
            if isinstance(error, LoadConflictError):
                return False
            raise
        if self._rejects_path and self.writer not in skip:
            self._delete_superseded_rejects()
        return True

    def _open_store(self, output: TableOutput) -> TableStore:
        resources = build_store_resources(self._job.runner.budget, self._job.scratch)
        if not is_database_uri(self._path):
            return DeltaStore(self._path, self._job.options.storage_options, resources)
        if not output.table or output.format is not None:
            raise UsageError(
                t"Writing to {redact_location(self._path)} needs {Option('output_table')}, and "
                t"no {Option('output_format')}.",
                code="table_required",
            )
        return open_database(self._path, output.table, None, resources)

    def _delete_superseded_rejects(self) -> None:
        """Delete the rejects of other attempts at any of these files, which cannot commit."""
        own_name, file_ids = os.path.basename(self._rejects_path), set(self._compute_file_ids())
        pattern = f"{self._rejects_directory}/*Z-*"
        with suppress(FastprepError):
            for file in find_files(pattern, self._job.options.storage_options):
                name = os.path.basename(file.path)
                match = _REJECTS_NAME.fullmatch(name)
                if match and name != own_name and file_ids.intersection(match[1].split("-")):
                    self._delete_file(file.path)

    def _choose_format(self, schema: Schema) -> str:
        """Return the rejects' format: CSV, unless it cannot hold the input's `schema`."""
        if not any(dtype.is_nested() or dtype == pl.Binary for dtype in schema.values()):
            return "csv"
        input_formats = {infer_format(path)[0] for path in self._source_paths}
        return "jsonl" if input_formats and input_formats <= {"json", "jsonl"} else "parquet"

    def _compute_file_ids(self) -> list[str]:
        """Return an id for each source file, of its content and the table."""
        source_paths = set(self._source_paths)
        return sorted(
            hashlib.sha256(os.fsencode(self.writer.path + digest)).hexdigest()[:12]
            for digest, file in self.selector.selected.items()
            if file.path in source_paths
        )

    def _delete_file(self, path: str) -> None:
        with suppress(OSError):
            if is_url(path):
                store = ObjectStore.from_url(path, self._job.options.storage_options)
                with store.translate_errors(f"deleting {path}"):
                    store.delete([path])
            else:
                os.remove(path)


def _to_names(columns: str | Sequence[str] | None) -> tuple[str, ...]:
    return (columns,) if isinstance(columns, str) else tuple(dict.fromkeys(columns or ()))
