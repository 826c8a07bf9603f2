"""Copies the encoded chunks of pass-through columns from Parquet inputs to a Parquet output.

The output then has the row groups of the input. The engine computes only the other columns, which
are regrouped to those boundaries and encoded here.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.parallel import map_in_threads
from fastprep.engine.plan.columns import ColumnPlan
from fastprep.io import parquet_footer as footer
from fastprep.io.read.parquet.chunks import (
    StoredRowGroup,
    find_copyable_columns,
    read_stored_groups,
)
from fastprep.io.read.parquet.file import ParquetFile
from fastprep.io.write.formats.base import cast_to_schema, get_stored_schema, to_portable_type
from fastprep.io.write.formats.parquet import cast_keeping_dictionaries
from fastprep.io.write.formats.parquet_columns import (
    EncodedRowGroup,
    encode_row_groups,
)
from fastprep.io.write.formats.parquet_pages import EncodedChunk

MIN_ROWS_PER_GROUP = 1 << 14
"""Row groups that are smaller on average are re-encoded, because merging them shrinks the file."""
_BYTES_PER_VALUE = 16


@frozen_dataclass
class _InputSummary:
    copyable_names: frozenset[str] = frozenset()
    max_row_count: int = 0
    max_chunk_bytes: Mapping[str, int] = frozendict()
    """The largest uncompressed chunk of each column."""


class ColumnCopier:
    """Copies columns of `sources`, which are read without conversion if in `verbatim_names`.

    The computed columns of one row group must fit in `max_group_bytes`.
    """

    def __init__(
        self,
        sources: Sequence[ParquetFile],
        verbatim_names: frozenset[str],
        max_group_bytes: int,
        thread_count: int,
    ) -> None:
        self._sources, self._verbatim_names = sources, verbatim_names
        self._max_group_bytes, self._thread_count = max_group_bytes, thread_count
        self._summary: _InputSummary | None = None

    def find_copied_columns(self, plan: ColumnPlan) -> dict[str, str]:
        """Return the output name of each input column of `plan` that is to be copied."""
        if plan.aligned_schema is None or self._verbatim_names.isdisjoint(plan.unchanged):
            return {}
        # Polars may divide nested columns into row groups of its own choice.
        if any(dtype.is_nested() for dtype in plan.aligned_schema.values()):
            return {}
        summary = self._summary = self._summary or self._summarize_input()
        copied = {
            name: output_name
            for name, output_name in plan.unchanged.items()
            if name in summary.copyable_names
            and summary.max_chunk_bytes[name] <= self._max_group_bytes
        }
        computed_count = len(plan.aligned_schema) - len(copied)
        group_bytes = summary.max_row_count * computed_count * _BYTES_PER_VALUE + sum(
            size
            for name, size in summary.max_chunk_bytes.items()
            if name not in copied and name not in plan.unused
        )
        return copied if group_bytes <= self._max_group_bytes else {}

    def merge_columns(
        self, schema: pl.Schema, copied: Mapping[str, str], frames: Iterable[pl.DataFrame]
    ) -> Iterator[list[EncodedRowGroup]]:
        """Yield the row groups of `schema`. `frames` has the columns that are not `copied`."""
        input_names = {output_name: name for name, output_name in copied.items()}
        computed = pl.Schema({name: schema[name] for name in schema if name not in input_names})
        stored = get_stored_schema(computed, to_portable_type)
        groups = (group for source in self._sources for group in read_stored_groups(source))
        encode = partial(_encode_group, schema, stored, input_names)
        return map_in_threads(encode, _align_frames(groups, frames), self._thread_count)

    def _summarize_input(self) -> _InputSummary:
        row_count = sum(source.row_count for source in self._sources)
        names, group_count, max_row_count = set(self._verbatim_names), 0, 0
        max_chunk_bytes: dict[str, int] = {}
        if row_count < MIN_ROWS_PER_GROUP * len(self._sources):
            return _InputSummary()
        for source in self._sources:
            groups = read_stored_groups(source)
            group_count += len(groups)
            if row_count < MIN_ROWS_PER_GROUP * group_count:
                return _InputSummary()
            if not (names := find_copyable_columns(source, groups, names)):
                return _InputSummary()
            for group in groups:
                max_row_count = max(max_row_count, group.row_count)
                for name, chunk in group.chunks.items():
                    size = chunk.column.uncompressed_size
                    max_chunk_bytes[name] = max(max_chunk_bytes.get(name, 0), size)
        return _InputSummary(frozenset(names), max_row_count, max_chunk_bytes)


def _align_frames(
    groups: Iterable[StoredRowGroup], frames: Iterable[pl.DataFrame]
) -> Iterator[tuple[StoredRowGroup, list[pl.DataFrame]]]:
    """Yield each of `groups` with the slices of `frames` that hold its rows."""
    frames, frame, offset = iter(frames), pl.DataFrame(), 0
    for group in groups:
        slices, remaining_count = [], group.row_count
        while remaining_count:
            if offset == frame.height:
                frame, offset = next(frames), 0
            row_count = min(remaining_count, frame.height - offset)
            if row_count and frame.width:
                slices.append(frame.slice(offset, row_count))
            offset, remaining_count = offset + row_count, remaining_count - row_count
        yield group, slices
    # The output pass verifies the scan and completes its metrics when it is exhausted.
    remaining_count = frame.height - offset + sum(frame.height for frame in frames)
    assert remaining_count == 0


def _encode_group(
    schema: pl.Schema,
    computed_schema: pl.Schema,
    input_names: Mapping[str, str],
    item: tuple[StoredRowGroup, list[pl.DataFrame]],
) -> list[EncodedRowGroup]:
    group, slices = item
    computed_chunks: dict[str, EncodedChunk] = {}
    if slices:
        if len(slices) == 1:
            rows = cast_keeping_dictionaries(slices[0], computed_schema)
        else:  # Each partition has its own dictionaries.
            rows = pl.concat([cast_to_schema(frame, computed_schema) for frame in slices])
        [encoded] = encode_row_groups(computed_schema, rows, map)
        computed_chunks = dict(zip(computed_schema, encoded.chunks, strict=True))
    # A generator, so that the writer holds one copied chunk at a time.
    chunks = (
        _copy_chunk(group, input_names[name], name, dtype)
        if name in input_names
        else computed_chunks[name]
        for name, dtype in schema.items()
    )
    return [EncodedRowGroup(group.row_count, chunks)]


def _copy_chunk(
    group: StoredRowGroup, name: str, output_name: str, dtype: pl.DataType
) -> EncodedChunk:
    column = copy(group.chunks[name].column)
    column.path = [output_name.encode()]
    statistics = column.statistics
    if statistics and dtype.is_float() and statistics.nan_count != 0:
        # The chunk may have NaN values, which some readers would filter out by these bounds.
        column.statistics = footer.Statistics(
            null_count=statistics.null_count, nan_count=statistics.nan_count
        )
    return column, group.read_chunk(name)
