"""Execute `Append`, `Sort` and `SortBy`, which create new partitions."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, compress
from typing import override

import polars as pl

from fastprep import ops
from fastprep.core.expressions import SOURCE_ROW_INDEX, Schema
from fastprep.core.frames import (
    build_frame,
    concat_frames,
    estimate_frame_size,
    gather_frame,
    select_and_filter,
)
from fastprep.core.shuffle import split_frame
from fastprep.engine.memory.store import Block, GeneratedBlock, PartitionStore
from fastprep.engine.operators.exchange import reduce_in_order
from fastprep.engine.operators.key_sort import argsort_frame, argsort_keys
from fastprep.engine.plan.stages import ROW, MaterializedRows, Partition
from fastprep.engine.scheduling.runner import Runner
from fastprep.engine.table import Table
from fastprep.io.source import JOINED_GROUP_BYTES
from fastprep.names import col, to_hidden_name

_SORT_KEY = to_hidden_name("sort key")


def append_rows(table: Table, stage_index: int, op: ops.Append) -> None:
    schema = table.stages[stage_index].before.columns
    ranges = _iter_row_ranges(
        op.row_count, _estimate_row_bytes(table, stage_index), table.runner.budget.partition_bytes
    )
    blocks = (
        GeneratedBlock(partial(_generate_rows, op, schema, start, stop), stop - start)
        for start, stop in ranges
    )
    _add_partitions(table, stage_index, blocks, MaterializedRows(added=True))


def sort_rows(table: Table, stage_index: int, op: ops.Sort | ops.SortBy) -> None:
    runner, store, budget = table.runner, table.runner.store, table.runner.budget
    names = [*table.stages[stage_index].before.schema, SOURCE_ROW_INDEX]
    keys, descending_keys = {_SORT_KEY: op.expressions[0]}, set()
    if isinstance(op, ops.SortBy):
        keys = {f"{_SORT_KEY} {index}": key for index, key in enumerate(op.keys)}
        descending_keys = set(compress(keys, op.descending))
    projection = {name: col(name) for name in names} | keys
    # An in-memory sort holds two copies of each row, and four 8-byte integers for its order.
    size = (2 * _estimate_row_bytes(table, stage_index) + 32) * table.total_row_count
    if store.shares_memory and size <= budget.result_bytes and table.total_row_count < 1 << 32:
        rows = concat_frames(table.map(projection, lambda rows: rows, stage_index))
        if isinstance(op, ops.SortBy):
            order = argsort_frame(rows[list(keys)], op.descending)
        else:
            order = pl.Series(argsort_keys(rows[_SORT_KEY].to_numpy()))
        sorted_blocks: Iterable[Block] = _reorder_rows(runner, rows.drop(list(keys)), order)
    else:
        blocks = list(table.map(projection | {ROW: pl.col(ROW)}, store.put, stage_index))
        store_range = partial(_store_sorted_rows, store, budget.partition_bytes, list(keys))
        sorted_blocks = list(
            chain.from_iterable(
                reduce_in_order(runner, blocks, list(keys), store_range, descending_keys)
            )
        )
    replace_partitions(table, stage_index, sorted_blocks, MaterializedRows(added=False))


def replace_partitions(
    table: Table, stage_index: int, blocks: Iterable[Block], op: MaterializedRows
) -> None:
    """Supersede the active partitions by `blocks`, and the stage's op by `op`."""
    table.partitions = [
        partition
        if partition.superseded_at_stage is not None
        else replace(partition, superseded_at_stage=stage_index)
        for partition in table.partitions
    ]
    _add_partitions(table, stage_index, blocks, op)


def _estimate_row_bytes(table: Table, stage_index: int) -> int:
    """Estimate from the source's rows, or from the column count if steps added columns."""
    source = [partition.data for partition in table.partitions if not partition.first_stage]
    source_row_bytes = sum(block.size for block in source) // max(
        sum(block.row_count for block in source), 1
    )
    return max(source_row_bytes, 16 * len(table.stages[stage_index].before.columns))


def _reorder_rows(runner: Runner, rows: pl.DataFrame, order: pl.Series) -> list[Block]:
    """Return blocks of `rows` in `order`. If the cache has room, each is gathered when loaded."""
    store, size = runner.store, estimate_frame_size(rows)
    rows = build_frame(runner.map(pl.Series.rechunk, rows))
    row_bytes = size // max(rows.height, 1)
    block_bytes = min(runner.budget.partition_bytes, JOINED_GROUP_BYTES)
    orders = [
        order[start:stop] for start, stop in _iter_row_ranges(rows.height, row_bytes, block_bytes)
    ]
    if len(orders) > 1 and store.has_capacity(size + rows.height * 4):
        unsorted = store.put(rows)
        return [_GatheredBlock(unsorted, indices, len(indices) * row_bytes) for indices in orders]
    return list(
        runner.map(lambda indices: store.put(gather_frame(rows, indices)), orders or [order])
    )


class _GatheredBlock(Block):
    """The rows of `source` at `indices`."""

    def __init__(self, source: Block, indices: pl.Series, size: int) -> None:
        self._source, self._indices = source, indices
        self.row_count, self.size = len(indices), size
        self.columns, self.encodings = source.columns, source.encodings

    @override
    def load_encoded(self, columns: Collection[str] | None) -> pl.DataFrame:
        names = [name for name in self.columns if columns is None or name in columns]
        if not names:
            return pl.DataFrame(height=self.row_count)
        rows = select_and_filter(self._source.load_encoded(names), names)
        return gather_frame(rows, self._indices)


def _add_partitions(
    table: Table, stage_index: int, blocks: Iterable[Block], op: MaterializedRows
) -> None:
    start, partitions = table.total_row_count, list(table.partitions)
    for block in blocks:
        partitions.append(Partition(block, start, first_stage=stage_index + 1))
        start += block.row_count
    table.partitions = partitions
    table.stages[stage_index] = replace(table.stages[stage_index], op=op)


def _iter_row_ranges(
    row_count: int, row_bytes: int, partition_bytes: int
) -> Iterator[tuple[int, int]]:
    length = max(partition_bytes // max(row_bytes, 1), 1)
    return ((start, min(start + length, row_count)) for start in range(0, row_count, length))


def _generate_rows(op: ops.Append, schema: Schema, start: int, stop: int) -> pl.DataFrame:
    return build_frame(column.cast(schema[column.name]) for column in op.generate_rows(start, stop))


def _store_sorted_rows(
    store: PartitionStore, partition_bytes: int, keys: Collection[str], rows: pl.DataFrame
) -> list[Block]:
    return list(map(store.put, _split_by_size(partition_bytes, rows.drop(*keys, ROW))))


def _split_by_size(size: int, rows: pl.DataFrame) -> list[pl.DataFrame]:
    ranges = _iter_row_ranges(rows.height, estimate_frame_size(rows) // max(rows.height, 1), size)
    return split_frame(rows, [start for start, _ in ranges][1:])
