"""Decide from op lineage which input columns are unused, passed through or computed on."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import field, replace

import polars as pl

from fastprep.core.frames import WIDE_COLUMN_COUNT
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.lineage import Operation
from fastprep.core.schema import TableSchema
from fastprep.engine.plan.planner import StepPlan, plan_steps
from fastprep.engine.plan.stages import Stage
from fastprep.errors import FastprepError
from fastprep.step import Step
from fastprep.step.column_usage import may_read

_WIDER_TYPES = (pl.String(), pl.Float64(), pl.Datetime("us"), pl.Boolean())
"""One type of each kind that a column inferred from a sample can turn out to have."""


@frozen_dataclass
class ColumnPlan:
    """The fate of each input column. One that is not unused or passed through is computed on."""

    unused: frozenset[str] = frozenset()
    """The columns that are dropped before any op or statistic reads them."""
    passthrough: Mapping[str, str] = field(default_factory=dict)
    """The output name of each column that no op or statistic reads, by input name."""
    unchanged: Mapping[str, str] = field(default_factory=dict)
    """As `passthrough`, but also with the columns that are read and never overwritten."""
    aligned_schema: Mapping[str, pl.DataType] | None = None
    """The output schema, if it is known and the output has exactly the input's rows, in order."""


class ColumnTracer:
    """Follow the input columns through a sequence of ops, until they are overwritten or dropped."""

    def __init__(self, table_schema: TableSchema, sort_reads_all_columns: bool = True) -> None:
        """If `sort_reads_all_columns`, an op that copies rows to new partitions reads them all."""
        self._sort_reads_all_columns = sort_reads_all_columns
        self.table_schema = table_schema
        self.unused: set[str] = set()
        self._input_names = {name: name for name in table_schema.schema}  # By current name
        self._read_inputs: set[str] = set()
        self._is_aligned = True

    @property
    def unread_names(self) -> list[str]:
        """The current names of the input columns that remain and have not been read."""
        names = self._input_names.items()
        return [name for name, input_name in names if input_name not in self._read_inputs]

    def mark_read(self, names: Iterable[str]) -> None:
        input_names = self._input_names
        self._read_inputs.update(input_names[name] for name in names if name in input_names)

    def mark_written(self, names: Iterable[str]) -> None:
        """An overwritten column is not unused, because it is read to count the changed values."""
        for name in names:
            self._input_names.pop(name, None)

    def trace_op(self, op: Operation, after: TableSchema) -> None:
        """Advance past `op`, whose output schema is `after`."""
        columns = self.table_schema.columns
        self.table_schema = after
        self._is_aligned &= not op.changes_rows
        if not self._input_names:
            return
        if self._sort_reads_all_columns and op.changes_rows and op.needs_all_rows:
            self.mark_read(self._input_names)
        self.mark_written(op.writes)
        if self._input_names:
            self.mark_read(op.get_read_columns(columns))
        for name in self._input_names.keys() & op.get_removed_columns(columns):
            if (input_name := self._input_names.pop(name)) not in self._read_inputs:
                self.unused.add(input_name)
        if renames := op.renames:
            self._input_names = {
                renames.get(name, name): input_name
                for name, input_name in self._input_names.items()
            }

    def build_plan(self) -> ColumnPlan:
        return ColumnPlan(
            frozenset(self.unused),
            {self._input_names[name]: name for name in self.unread_names},
            {input_name: name for name, input_name in self._input_names.items()},
            self.table_schema.schema if self._is_aligned else None,
        )


def trace_stages(stages: Sequence[Stage], output_schema: TableSchema) -> ColumnPlan:
    """Return the plan of `stages`, which are all the stages of a table."""
    tracer = ColumnTracer(stages[0].before if stages else output_schema)
    for stage in stages:
        tracer.trace_op(stage.op, stage.after)
    return tracer.build_plan()


def plan_columns(
    steps: Sequence[Step],
    plans: Sequence[StepPlan],
    table_schema: TableSchema,
    may_change_type: Callable[[str], bool],
) -> ColumnPlan:
    """Predict the plan of unfitted `steps` from `plans`, their dry runs on `table_schema`.

    A column for which `may_change_type` is true is unused only if it would be so with any type,
    because a column that is not read is not verified, and steps select columns by type.
    """
    column_plan, dropping_step_count = _trace_plans(steps, plans, table_schema)
    unverified = set(filter(may_change_type, column_plan.unused))
    column_count = len(table_schema.columns)
    unused = column_plan.unused
    if column_count > WIDE_COLUMN_COUNT and len(unverified) < column_count // 4:
        unused -= unverified  # Planning again would take longer than parsing them.
    for dtype in _WIDER_TYPES:
        if not (candidates := unverified & unused):
            break
        variant = replace(
            table_schema, columns={**table_schema.columns, **dict.fromkeys(candidates, dtype)}
        )
        unused -= candidates.difference(_find_unused(steps[:dropping_step_count], variant))
    return replace(column_plan, unused=unused)


def _find_unused(steps: Sequence[Step], table_schema: TableSchema) -> Collection[str]:
    try:
        return _trace_plans(steps, plan_steps(steps, 0, table_schema), table_schema)[0].unused
    except FastprepError:
        return ()


def _trace_plans(
    steps: Sequence[Step], plans: Sequence[StepPlan], table_schema: TableSchema
) -> tuple[ColumnPlan, int]:
    """Return the plan, and the number of steps through the last that drops an unused column."""
    tracer, dropping_step_count = ColumnTracer(table_schema), 0
    for plan in plans:
        step, unused_count = plan.step, len(tracer.unused)
        if step.learns_schema:
            # The ops of this and later steps are unknown. A column that their options do not
            # name is assumed to pass through, which only affects whether it is stored.
            tracer.mark_read(
                name
                for name in tracer.unread_names
                if any(may_read(later_step, name) for later_step in steps[plan.index :])
            )
            return replace(tracer.build_plan(), aligned_schema=None), dropping_step_count
        if step.traits.training_only or step.traits.reads_all_columns:
            tracer.mark_read(tracer.unread_names)
        elif plan.requests or step.learns:
            tracer.mark_read(plan.reads)
        for op, after in zip(plan.ops, plan.op_schemas, strict=True):
            tracer.trace_op(op, after)
        if len(tracer.unused) > unused_count:
            dropping_step_count = plan.index + 1
    return tracer.build_plan(), dropping_step_count
