"""The engine's table: ordered partitions, and the stages that are applied to their rows."""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import polars as pl

from fastprep import ops
from fastprep.core.expressions import POSITION, get_referenced_columns
from fastprep.core.frames import estimate_frame_size, get_frame_size
from fastprep.core.lineage import Operation
from fastprep.core.schema import TableSchema
from fastprep.engine.memory.store import Block, MemoryBlock, PartitionStore
from fastprep.engine.plan.columns import ColumnPlan
from fastprep.engine.plan.program import Program, ProgramOptions
from fastprep.engine.plan.stages import (
    AssignPositions,
    Checkpoint,
    Partition,
    Stage,
)
from fastprep.engine.rescan import RescannedBlock
from fastprep.engine.scan import RowLocations, ScanTaskRewriter, SkippedColumnError, scan_source
from fastprep.engine.scheduling.runner import Runner
from fastprep.errors import DataError, UsageError
from fastprep.io.source import LINE, PROBLEM, RAW, ScanTask, Source
from fastprep.messages import Option
from fastprep.names import to_hidden_name
lazy from fastprep.engine.references import References

READ_STEP_INDEX = -1
"""The step index of the stage that rejects the reader's bad lines and values."""


class Table:
    def __init__(self, runner: Runner, source: Source) -> None:
        self.runner = runner
        self.source = source
        conventions = source.conventions
        self.table_schema = TableSchema(
            dict(source.schema),
            auxiliary_columns=tuple(filter(None, [conventions.source_column])),
            conventions=conventions,
        )
        self.step_labels: Sequence[str] = ()
        """The label of each step, for messages."""
        self.stages: list[Stage] = []
        self.declared_stages: list[Stage] = []
        """The ops as added. In `stages`, an executed op may be replaced by its result."""
        self.prepared_stage_count = 0
        """The number of leading stages whose own passes have run."""
        self.row_locations = RowLocations()
        self.references: References | None = None
        self.needs_whole_rows = source.rejects_rows
        """Whether every column must be read, because rows are rejected or shown as a whole."""
        self.find_copied_columns: Callable[[ColumnPlan], Collection[str]] = _find_no_columns
        """Returns the columns of a plan that the writer copies from the input without decoding."""
        self.skipped_columns: frozenset[str] = frozenset()
        """The input columns that are never decoded."""
        self.deferred_columns: frozenset[str] = frozenset()
        """The input columns that are not stored, but decoded by the pass that needs them."""
        self._partitions: list[Partition] | None = None
        if source.rejects_rows:
            problems = {PROBLEM: pl.String(), RAW: pl.String(), LINE: pl.Int64()}
            self.table_schema = replace(
                self.table_schema, columns={**self.table_schema.columns, **problems}
            )
            problem = pl.col(PROBLEM)
            self.add_op(READ_STEP_INDEX, ops.Reject(problem.is_not_null(), problem, invalid=True))

    def set_roles(self, target: str | None, ids: tuple[str, ...]) -> None:
        roles = TableSchema.from_columns(self.table_schema.schema, target, ids)
        self.table_schema = replace(self.table_schema, target=roles.target, ids=roles.ids)

    def apply_column_plan(self, plan: ColumnPlan) -> None:
        """Set the columns that scans skip or defer. It has no effect once the source is stored."""
        if self.is_materialized or not self.source.allows_projection:
            return
        if not self.needs_whole_rows:
            unused = plan.unused.difference(self.source.validated_columns)
            copied = plan.passthrough.keys() & self.find_copied_columns(plan)
            self.skipped_columns = unused.union(copied)
        if self._can_rescan:
            unread = self.source.verbatim_columns.intersection([*plan.unused, *plan.passthrough])
            self.deferred_columns = unread - self.skipped_columns

    def add_op(self, step: int, op: Operation) -> None:
        """Append `op` for the step with index `step`. It executes when a pass needs it."""
        if isinstance(op, ops.ComputeAll) and not self.runner.store.shares_memory:
            step_label = self.get_step_label(step)
            raise UsageError(
                t"Step {step_label} collects all rows in one process and cannot run with "
                t"{Option('cluster')}. Run this step without a cluster.",
                code="cluster_unsupported",
            )
        self.ensure_positions(op.expressions, step)
        after = self.table_schema.apply_op(op)
        self.declared_stages.append(Stage(step, op, self.table_schema, after))
        if isinstance(op, ops.Join):
            assert self.references is not None
            for bound_op in self.references.bind_join(op, self.table_schema.columns):
                self._append_stage(step, bound_op, self.table_schema.apply_op(bound_op))
            return
        if isinstance(op, ops.Set) and op.materialize:
            # Store the values in hidden columns, so that changes can be counted against the old.
            hidden_names = {
                name: to_hidden_name(f"kept {len(self.stages)} {name}") for name in op.columns
            }
            store_op = ops.Set(
                {hidden_names[name]: value for name, value in op.columns.items()}, materialize=True
            )
            self._append_stage(step, store_op, self.table_schema.apply_op(store_op))
            op = ops.Set({name: pl.col(hidden_names[name]) for name in op.columns}, op.changed)
        self._append_stage(step, op, after)

    def _append_stage(self, step: int, op: Operation, after: TableSchema) -> None:
        self.stages.append(Stage(step, op, self.table_schema, after))
        self.table_schema = after

    def ensure_positions(self, expressions: Sequence[pl.Expr], step: int = READ_STEP_INDEX) -> None:
        """Add an `AssignPositions` stage if `expressions` read `POSITION` and it is stale."""
        if POSITION not in get_referenced_columns(expressions, {}):
            return
        for stage in reversed(self.stages):
            if isinstance(stage.op, AssignPositions):
                return
            if stage.op.changes_rows:
                break
        self._append_stage(step, AssignPositions(), self.table_schema)

    def create_branch(self, stages: int | None = None) -> Table:
        """Return a table that shares these partitions, with the first `stages` stages or all."""
        partitions = self.partitions
        other = copy.copy(self)
        other.declared_stages = list(self.declared_stages)
        # Either table may free a checkpoint, so they share none.
        other.stages = [
            replace(stage, op=Checkpoint({})) if isinstance(stage.op, Checkpoint) else stage
            for stage in self.stages[:stages]
        ]
        if len(other.stages) < len(self.stages):
            end = len(other.stages)
            other.table_schema = self.stages[end].before
            other.prepared_stage_count = min(self.prepared_stage_count, end)
            partitions = [
                replace(partition, superseded_at_stage=None)
                if partition.superseded_at_stage is not None
                and partition.superseded_at_stage >= end
                else partition
                for partition in partitions
                if partition.first_stage <= end
            ]
        other._partitions = list(partitions)
        return other

    @property
    def is_materialized(self) -> bool:
        return self._partitions is not None

    def materialize_source(self) -> list[Partition]:
        """Read and store the source's partitions, on the first call only."""
        if self._partitions is None:
            with self.runner.track_pass("read"):
                blocks = self._cache_source() if self._can_rescan else self._store_source()
                self._partitions = [Partition(block, start) for start, block in blocks]
        return self._partitions

    @property
    def _can_rescan(self) -> bool:
        return self.source.can_rescan and self.runner.store.shares_memory

    def _store_source(self) -> Iterator[tuple[int, Block]]:
        source, store = self.source, self.runner.store
        return self.read(partial(_store_source_partition, store, source.is_in_memory, source.size))

    def _cache_source(self) -> Iterator[tuple[int, Block]]:
        """Cache the columns that are not deferred while they fit. The rest are rescanned."""
        source, store = self.source, self.runner.store
        names = [name for name in source.schema if name not in self.skipped_columns]
        cached_fraction = (len(names) - len(self.deferred_columns)) / max(len(source.schema), 1)
        total_bytes = source.size and int(source.size * cached_fraction)
        tasks_by_index: dict[int, list[ScanTask]] = {}

        def defer_columns(index: int, scan_tasks: list[ScanTask]) -> Sequence[ScanTask]:
            if not scan_tasks or not all(map(source.is_repeatable, scan_tasks)):
                return scan_tasks
            tasks_by_index[index] = scan_tasks
            return source.skip_columns(scan_tasks, self.deferred_columns)

        def cache_rows(index: int, rows: pl.DataFrame) -> Block:
            if (scan_tasks := tasks_by_index.pop(index, None)) is None:
                return store.put_source(rows, total_bytes)
            cached = store.cache_source(rows, total_bytes) if rows.width else None
            if cached is not None and not self.deferred_columns:
                return cached
            size = max(get_frame_size(rows), sum(scan_task.size for scan_task in scan_tasks))
            encodings = {} if cached is None else cached.encodings
            return RescannedBlock(source, scan_tasks, cached, rows.height, size, names, encodings)

        return self.read(cache_rows, defer_columns)

    @property
    def partitions(self) -> list[Partition]:
        """All partitions, including superseded ones. The first access reads the source."""
        return self.materialize_source()

    @partitions.setter
    def partitions(self, partitions: list[Partition]) -> None:
        self._partitions = partitions

    @property
    def active_partitions(self) -> list[Partition]:
        return [partition for partition in self.partitions if partition.superseded_at_stage is None]

    @property
    def starts(self) -> np.ndarray:
        """The first `ROW` of each live partition."""
        return np.array([partition.start for partition in self.active_partitions], np.int64)

    @property
    def total_row_count(self) -> int:
        """The number of rows in all partitions, including dropped and superseded rows."""
        return self.partitions[-1].start + self.partitions[-1].data.row_count

    def read[Output](
        self,
        task: Callable[[int, pl.DataFrame], Output],
        rewrite_tasks: ScanTaskRewriter | None = None,
        is_streamed: bool = False,
    ) -> Iterator[tuple[int, Output]]:
        """Scan the source, and yield each partition's row offset and `task(index, rows)`."""
        self.row_locations = RowLocations()
        return scan_source(
            self.runner,
            self.source,
            self.row_locations,
            task,
            self.skipped_columns,
            rewrite_tasks,
            is_streamed,
        )

    def compile_program(
        self,
        partition: Partition,
        projection: Mapping[str, pl.Expr],
        stop_stage: int | None = None,
        **options: Unpack[ProgramOptions],
    ) -> Program:
        """Return the program that computes `projection` after the stages before `stop_stage`."""
        stages = self.stages[:stop_stage]
        table_schema = (
            self.stages[len(stages)].before if len(stages) < len(self.stages) else self.table_schema
        )
        program = Program(stages, table_schema, projection, partition.first_stage, **options)
        if not partition.first_stage and not self.skipped_columns.isdisjoint(program.input_columns):
            # A step's fitted ops read a column that its dry run did not.
            raise SkippedColumnError(self.source)
        return program

    def compile_programs(
        self,
        projection: Mapping[str, pl.Expr],
        stop_stage: int | None = None,
        **options: Unpack[ProgramOptions],
    ) -> dict[int, Program]:
        """Return a program for each `first_stage` of the active partitions."""
        by_first_stage = {partition.first_stage: partition for partition in self.active_partitions}
        return {
            first_stage: self.compile_program(partition, projection, stop_stage, **options)
            for first_stage, partition in by_first_stage.items()
        }

    def run[Output](
        self,
        projection: Mapping[str, pl.Expr],
        task: Callable[[Program, Partition, Any], Output],
        stop_stage: int | None = None,
        extras: Sequence[Any] | None = None,
        explain: Collection[int] = (),
    ) -> Iterator[Output]:
        """Yield `task(program, partition, extra)` for each active partition, in order."""
        partitions = self.active_partitions
        programs = self.compile_programs(projection, stop_stage, explain=explain)
        items = zip(partitions, [None] * len(partitions) if extras is None else extras, strict=True)
        results = self.runner.map(lambda item: task(programs[item[0].first_stage], *item), items)
        return self.track_progress(partitions, results)

    def map[Output](
        self,
        projection: Mapping[str, pl.Expr],
        task: Callable[[pl.DataFrame], Output],
        stop_stage: int | None = None,
    ) -> Iterator[Output]:
        """Yield `task(rows)` for the `projection` of each active partition's selected rows."""
        return self.run(
            projection,
            lambda program, partition, _: task(program.compute_selected_rows(partition)),
            stop_stage,
        )

    def track_progress[Output](
        self, partitions: Sequence[Partition], results: Iterator[Output]
    ) -> Iterator[Output]:
        done_row_count, row_count = 0, sum(partition.data.row_count for partition in partitions)
        for partition, result in zip(partitions, results, strict=True):
            done_row_count += partition.data.row_count
            self.runner.report_progress(done_row_count, done_row_count / max(row_count, 1))
            yield result

    def attach(self, stage_index: int, op: Operation, values: Sequence[object]) -> None:
        """Replace a stage's op by `op`, and store one of `values` with each active partition."""
        self.attach_shared({stage_index: op}, values)

    def attach_shared(self, stage_ops: Mapping[int, Operation], values: Sequence[object]) -> None:
        """As `attach`, for several stages, by index, that share each partition's value."""
        remaining = iter(values)
        partitions = []
        for partition in self.partitions:
            if partition.superseded_at_stage is None:
                attached = {**partition.attached, **dict.fromkeys(stage_ops, next(remaining))}
                partition = replace(partition, attached=attached)
            partitions.append(partition)
        self.partitions = partitions
        for stage_index, op in stage_ops.items():
            self.stages[stage_index] = replace(self.stages[stage_index], op=op)

    def find_stages(self, op_type: type[Operation]) -> list[int]:
        """Return the indices of the stages whose op is an instance of `op_type`."""
        return [index for index, stage in enumerate(self.stages) if isinstance(stage.op, op_type)]

    def get_step_label(self, step: int) -> str:
        return self.step_labels[step] if 0 <= step < len(self.step_labels) else "read"

    def build_row_error(
        self, stage_index: int, source_row_index: int | None, reason: str
    ) -> DataError:
        """Return the error for a row that matched the `Refuse` stage at `stage_index`."""
        location = self.row_locations.format_location(source_row_index)
        if (step_index := self.stages[stage_index].step_index) == READ_STEP_INDEX:
            return DataError(t"{location}: {reason}", code="invalid_row")
        step_number, step_label = step_index + 1, self.get_step_label(step_index)
        return DataError(
            t"{location}, in step {step_number} ({step_label}): {reason}", code="invalid_row"
        )


def _find_no_columns(plan: ColumnPlan) -> Collection[str]:
    return ()


def _store_source_partition(
    store: PartitionStore,
    is_in_memory: bool,
    source_bytes: int | None,
    index: int,
    rows: pl.DataFrame,
) -> Block:
    if is_in_memory and store.shares_memory:
        return MemoryBlock(rows, estimate_frame_size(rows))
    return store.put_source(rows, source_bytes)
