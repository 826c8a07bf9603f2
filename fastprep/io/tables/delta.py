"""Reads and loads Delta tables through `deltalake`.

Each loaded file is a Delta application transaction, whose version is the table's generation.
`replace` starts a new generation, which forgets the files of the previous one.
"""

import os
import random
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, override

import polars as pl
lazy import pyarrow as pa

from fastprep.core.frames import build_frame
from fastprep.errors import DataError, MachineError, UsageError, get_first_line, import_extra
from fastprep.io.filesystem import dataset_paths
from fastprep.io.filesystem.errors import translate_os_errors
from fastprep.io.filesystem.object_store import ObjectStore, StorageOptions, is_url
from fastprep.io.filesystem.table_locations import DELTA_LOG
from fastprep.io.tables.arrow import iter_arrow_frames, to_empty_frame
from fastprep.io.tables.conversion import create_value_error, map_nested_type, to_portable_type
from fastprep.io.tables.options import LoadOptions
from fastprep.io.tables.sql import build_not_older_predicate, quote_identifier
from fastprep.io.tables.staging import StagedRows
from fastprep.io.tables.store import (
    LoadConflictError,
    LoadedFiles,
    StoreResources,
    TableSchema,
    TableStore,
)
from fastprep.messages import Option

if TYPE_CHECKING:
    from deltalake import CommitProperties, DeltaTable

_GENERATION_ID = "fastprep:generation"
_FILE_ID_PREFIX = "fastprep:file:"
_MAX_COMMIT_ATTEMPTS = 10
_PARTITION_TYPES = (pl.String, pl.Boolean, pl.Date, pl.Int8, pl.Int16, pl.Int32, pl.Int64)
_SEQUENTIAL_SCAN = {"datafusion.execution.target_partitions": "1"}


