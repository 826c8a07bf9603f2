"""Draw a systematic sample of the source during the scan, without an extra pass.

Rows are divided into equal strata, and a hash of each stratum's index selects one of its rows.
When there are too many strata, pairs merge and keep one of their two rows. The sample therefore
does not depend on the partitioning.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import override

import numpy as np
import polars as pl

from fastprep.core.expressions import SOURCE_ROW_INDEX, Schema, is_text
from fastprep.core.frames import build_frame, concat_frames, select_and_filter
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.parallel import map_in_threads
from fastprep.core.polars_compat import collect_in_memory
from fastprep.engine.memory.store import Block, DiskBlock, MemoryBlock, PartitionStore
from fastprep.engine.rescan import RescannedBlock
from fastprep.engine.scan import ScanTaskRewriter, read_rows
from fastprep.engine.scheduling.runner import Runner, batch_by_size
from fastprep.engine.table import Table
from fastprep.io.source import PROBLEM, Source
from fastprep.names import col

_MAX_ROW_COUNT, _PREFERRED_MIN_ROW_COUNT, _TARGET_VALUE_COUNT = 1 << 14, 1 << 12, 1 << 19
MAX_TEXT_LENGTH = 200


@frozen_dataclass(eq=False)
class SourceSample:
    rows: pl.DataFrame
    """In table order, with each column converted by `truncate_for_sample`."""
    row_indices: np.ndarray
    """The 0-based source index of each row."""
    source_row_count: int


def is_opaque(dtype: pl.DataType) -> bool:
    """Return whether a sample records only the nullness of values of `dtype`."""
    return not (dtype.is_numeric() or dtype.is_temporal() or is_text(dtype) or dtype == pl.Boolean)


def truncate_for_sample(values: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Truncate strings, replace opaque values by True, and keep other values."""
    if is_text(dtype):
        return values.cast(pl.String).str.head(MAX_TEXT_LENGTH)
    return (values.is_not_null() | pl.lit(None, pl.Boolean)) if is_opaque(dtype) else values


class SampledTable(Table):
    """A table that samples each input column in the first pass that decodes it."""

    def __init__(self, runner: Runner, source: Source) -> None:
        super().__init__(runner, source)
        self._load_sample: Callable[[], pl.DataFrame] | None = None
        self._sampled_names: list[str] = []
        """The columns of `_load_sample`."""
        self._deferred_samples: dict[int, pl.DataFrame | None] = {}
        """The sample of `deferred_columns` in each partition, by its row offset."""

    @override
    def read[Output](
        self,
        task: Callable[[int, pl.DataFrame], Output],
        rewrite_tasks: ScanTaskRewriter | None = None,
        is_streamed: bool = False,
    ) -> Iterator[tuple[int, Output]]:
        if self._load_sample is not None:
            yield from super().read(task, rewrite_tasks, is_streamed)
            return
        schema, store = self.source.schema, self.runner.store
        absent_names = self.skipped_columns.union(self.deferred_columns if rewrite_tasks else ())
        self._sampled_names = [name for name in schema if name not in absent_names]
        max_row_count = _get_max_row_count(len(schema))
        sample_block = _create_block_sampler(schema, self._sampled_names)
        sampled: list[pl.DataFrame] = []
        deferred: list[tuple[int, Block]] = []
        temporary_blocks: list[Block] = []  # Stored only for sampling
        level = 0
        # A partition's row offset is known only here, where results arrive in order.
        retaining_task = partial(_run_and_retain_rows, store, task)
        for start, (result, rows) in super().read(retaining_task, rewrite_tasks, is_streamed):
            if (new_level := _get_level(start + rows.row_count, max_row_count)) > level and sampled:
                sampled = [_thin_sample(pl.concat(sampled), level, new_level)]
            level = new_level
            # Blocks that stay available are sampled at the final level, which reads fewer rows.
            if rows is result or self.source.is_in_memory or not store.shares_memory:
                deferred.append((start, rows))
                temporary_blocks += [] if rows is result else [rows]
            else:
                sampled.append(sample_block(level, (start, rows)))
                sampled = [pl.concat(sampled, rechunk=True)] if len(sampled) > 6 else sampled
            del rows
            yield start, result
        if self.source.is_in_memory and store.shares_memory:
            self._load_sample = lambda: concat_frames(map(partial(sample_block, level), deferred))
        else:
            sample = concat_frames(
                chain(sampled, self.runner.map(partial(sample_block, level), deferred))
            )
            self._load_sample = lambda: sample
            store.discard(temporary_blocks)

    @override
    def _cache_source(self) -> Iterator[tuple[int, Block]]:
        blocks = list(super()._cache_source())
        names = [name for name in self.source.schema if name in self.deferred_columns]
        sample_block = partial(_create_block_sampler(self.source.schema, names), self._final_level)
        samples = self._deferred_samples

        def sample_deferred(start: int, block: Block) -> None:
            if samples[start] is None and set(names).issubset(block.columns):
                samples[start] = sample_block((start, block))

        for start, block in blocks:
            if names and block.row_count:
                samples[start] = None
                if isinstance(block, RescannedBlock):
                    block = replace(block, on_rescan=partial(sample_deferred, start))
                else:
                    sample_deferred(start, block)
            yield start, block

    @property
    def _final_level(self) -> int:
        max_row_count = _get_max_row_count(len(self.source.schema))
        return _get_level(self.row_locations.row_count, max_row_count)

    def find_unsampled_columns(self, names: Collection[str]) -> list[str]:
        """Return the columns of `names` for which `get_sample` must scan the input again."""
        sampled_names = set(self._sampled_names)
        if self._has_deferred_sample():
            sampled_names |= self.deferred_columns
        return [name for name in names if name not in sampled_names]

    def _has_deferred_sample(self) -> bool:
        samples = self._deferred_samples.values()
        return bool(samples) and all(sample is not None for sample in samples)

    def _scan_sample(self, names: list[str]) -> pl.DataFrame:
        """Sample the columns `names` in a scan that does not need the run's scheduler."""
        schema, budget = self.source.schema, self.runner.budget
        size = budget.get_partition_bytes(schema)
        scan_tasks = self.source.create_scan_tasks(size, schema.keys() - names)
        task_batches = filter(None, batch_by_size(scan_tasks, size))
        sample_block = partial(_create_block_sampler(schema, names), self._final_level)
        start, samples = 0, [sample_block((0, MemoryBlock(schema.to_frame())))]
        for rows in map_in_threads(read_rows, task_batches, budget.threads):
            samples.append(sample_block((start, MemoryBlock(rows))))
            start += rows.height
        self.source.check_unchanged()
        return concat_frames(samples)

    def get_sample(self, names: Collection[str] | None = None) -> SourceSample:
        """Return the sample of the columns `names`, or of all.

        An in-memory source, and any column that no pass decoded, is sampled now, which may be
        after the run.
        """
        names = list(self.source.schema if names is None else names)
        if self._load_sample is None:
            self.materialize_source()
        assert self._load_sample is not None
        rows = self._load_sample()
        rows = rows if rows[SOURCE_ROW_INDEX].is_sorted() else rows.sort(SOURCE_ROW_INDEX)
        other_samples = []
        if self._has_deferred_sample():
            samples = self._deferred_samples.values()
            other_samples.append(concat_frames(frame for frame in samples if frame is not None))
        if unsampled_names := self.find_unsampled_columns(names):
            other_samples.append(self._scan_sample(unsampled_names))
        if other_samples:
            rows = build_frame(chain(rows, *other_samples))
        return SourceSample(
            select_and_filter(rows, names),
            rows[SOURCE_ROW_INDEX].to_numpy(),
            self.row_locations.row_count,
        )

    def release_stages(self) -> None:
        """Release the stages and partitions. The table cannot be executed again."""
        self.stages, self.declared_stages, self.partitions = [], [], []


