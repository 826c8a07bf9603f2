"""Page headers, definition levels, compression and statistics of Parquet column chunks."""

import math
import threading
from collections.abc import Buffer
from compression.zstd import CompressionParameter, ZstdCompressor
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fastprep.io import parquet_footer as footer

# The enum values in parquet.thrift for types, encodings, page types and codecs.
PLAIN, RLE, RLE_DICTIONARY = 0, 3, 8
DATA_PAGE, DICTIONARY_PAGE = 0, 2
ZSTD = 6
_PHYSICAL_TYPES = {
    pl.Boolean: 0, pl.Int32: 1, pl.UInt32: 1, pl.Int64: 2, pl.UInt64: 2, pl.Float32: 4,
    pl.Float64: 5, pl.String: 6,
}  # fmt: skip
_STORED_TYPES = {
    pl.Int8: pl.Int32, pl.Int16: pl.Int32, pl.UInt8: pl.Int32, pl.UInt16: pl.Int32,
    pl.Date: pl.Int32, pl.Datetime: pl.Int64, pl.Enum: pl.String,
}  # fmt: skip
_MAX_STATISTICS_BYTES = 256

type EncodedChunk = tuple[Any, bytes | memoryview]
"""A column chunk: its `ColumnMetaData` for the footer, and its bytes."""


class ZstdOptions(NamedTuple):
    """A negative `level` skips entropy coding. 0 is the level's default for the other fields."""

    level: int
    min_match: int = 0
    hash_log: int = 0
    window_log: int = 0


class Page(NamedTuple):
    header: bytes
    compressed: bytes
    uncompressed_bytes: int


class _Compressors(threading.local):
    """Each thread's compressors, whose tables are allocated once instead of for every page."""

    def __init__(self) -> None:
        self.by_options: dict[ZstdOptions, ZstdCompressor] = {}


_compressors = _Compressors()


def compress_page(header: Any, body: Buffer, options: ZstdOptions) -> Page:
    if (compressor := _compressors.by_options.get(options)) is None:
        compressor = _compressors.by_options[options] = ZstdCompressor(
            options={
                CompressionParameter.compression_level: options.level,
                CompressionParameter.min_match: options.min_match,
                CompressionParameter.hash_log: options.hash_log,
                CompressionParameter.window_log: options.window_log,
            }
        )
    compressed = compressor.compress(body, ZstdCompressor.FLUSH_FRAME)
    header.uncompressed_size, header.size = memoryview(body).nbytes, len(compressed)
    return Page(footer.serialize_struct(header), compressed, header.uncompressed_size)


def build_data_header(row_count: int, encoding: int) -> Any:
    page = footer.DataPage(count=row_count, encoding=encoding, definitions=RLE, repetitions=RLE)
    return footer.PageHeader(type=DATA_PAGE, data=page)


def encode_validity(row_count: int, is_valid: np.ndarray | None) -> bytes:
    """Return a page's definition levels, after their length. None means that no row is null."""
    if is_valid is None:
        definition_levels = footer.encode_varint(row_count << 1) + b"\1"
    else:
        definition_levels = encode_bit_packed_run(
            row_count, np.packbits(is_valid, bitorder="little")
        )
    return len(definition_levels).to_bytes(4, "little") + definition_levels


def encode_bit_packed_run(count: int, packed: np.ndarray) -> bytes:
    return footer.encode_varint(math.ceil(count / 8) << 1 | 1) + packed.tobytes()


def build_chunk(
    name: str, values: pl.Series, row_count: int, null_count: int, pages: list[Page]
) -> EncodedChunk:
    """Join `pages` into a PLAIN chunk at offset 1, with the minimum and maximum of `values`."""
    data = b"".join(part for page in pages for part in (page.header, page.compressed))
    column = footer.ColumnMetaData(
        type=_PHYSICAL_TYPES[type(values.dtype)],
        encodings=[PLAIN, RLE],
        path=[name.encode()],
        codec=ZSTD,
        values=row_count,
        uncompressed_size=sum(len(page.header) + page.uncompressed_bytes for page in pages),
        size=len(data),
        data_offset=1,
        statistics=_compute_statistics(values, null_count),
    )
    return column, data


def to_stored_type(series: pl.Series) -> pl.Series:
    """Cast `series` to the type that has the layout of its Parquet physical type."""
    dtype = _STORED_TYPES.get(type(series.dtype))
    return series if dtype is None else series.cast(dtype)


def _compute_statistics(series: pl.Series, null_count: int) -> Any:
    statistics = footer.Statistics(null_count=null_count)
    if series.is_empty():
        return statistics
    if series.dtype == pl.String:
        low, high = (str(bound).encode() for bound in (series.min(), series.max()))
        if max(len(low), len(high)) > _MAX_STATISTICS_BYTES:
            return statistics
    else:
        values = series.to_numpy()
        minimum, maximum = values.min(), values.max()
        if values.dtype.kind == "f":  # Parquet requires -0.0 as a minimum and +0.0 as a maximum.
            minimum, maximum = -(0 - minimum), maximum + 0
        low, high = minimum.tobytes(), maximum.tobytes()
    statistics.min_value, statistics.max_value = low, high
    return statistics
