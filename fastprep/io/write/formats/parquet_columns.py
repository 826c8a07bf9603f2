"""Encodes one partition as a Parquet row group, choosing a writer and an encoding per column.

Repeated values are dictionary-encoded and all others are PLAIN. The DELTA encodings and
BYTE_STREAM_SPLIT are smaller, but Spark before 3.4 rejects them and fastparquet misreads them.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain
from typing import Any, override

import polars as pl

from fastprep.core.frames import COLUMN_BLOCK_WIDTH, is_short_and_wide
from fastprep.io import parquet_footer as footer
from fastprep.io.write.formats.base import cast_to_schema
from fastprep.io.write.formats.parquet_dictionary import (
    build_dictionary,
    encode_dictionary_chunk,
)
from fastprep.io.write.formats.parquet_file import encode_with_polars_writer
from fastprep.io.write.formats.parquet_pages import EncodedChunk
from fastprep.io.write.formats.parquet_plain import encode_plain_chunk

_DIRECTLY_ENCODED_TYPES = (
    pl.Boolean, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64,
    pl.Float32, pl.Float64, pl.Date, pl.Datetime, pl.String, pl.Enum,
)  # fmt: skip
"""Polars encodes all other types."""
_MIN_ROW_COUNT_TO_PLAN = 4096
_VALUES_PER_TASK = (
    500_000  # Small enough that the allocator reuses one task's buffers for the next.
)
_SHORT_COMPRESSION_LEVEL = 2  # On small pages of floats, 14% smaller than level 1 and as fast.


@dataclass
class EncodedRowGroup:
    row_count: int
    chunks: Iterable[EncodedChunk]
    """One chunk per leaf column. They may be encoded lazily, during iteration."""

    @override
    def __reduce__(self) -> tuple[Any, ...]:
        chunks = [(metadata, bytes(data)) for metadata, data in self.chunks]
        return EncodedRowGroup, (self.row_count, chunks)


def encode_row_groups(
    schema: pl.Schema, rows: pl.DataFrame, map_function: Callable[..., Iterable[Any]]
) -> list[EncodedRowGroup]:
    """Encode `rows`, which have the types of `schema`, except that an Enum may replace a String.

    `map_function` applies a function to blocks of columns, like `map`, and keeps their order.
    """
    if is_short_and_wide(rows):
        # Polars has the lower fixed cost per column. Blocks limit the memory of its writer.
        stored = cast_to_schema(rows, schema)
        blocks = batched(stored.columns, COLUMN_BLOCK_WIDTH, strict=False)
        encode_block = partial(_encode_with_polars, compression_level=_SHORT_COMPRESSION_LEVEL)
        block_groups = list(map_function(encode_block, (stored[:, names] for names in blocks)))
        if all(len(groups) == 1 for groups in block_groups):
            chunks = chain.from_iterable(group.chunks for [group] in block_groups)
            return [EncodedRowGroup(rows.height, chunks)]
    elif rows.height >= _MIN_ROW_COUNT_TO_PLAN:
        columns = rows.get_columns()
        other_columns = {
            column.name: column
            for column in columns
            if not isinstance(column.dtype, _DIRECTLY_ENCODED_TYPES)
        }
        groups = _encode_with_polars(pl.DataFrame(other_columns)) if other_columns else []
        if len(groups) <= 1:  # Otherwise Polars chose its own row group boundaries.
            block_width = max(_VALUES_PER_TASK // rows.height, 1)
            column_blocks = (
                columns[start : start + block_width]
                for start in range(0, len(columns), block_width)
            )
            encoded = map_function(
                partial(_encode_columns, _group_chunks_by_column(groups)), column_blocks
            )
            return [EncodedRowGroup(rows.height, chain.from_iterable(encoded))]
    return _encode_with_polars(cast_to_schema(rows, schema))


def _encode_columns(
    polars_chunks: Mapping[str, list[EncodedChunk]], columns: list[pl.Series]
) -> list[EncodedChunk]:
    return [
        chunk
        for column in columns
        for chunk in polars_chunks.get(column.name) or [_encode_column(column)]
    ]


def _encode_column(column: pl.Series) -> EncodedChunk:
    values, is_valid = column.alias("").rechunk(), None
    if values.has_nulls():
        valid_mask = values.is_not_null()
        values, is_valid = values.filter(valid_mask), valid_mask.to_numpy()
    if array := build_dictionary(values):
        return encode_dictionary_chunk(column.name, array, is_valid)
    return encode_plain_chunk(column.name, values, is_valid)


def _group_chunks_by_column(groups: list[EncodedRowGroup]) -> dict[str, list[EncodedChunk]]:
    chunks: dict[str, list[EncodedChunk]] = {}
    for metadata, data in chain.from_iterable(group.chunks for group in groups):
        chunks.setdefault(metadata.path[0].decode(), []).append((metadata, data))
    return chunks


def _encode_with_polars(rows: pl.DataFrame, compression_level: int = 1) -> list[EncodedRowGroup]:
    return _split_row_groups(
        encode_with_polars_writer(
            rows, row_group_size=max(rows.height, 1), compression_level=compression_level
        )
    )


def _split_row_groups(file: memoryview) -> list[EncodedRowGroup]:
    groups = []
    for group in footer.read_row_groups(file):
        columns = [chunk.column for chunk in group.chunks]
        data = [file[footer.get_chunk_offset(column) :][: column.size] for column in columns]
        groups.append(EncodedRowGroup(group.rows, list(zip(columns, data, strict=True))))
    return groups
