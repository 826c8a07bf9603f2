"""Shuffle rows between partitions: by key hash, by key range, or back to their source."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import batched

import numpy as np
import polars as pl

from fastprep.core.frames import compact_frame
from fastprep.core.shuffle import partition_by_hash, split_frame
from fastprep.engine.memory.store import Block, PartitionStore, load_blocks
from fastprep.engine.plan.stages import ROW
from fastprep.engine.scheduling.runner import Runner, batch_by_size
from fastprep.names import to_hidden_name

type Partitioner = Callable[[pl.DataFrame], Sequence[pl.DataFrame]]

CACHE_FRIENDLY_BYTES = 8 << 20
"""Buckets of this size fit the CPU cache, so partitioning is faster even with spare memory."""
_IS_BOUNDARY = to_hidden_name("is boundary")
_SAMPLES_PER_BUCKET = 64
_MAX_DIRECT_BUCKET_COUNT = 8
_SCATTERED_ROW_BYTES = 24


def reduce_by_hash[Output](
    runner: Runner,
    blocks: list[Block],
    keys: Sequence[str],
    reduce: Callable[[pl.DataFrame], Output],
) -> Iterator[Output]:
    """Apply `reduce` to hash buckets of `keys`, each in row order, and free `blocks`."""
    count = get_hash_bucket_count(runner, blocks)
    return shuffle_and_reduce(
        runner, blocks, partial(partition_by_hash, keys, count) if count > 1 else None, reduce
    )


def reduce_in_order[Output](
    runner: Runner,
    blocks: list[Block],
    keys: Sequence[str],
    reduce: Callable[[pl.DataFrame], Output],
    descending_keys: Collection[str] = (),
) -> Iterator[Output]:
    """Apply `reduce` to consecutive ranges sorted by `keys` and `ROW`, and free `blocks`."""
    keys, partitioner = [*keys, ROW], None
    if (count := get_min_bucket_count(runner, blocks)) > 1:
        stride = sum(block.row_count for block in blocks) // (count * _SAMPLES_PER_BUCKET) + 1
        sample = sort_frame(
            keys,
            descending_keys,
            pl.concat(runner.map(partial(_sample_keys, keys, stride), blocks)),
        )
        boundaries = sample[[sample.height * index // count for index in range(1, count)]]
        partitioner = partial(_partition_by_range, boundaries, descending_keys)
    return shuffle_and_reduce(
        runner,
        blocks,
        partitioner,
        lambda rows: reduce(sort_frame(keys[:-1], descending_keys, rows)),
    )


def get_hash_bucket_count(runner: Runner, blocks: Sequence[Block]) -> int:
    cache_friendly_count = sum(block.size for block in blocks) // (2 * CACHE_FRIENDLY_BYTES)
    return max(
        get_min_bucket_count(runner, blocks),
        min(cache_friendly_count, get_max_parallel_bucket_count(runner)),
    )


def get_max_parallel_bucket_count(runner: Runner) -> int:
    """On a cluster, each bucket costs a request per partition, so one per thread is enough."""
    return runner.budget.threads * (8 if runner.store.shares_memory else 1)


def get_min_bucket_count(runner: Runner, blocks: Sequence[Block]) -> int:
    row_count, budget = sum(block.row_count for block in blocks), runner.budget
    size = max(sum(block.size for block in blocks), row_count * budget.row_cost)
    return max(min(-(-size // budget.bucket_bytes), row_count), 1)


def scatter_to_partitions(
    store: PartitionStore, starts: np.ndarray, rows: pl.DataFrame
) -> list[Block | None]:
    """Store one block per partition, split by `ROW` at the partition offsets `starts`."""
    if not rows[ROW].is_sorted():
        rows = rows.sort(ROW)
    return store.put_slices(split_frame(rows, np.searchsorted(rows[ROW].to_numpy(), starts[1:])))


def needs_two_levels(runner: Runner, bucket_count: int) -> bool:
    """Return whether a block per partition and bucket is too many for a cluster.

    Each is a request to scratch, and a record in the client.
    """
    return not runner.store.shares_memory and bucket_count > _MAX_DIRECT_BUCKET_COUNT


class PartitionScatter:
    """Return row indices and flags from `bucket_count` tasks to the partitions at `starts`.

    The tasks pass `self.starts` to `scatter_to_partitions`. With two levels, those are the starts
    of groups of partitions, which one more task each then splits.
    """

    def __init__(
        self, runner: Runner, starts: np.ndarray, row_count: int, bucket_count: int
    ) -> None:
        self._runner, self._partition_starts, self._group_size = runner, starts, 1
        if needs_two_levels(runner, bucket_count):
            partition_bytes = _SCATTERED_ROW_BYTES * int(np.diff(starts, append=row_count).max())
            self._group_size = max(runner.budget.bucket_bytes // max(partition_bytes, 1), 1)
        self.starts = starts[:: self._group_size]

    def collect_blocks(self, task_blocks: Iterable[Sequence[Block | None]]) -> list[list[Block]]:
        """Return the blocks of each partition, given the result of each task."""
        groups, store = transpose_blocks(task_blocks, len(self.starts)), self._runner.store
        if self._group_size == 1:
            return groups
        group_starts = batched(self._partition_starts.tolist(), self._group_size, strict=False)
        results = self._runner.map(
            partial(_split_group, store), zip(groups, group_starts, strict=True)
        )
        blocks = [[] if block is None else [block] for result in results for block in result]
        store.discard(block for group in groups for block in group)
        return blocks


def _split_group(
    store: PartitionStore, group: tuple[Sequence[Block], Sequence[int]]
) -> list[Block | None]:
    blocks, starts = group
    if not blocks:
        return [None] * len(starts)
    return scatter_to_partitions(store, np.array(starts), load_blocks(blocks))


def transpose_blocks(
    task_blocks: Iterable[Sequence[Block | None]], target_count: int
) -> list[list[Block]]:
    """Regroup each task's per-target blocks into each target's blocks, dropping None."""
    targets: list[list[Block]] = [[] for _ in range(target_count)]
    for blocks in task_blocks:
        for target, block in zip(targets, blocks, strict=True):
            if block is not None:
                target.append(block)
    return targets


def shuffle_and_reduce[Output](
    runner: Runner,
    blocks: list[Block],
    partitioner: Partitioner | None,
    reduce: Callable[[pl.DataFrame], Output],
) -> Iterator[Output]:
    """Apply `reduce` to each non-empty bucket of `partitioner`, and free `blocks`."""
    store, buckets = runner.store, [blocks]
    if partitioner is not None:
        # Partitioning several blocks at once gives fewer and larger output blocks.
        size = sum(block.size for block in blocks)
        batches = batch_by_size(
            blocks, min(runner.budget.bucket_bytes, max(size // 32, CACHE_FRIENDLY_BYTES))
        )
        task_blocks = list(
            runner.map(lambda batch: store.put_slices(partitioner(load_blocks(batch))), batches)
        )
        store.discard(blocks)
        buckets = [
            bucket for bucket in transpose_blocks(task_blocks, len(task_blocks[0])) if bucket
        ]
    yield from runner.map(lambda bucket: reduce(load_blocks(bucket)), buckets)
    store.discard(block for bucket in buckets for block in bucket)


def _partition_by_range(
    boundaries: pl.DataFrame, descending_keys: Collection[str], rows: pl.DataFrame
) -> list[pl.DataFrame]:
    combined = pl.concat(
        [rows, boundaries.with_columns(pl.lit(True).alias(_IS_BOUNDARY))], how="diagonal"
    )
    combined = sort_frame(boundaries.columns, descending_keys, combined)
    boundary_rows = combined[_IS_BOUNDARY].is_not_null().arg_true().to_numpy()
    offsets = boundary_rows - np.arange(boundaries.height)  # After the boundaries are removed
    return split_frame(combined.filter(pl.col(_IS_BOUNDARY).is_null()).drop(_IS_BOUNDARY), offsets)


def _sample_keys(keys: Sequence[str], stride: int, block: Block) -> pl.DataFrame:
    # Without a copy, the sample would keep the string buffers of every block loaded.
    return compact_frame(block.load(keys).select(keys).gather_every(stride))


def sort_frame(
    keys: Sequence[str], descending_keys: Collection[str], rows: pl.DataFrame
) -> pl.DataFrame:
    descending = [key in descending_keys for key in keys]
    return rows.sort(keys, descending=descending, nulls_last=True, maintain_order=True)
