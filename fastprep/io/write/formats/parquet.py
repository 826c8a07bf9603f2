"""Parquet output. Workers encode row groups; the driver concatenates them and writes the footer."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from typing import BinaryIO, override

import polars as pl

from fastprep.core.frames import consume_list, estimate_column_overhead, get_frame_size
from fastprep.core.parallel import ThreadPool
from fastprep.errors import UsageError
from fastprep.io.filesystem.object_store import ObjectStore
from fastprep.io.write.formats.base import (
    FileFormat,
    build_scan_options,
    cast_to_schema,
    get_stored_schema,
    iter_nested_types,
    scan_and_restore_types,
    to_portable_type,
)
from fastprep.io.write.formats.parquet_file import encode_with_polars_writer
lazy from fastprep.io import parquet_footer as footer
lazy from fastprep.io.write.formats.parquet_columns import EncodedRowGroup, encode_row_groups

type _EncodedPartition = pl.DataFrame | list[EncodedRowGroup]
"""Encoded row groups, or a frame that is too small to be a row group by itself."""

MIN_ROW_GROUP_BYTES = 2 << 20
"""Partitions smaller than this in memory are coalesced, as tiny row groups inflate the file."""
# A table of this many columns is coalesced into row groups of up to this many rows.
_WIDE_COLUMN_COUNT = 32
_MAX_BUFFERED_ROW_COUNT = 1 << 19


class ParquetFormat(FileFormat):
    display_name = "Parquet"

    @override
    def validate_schema(self, schema: pl.Schema, row_count: int | None) -> None:
        super().validate_schema(schema, row_count)
        for name, dtype in schema.items():
            if any(
                isinstance(inner, pl.Struct) and not inner.fields
                for inner in iter_nested_types(dtype)
            ):
                raise UsageError(
                    t"Column {name!r} has a struct with no fields, which Parquet can't hold. "
                    t"Write .arrow or .jsonl, or drop the column.",
                    code="unsupported_type",
                )

    @override
    def encode(self, schema: pl.Schema, rows: pl.DataFrame) -> _EncodedPartition:
        stored = get_stored_schema(schema, to_portable_type)
        # Each row group stores a dictionary per column, which only many rows amortize.
        is_short_and_wide = (
            rows.width >= _WIDE_COLUMN_COUNT and rows.height < _MAX_BUFFERED_ROW_COUNT // 4
        )
        if get_frame_size(rows) < max(
            MIN_ROW_GROUP_BYTES, self.buffer_bytes // 4 if is_short_and_wide else 0
        ):
            return cast_to_schema(rows, stored)
        groups = encode_row_groups(stored, cast_keeping_dictionaries(rows, stored), map)
        return [replace(group, chunks=list(group.chunks)) for group in groups]

    @override
    def write_file(
        self, file: BinaryIO, schema: pl.Schema, partitions: Iterable[_EncodedPartition]
    ) -> None:
        buffer_bytes = self.buffer_bytes if len(schema) >= _WIDE_COLUMN_COUNT else 0
        coalesced = _coalesce_frames(partitions, max(4 * MIN_ROW_GROUP_BYTES, buffer_bytes))
        head = list(islice(coalesced, 1))
        if head and isinstance(first := head[0], pl.DataFrame):
            if get_frame_size(first) < 4 * MIN_ROW_GROUP_BYTES:
                head += islice(coalesced, 1)
                if len(head) == 1:  # The whole table is small, so Polars writes it in one call.
                    file.write(encode_with_polars_writer(first))
                    return
            del first  # `head` must hold the only reference, so that the frame is freed early.
        empty_file = encode_with_polars_writer(
            pl.DataFrame(schema=get_stored_schema(schema, to_portable_type))
        )
        if head:
            _write_row_groups(file, empty_file, chain(consume_list(head), coalesced))
        else:
            file.write(empty_file)

    @override
    def scan(
        self,
        paths: list[str],
        schema: pl.Schema,
        store: ObjectStore | None,
        path_column: str | None,
    ) -> pl.LazyFrame:
        return scan_and_restore_types(
            pl.scan_parquet, paths, schema, to_portable_type, build_scan_options(store, path_column)
        )


def cast_keeping_dictionaries(rows: pl.DataFrame, stored: pl.Schema) -> pl.DataFrame:
    """Cast `rows` to `stored`, except for an Enum that stands for a String."""
    dictionary_columns = {
        name: dtype
        for name, dtype in rows.schema.items()
        if isinstance(dtype, pl.Enum) and stored.get(name) == pl.String
    }
    return cast_to_schema(rows, pl.Schema({**stored, **dictionary_columns}, check_dtypes=False))


def _coalesce_frames(
    partitions: Iterable[_EncodedPartition], max_bytes: int
) -> Iterator[_EncodedPartition]:
    """Yield `partitions`, with consecutive frames concatenated up to about `max_bytes`."""
    pending: list[pl.DataFrame] = []
    byte_count = row_count = 0
    for partition in partitions:
        is_frame = isinstance(partition, pl.DataFrame)
        if isinstance(partition, pl.DataFrame) and partition.height:
            pending.append(partition)
            byte_count += get_frame_size(partition) + estimate_column_overhead(partition)
            row_count += partition.height
        if pending and (
            not is_frame or byte_count >= max_bytes or row_count >= _MAX_BUFFERED_ROW_COUNT
        ):
            yield pl.concat(consume_list(pending), rechunk=False)
            byte_count = row_count = 0
        if not is_frame:
            yield partition
    if pending:
        yield pl.concat(consume_list(pending), rechunk=False)


def _write_row_groups(
    file: BinaryIO, empty_file: memoryview, partitions: Iterable[_EncodedPartition]
) -> None:
    offset, row_count, entries = file.write(footer.MAGIC), 0, []
    with closing(ThreadPool()) as pool:
        for partition in partitions:
            if isinstance(partition, pl.DataFrame):
                partition = encode_row_groups(partition.schema, partition, pool.map)
            for group in partition:
                columns, start = [], offset
                for metadata, data in group.chunks:
                    columns.append(metadata)
                    offset += file.write(data)
                entries.append(footer.serialize_row_group(columns, group.row_count, start))
                row_count += group.row_count
    file.writelines(footer.build_footer(empty_file, entries, row_count))
