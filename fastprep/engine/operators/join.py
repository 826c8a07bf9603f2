"""Execute `PartitionedJoin`, a hash join with a reference table that exceeds one task's memory.

Only the input's keys are shuffled, and the matched values are scattered back to their partitions.
"""

from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from fastprep.core.shuffle import partition_by_hash
from fastprep.engine.memory.store import Block, PartitionStore, load_blocks
from fastprep.engine.operators.exchange import scatter_to_partitions, transpose_blocks
from fastprep.engine.plan.program import Program
from fastprep.engine.plan.stages import ROW, Attach, Partition
from fastprep.engine.references import PartitionedJoin
from fastprep.engine.table import Table
from fastprep.ops import IS_MATCHED


def join_partitions(table: Table, stage_index: int, op: PartitionedJoin) -> None:
    runner, store, starts = table.runner, table.runner.store, table.starts
    key_names, bucket_count = list(op.keys), len(op.buckets)
    key_slices = table.run(
        {**op.keys, ROW: pl.col(ROW)},
        partial(_partition_keys, store, key_names, bucket_count),
        stage_index,
    )
    key_buckets = transpose_blocks(key_slices, bucket_count)
    join_bucket = partial(_join_bucket, store, starts, key_names, runner.budget.bucket_bytes)
    bucket_pairs = filter(all, zip(key_buckets, op.buckets, strict=True))
    matches = transpose_blocks(
        chain.from_iterable(runner.map(join_bucket, bucket_pairs)), len(starts)
    )
    store.discard(chain(*key_buckets, *op.buckets))
    table.attach(stage_index, Attach(op.output_types), matches)


def _partition_keys(
    store: PartitionStore,
    key_names: list[str],
    bucket_count: int,
    program: Program,
    partition: Partition,
    _: None,
) -> list[Block | None]:
    """Hash-partition the keys, including dropped rows', whose reasons can list a key violation."""
    rows = program.run(partition).select(*key_names, ROW).drop_nulls()
    return store.put_slices(partition_by_hash(key_names, bucket_count, rows))


def _join_bucket(
    store: PartitionStore,
    starts: np.ndarray,
    key_names: list[str],
    bucket_bytes: int,
    bucket_pair: tuple[Sequence[Block], Sequence[Block]],
) -> list[list[Block | None]]:
    """Join in batches, because a frequent key can put most of the input in one bucket."""
    key_blocks, reference_blocks = bucket_pair
    reference = load_blocks(reference_blocks).with_columns(pl.lit(True).alias(IS_MATCHED))
    reference_bytes = sum(block.size for block in reference_blocks)
    max_row_count = bucket_bytes * reference.height // (reference_bytes + 8 * reference.height)
    batches: list[list[Block]] = [[]]
    batch_row_count = 0
    for block in key_blocks:
        if batches[-1] and batch_row_count + block.row_count > max_row_count:
            batches.append([])
            batch_row_count = 0
        batches[-1].append(block)
        batch_row_count += block.row_count
    matches = (load_blocks(batch).join(reference, on=key_names) for batch in batches)
    return [scatter_to_partitions(store, starts, rows.drop(key_names)) for rows in matches]
