"""Finds the column chunks of a Parquet file that another file can hold without re-encoding."""

from collections.abc import Collection, Mapping
from functools import cache
from io import BytesIO
from typing import Any

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.io import parquet_footer as footer
from fastprep.io.read.decode_errors import translate_decode_errors
from fastprep.io.read.parquet.file import ParquetFile, read_footer

_ZSTD = 6
_PORTABLE_ENCODINGS = frozenset([0, 2, 3, 4, 8])
"""PLAIN, both dictionary encodings, and the two that are used for definition levels."""
_PLAIN_OR_DICTIONARY = frozenset([0, 2, 8])
_DICTIONARY_PAGE = 2
_MAX_PAGE_HEADER_BYTES = 1 << 16
_COPYABLE_TYPES = (
    pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64, pl.Float32,
    pl.Float64, pl.Boolean, pl.String, pl.Binary, pl.Date, pl.Datetime, pl.Decimal,
)  # fmt: skip


@frozen_dataclass
class StoredRowGroup:
    source: ParquetFile
    row_count: int
    chunks: Mapping[str, Any]
    """The `ColumnChunk` of each column that is not nested."""

    def read_chunk(self, name: str) -> bytes:
        column = self.chunks[name].column
        return self.source.file.read(footer.get_chunk_offset(column), column.size)


def read_stored_groups(source: ParquetFile) -> list[StoredRowGroup]:
    """Return the row groups of `source` that have rows."""
    with translate_decode_errors(source.file, source.name, "Parquet"):
        return [
            StoredRowGroup(source, group.rows, _index_flat_chunks(group.chunks))
            for group in footer.read_row_groups(memoryview(read_footer(source.file)))
            if group.rows
        ]


def find_copyable_columns(
    source: ParquetFile, groups: Collection[StoredRowGroup], names: Collection[str]
) -> set[str]:
    """Return the columns of `names` that `source` stores as fastprep's own writer could."""
    if not groups:
        return set(names)
    with translate_decode_errors(source.file, source.name, "Parquet"):
        layouts = footer.read_column_layouts(read_footer(source.file))
        return {
            name
            for name in layouts.keys() & names
            if isinstance(dtype := source.types[name], _COPYABLE_TYPES)
            and layouts[name] == _get_output_layout(dtype)
            and all(_is_portable(group, name) for group in groups)
            and _has_portable_pages(next(iter(groups)), name)
        }


def _index_flat_chunks(chunks: list[Any]) -> dict[str, Any]:
    return {
        chunk.column.path[0].decode(errors="replace"): chunk
        for chunk in chunks
        if chunk.column and len(chunk.column.path) == 1
    }


@cache
def _get_output_layout(dtype: pl.DataType) -> footer.ColumnLayout:
    """Return the layout that Polars, which writes the output's schema, gives `dtype`."""
    buffer = BytesIO()
    pl.DataFrame(schema={"column": dtype}).write_parquet(buffer)
    return footer.read_column_layouts(buffer.getvalue())["column"]


def _is_portable(group: StoredRowGroup, name: str) -> bool:
    chunk = group.chunks.get(name)
    if chunk is None or chunk.file_path or chunk.encryption:
        return False
    column = chunk.column
    return (
        column.codec == _ZSTD
        and column.values == group.row_count
        and _PORTABLE_ENCODINGS.issuperset(column.encodings)
        and footer.get_chunk_offset(column) <= column.data_offset
    )


def _has_portable_pages(group: StoredRowGroup, name: str) -> bool:
    """Check the first data page, as the footer shows neither version 2 pages nor RLE values."""
    file, column = group.source.file, group.chunks[name].column
    offset = column.data_offset
    header, header_bytes = footer.read_page_header(file.read(offset, _MAX_PAGE_HEADER_BYTES))
    if header.type == _DICTIONARY_PAGE:  # Some writers omit the dictionary's own offset.
        offset += header_bytes + header.size
        header, _ = footer.read_page_header(file.read(offset, _MAX_PAGE_HEADER_BYTES))
    return header.data is not None and header.data.encoding in _PLAIN_OR_DICTIONARY
