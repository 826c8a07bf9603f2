"""The output pass: encode the selected rows, and collect counts and rejected rows."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fastprep import ops
from fastprep.core.expressions import SOURCE_ROW_INDEX
from fastprep.core.frames import select_and_filter
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.engine.memory.store import Block, MemoryBlock, PartitionStore, load_blocks
from fastprep.engine.operators.exchange import scatter_to_partitions, transpose_blocks
from fastprep.engine.operators.prepare import prepare_for_output_pass
from fastprep.engine.plan.columns import trace_stages
from fastprep.engine.plan.lowering import get_match_mask_name
from fastprep.engine.plan.program import Program
from fastprep.engine.plan.stages import ROW, SELECTION_MASK, MaterializedRows, Partition
from fastprep.engine.rescan import RescannedBlock
from fastprep.engine.table import Table
from fastprep.names import col, to_hidden_name

STAGE_INDEX = to_hidden_name("stage index")
REASON = to_hidden_name("reason")
OTHER_ROW = to_hidden_name("other row")

PartitionEncoder = Callable[[int, pl.DataFrame], Any]


@dataclass
class RunMetrics:
    """Counts by stage index. They are complete after the output pass has been exhausted."""

    rows_out: int = 0
    match_counts: Counter[int] = field(default_factory=Counter)
    changed_cell_counts: Counter[int] = field(default_factory=Counter)
    added_row_counts: Counter[int] = field(default_factory=Counter)
    examples: dict[int, str | None] = field(default_factory=dict)
    rejects: list[tuple[int | None, Block]] = field(default_factory=list)
    """Each partition's source row offset, and its rejected input rows with a relative `ROW`."""


@dataclass
class _PartitionOutput:
    row_count: int = 0
    encoded: Any = None
    match_counts: Counter[int] = field(default_factory=Counter)
    changed_counts: Counter[int] = field(default_factory=Counter)
    examples: dict[int, str | None] = field(default_factory=dict)
    failure: tuple[int, int | None, str] | None = None
    rejects: Block | None = None
    moved_rejects: Sequence[Block | None] = ()


