"""Reads Arrow IPC files and streams, one record batch at a time."""

import copy
from collections.abc import Collection, Iterator, Mapping
from typing import override

import polars as pl
lazy import pyarrow as pa

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.io.filesystem.files import InputFile, LocalFile
from fastprep.io.interop.arrow import drop_pandas_index, from_arrow
from fastprep.io.read.decode_errors import translate_decode_errors
from fastprep.io.read.fragment import (
    ColumnReadSpec,
    Fragment,
    RawBatch,
    RepeatableSplit,
    Split,
    get_used_indices,
    split_by_decoded_size,
)

_SAMPLE_ROW_COUNT = 1000
_FILE_MAGIC = b"ARROW1"
_FORMAT_NAME = "Arrow IPC"
_STRING_VIEW_BYTES = 16


@frozen_dataclass
class RecordBatchSplit(RepeatableSplit):
    """One record batch of a local, uncompressed file."""

    file: LocalFile
    name: str
    schema: pl.Schema
    batch_index: int
    row_count: int
    size: int

    def load(self, columns: Mapping[str, ColumnReadSpec]) -> RawBatch:
        if not (indices := get_used_indices(self.schema, columns)):
            return RawBatch(pl.DataFrame(height=self.row_count))
        with translate_decode_errors(self.file, self.name, _FORMAT_NAME):
            self.file.check_unchanged()
            with pa.OSFile(self.file.absolute_path, memory_pool=pa.system_memory_pool()) as stream:
                options = pa.ipc.IpcReadOptions(included_fields=indices, use_threads=False)
                batch = pa.ipc.open_file(stream, options=options).get_batch(self.batch_index)
            return RawBatch(_to_frame(batch))


class IpcFile(Fragment):
    file: InputFile
    name: str
    has_row_groups = True
    _skipped_names: Collection[str] = ()

    def __init__(self, file: InputFile, name: str) -> None:
        self.file, self.name = file, name
        with translate_decode_errors(file, name, _FORMAT_NAME):
            self._is_file_format = file.read(0, len(_FILE_MAGIC)) == _FILE_MAGIC
        self._stored_schema = next(self._iter_frames()).schema
        self.types, self.notices = drop_pandas_index(self._stored_schema, name)
        self.can_rescan = self._is_file_format and file.is_local

    @override
    def skip_columns(self, names: Collection[str]) -> IpcFile:
        projected = copy.copy(self)
        projected._skipped_names = names
        return projected

    @override
    def read_sample(self) -> tuple[pl.DataFrame, bool]:
        first = next((frame for frame in self._iter_frames() if frame.height), pl.DataFrame())
        return first.head(_SAMPLE_ROW_COUNT), False

    @override
    def iter_splits(self, size: int, exact: bool) -> Iterator[Split]:
        splits = self._plan_batch_splits()
        # A split reads its whole batch, so larger batches are read here and sliced.
        if splits is not None and all(split.size <= 2 * size for split in splits):
            yield from (split for split in splits if split.row_count)
            return
        for frame in self._iter_frames():
            yield from split_by_decoded_size(frame, size)

    def _plan_batch_splits(self) -> list[RecordBatchSplit] | None:
        """Return a split per batch, or None if the batch sizes are unknown without decoding."""
        file, schema = self.file, self._stored_schema
        if not (self.can_rescan and isinstance(file, LocalFile)):
            return None
        view_bytes = _STRING_VIEW_BYTES * sum(dtype == pl.String for dtype in schema.values())
        splits = []
        with translate_decode_errors(file, self.name, _FORMAT_NAME):
            file.check_unchanged()
            # A memory map gives the size of an uncompressed batch without reading its buffers.
            with pa.memory_map(file.absolute_path) as stream:
                mapped = stream.read_buffer()
            try:
                reader = pa.ipc.open_file(mapped)
            except pa.ArrowNotImplementedError:
                return None
            for index in range(reader.num_record_batches):
                batch = reader.get_batch(index)
                if not _is_view_of(batch, mapped):
                    return None
                size = batch.get_total_buffer_size() + view_bytes * batch.num_rows
                splits.append(
                    RecordBatchSplit(file, self.name, schema, index, batch.num_rows, size)
                )
        return splits

    def _iter_frames(self) -> Iterator[pl.DataFrame]:
        """Yield at least one frame, so that an empty file also has a schema."""
        is_file = self._is_file_format
        with (
            translate_decode_errors(self.file, self.name, _FORMAT_NAME),
            self.file.open() as stream,
        ):
            open_reader = pa.ipc.open_file if is_file else pa.ipc.open_stream
            try:
                reader = open_reader(stream, options=self._build_read_options())
            except pa.ArrowNotImplementedError:  # Arrow lacks some of Polars' types.
                data = self.file.read(0, self.file.size)
                yield pl.read_ipc(data) if is_file else pl.read_ipc_stream(data)
                return
            # `Schema.empty_table` would import pandas.
            yield from_arrow(pa.Table.from_batches([], reader.schema))
            batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
            yield from map(_to_frame, batches)

    def _build_read_options(self) -> pa.ipc.IpcReadOptions | None:
        if not self._skipped_names:
            return None
        names = self._stored_schema.names()
        indices = [index for index, name in enumerate(names) if name not in self._skipped_names]
        return pa.ipc.IpcReadOptions(included_fields=indices or [0])  # An empty list means all.


def _to_frame(batch: pa.RecordBatch) -> pl.DataFrame:
    batch.validate(full=True)  # Polars trusts the offsets in a batch.
    return from_arrow(batch)


def _is_view_of(batch: pa.RecordBatch, mapped: pa.Buffer) -> bool:
    """Return whether every buffer of `batch` is part of `mapped`, rather than decompressed."""
    addresses = range(mapped.address, mapped.address + mapped.size)
    buffers = (buffer for column in batch.columns for buffer in column.buffers())
    return all(
        buffer is None or not buffer.size or buffer.address in addresses for buffer in buffers
    )
