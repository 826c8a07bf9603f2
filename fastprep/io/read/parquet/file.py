"""Reads Parquet files by row group. A group too large for one split is decoded in batches."""

import base64
import copy
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import field, replace
from functools import cache, cached_property, partial
from typing import override

import polars as pl
lazy import pyarrow as pa

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.io.filesystem.files import InputFile, LocalFile
from fastprep.io.interop.arrow import (
    UNSUPPORTED_OFFSET,
    drop_pandas_index,
    from_arrow,
    has_unsupported_offset,
)
from fastprep.io.parquet_footer import MAGIC, read_schema_bytes, read_schema_elements, read_summary
from fastprep.io.read.coalesce import CoalescableSplit, FileExtent
from fastprep.io.read.decode_errors import translate_decode_errors
from fastprep.io.read.fragment import (
    ColumnReadSpec,
    ColumnTypes,
    Fragment,
    RawBatch,
    RepeatableSplit,
    Split,
    get_used_indices,
    split_by_decoded_size,
)
from fastprep.io.read.parquet.arrow_reader import ArrowDecoder, ArrowReader, open_parquet
from fastprep.io.read.parquet.sizes import RowGroupSize, estimate_row_group_sizes
from fastprep.io.source import JOINED_GROUP_BYTES

_SMALL_FILE_BYTES = 1 << 18
_SAMPLE_ROW_COUNT = 1000
_INT96 = 3


def read_footer(file: InputFile) -> bytes:
    """Return the magic bytes and footer, which read as a file with the same schema."""
    tail = file.read(max(file.size - (1 << 16), 0), 1 << 16)
    if len(tail) < 12 or not tail.endswith(b"PAR1"):
        raise ValueError("it does not end as a Parquet file does")
    length = int.from_bytes(tail[-8:-4], "little") + 8
    if length > file.size:
        raise ValueError("its footer is longer than the file")
    return b"PAR1" + (
        tail[-length:] if length <= len(tail) else file.read(file.size - length, length)
    )


def _needs_arrow(footer: bytes) -> bool:
    """Return whether the file has a time zone that Polars' reader fails on."""
    schema = base64.b64decode(pl.read_parquet_metadata(footer).get("ARROW:schema", ""))
    if not re.search(UNSUPPORTED_OFFSET.encode(), schema):
        return False
    return has_unsupported_offset(pa.ipc.read_schema(pa.py_buffer(schema)))


def _has_int96(footer: bytes) -> bool:
    return any(element.type == _INT96 for element in read_schema_elements(footer))


@frozen_dataclass
class _FooterSchema:
    """The schema of a file, reused by later files whose footers declare the same one."""

    footer: bytes
    stored_schema: pl.Schema
    needs_arrow: bool
    int96_types: Mapping[str, pl.DataType] = field(default_factory=dict)
    """The nanosecond type of each INT96 column whose unit the file does not record."""

    @classmethod
    def from_footer(cls, footer: bytes) -> tuple[_FooterSchema, int]:
        """Return the schema and the file's row count."""
        needs_arrow, (row_count, arrow_schema) = _needs_arrow(footer), read_summary(footer)
        if needs_arrow:
            stored_schema = from_arrow(open_parquet(footer).schema_arrow.empty_table()).schema
        else:
            stored_schema = pl.scan_parquet(footer).collect_schema()
        if not _has_int96(footer):
            return cls(footer, stored_schema, needs_arrow), row_count
        if arrow_schema:  # The writer recorded a unit that holds every value.
            return cls(footer, stored_schema, True), row_count
        # Polars reads INT96 as nanoseconds, which hold only the years 1678 to 2261.
        microseconds, nanoseconds = (
            from_arrow(open_parquet(footer, unit).schema_arrow.empty_table()).schema
            for unit in ("us", "ns")
        )
        int96_types = {
            name: dtype for name, dtype in nanoseconds.items() if dtype != microseconds[name]
        }
        stored_schema = pl.Schema(
            {**stored_schema, **{name: microseconds[name] for name in int96_types}}
        )
        return cls(footer, stored_schema, True, int96_types), row_count

    @cached_property
    def types(self) -> ColumnTypes:
        return drop_pandas_index(self.stored_schema, "")[0]

    @cached_property
    def row_bytes(self) -> int:
        return sum(8 if dtype and dtype.is_numeric() else 16 for dtype in self.types.values())

    @cached_property
    def _signature(self) -> tuple[bytes, bytes | None]:
        return read_schema_bytes(self.footer), read_summary(self.footer)[1]

    def get_row_count_if_same(self, footer: bytes) -> int | None:
        """Return the row count in `footer`, or None if it declares another schema."""
        schema_bytes, arrow_schema = self._signature
        if not footer.startswith(schema_bytes, len(MAGIC)):
            return None
        row_count, other_arrow_schema = read_summary(footer)
        return row_count if other_arrow_schema == arrow_schema else None


