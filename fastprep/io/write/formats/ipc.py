"""Arrow IPC files, uncompressed so that readers can memory-map them."""

from collections.abc import Iterable
from typing import BinaryIO, override

import polars as pl
lazy import pyarrow as pa

from fastprep.io.filesystem.object_store import ObjectStore
from fastprep.io.write.formats.base import (
    DataType,
    FileFormat,
    build_scan_options,
    cast_to_schema,
    get_stored_schema,
    scan_and_restore_types,
    to_portable_type,
)


class IpcFormat(FileFormat):
    display_name = "Arrow"

    @override
    def encode(self, schema: pl.Schema, rows: pl.DataFrame) -> pa.Table:
        return (
            cast_to_schema(rows, get_stored_schema(schema, _to_storable_type)).rechunk().to_arrow()
        )

    @override
    def write_file(self, file: BinaryIO, schema: pl.Schema, partitions: Iterable[pa.Table]) -> None:
        empty = self.encode(schema, pl.DataFrame(schema=schema))
        with pa.ipc.new_file(file, empty.schema) as writer:
            for table in partitions:
                if table.num_rows:
                    writer.write_table(table)

    @override
    def scan(
        self,
        paths: list[str],
        schema: pl.Schema,
        store: ObjectStore | None,
        path_column: str | None,
    ) -> pl.LazyFrame:
        return scan_and_restore_types(
            pl.scan_ipc, paths, schema, _to_storable_type, build_scan_options(store, path_column)
        )


def _to_storable_type(dtype: DataType) -> DataType:
    # An IPC file has one dictionary per column, but the categories are unknown until the end.
    return pl.String() if dtype == pl.Categorical else to_portable_type(dtype)