class DeltaStore(TableStore):
    def __init__(
        self, path: str, storage_options: StorageOptions, resources: StoreResources
    ) -> None:
        self._deltalake = import_extra("deltalake", "delta")
        self.name, self.resources = path, resources
        self._object_store = ObjectStore.from_url(path, storage_options) if is_url(path) else None
        self._uri = path if self._object_store else os.path.abspath(path)
        self._storage_options = (
            _to_delta_options(self._object_store) if self._object_store else None
        )

    @override
    def to_storage_type(self, dtype: pl.DataType) -> pl.DataType | None:
        return map_nested_type(
            dtype, lambda leaf: None if leaf == pl.Time else to_portable_type(leaf)
        )

    @override
    def read_schema(self) -> TableSchema | None:
        with self._translate_errors("opening"):
            return _get_schema(self._open_table())

    @override
    def read_frames(self) -> Iterator[pl.DataFrame]:
        with self._translate_errors("reading"):
            table = self._deltalake.DeltaTable(self._uri, storage_options=self._storage_options)
            reader = pa.RecordBatchReader.from_stream(table.scan(session_config=_SEQUENTIAL_SCAN))
            yield from iter_arrow_frames(reader)

    @override
    def scan(self) -> pl.LazyFrame:
        with self._translate_errors("opening"):
            return pl.scan_delta(self._uri, storage_options=self._storage_options)

    @override
    def find_loaded(self, digests: Collection[str]) -> set[str]:
        with self._translate_errors("opening"):
            return _find_loaded(self._open_table(), digests)

    @override
    def validate_options(self, options: LoadOptions, existing: TableSchema | None) -> None:
        super().validate_options(options, existing)
        if existing is None and os.path.isdir(self._uri):
            for file in os.listdir(self._uri):
                if not _is_delta_entry(file):
                    raise UsageError(
                        t"The directory {self.name} holds {file}, and is not a Delta table. "
                        t"Choose a new or empty directory.",
                        code="foreign_file",
                    )

    @override
    def load(self, rows: StagedRows, options: LoadOptions, files: LoadedFiles) -> None:
        errors = self._deltalake.exceptions
        with self._translate_errors("loading"):
            for attempt in range(_MAX_COMMIT_ATTEMPTS):
                table = self._open_table()
                try:
                    return self._commit_load(table, rows, options, files)
                except errors.DeltaError as error:
                    if table is None:
                        has_lost_race = self._open_table() is not None
                    else:
                        has_lost_race = isinstance(error, errors.CommitFailedError)
                    if not has_lost_race or attempt == _MAX_COMMIT_ATTEMPTS - 1:
                        raise
                time.sleep(random.uniform(0, 0.05 * 2**attempt))

    def _commit_load(
        self, table: DeltaTable | None, rows: StagedRows, options: LoadOptions, files: LoadedFiles
    ) -> None:
        """Commit the version after that of `table`, or raise if another writer has."""
        existing = _get_schema(table)
        types = self.resolve_types(rows.schema, options, existing)
        if options.is_incremental and _find_loaded(table, files):
            raise LoadConflictError(self.name)
        partition_by = self._resolve_partitioning(table, options, types)
        self.validate_rows(rows, types)
        partitions = self._collect_partitions(rows, partition_by, types)
        commit_properties = self._build_commit_properties(table, options, files)
        is_replaced = options.mode == "replace"
        retained = {} if existing is None or is_replaced else existing
        has_new_columns = bool(retained) and not types.keys() <= retained.keys()

        if table is not None and options.mode == "upsert" and rows.row_count:
            version = table.version()
            self._merge_rows(table, rows, options, types, commit_properties)
            if table.version() != version:
                return
            rows = StagedRows(rows.schema, [], 0)  # A merge that changes no row commits nothing.

        def to_table_frame(frame: pl.DataFrame) -> pl.DataFrame:
            columns = {series.name: series for series in self.cast_frame(frame, types)}
            return build_frame(
                columns[name]
                if name in columns
                else pl.Series(name, dtype=dtype).extend_constant(None, frame.height)
                for name, dtype in {**retained, **types}.items()
            )

        mode, schema_mode, predicate = "append", "merge" if has_new_columns else None, None
        if table is None:
            mode = "error"
        elif is_replaced:
            mode = schema_mode = "overwrite"
        elif options.mode == "replace_partitions" and rows.row_count:
            mode, predicate = "overwrite", _build_partition_predicate(partitions)
        self._deltalake.write_deltalake(
            self._uri if table is None else table,
            rows.to_arrow_reader(to_table_frame),
            mode=mode,
            schema_mode=schema_mode,
            predicate=predicate,
            partition_by=partition_by,
            storage_options=self._storage_options,
            target_file_size=self._target_file_bytes,
            commit_properties=commit_properties,
        )

    @property
    def _target_file_bytes(self) -> int:
        """The writer buffers a file, and a merge holds the rows of a file that it rewrites."""
        return max(self.resources.batch_bytes, 8 << 20)

    def _merge_rows(
        self,
        table: DeltaTable,
        rows: StagedRows,
        options: LoadOptions,
        types: TableSchema,
        commit_properties: CommitProperties,
    ) -> None:
        existing = _get_schema(table) or {}
        new = {name: f"new.{quote_identifier(name)}" for name in types}
        stored = {name: f"stored.{quote_identifier(name)}" for name in existing}
        conditions = [f"{new[name]} = {stored[name]}" for name in options.key]
        for name in options.key:
            if types[name].is_integer():  # Lets the merge skip files by their statistics.
                parts = (frame[name] for frame in rows.iter_frames([name]))
                bounds = pl.concat(pl.concat([part.top_k(1), part.bottom_k(1)]) for part in parts)
                bounds = bounds.cast(types[name]).sort()
                conditions += [f"{stored[name]} >= {bounds[0]}", f"{stored[name]} <= {bounds[-1]}"]
        assignments = {quote_identifier(name): value for name, value in new.items()}
        is_not_older = build_not_older_predicate(
            [(new[name], stored[name]) for name in options.order_by if name in stored]
        )
        merger = table.merge(
            rows.to_arrow_reader(lambda frame: self.cast_frame(frame, types)),
            " AND ".join(conditions),
            source_alias="new",
            target_alias="stored",
            merge_schema=not types.keys() <= existing.keys(),
            commit_properties=commit_properties,
        )
        merger.when_matched_update(assignments, is_not_older)
        merger.when_not_matched_insert(assignments).execute()

    def _resolve_partitioning(
        self, table: DeltaTable | None, options: LoadOptions, types: TableSchema
    ) -> list[str]:
        partition_by = list(options.partition_by)
        if table is not None and not (options.mode == "replace" and partition_by):
            existing_keys = table.metadata().partition_columns
            if partition_by not in ([], existing_keys):
                raise UsageError(
                    t"{self.name} is partitioned by {existing_keys}, but {Option('partition_by')} "
                    t"is {partition_by}. Omit it, or set {Option('mode', 'replace')}.",
                    code="partitioning_mismatch",
                )
            partition_by = existing_keys
        if options.mode == "replace_partitions" and not partition_by:
            raise UsageError(
                t"{Option('mode', 'replace_partitions')} needs a table with "
                t"{Option('partition_by')}, which {self.name} is not.",
                code="unsupported_mode",
            )
        for column in partition_by:
            if (dtype := types.get(column, "absent")) not in _PARTITION_TYPES:
                raise UsageError(
                    t"The partition column {column!r} is {dtype}. A partition column of "
                    t"{self.name} must be a string, integer, date or boolean.",
                    code="unsupported_type",
                )
        return partition_by

    def _collect_partitions(
        self, rows: StagedRows, partition_by: Sequence[str], types: TableSchema
    ) -> pl.DataFrame:
        """Return the distinct values of `partition_by`."""
        if not (partition_by and rows.row_count):
            return pl.DataFrame()
        frames = (frame.unique() for frame in rows.iter_frames(partition_by))
        partitions = self.cast_frame(pl.concat(frames).unique(), types)
        for series in partitions:
            if series.dtype == pl.String and (series == "").any():
                raise create_value_error(series.name, self.name, "an empty partition value")
        return partitions

    def _build_commit_properties(
        self, table: DeltaTable | None, options: LoadOptions, files: LoadedFiles
    ) -> CommitProperties:
        generation = _get_generation(table) + (options.mode == "replace")
        identifiers = [_GENERATION_ID, *(_FILE_ID_PREFIX + digest for digest in files)]
        # Delta does not enforce transaction versions, and its own retry would skip our checks.
        return self._deltalake.CommitProperties(
            max_commit_retries=0,
            app_transactions=[
                self._deltalake.Transaction(identifier, generation) for identifier in identifiers
            ],
        )

    def _open_table(self) -> DeltaTable | None:
        if self._object_store is None and not os.path.isdir(os.path.join(self._uri, DELTA_LOG)):
            return None
        try:
            return self._deltalake.DeltaTable(self._uri, storage_options=self._storage_options)
        except self._deltalake.exceptions.TableNotFoundError:
            return None

    @contextmanager
    def _translate_errors(self, verb: str) -> Iterator[None]:
        action, errors = f"{verb} {self.name}", self._deltalake.exceptions
        store = self._object_store
        with store.translate_errors(action) if store else translate_os_errors(action):
            try:
                yield
            except Exception as error:
                known_types = (errors.DeltaError, errors.SchemaMismatchError, pa.ArrowInvalid)
                # `deltalake` also raises the base class.
                if not (isinstance(error, known_types) or type(error) is Exception):
                    raise
                cause = get_first_line(error)
                if isinstance(error, errors.CommitFailedError):
                    raise MachineError(
                        t"The commit failed while {action}: {cause}. Run again.",
                        code="commit_failed",
                    ) from None
                raise DataError(
                    t"Delta Lake failed while {action}: {cause}.", code="delta_error"
                ) from None


