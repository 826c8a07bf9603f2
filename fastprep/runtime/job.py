"""The resources of one run: scratch directory, scheduler, partition store and staged outputs."""

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import polars as pl

from fastprep.core.forking import register_run
from fastprep.core.mask_key import get_mask_key, use_mask_key
from fastprep.core.parallel import ThreadPool, limit_threads
from fastprep.engine.memory.budget import Budget
from fastprep.engine.memory.store import DiskSpillTarget, PartitionStore
from fastprep.engine.operators.prepare import validate_table
from fastprep.engine.scan import SchemaWidenedError
from fastprep.engine.scheduling.runner import Progress, Runner
from fastprep.engine.table import Table
from fastprep.errors import ColumnTypeError, DataError, get_first_line
from fastprep.io.filesystem.discovery import PathLike, create_no_inputs_error
from fastprep.io.filesystem.object_store import is_url
from fastprep.io.filesystem.scratch import ScratchDirectory
from fastprep.io.read import ReadOptions, open_source
from fastprep.io.source import Source
from fastprep.logger import logger
from fastprep.runtime.options import RunOptions
from fastprep.runtime.table_inputs import snapshot_tables
lazy from fastprep.engine.memory.remote_store import RemoteSpillTarget
lazy from fastprep.engine.operators.reference_loader import ReferenceLoader
lazy from fastprep.engine.scheduling.dask_outputs import ClusterOutputs
lazy from fastprep.engine.scheduling.dask_scheduler import DaskScheduler
lazy from fastprep.engine.scheduling.dask_serialization import Serializer
lazy from fastprep.engine.scheduling.dask_splits import plan_splits_on_workers
lazy from fastprep.io.filesystem.shared_scratch import (
    DirectoryScratch,
    RemoteScratch,
    open_remote_scratch,
)
lazy from fastprep.io.write import Outputs
lazy from fastprep.runtime.cluster_inputs import snapshot_delta_tables
lazy from fastprep.runtime.masking import MaskingRecipe
lazy from fastprep.runtime.references import ReferenceReader


