"""Find exact duplicates. Hashes only group the rows; equality is decided by value.

A hash prefilter selects rows whose key hash occurs more than once. These candidates are
hash-partitioned and compared by value, and the flags are scattered to their source partitions.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import polars as pl

from fastprep.core.expressions import SOURCE_ROW_INDEX
from fastprep.core.frames import select_and_filter
from fastprep.core.shuffle import hash_keys, split_frame
from fastprep.engine.memory.store import Block, PartitionStore, iter_loaded_blocks, load_blocks
from fastprep.engine.operators.exchange import (
    CACHE_FRIENDLY_BYTES,
    PartitionScatter,
    get_hash_bucket_count,
    get_max_parallel_bucket_count,
    needs_two_levels,
    reduce_by_hash,
    scatter_to_partitions,
    shuffle_and_reduce,
    transpose_blocks,
)
from fastprep.engine.operators.key_sort import pack_row_indices, sort_into_runs, unpack_row_indices
from fastprep.engine.plan.program import Program
from fastprep.engine.plan.stages import ROW, SELECTION_MASK, Attach, Partition
from fastprep.engine.table import Table
from fastprep.ops import DUPLICATE_OF, IS_DUPLICATE, Repeats

type _FrameSorter = Callable[[pl.DataFrame], pl.DataFrame]

_SAMPLE_SIZE = 1024
_PREFILTER_KEY_COUNT = 4


def compute_fingerprints(keys: pl.DataFrame, seed: int) -> np.ndarray:
    return hash_keys(keys, seed)


def flag_duplicates(table: Table, stage_index: int, op: Repeats) -> None:
    runner, store, partitions = table.runner, table.runner.store, table.active_partitions
    keys = {f"key {index}": key for index, key in enumerate(op.keys)}
    order = {f"order {index}": key for index, key in enumerate(op.order)}
    projection = {**keys, **order, ROW: pl.col(ROW), SOURCE_ROW_INDEX: pl.col(SOURCE_ROW_INDEX)}
    # The prefilter saves time if the keys are much larger than a hash and must be shuffled.
    candidates = (
        _prefilter_by_hash(table, stage_index, keys)
        if len(keys) > 1 and len(partitions) > 1
        else None
    )
    sort_by_order = partial(_sort_by_order, list(order), op.keep)
    store_keys = partial(_store_candidate_keys, store, list(keys), op.nulls_equal, sort_by_order)
    stored_keys = list(table.run(projection, store_keys, stage_index, candidates))
    store.discard(block for blocks in candidates or () for block in blocks)
    key_blocks = [rows for rows, _ in stored_keys if rows is not None]
    bucket_count = get_hash_bucket_count(runner, key_blocks)
    scatter = PartitionScatter(runner, table.starts, table.total_row_count, bucket_count)
    resolve = partial(
        _resolve_duplicates, store, scatter.starts, list(keys), op.keep, sort_by_order
    )
    duplicate_flags = scatter.collect_blocks(
        reduce_by_hash(runner, key_blocks, list(keys), resolve) if key_blocks else ()
    )
    deferred_rows = [deferred for _, deferred in stored_keys]
    flag_blocks = list(
        runner.map(
            partial(_store_flags, store),
            zip(partitions, duplicate_flags, deferred_rows, strict=True),
        )
    )
    store.discard([*deferred_rows, *(block for blocks in duplicate_flags for block in blocks)])
    table.attach(
        stage_index, Attach({IS_DUPLICATE: pl.Boolean(), DUPLICATE_OF: pl.Int64()}), flag_blocks
    )


def _prefilter_by_hash(
    table: Table, stage_index: int, keys: dict[str, pl.Expr]
) -> list[list[Block]]:
    """Return, for each partition, the rows whose key hash occurs more than once."""
    runner, store, starts = table.runner, table.runner.store, table.starts
    keys = _select_prefilter_keys(table, stage_index, keys)
    index_bits, size = table.total_row_count.bit_length(), 8 * table.total_row_count
    hash_bucket_count = max(
        -(-size // runner.budget.bucket_bytes),
        min(size // CACHE_FRIENDLY_BYTES, get_max_parallel_bucket_count(runner)),
        1,
    )
    has_two_levels = needs_two_levels(runner, hash_bucket_count)
    slice_count = 1 if has_two_levels else hash_bucket_count
    hash_rows = partial(
        _hash_partition, store, list(keys), index_bits, hash_bucket_count, slice_count
    )
    hashed = list(table.run(keys, hash_rows, stage_index))
    buckets = transpose_blocks((blocks for _, blocks in hashed), slice_count)
    scatter = PartitionScatter(runner, starts, table.total_row_count, hash_bucket_count)
    find_collisions = partial(_find_collisions, store, scatter.starts, index_bits)
    if has_two_levels and (blocks := buckets.pop()):
        collisions = shuffle_and_reduce(
            runner,
            blocks,
            lambda rows: _split_hashes(
                np.sort(rows["packed"].to_numpy()), index_bits, hash_bucket_count
            ),
            lambda rows: find_collisions([rows]),
        )
    else:
        collisions = runner.map(
            lambda bucket: find_collisions(iter_loaded_blocks(bucket)), filter(None, buckets)
        )
    candidates = scatter.collect_blocks(collisions)
    for partition_candidates, (local_candidates, _) in zip(candidates, hashed, strict=True):
        partition_candidates += [] if local_candidates is None else [local_candidates]
    store.discard(block for bucket in buckets for block in bucket)
    return candidates


def _select_prefilter_keys(
    table: Table, stage_index: int, keys: dict[str, pl.Expr]
) -> dict[str, pl.Expr]:
    """Return a few keys that separate a sample of rows as well as all `keys` do, or else all.

    Equal rows are equal in any subset of keys, so a poor choice only yields more candidates.
    """
    if len(keys) <= 2 * _PREFILTER_KEY_COUNT:
        return keys
    partition = table.active_partitions[0]
    program = table.compile_program(partition, keys, stage_index)

    def choose_keys(partition: Partition) -> list[str]:
        rows = program.compute_selected_rows(partition).head(2 * _SAMPLE_SIZE)
        distinct_counts = rows.select_seq(pl.all().hash().n_unique()).row(0, named=True)
        high_cardinality = [name for name in keys if distinct_counts[name] > rows.height * 0.8]
        high_cardinality.sort(key=lambda name: not rows[name].dtype.is_numeric())
        chosen = high_cardinality[:_PREFILTER_KEY_COUNT]
        is_conclusive = len(chosen) == _PREFILTER_KEY_COUNT and rows.height >= _SAMPLE_SIZE // 16
        return (
            chosen
            if is_conclusive and _count_distinct(rows[chosen]) == _count_distinct(rows)
            else list(keys)
        )

    [names] = table.runner.map(choose_keys, [partition])
    return {name: keys[name] for name in names}


def _hash_partition(
    store: PartitionStore,
    keys: list[str],
    index_bits: int,
    hash_bucket_count: int,
    slice_count: int,
    program: Program,
    partition: Partition,
    _: None,
) -> tuple[Block | None, list[Block | None]]:
    rows, local_candidates = program.run(partition), None
    packed = pack_row_indices(
        compute_fingerprints(select_and_filter(rows, keys), 0), partition.start, index_bits
    )
    packed = packed[rows[SELECTION_MASK].to_numpy()] if program.is_filtered else packed
    tied, is_run_start = sort_into_runs(packed, index_bits)
    if len(tied) * hash_bucket_count * 4 > len(packed):
        # Shuffle one row per locally repeated hash, to prevent skewed buckets.
        local_candidates = store.put(
            pl.DataFrame({ROW: unpack_row_indices(packed[tied], index_bits)})
        )
        packed = np.delete(packed, tied[~is_run_start])
    return local_candidates, store.put_slices(_split_hashes(packed, index_bits, slice_count))


def _split_hashes(packed: np.ndarray, index_bits: int, bucket_count: int) -> list[pl.DataFrame]:
    """Split the sorted `packed` values into equal ranges of their hashes."""
    boundaries = np.array(
        [
            (index << 64) // bucket_count >> index_bits << index_bits
            for index in range(1, bucket_count)
        ],
        np.uint64,
    )
    return split_frame(pl.DataFrame({"packed": packed}), np.searchsorted(packed, boundaries))


def _find_collisions(
    store: PartitionStore, starts: np.ndarray, index_bits: int, bucket: Iterable[pl.DataFrame]
) -> list[Block | None]:
    packed = np.concatenate([rows["packed"].to_numpy() for rows in bucket])
    tied, _ = sort_into_runs(packed, index_bits)
    return scatter_to_partitions(
        store, starts, pl.DataFrame({ROW: np.sort(unpack_row_indices(packed[tied], index_bits))})
    )


def _group_equal_rows(keys: pl.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the indices of possible duplicates, and of the first and last row equal to each."""
    index_bits = keys.height.bit_length()
    packed = pack_row_indices(compute_fingerprints(keys, 2), 0, index_bits)
    tied, is_run_start = sort_into_runs(packed, index_bits)
    indices = unpack_row_indices(packed[tied], index_bits)
    run_indices, starts = is_run_start.cumsum() - 1, np.flatnonzero(is_run_start)
    first, last = indices[starts][run_indices], indices[np.roll(starts - 1, -1)][run_indices]
    pairs = keys[
        pl.Series(np.concatenate([indices[~is_run_start], first[~is_run_start]]).astype(np.uint32))
    ]
    members, run_heads = pairs.head(pairs.height // 2), pairs.tail(pairs.height // 2)
    if not members.equals(run_heads):  # Hash collision: group the affected runs by value.
        mismatch_masks = [
            member.ne_missing(head).to_numpy()
            for member, head in zip(members, run_heads, strict=True)
        ]
        has_collision = np.isin(
            run_indices, run_indices[~is_run_start][np.logical_or.reduce(mismatch_masks)]
        )
        rows = keys[indices[has_collision]].with_columns(pl.Series(ROW, indices[has_collision]))
        extremes = rows.select(
            first=pl.col(ROW).min().over(keys.columns), last=pl.col(ROW).max().over(keys.columns)
        )
        first[has_collision], last[has_collision] = (
            extremes["first"].to_numpy(),
            extremes["last"].to_numpy(),
        )
    return indices, first, last


def _store_candidate_keys(
    store: PartitionStore,
    keys: list[str],
    nulls_equal: bool,
    sort_by_order: _FrameSorter,
    program: Program,
    partition: Partition,
    candidates: list[Block] | None,
) -> tuple[Block | None, Block | None]:
    """Store the keys to shuffle, and the deferred rows that copy a representative's result."""
    if candidates is None:
        rows = program.compute_selected_rows(partition)
    elif candidates:
        candidate_mask = np.zeros(partition.data.row_count, bool)
        candidate_mask[load_blocks(candidates)[ROW].to_numpy() - partition.start] = True
        row_indices = pl.Series(np.flatnonzero(candidate_mask).astype(np.uint32))
        rows = program.compute_rows_at(partition, row_indices).drop(SELECTION_MASK, strict=False)
    else:
        return None, None
    if not nulls_equal and all(rows[key].has_nulls() for key in keys):
        rows = rows.filter(pl.any_horizontal(pl.col(keys).is_not_null()))
    values = select_and_filter(rows, keys)
    if rows.height <= _SAMPLE_SIZE or not _is_repetitive(values):
        return store.put(rows), None
    # Only the first or last of equal rows can be kept, so the others need no shuffle.
    rows = sort_by_order(rows)
    indices, first, last = _group_equal_rows(select_and_filter(rows, keys))
    is_interior = (indices != first) & (indices != last)
    row_ids, is_shuffled = rows[ROW].to_numpy(), np.ones(rows.height, bool)
    is_shuffled[indices[is_interior]] = False
    deferred_rows = pl.DataFrame(
        {ROW: row_ids[indices[is_interior]], "representative": row_ids[last[is_interior]]}
    )
    shuffled_rows = select_and_filter(rows, rows.columns, pl.Series(is_shuffled))
    return store.put(shuffled_rows), store.put(deferred_rows)


def _sort_by_order(order_names: list[str], keep: str, rows: pl.DataFrame) -> pl.DataFrame:
    """Sort stably, with nulls at the end that is not kept."""
    if not order_names:
        return rows
    return rows.sort(order_names, nulls_last=keep == "first", maintain_order=True)


def _count_distinct(keys: pl.DataFrame) -> int:
    return pl.Series(compute_fingerprints(keys, 0)).n_unique()


def _is_repetitive(keys: pl.DataFrame) -> bool:
    # Sample at golden-ratio offsets to avoid aliasing with periodic data.
    indices = np.arange(min(_SAMPLE_SIZE, keys.height // 3)) * 0.6180339887 % 1 * keys.height
    return _count_distinct(keys[pl.Series(indices.astype(np.uint32))]) < 0.8 * len(indices)


def _resolve_duplicates(
    store: PartitionStore,
    starts: np.ndarray,
    keys: list[str],
    keep: str,
    sort_by_order: _FrameSorter,
    rows: pl.DataFrame,
) -> list[Block | None]:
    """Flag the duplicates in one bucket, in which tied `rows` are in table order."""
    rows = sort_by_order(rows).rechunk()
    indices, first, last = _group_equal_rows(select_and_filter(rows, keys))
    if keep == "none":
        counterparts = np.where(indices == first, last, first)
    else:
        counterparts = first if keep == "first" else last
    duplicate_of = np.full(rows.height, -1)
    duplicate_of[indices] = np.where(first == last, -1, counterparts)
    indices = np.flatnonzero(duplicate_of >= 0)
    duplicate_of = duplicate_of[indices]
    duplicate_flags = {
        ROW: rows[ROW].gather(indices),
        IS_DUPLICATE: duplicate_of != indices,
        DUPLICATE_OF: rows[SOURCE_ROW_INDEX].gather(duplicate_of),
    }
    return scatter_to_partitions(store, starts, pl.DataFrame(duplicate_flags))


def _store_flags(
    store: PartitionStore, item: tuple[Partition, list[Block], Block | None]
) -> list[Block]:
    """Store a dense `IS_DUPLICATE` mask, and sparse `DUPLICATE_OF` values for the rejects."""
    partition, blocks, deferred_rows = item
    bitmap, flag_blocks = np.zeros(partition.data.row_count, bool), []
    if blocks:
        duplicate_flags = load_blocks(blocks)
        duplicate_of = select_and_filter(
            duplicate_flags, [ROW, DUPLICATE_OF], duplicate_flags[IS_DUPLICATE]
        )
        if deferred_rows is not None:
            resolved = deferred_rows.load().join(
                duplicate_flags, left_on="representative", right_on=ROW
            )
            duplicate_of = duplicate_of.vstack(resolved.select(ROW, DUPLICATE_OF))
        bitmap[duplicate_of[ROW].to_numpy() - partition.start] = True
        flag_blocks.append(store.put(duplicate_of))
    return [store.put(pl.DataFrame({IS_DUPLICATE: bitmap})), *flag_blocks]