@frozen_dataclass
class _OutputTask:
    """The output pass over one partition."""

    programs: Mapping[tuple[int, int | None], Program]
    """By a partition's `first_stage` and `superseded_at_stage`."""
    refuse_stages: frozenset[int]
    """The stages whose matches fail the run."""
    reject_stages: frozenset[int]
    """The stages whose matches are stored as rejects."""
    example_stages: frozenset[int]
    """The stages whose first match is quoted in a notice."""
    outputs: Sequence[str]
    encode: PartitionEncoder
    store: PartitionStore
    source_starts: np.ndarray
    source_schema: pl.Schema

    def run_on_source_rows(self, partition_index: int, rows: pl.DataFrame) -> _PartitionOutput:
        return self((partition_index, Partition(MemoryBlock(rows), 0), ()))

    def __call__(self, item: tuple[int, Partition, Sequence[Block]]) -> _PartitionOutput:
        partition_index, partition, moved_rejects = item
        if self.reject_stages and isinstance(partition.data, RescannedBlock):
            partition = replace(partition, data=partition.data.load_block())
        program = self.programs[partition.first_stage, partition.superseded_at_stage]
        result, output = program.run(partition), _PartitionOutput()
        for stage_index in program.matching_stages:
            output.match_counts[stage_index] = int(result[get_match_mask_name(stage_index)].sum())
            if stage_index in self.refuse_stages and output.match_counts[stage_index]:
                row_index, reason, _ = program.compute_reasons(stage_index, result, 1).row(0)
                output.failure = (
                    stage_index,
                    result[SOURCE_ROW_INDEX][row_index] if partition.first_stage else row_index,
                    reason,
                )
                return output
            if stage_index in self.example_stages and output.match_counts[stage_index]:
                first_match = program.compute_reasons(stage_index, result, 1)
                output.examples[stage_index] = first_match["reason"].item()
        for stage_index, flag in program.changes:
            output.changed_counts[stage_index] += int(result[flag].sum())
        if partition.superseded_at_stage is None:
            selection_mask = result[SELECTION_MASK] if program.is_filtered else None
            rows = select_and_filter(result, self.outputs, selection_mask)
            output.row_count = rows.height
            output.encoded = self.encode(partition_index, rows)
        rejects = [
            program.compute_reasons(stage_index, result).select(
                pl.col("at").alias(ROW), pl.lit(stage_index, pl.Int32).alias(STAGE_INDEX),
                pl.col("reason").alias(REASON), pl.col("other").alias(OTHER_ROW),
            )
            for stage_index in program.matching_stages
            if stage_index in self.reject_stages and output.match_counts[stage_index]
        ]  # fmt: skip
        if moved_rejects:
            rejects.append(load_blocks(moved_rejects).with_columns(pl.col(ROW) - partition.start))
        if rejects:
            self._store_rejects(
                pl.concat(rejects).sort(ROW, maintain_order=True), partition, result, output
            )
        return output

    def _store_rejects(
        self,
        rejects: pl.DataFrame,
        partition: Partition,
        result: pl.DataFrame,
        output: _PartitionOutput,
    ) -> None:
        if partition.first_stage:
            # A moved row's input values are in its source partition. A generated row has none.
            source_indices = result[SOURCE_ROW_INDEX].gather(rejects[ROW])
            moved = rejects.with_columns(source_indices.alias(ROW)).drop_nulls(ROW)
            moved = moved.sort(ROW, maintain_order=True)  # Exploded rows share a source row.
            output.moved_rejects = scatter_to_partitions(self.store, self.source_starts, moved)
            rejects = rejects.filter(source_indices.is_null())
        rows = partition.data.load(row_indices=rejects[ROW])
        input_columns = [
            column
            for column in rows
            if not partition.first_stage or self.source_schema.get(column.name) == column.dtype
        ]
        output.rejects = self.store.put(rejects.with_columns(input_columns))


def execute_output_pass(
    table: Table,
    encode: PartitionEncoder,
    metrics: RunMetrics,
    *,
    count_cells: bool = True,
    keep_rejects: bool = False,
    with_source_index: bool = False,
    release_partitions: bool = False,
    keep_dictionaries: bool = False,
    omitted_columns: Collection[str] = (),
    needs_large_partitions: bool = False,
    name: str = "write",
) -> Iterator[Any]:
    """Call `encode(index, rows)` in each partition's task, and yield the results in row order.

    If `release_partitions` is True, free each partition after encoding it; `table` cannot be
    executed again. If `keep_dictionaries` is True, strings may reach `encode` as Enum. It does
    not receive `omitted_columns`, which the writer copies from the input. If
    `needs_large_partitions` is True, a streamed source is not divided into smaller partitions.
    """
    if not table.is_materialized:
        table.needs_whole_rows |= keep_rejects
        table.apply_column_plan(trace_stages(table.declared_stages, table.table_schema))
    prepare_for_output_pass(table)
    if with_source_index:
        table.materialize_source()
    outputs = [name for name in table.table_schema.schema if name not in omitted_columns]
    outputs += [SOURCE_ROW_INDEX] if with_source_index else []
    task = _build_output_task(
        table, outputs, encode, keep_rejects, count_cells, set(outputs if keep_dictionaries else ())
    )
    with table.runner.track_pass(name):
        results = _run_output_tasks(table, task, release_partitions, needs_large_partitions)
        for start, is_active, output in results:
            if output.failure is not None:
                stage_index, row_index, reason = output.failure
                raise table.build_row_error(
                    stage_index,
                    row_index if start is None or row_index is None else start + row_index,
                    reason,
                )
            metrics.rows_out += output.row_count
            metrics.match_counts.update(output.match_counts)
            metrics.changed_cell_counts.update(output.changed_counts)
            metrics.examples = output.examples | metrics.examples
            if output.rejects is not None:
                metrics.rejects.append((start, output.rejects))
            if is_active:
                yield output.encoded
    metrics.rejects.sort(key=lambda entry: (entry[0] is None, entry[0]))
    for partition in table.partitions if table.is_materialized else ():
        if not partition.first_stage:
            continue
        op = table.stages[partition.first_stage - 1].op
        if isinstance(op, MaterializedRows) and op.added:
            metrics.added_row_counts[partition.first_stage - 1] += partition.data.row_count
    for stage_index, stage in enumerate(table.stages):
        if isinstance(stage.op, MaterializedRows):
            metrics.added_row_counts[stage_index] -= stage.op.replaced_row_count