class Job:
    """A context manager that frees the resources on exit, and raises Polars errors as DataError."""

    def __init__(self, options: RunOptions, masking: MaskingRecipe | None = None) -> None:
        """With `masking`, errors do not quote the values of masked columns."""
        self.options = options
        self._masking = masking
        self._input_schema: pl.Schema | None = None
        self._resources = ExitStack()
        self._cluster: DaskScheduler | None = None
        self._outputs: Outputs | None = None

    def __enter__(self) -> Self:
        register_run()
        options = self.options
        with ExitStack() as stack:
            self.scratch = stack.enter_context(ScratchDirectory(options.temp_dir))
            temp_dir, remote_scratch = os.fspath(options.temp_dir or ""), None
            if is_url(temp_dir):
                remote_scratch = stack.enter_context(
                    open_remote_scratch(temp_dir, options.storage_options)
                )
            if options.cluster is None:
                stack.enter_context(limit_threads(options.threads))
                self.runner = self._create_local_runner(remote_scratch)
            else:
                self.runner = self._create_cluster_runner(remote_scratch)
            stack.callback(self.runner.scheduler.close)
            self._resources = stack.pop_all()
        return self

    def _create_local_runner(self, remote_scratch: RemoteScratch | None) -> Runner:
        budget = Budget.from_memory(self.options.memory, self.options.threads)
        target = (
            RemoteSpillTarget(remote_scratch) if remote_scratch else DiskSpillTarget(self.scratch)
        )
        store = PartitionStore(budget.cache_bytes, target)
        return Runner(budget, store, ThreadPool(budget.threads), self._report_progress)

    def _create_cluster_runner(self, remote_scratch: RemoteScratch | None) -> Runner:
        with use_mask_key(self.options.mask_key):
            mask_key = get_mask_key()
        scratch = remote_scratch or DirectoryScratch(str(self.scratch()))
        serializer = Serializer(scratch, [mask_key] if mask_key else [])
        self._cluster = cluster = DaskScheduler(
            self.options.cluster, self.options.memory, serializer
        )
        plan_splits = partial(plan_splits_on_workers, cluster)
        return Runner(cluster.budget, cluster.store, cluster, self._report_progress, plan_splits)

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._resources.close()
        if isinstance(error, pl.exceptions.PolarsError | pl.exceptions.PanicException):
            cause = get_first_line(error)
            wrapped = DataError(
                t"The rows could not be computed: {cause}. Check the steps against the data.",
                code="compute_error",
            )
            if self._masking is None:
                raise wrapped from error
            self.redact_error(wrapped)
            raise wrapped from None
        if isinstance(error, DataError):
            self.redact_error(error)

    def redact_error(self, error: DataError) -> None:
        """Remove from `error` the values that could belong to a masked column."""
        if self._masking is not None:
            self._masking.redact_error(error, self._input_schema)

    def create_outputs(self, protected_paths: Collection[PathLike]) -> Outputs:
        """Return the run's `Outputs`, none of which may overwrite one of `protected_paths`."""
        arguments = list(protected_paths), self.options.storage_options, self.options.temp_dir
        if self._cluster is None:
            outputs = Outputs(*arguments, buffer_bytes=self.runner.budget.result_bytes // 4)
        else:
            outputs = ClusterOutputs(self._cluster, *arguments)
        self._outputs = self._resources.enter_context(outputs)
        # Callbacks run in reverse, so tasks stop before uncommitted outputs are discarded.
        self._resources.callback(self.runner.scheduler.close)
        return outputs

    def open_source(
        self,
        data: object,
        read: ReadOptions,
        table: str | None = None,
        query: str | None = None,
        snapshot_directory: Callable[[], Path] | None = None,
        **arguments: Any,
    ) -> Source:
        """Call `io.read.open_source` with `arguments`, and register the input files.

        A Delta table, or the `table` or `query` of a database, is first copied to
        `snapshot_directory`, or else to the run's scratch directory.
        """
        if self._outputs is not None and isinstance(data, list | tuple) and not data:
            # An empty list of paths must not replace an output with an empty table.
            raise create_no_inputs_error()
        data = self._snapshot_tables(data, table, query, snapshot_directory)
        source = open_source(
            data,
            read,
            scratch=self.scratch,
            storage_options=self.options.storage_options,
            **arguments,
        )
        # A frame has no file, and a pipe is read from a copy under another path.
        files = [
            part.file for part in source.fragments if part.file and part.file.path == part.name
        ]
        if self._outputs is not None and len(files) == len(source.fragments):
            self._outputs.set_input_files(files)
        self._validate_shared_files(source.files)
        return source

    @cached_property
    def references(self) -> ReferenceLoader:
        reader = ReferenceReader(
            self.options, self._snapshot_tables, self.scratch, self._validate_shared_files
        )
        return ReferenceLoader(self.runner, reader)

    def create_table(self, source: Source) -> Table:
        table = Table(self.runner, source)
        table.references = self.references
        return table

    def run[Value](self, source: Source, execute: Callable[[Table], Value]) -> Value:
        """Call `execute` on a table of `source`, and again each time that a column type widens."""
        self.runner.adapt_to_columns(len(source.schema))
        while True:
            self._input_schema = source.schema
            try:
                with use_mask_key(self.options.mask_key):
                    value = _execute_verifying_types(self.create_table(source), execute)
                source.check_unchanged()
                return value
            except SchemaWidenedError as error:
                source = error.source
                self.runner.store.clear()

    def _snapshot_tables(
        self,
        data: object,
        table: str | None,
        query: str | None = None,
        snapshot_directory: Callable[[], Path] | None = None,
    ) -> object:
        storage_options = self.options.storage_options
        if self._cluster is not None and snapshot_directory is None:
            data = snapshot_delta_tables(self._cluster, data, storage_options)
        directory = snapshot_directory or self.scratch
        return snapshot_tables(data, table, query, storage_options, self.runner.budget, directory)

    def _validate_shared_files(self, files: Sequence[str]) -> None:
        if self._cluster is not None:
            # One file per directory is enough to verify that the workers share its storage.
            by_directory = {os.path.dirname(path): os.path.abspath(path) for path in files}
            local_paths = list(filter(os.path.isfile, by_directory.values()))
            self._cluster.validate_shared_paths(local_paths, "the input")

    def _report_progress(self, progress: Progress) -> None:
        if progress.finished:
            logger.info(
                "Pass %d (%s): %d rows in %.3f s",
                progress.number,
                progress.name,
                progress.rows,
                progress.seconds,
            )
        if self.options.progress is not None:
            self.options.progress(progress)


def _execute_verifying_types[Value](table: Table, execute: Callable[[Table], Value]) -> Value:
    try:
        return execute(table)
    except ColumnTypeError as error:
        # The type was inferred from a sample. A full scan raises SchemaWidenedError if it is wrong.
        if not table.is_materialized and table.source.may_change_type(error.column):
            validate_table(Table(table.runner, table.source))
        raise