def _get_schema(table: DeltaTable | None) -> TableSchema | None:
    if table is None:
        return None
    return to_empty_frame(pa.schema(table.schema().to_arrow())).schema


def _get_generation(table: DeltaTable | None) -> int:
    return 0 if table is None else table.transaction_version(_GENERATION_ID) or 0


def _find_loaded(table: DeltaTable | None, digests: Collection[str]) -> set[str]:
    if table is None:
        return set()
    generation = _get_generation(table)
    return {
        digest
        for digest in digests
        if table.transaction_version(_FILE_ID_PREFIX + digest) == generation
    }


def _is_delta_entry(name: str) -> bool:
    """Return whether an interrupted first load can have left this file or directory."""
    is_delta_name = name.startswith((".", "part-", DELTA_LOG)) or "=" in name
    return is_delta_name and not (
        dataset_paths.parse_generation(name) or dataset_paths.is_marker(name)
    )


def _build_partition_predicate(partitions: pl.DataFrame) -> str:
    """Return SQL that selects `partitions`. `deltalake` has no parameters, so it has literals."""

    def build_condition(column: str, value: object) -> str:
        if value is None:
            return f"{quote_identifier(column)} IS NULL"
        literal = (
            str(value) if isinstance(value, int) else "'" + str(value).replace("'", "''") + "'"
        )
        return f"{quote_identifier(column)} = {literal}"

    terms = [
        " AND ".join(map(build_condition, partitions.columns, row, strict=True))
        for row in partitions.rows()
    ]
    while len(terms) > 1:  # A balanced tree, because the parser recurses on a long chain.
        terms = [f"({' OR '.join(terms[start : start + 2])})" for start in range(0, len(terms), 2)]
    return terms[0]


def _to_delta_options(store: ObjectStore) -> dict[str, str]:
    # Without a default, `deltalake` would take an unrelated TIMEOUT variable from the environment.
    return {"timeout": "5m"} | store.get_polars_options()