def _collect_used_columns(
    scan: pl.LazyFrame, schema: pl.Schema, columns: Mapping[str, ColumnReadSpec], row_count: int
) -> pl.DataFrame:
    """Decode the columns of `scan`, a file of `schema`, that `columns` does not mark as unused."""
    indices = get_used_indices(schema, columns)
    if not indices:
        return pl.DataFrame(height=row_count)
    return (scan if len(indices) == len(schema) else scan.select(pl.nth(indices))).collect()


@frozen_dataclass
class RowGroupSplit(RepeatableSplit):
    file: InputFile
    name: str
    schema: pl.Schema
    groups: range
    rows: range
    size: int
    decoder: ArrowDecoder | None = None
    """None where Polars reads the local file itself."""

    def load(self, columns: Mapping[str, ColumnReadSpec]) -> RawBatch:
        file = self.file
        with translate_decode_errors(file, self.name, "Parquet"):
            if isinstance(file, LocalFile) and not self.decoder:
                file.check_unchanged()
                scan = pl.scan_parquet(file.absolute_path, glob=False, hive_partitioning=False)
                scan = scan.slice(self.rows.start, len(self.rows))
                return RawBatch(_collect_used_columns(scan, self.schema, columns, len(self.rows)))
            assert self.decoder is not None
            unused_names = {name for name, spec in columns.items() if spec.is_unused}
            with file.open() as stream:
                decoder = self.decoder.skip_columns(unused_names)
                return decoder.read_row_groups(stream, self.groups).load(columns)


@frozen_dataclass
class SmallFilesSplit(CoalescableSplit, RepeatableSplit):
    """Whole files of one schema."""

    files: tuple[InputFile, ...]
    name: str
    row_count: int
    size: int
    schema: pl.Schema

    @property
    @override
    def coalesce_key(self) -> pl.Schema:
        return self.schema

    @override
    def coalesce(
        self, later: Sequence[SmallFilesSplit]
    ) -> tuple[SmallFilesSplit, list[FileExtent]]:
        splits = [self, *later]
        files = tuple(file for split in splits for file in split.files)
        row_count = sum(split.row_count for split in splits)
        extents = [FileExtent(split.row_count, 0) for split in splits]
        return replace(self, files=files, row_count=row_count), extents

    def load(self, columns: Mapping[str, ColumnReadSpec]) -> RawBatch:
        with translate_decode_errors(self.files[0], self.name, "Parquet"):
            scan = pl.scan_parquet([file.read(0, file.size) for file in self.files])
            return RawBatch(_collect_used_columns(scan, self.schema, columns, self.row_count))