def _build_output_task(
    table: Table,
    outputs: list[str],
    encode: PartitionEncoder,
    keep_rejects: bool,
    count_cells: bool,
    dictionary_columns: set[str],
) -> _OutputTask:
    refuse_stages = frozenset(table.find_stages(ops.Refuse))
    reject_stages = frozenset(table.find_stages(ops.Reject) if keep_rejects else ())
    example_stages = frozenset(
        index
        for index, stage in enumerate(table.stages)
        if isinstance(stage.op, ops.Note) and stage.op.example is not None
    )
    compile_program = partial(
        table.compile_program,
        count_rows=True,
        count_cells=count_cells,
        explain=refuse_stages | reject_stages | example_stages,
        dictionary_columns=dictionary_columns,
    )
    partitions = (
        table.partitions if table.is_materialized else [Partition(MemoryBlock(pl.DataFrame()), 0)]
    )
    programs = {}
    for partition in partitions:
        first_stage, stop_stage = partition.first_stage, partition.superseded_at_stage
        if (first_stage, stop_stage) in programs:
            continue
        names = list(outputs) if stop_stage is None else []
        if first_stage:
            names.append(SOURCE_ROW_INDEX)
        projection = {name: col(name) for name in names}
        programs[first_stage, stop_stage] = compile_program(partition, projection, stop_stage)
    starts = np.array(
        [partition.start for partition in partitions if not partition.first_stage], np.int64
    )
    store, schema = table.runner.store, table.source.schema
    return _OutputTask(
        programs,
        refuse_stages,
        reject_stages,
        example_stages,
        outputs,
        encode,
        store,
        starts,
        schema,
    )


def _run_output_tasks(
    table: Table, task: _OutputTask, release_partitions: bool, needs_large_partitions: bool
) -> Iterator[tuple[int | None, bool, _PartitionOutput]]:
    """Yield each partition's source offset (None if generated), is_active flag and output."""
    if not table.is_materialized:
        outputs_by_start = table.read(
            task.run_on_source_rows, is_streamed=not needs_large_partitions
        )
        yield from ((start, True, output) for start, output in outputs_by_start)
        return
    sources = [partition for partition in table.partitions if not partition.first_stage]
    is_superseded = sources[0].superseded_at_stage is not None
    # Superseded source partitions run last, as they store the rejects of their moved rows.
    leading_partitions = [
        partition for partition in table.partitions if partition.first_stage or not is_superseded
    ]
    moved_rejects = []
    run = partial(table.runner.map, task)
    outputs = table.track_progress(
        leading_partitions,
        run((index, partition, ()) for index, partition in enumerate(leading_partitions)),
    )
    for partition, output in zip(leading_partitions, outputs, strict=True):
        if release_partitions:
            block = partition.data
            table.runner.store.discard(
                [block.cached if isinstance(block, RescannedBlock) else block]
            )
        moved_rejects += [output.moved_rejects] if output.moved_rejects else []
        yield (
            None if partition.first_stage else partition.start,
            partition.superseded_at_stage is None,
            output,
        )
    if is_superseded:
        targets = zip(sources, transpose_blocks(moved_rejects, len(sources)), strict=True)
        for partition, output in zip(sources, run((0, *target) for target in targets), strict=True):
            yield partition.start, False, output
