"""Decodes Parquet with pyarrow, into the same values and types that Polars' reader gives.

pyarrow reads remote files, row groups too large to decode at once, and INT96 timestamps.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, BinaryIO

import polars as pl
lazy import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from fastprep.core.frames import build_frame
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import DataError
from fastprep.io.interop.arrow import from_arrow, iter_leaf_arrays
from fastprep.io.read.fragment import (
    ColumnReadSpec,
    ColumnTypes,
    RawBatch,
    Split,
    split_by_decoded_size,
)
from fastprep.io.read.parquet.sizes import RowGroupSize
from fastprep.messages import Option
from fastprep.parsing.parse import get_unnamed_series

# Aliases are evaluated lazily. As field types, these classes would import pyarrow.
type _FileMetadata = pq.FileMetaData
type _ArrowTable = pa.Table

_BUFFER_BYTES = 1 << 16
_NANOSECOND_RANGE = (2**63 - 1) // 1000
"""The maximum distance from the epoch of a nanosecond timestamp, in microseconds."""


def open_parquet(
    source: bytes | BinaryIO, int96_unit: str = "ns", **options: Any
) -> pq.ParquetFile:
    return pq.ParquetFile(
        pa.BufferReader(source) if isinstance(source, bytes) else source,
        coerce_int96_timestamp_unit=int96_unit,
        arrow_extensions_enabled=False,  # Polars ignores the JSON and UUID annotations.
        **options,
    )


@frozen_dataclass
class ArrowReader:
    """An open file, whose footer is parsed only once."""

    stream: BinaryIO
    metadata: _FileMetadata

    def open(self, int96_unit: str = "ns", **options: Any) -> pq.ParquetFile:
        """Return a pyarrow reader that holds only a page of each column at a time."""
        options |= {"metadata": self.metadata, "buffer_size": _BUFFER_BYTES, "pre_buffer": False}
        return open_parquet(self.stream, int96_unit, **options)

    def get_max_dictionary_length(self, group_index: int, column_index: int) -> int:
        """Return the length in bytes of the longest value in a column chunk's dictionary."""
        file = self.open(read_dictionary=[column_index])
        # Lists that are empty or null consume no value, and so may not load the dictionary.
        for batch in file.reader.iter_batches(
            256, [group_index], column_indices=[column_index], use_threads=False
        ):
            for leaf in iter_leaf_arrays(batch.column(0)):
                if not pa.types.is_dictionary(leaf.type):
                    return 0
                if len(leaf.dictionary):
                    offsets = leaf.dictionary.cast(pa.large_binary()).buffers()[1]
                    return int(
                        np.diff(np.frombuffer(offsets, np.int64, len(leaf.dictionary) + 1)).max()
                    )
        return 0