class ParquetFile(Fragment):
    file: InputFile
    name: str
    has_row_groups = True
    _skipped_names: Collection[str] = ()

    def __init__(self, file: InputFile, name: str, previous: Fragment | None) -> None:
        self.file, self.name = file, name
        with translate_decode_errors(file, name, "Parquet"):
            footer = read_footer(file)
            previous_schema = previous._schema if isinstance(previous, ParquetFile) else None
            if (
                previous_schema
                and (row_count := previous_schema.get_row_count_if_same(footer)) is not None
            ):
                self._schema: _FooterSchema = previous_schema
            else:
                self._schema, row_count = _FooterSchema.from_footer(footer)
        is_small = (
            file.size <= _SMALL_FILE_BYTES
            and row_count <= 4 * _SAMPLE_ROW_COUNT
            and not self._schema.needs_arrow
        )
        self._small_file_footer = footer if is_small else None
        self.row_count, self.types = row_count, self._schema.types
        if len(self.types) < len(self._schema.stored_schema):
            _, self.notices = drop_pandas_index(self._schema.stored_schema, name)
        self.size: int = max(row_count * self._schema.row_bytes, file.size)
        self.may_widen = bool(self._schema.int96_types)
        self.can_rescan = file.is_local
        self._decoder = ArrowDecoder(name, self._schema.stored_schema, self._schema.int96_types)

    @override
    def skip_columns(self, names: Collection[str]) -> ParquetFile:
        projected = copy.copy(self)
        projected._skipped_names = names
        return projected

    @override
    def with_wider_types(self, types: ColumnTypes) -> ParquetFile:
        wider = copy.copy(self)
        changed = {name: dtype for name, dtype in types.items() if dtype is not None}
        wider.types = self.types | changed
        wider._decoder = replace(
            self._decoder, schema=pl.Schema({**self._decoder.schema, **changed})
        )
        return wider

    @override
    def read_sample(self) -> tuple[pl.DataFrame, bool]:
        for first in self.iter_splits(1 << 20, True):
            frame = first.load({}).frame
            assert frame is not None
            return frame.head(_SAMPLE_ROW_COUNT), self.row_count <= min(
                frame.height, _SAMPLE_ROW_COUNT
            )
        return pl.DataFrame(), True

    @override
    def iter_splits(self, size: int, exact: bool) -> Iterator[Split]:
        if not self.row_count:
            return
        with translate_decode_errors(self.file, self.name, "Parquet"), ExitStack() as stack:

            @cache
            def get_reader() -> ArrowReader | None:
                stream = stack.enter_context(self.file.open())
                try:
                    return ArrowReader(stream, open_parquet(stream).metadata)
                except pa.ArrowException, OSError:  # Arrow lacks some of Polars' types.
                    return None

            def get_max_length(group_index: int, column_index: int) -> int:
                reader = get_reader()
                return reader.get_max_dictionary_length(group_index, column_index) if reader else 0

            footer = self._small_file_footer or read_footer(self.file)
            groups = list(
                estimate_row_group_sizes(footer, size, get_max_length, self._skipped_names)
            )
            if self._small_file_footer:
                total_bytes = max(self.size, sum(group.decoded_bytes for group in groups))
                if total_bytes <= size:
                    schema = self._schema.stored_schema
                    yield SmallFilesSplit(
                        (self.file,), self.name, self.row_count, total_bytes, schema
                    )
                    return
            if self.file.is_local and not any(
                self._needs_streaming(group, size) for group in groups
            ):
                yield from self._split_by_groups(None, groups, size)
            elif reader := get_reader():
                yield from self._split_by_groups(reader, groups, size)
                pa.default_memory_pool().release_unused()  # Later passes use another allocator.
            else:
                yield from self._split_by_rows(sum(group.decoded_bytes for group in groups), size)

    def _needs_streaming(self, group: RowGroupSize, size: int) -> bool:
        """Return whether `group` is too large for tasks of `size` to decode, whole or in slices."""
        can_slice = self.file.is_local and not self._schema.needs_arrow
        return group.decoded_bytes > 2 * size and not (
            can_slice and group.slice_overhead_bytes <= 2 * size
        )

    def _split_by_rows(self, decoded_bytes: int, size: int) -> Iterator[Split]:
        if not self.file.is_local:
            frame = pl.read_parquet(self.file.read(0, self.file.size))
            yield from split_by_decoded_size(frame, size)
            return
        total_bytes = max(self.size, decoded_bytes)
        rows_per_split = max(size * self.row_count // total_bytes, 1)
        for start in range(0, self.row_count, rows_per_split):
            row_count = range(start, min(start + rows_per_split, self.row_count))
            yield RowGroupSplit(
                self.file,
                self.name,
                self._schema.stored_schema,
                range(1),
                row_count,
                len(row_count) * total_bytes // self.row_count,
            )

    def _split_by_groups(
        self, reader: ArrowReader | None, estimates: Sequence[RowGroupSize], size: int
    ) -> Iterator[Split]:
        """Join small row groups into one split, and divide any that is over twice `size`."""
        decoder = self._decoder if self._schema.needs_arrow or not self.file.is_local else None
        schema = self._schema.stored_schema
        build_split = partial(RowGroupSplit, self.file, self.name, schema, decoder=decoder)
        joined_bytes = min(size, JOINED_GROUP_BYTES)
        first_index = start = end = split_bytes = 0
        for index, group in enumerate(estimates):
            # Skipped columns count too, so that a narrow scan still has many tasks.
            group_bytes = max(
                group.decoded_bytes, min(group.decoded_bytes + group.skipped_bytes, joined_bytes)
            )
            if split_bytes + group_bytes > joined_bytes:
                if end > start:
                    yield build_split(range(first_index, index), range(start, end), split_bytes)
                first_index, start, split_bytes = index, end, 0
            end += group.row_count
            split_bytes += group_bytes
            if group.decoded_bytes <= 2 * size:
                continue
            if reader and self._needs_streaming(group, size):
                stream_decoder = self._decoder.skip_columns(self._skipped_names)
                yield from stream_decoder.stream_row_group(reader, index, group, size)
            else:
                slice_count = -(-group.decoded_bytes // size)
                slice_rows = -(-group.row_count // slice_count)
                for offset in range(start, end, slice_rows):
                    rows = range(offset, min(offset + slice_rows, end))
                    yield build_split(range(index, index + 1), rows, group_bytes // slice_count)
            first_index, start, split_bytes = index + 1, end, 0
        if end > start:
            indices = range(first_index, len(estimates))
            yield build_split(indices, range(start, end), split_bytes)
