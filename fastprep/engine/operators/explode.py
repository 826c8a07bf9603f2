"""Execute `ExplodeLists`, which replaces each partition by others with one row per list item."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from fastprep.core.expressions import SOURCE_ROW_INDEX
from fastprep.core.frames import build_frame, estimate_frame_size
from fastprep.engine.memory.store import Block, PartitionStore
from fastprep.engine.operators.append_and_sort import replace_partitions
from fastprep.engine.plan.stages import MaterializedRows
from fastprep.engine.table import Table
from fastprep.names import col
from fastprep.ops import ExplodeLists


def explode_rows(table: Table, stage_index: int, op: ExplodeLists) -> None:
    runner = table.runner
    names = [*table.stages[stage_index].before.schema, SOURCE_ROW_INDEX]
    task = partial(_explode_partition, runner.store, runner.budget.partition_bytes, op.names)
    results = list(table.map({name: col(name) for name in names}, task, stage_index))
    input_row_count = sum(row_count for row_count, _ in results)
    replace_partitions(
        table,
        stage_index,
        [block for _, blocks in results for block in blocks],
        MaterializedRows(added=True, replaced_row_count=input_row_count),
    )


def _explode_partition(
    store: PartitionStore, partition_bytes: int, list_names: Sequence[str], rows: pl.DataFrame
) -> tuple[int, list[Block]]:
    """Return the input row count, and the output in blocks of about `partition_bytes`."""
    rows = rows.rechunk()
    lengths = rows[list_names[0]].alias("").list.len().fill_null(1).clip(lower_bound=1)
    row_ends = lengths.to_numpy().cumsum(dtype=np.int64)
    items = build_frame(
        rows[name].alias("").explode(empty_as_null=True, keep_nulls=True).alias(name)
        for name in list_names
    )
    repeated = build_frame(column for column in rows if column.name not in list_names)
    row_bytes = sum(
        estimate_frame_size(frame) // max(frame.height, 1) for frame in (items, repeated)
    )
    # The repeated columns are gathered one block at a time, as one list can have any length.
    block_row_count = max(partition_bytes // max(row_bytes, 1), 1)
    blocks = []
    for start in range(0, max(items.height, 1), block_row_count):
        block_items = items.slice(start, block_row_count)
        item_indices = np.arange(start, start + block_items.height)
        row_indices = pl.Series(np.searchsorted(row_ends, item_indices, "right"), dtype=pl.UInt32)
        blocks.append(store.put(repeated[row_indices].hstack(block_items)))
    return rows.height, blocks
