"""The `TableWriter` of a Delta or database table: stage the rows, and load them at the commit."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import override

import polars as pl

from fastprep.errors import format_values
from fastprep.io.tables.options import LoadOptions
from fastprep.io.tables.staging import StagedRows
from fastprep.io.tables.store import LoadedFiles, TableStore
from fastprep.io.write.commit.destination import Destination
from fastprep.io.write.formats.base import cast_to_schema, to_polars_schema
from fastprep.io.write.writers import EncodedPartition, Schema, TableWriter
from fastprep.messages import Message, Option


class TableDestination(Destination):
    """`publish` is the table's transaction. It can't be rolled back, so it must come last."""

    rows: StagedRows

    def __init__(self, table_store: TableStore, options: LoadOptions) -> None:
        self.table_store, self.options = table_store, options
        self.path = self.location = table_store.name
        self.files: LoadedFiles = {}

    @override
    def publish(self) -> None:
        self.table_store.load(self.rows, self.options, self.files)


class TransactionalTableWriter(TableWriter):
    destination: TableDestination
    writes_parts = False

    def __init__(self, store: TableStore, options: LoadOptions) -> None:
        self.destination = TableDestination(store, options)
        self._store, self._options = store, options
        # These checks fail early. The transaction repeats them on the table as it is then.
        self._existing_schema = store.read_schema()
        store.validate_options(options, self._existing_schema)

    @override
    def validate_schema(self, schema: Schema, row_count: int | None = None) -> None:
        self._store.resolve_types(to_polars_schema(schema), self._options, self._existing_schema)

    @override
    def create_encoder(self, schema: Schema) -> Callable[[int, pl.DataFrame], EncodedPartition]:
        return partial(_encode_partition, _to_staged_schema(schema))

    @override
    def write(self, schema: Schema, encoded: Iterable[EncodedPartition]) -> None:
        self.written = False
        directory = self._store.resources.get_scratch_directory()
        rows = StagedRows.write(directory, _to_staged_schema(schema), encoded)
        if key := self._options.key:
            bucket_bytes = self._store.resources.working_bytes // 4
            rows = rows.select_latest_versions(key, self._options.order_by, bucket_bytes)
        self.notices = ()
        if rows.is_selected is not None and not self._options.order_by:
            self.notices = [_build_repeated_key_notice(int((~rows.is_selected).sum()), key)]
        self.destination.rows, self.written = rows, True

    @override
    def scan(self) -> pl.LazyFrame:
        return self._store.scan()


def _build_repeated_key_notice(row_count: int, key: Sequence[str]) -> Message:
    return Message(
        t"{row_count:,} {'row is' if row_count == 1 else 'rows are'} not loaded, because a later "
        t"row of this load has the same {format_values(key)}. If they are not older versions, add "
        t"columns to {Option('key')}. To list them as rejects, use Dedupe.",
        code="repeated_key",
    )


def _to_staged_schema(schema: Schema) -> pl.Schema:
    """Stage categories as the strings that the table stores, so that they sort as they do there."""
    return pl.Schema(
        {
            name: pl.String if isinstance(dtype, pl.Enum | pl.Categorical) else dtype
            for name, dtype in schema.items()
        }
    )


def _encode_partition(schema: pl.Schema, _index: int, rows: pl.DataFrame) -> pl.DataFrame:
    return cast_to_schema(rows, schema)