@frozen_dataclass
class ArrowDecoder:
    file_name: str
    schema: pl.Schema
    int96_types: Mapping[str, pl.DataType]
    """The nanosecond type of each INT96 column that is first read as microseconds."""
    column_names: Sequence[str] | None = None
    """The columns to decode, or None for all."""

    def skip_columns(self, names: Collection[str]) -> ArrowDecoder:
        """Return a decoder of the other columns, and of at least one, which gives the row count."""
        if not names:
            return self
        used_names = [name for name in self.schema if name not in names]
        return replace(self, column_names=used_names or self.schema.names()[:1])

    def read_row_groups(self, stream: BinaryIO, indices: Sequence[int]) -> Split:
        reader = ArrowReader(stream, open_parquet(stream).metadata)
        file = open_parquet(stream, "us", metadata=reader.metadata)
        table = file.read_row_groups(indices, self.column_names)
        names = self._get_int96_names(reader)
        nanoseconds = reader.open().read_row_groups(indices, names) if names else None
        return _DecodedRows(self, table, nanoseconds, table.nbytes)

    def stream_row_group(
        self, reader: ArrowReader, index: int, estimate: RowGroupSize, size: int
    ) -> Iterator[Split]:
        """Yield splits of about `size` bytes, measured after decoding."""
        mean_row_count = max(size * estimate.row_count // estimate.decoded_bytes, 16)
        batch_rows = min(mean_row_count, estimate.max_batch_rows)
        batches = reader.open("us").iter_batches(batch_rows, [index], self.column_names)
        tables = _coalesce_batches(batches, size // 2)
        if not (names := self._get_int96_names(reader)):
            for table in tables:
                yield from split_by_decoded_size(self.to_frame(table), size + size // 2)
            return
        nanosecond_batches = reader.open().iter_batches(batch_rows, [index], names)
        for table in tables:
            pending, row_count = [], 0
            while row_count < table.num_rows:
                pending.append(next(nanosecond_batches))
                row_count += pending[-1].num_rows
            yield _DecodedRows(self, table, pa.Table.from_batches(pending), table.nbytes)

    def to_frame(self, table: pa.Table) -> pl.DataFrame:
        """Convert `table`, casting each column that Arrow types differently from Polars."""
        frame = from_arrow(table)
        if frame.schema == self.schema:
            return frame
        return build_frame(
            series.cast(self.schema[name]).alias(name)
            for name, series in get_unnamed_series(frame).items()
        )

    def _get_int96_names(self, reader: ArrowReader) -> list[str]:
        if all(column.physical_type != "INT96" for column in reader.metadata.schema):
            return []
        fields = zip(reader.open("us").schema_arrow, reader.open().schema_arrow, strict=True)
        names = [field.name for field, other in fields if field.type != other.type]
        return [name for name in names if self.column_names is None or name in self.column_names]


@frozen_dataclass
class _DecodedRows:
    """Rows with INT96 as microseconds, and the INT96 columns again as nanoseconds.

    Neither unit holds every INT96 value: one drops digits, and the other wraps around.
    """

    decoder: ArrowDecoder
    table: _ArrowTable
    nanoseconds: _ArrowTable | None
    size: int

    def load(self, columns: Mapping[str, ColumnReadSpec]) -> RawBatch:
        table, decoder = self.table, self.decoder
        if not self.nanoseconds:
            return RawBatch(decoder.to_frame(table))
        wider: ColumnTypes = {}
        for name in self.nanoseconds.column_names:
            has_nanoseconds, exceeds_range = _inspect_int96(table[name], self.nanoseconds[name])
            if name in decoder.int96_types and decoder.schema[name] != decoder.int96_types[name]:
                if has_nanoseconds and name in columns and not _is_truncated(columns[name]):
                    wider[name] = decoder.int96_types[name]
            elif exceeds_range and name in decoder.int96_types:
                raise DataError(
                    t"Column {name!r} of {decoder.file_name} has both nanoseconds and years "
                    t"outside 1678 to 2261, and no type holds both. Set its {Option('types')} "
                    t"to 'datetime64[us]' to drop the nanoseconds.",
                    code="timestamp_out_of_range",
                    column=name,
                )
            elif has_nanoseconds:
                index = table.column_names.index(name)
                table = table.set_column(index, name, self.nanoseconds[name])
        return RawBatch(None, types=wider) if wider else RawBatch(decoder.to_frame(table))


def _is_truncated(column: ColumnReadSpec) -> bool:
    """Whether `types` asks for a temporal type that is coarser than nanoseconds."""
    dtype = column.column_format.dtype
    is_coarse = dtype == pl.Date or (isinstance(dtype, pl.Datetime) and dtype.time_unit != "ns")
    return column.column_format.parse_mode == "requested" and is_coarse


def _inspect_int96(
    microseconds: pa.ChunkedArray, nanoseconds: pa.ChunkedArray
) -> tuple[bool, bool]:
    """Return whether any value has sub-microsecond digits, and whether any overflows them."""
    has_nanoseconds = exceeds_range = False
    leaves = (iter_leaf_arrays(column.combine_chunks()) for column in (microseconds, nanoseconds))
    for coarse, fine in zip(*leaves, strict=True):
        if coarse.type != fine.type:
            coarse, fine = (leaf.drop_null().view(pa.int64()).to_numpy() for leaf in (coarse, fine))
            has_nanoseconds |= bool((coarse * 1000 != fine).any())  # Both sides wrap alike.
            exceeds_range |= bool((np.abs(coarse) > _NANOSECOND_RANGE).any())
    return has_nanoseconds, exceeds_range


def _coalesce_batches(batches: Iterable[pa.RecordBatch], min_bytes: int) -> Iterator[pa.Table]:
    """Join consecutive batches into tables of at least `min_bytes`."""
    pending, pending_bytes = [], 0
    for batch in batches:
        pending.append(batch)
        pending_bytes += batch.get_total_buffer_size()
        if pending_bytes >= min_bytes:
            yield pa.Table.from_batches(pending).combine_chunks()
            pending, pending_bytes = [], 0
    if pending:
        yield pa.Table.from_batches(pending).combine_chunks()
