"""Align the results of an earlier pass with the rows of their partition."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fastprep.core.expressions import Schema
from fastprep.engine.memory.store import Block, iter_loaded_blocks
from fastprep.engine.plan.stages import ROW, Partition


def load_attached_columns(
    columns: Schema, blocks: Sequence[Block], partition: Partition
) -> list[pl.Series | pl.Expr]:
    """Load `columns`. A block with a `ROW` column is sparse and unordered; others are dense."""
    used_blocks = (block for block in blocks if not columns.keys().isdisjoint(block.columns))
    frames = list(iter_loaded_blocks(used_blocks, [*columns, ROW]))
    dense = [frame for frame in frames if ROW not in frame]
    values = [frame.get_column(name) for frame in dense for name in columns.keys() & frame.columns]
    if sparse := [frame for frame in frames if ROW in frame]:
        rows = pl.concat(sparse, rechunk=True)
        sparse_columns = [column for column in rows if column.name in columns]
        values += scatter_columns(
            sparse_columns, rows[ROW] - partition.start, partition.data.row_count
        )
    values_by_name = {column.name: column for column in values}
    return [
        values_by_name[name] if name in values_by_name else pl.lit(None, dtype).alias(name)
        for name, dtype in columns.items()
    ]


def scatter_columns(columns: list[pl.Series], indices: pl.Series, height: int) -> list[pl.Series]:
    """Scatter each column to `indices` of a column of length `height` that is null elsewhere."""
    if len(indices) == height and indices.is_sorted():
        return columns
    index = np.full(height, len(indices), np.uint32)
    index[indices.to_numpy()] = np.arange(len(indices), dtype=np.uint32)
    rows = pl.Series(index)
    return [pl.concat([column, column.clear(1)], rechunk=True).gather(rows) for column in columns]
