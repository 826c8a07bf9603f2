"""Reads inputs that arrive in batches: iterators, Arrow streams and Arrow datasets."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import override

import polars as pl
lazy import pyarrow as pa
lazy import pyarrow.dataset as ds

from fastprep.core.frames import get_frame_size
from fastprep.errors import DataError, UsageError
from fastprep.io.filesystem.errors import translate_os_errors
from fastprep.io.interop.arrow import drop_pandas_index, from_arrow
from fastprep.io.read.columns import find_common_type
from fastprep.io.read.fragment import Fragment, FrameSplit, split_frame
from fastprep.io.read.frames import DataFrameFragment, create_frame_fragment

_BUFFER_BYTES = 8 << 20
_SAMPLE_ROW_COUNT = 1000


class ArrowDatasetFragment(Fragment):
    """A `pyarrow.dataset.Dataset`, which is scanned again for each pass."""

    def __init__(self, dataset: ds.Dataset) -> None:
        self._dataset = dataset
        schema = from_arrow(dataset.schema.empty_table()).schema
        self.types, self.notices = drop_pandas_index(schema, "The dataset")

    @override
    def read_sample(self) -> tuple[pl.DataFrame, bool]:
        return from_arrow(self._dataset.head(_SAMPLE_ROW_COUNT)), False

    @override
    def iter_splits(self, size: int, exact: bool) -> Iterator[FrameSplit]:
        for batch in self._dataset.to_batches(batch_readahead=1, fragment_readahead=1):
            yield from split_frame(from_arrow(batch), size)


class SpooledFragment(Fragment):
    """The batches of a single-use stream, in scratch files so that they can be read again."""

    def __init__(self, batches: Iterable[object], scratch: Callable[[], Path]) -> None:
        self.types, self.size = {}, 0
        self._scratch = scratch
        self._paths: list[str] = []
        self._pending: list[pl.DataFrame] = []
        pending_bytes = 0
        for frame in map(_to_frame, batches):
            self._merge_types(frame.schema)
            if self._pending and (
                pending_bytes >= _BUFFER_BYTES or frame.schema != self._pending[0].schema
            ):
                self._flush_pending()
                pending_bytes = 0
            frame_bytes = get_frame_size(frame)
            self._pending.append(frame)
            pending_bytes, self.size = pending_bytes + frame_bytes, self.size + frame_bytes

    @override
    def read_sample(self) -> tuple[pl.DataFrame, bool]:
        return next(self._iter_frames()).head(_SAMPLE_ROW_COUNT), False

    @override
    def iter_splits(self, size: int, exact: bool) -> Iterator[FrameSplit]:
        for frame in self._iter_frames():
            yield from split_frame(frame, size)

    def _iter_frames(self) -> Iterator[pl.DataFrame]:
        for path in self._paths:
            yield self._conform_frame(pl.read_ipc(Path(path).read_bytes()))
        yield self._conform_frame(pl.concat(self._pending) if self._pending else pl.DataFrame())

    def _flush_pending(self) -> None:
        with (
            translate_os_errors("copying the input to scratch"),
            tempfile.NamedTemporaryFile(dir=self._scratch(), prefix="input", delete=False) as file,
        ):
            pl.concat(self._pending).write_ipc(file.file)
        self._paths.append(file.name)
        self._pending.clear()

    def _merge_types(self, schema: pl.Schema) -> None:
        for column, dtype in schema.items():
            previous = self.types.get(column) or dtype
            try:
                common = find_common_type(previous, dtype)
            except TypeError:
                common = None
            # pandas and JSON pages give integers for a float column's whole values.
            if common is None and {previous.is_float(), dtype.is_float()} == {True, False}:
                common = pl.Float64() if previous.is_integer() or dtype.is_integer() else None
            if common is None:
                raise DataError(
                    t"Column {column!r} is {dtype} in one batch, but {previous} in an earlier "
                    t"one. Give every batch the same types.",
                    code="incompatible_column_types",
                )
            self.types[column] = common

    def _conform_frame(self, frame: pl.DataFrame) -> pl.DataFrame:
        columns = {}
        for column, dtype in self.types.items():
            assert dtype is not None
            if column not in frame:
                columns[column] = pl.Series(dtype=dtype).clear(frame.height)
                continue
            original = frame[column]
            columns[column] = converted = original.cast(dtype)
            is_widened_integer = original.dtype.is_integer() and dtype.is_float()
            if is_widened_integer and not converted.cast(original.dtype, strict=False).equals(
                original
            ):
                raise DataError(
                    t"Column {column!r} has floats in one batch and, in another, integers that a "
                    t"float would round. Give every batch the same types.",
                    code="incompatible_column_types",
                )
        return pl.DataFrame(columns)


def spool_stream(data: object, scratch: Callable[[], Path]) -> Fragment:
    """Consume `data`, an iterator of tables or an object that exports an Arrow stream."""
    if hasattr(data, "__arrow_c_stream__"):
        reader = pa.RecordBatchReader.from_stream(data)
        return SpooledFragment(_iter_arrow_batches(reader), scratch)
    assert isinstance(data, Iterator)
    return SpooledFragment(data, scratch)


def _iter_arrow_batches(reader: pa.RecordBatchReader) -> Iterator[pa.Table | pa.RecordBatch]:
    yield reader.schema.empty_table()  # A stream with no batches still has columns.
    yield from reader


def _to_frame(batch: object) -> pl.DataFrame:
    if isinstance(batch, list | tuple) and not batch:
        return pl.DataFrame()
    fragment = create_frame_fragment(batch)
    if not isinstance(fragment, DataFrameFragment):
        raise UsageError(
            t"An iterator must yield tables in memory, and it yielded a {type(batch).__name__}.",
            code="unsupported_input_type",
        )
    return fragment.frame[list(fragment.types)] if fragment.notices else fragment.frame