def _run_and_retain_rows[Output](
    store: PartitionStore,
    task: Callable[[int, pl.DataFrame], Output],
    index: int,
    rows: pl.DataFrame,
) -> tuple[Output, Block]:
    result = task(index, rows)
    if store.shares_memory:
        return result, result if isinstance(result, MemoryBlock | DiskBlock) else MemoryBlock(rows)
    return result, result if isinstance(result, Block) else store.put(rows)


def _get_max_row_count(column_count: int) -> int:
    row_count = _TARGET_VALUE_COUNT // max(column_count, 1)
    # Very wide tables go below the preferred minimum, so that the sample fits a small budget.
    return min(max(row_count, min(4 * row_count, _PREFERRED_MIN_ROW_COUNT), 256), _MAX_ROW_COUNT)


def _get_level(row_count: int, max_row_count: int) -> int:
    """Return the smallest level at which strata of `2**level` rows fit `max_row_count`."""
    return (max(row_count - 1, 0) // max_row_count).bit_length()


def _choose_half(strata: np.ndarray, level: int) -> np.ndarray:
    """Return 0 or 1 for each stratum: the half that contains its sampled row."""
    hashes = (strata.view(np.uint64) * np.uint64(64) + np.uint64(level)) * 0x9E3779B97F4A7C15
    hashes = (hashes ^ (hashes >> 32)) * 0xBF58476D1CE4E5B9
    return (hashes >> 63).view(np.int64)


def _thin_sample(sampled: pl.DataFrame, level: int, new_level: int) -> pl.DataFrame:
    indices, is_retained = sampled[SOURCE_ROW_INDEX].to_numpy(), np.ones(sampled.height, bool)
    for current_level in range(level + 1, new_level + 1):
        is_retained &= (indices >> (current_level - 1) & 1) == _choose_half(
            indices >> current_level, current_level
        )
    return sampled.filter(is_retained)


def _create_block_sampler(
    schema: pl.Schema, names: list[str]
) -> Callable[[int, tuple[int, Block]], pl.DataFrame]:
    """Return `_sample_block` for the columns `names`."""
    copies = _build_copy_expressions({name: schema[name] for name in names})
    return partial(_sample_block, names, copies)


def _sample_block(
    names: list[str], copies: list[pl.Expr], level: int, item: tuple[int, Block]
) -> pl.DataFrame:
    start, stop = item[0], item[0] + item[1].row_count
    indices = np.arange(start >> level, ((stop - 1) >> level) + 1, dtype=np.int64)
    for current_level in range(level, 0, -1):
        indices = 2 * indices + _choose_half(indices, current_level)
    indices = indices[(start <= indices) & (indices < stop)]
    if not names:
        return pl.Series(SOURCE_ROW_INDEX, indices).to_frame()
    rows = item[1].load(
        row_indices=pl.Series((indices - start).astype(np.uint32)) if level else None
    )
    sampled = build_frame([*map(rows.get_column, names), pl.Series(SOURCE_ROW_INDEX, indices)])
    if PROBLEM in rows.columns:
        sampled = sampled.filter(rows[PROBLEM].is_null())
    return collect_in_memory(sampled.lazy().with_columns_seq(copies)) if copies else sampled


def _build_copy_expressions(schema: Schema) -> list[pl.Expr]:
    # Concatenation copies each string, which would otherwise keep its partition's buffers alive.
    texts = [
        truncate_for_sample(col(name), dtype) + ""
        for name, dtype in schema.items()
        if is_text(dtype)
    ]
    return texts + [
        truncate_for_sample(col(name), dtype) for name, dtype in schema.items() if is_opaque(dtype)
    ]
