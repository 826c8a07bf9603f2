"""Compile stages to a program, and run it on one partition as a lazy Polars plan."""

from collections.abc import Collection, Mapping, Sequence
from typing import Self, TypedDict

import polars as pl

from fastprep import ops
from fastprep.core.expressions import POSITION, SOURCE_ROW_INDEX
from fastprep.core.frames import build_frame, is_short_and_wide, select_and_filter
from fastprep.core.polars_compat import collect_in_memory
from fastprep.core.schema import TableSchema
from fastprep.engine.memory.compaction import decode_integers
from fastprep.engine.plan.attach import load_attached_columns, scatter_columns
from fastprep.engine.plan.dictionary_pushdown import DictionaryPushdown
from fastprep.engine.plan.lowering import (
    Assign,
    CallOp,
    Instruction,
    Lowering,
    get_match_mask_name,
    merge_assignments,
    prune_instruction,
)
from fastprep.engine.plan.rule_groups import combine_rule_reasons
from fastprep.engine.plan.stages import (
    ROW,
    SELECTION_MASK,
    AssignPositions,
    Attach,
    Partition,
    Stage,
)
from fastprep.names import col


class ProgramOptions(TypedDict, total=False):
    """The keyword options of `Program`."""

    count_rows: bool
    count_cells: bool
    explain: Collection[int]
    dictionary_columns: Collection[str]


class Program:
    """The stages from index `first_stage`, pruned to what `projection` and the counts require.

    `count_rows` and `count_cells` add masks of matched rows and changed values. `explain` lists
    the stages whose reasons can be computed. String outputs in `dictionary_columns` may be
    returned as Enum.
    """

    def __init__(
        self,
        stages: Sequence[Stage],
        table_schema: TableSchema,
        projection: Mapping[str, pl.Expr],
        first_stage: int = 0,
        count_rows: bool = False,
        count_cells: bool = False,
        explain: Collection[int] = (),
        dictionary_columns: Collection[str] = (),
    ) -> None:
        self._stages, self._dictionary_columns = stages, dictionary_columns
        self._input_schema = (
            stages[first_stage].before if first_stage < len(stages) else table_schema
        )
        lowering = Lowering(count_cells, explain)
        lowered = [
            (stage_index, instruction)
            for stage_index in range(first_stage, len(stages))
            for instruction in lowering.lower_stage(stage_index, stages[stage_index])
        ]
        self.is_filtered = lowering.is_filtered
        self.matching_stages = lowering.matching_stages
        self.changes = lowering.changes
        self._copies = lowering.copies
        self._output_names = list(projection)
        self._names = [
            *projection,
            *(
                get_match_mask_name(stage_index)
                for stage_index in self.matching_stages
                if count_rows or stage_index in explain
            ),
            *(flag for _, flag in self.changes),
            *(name for copies in self._copies.values() for name in copies),
            *([SELECTION_MASK] if self.is_filtered else []),
        ]
        self._required_columns = set(self._names)
        # `with_columns` gives a literal the height of the frame, which `select` would not.
        outputs = {
            name: expression
            for name, expression in projection.items()
            if not expression.meta.eq(pl.col(name))
        }
        final = prune_instruction(Assign(outputs), table_schema.columns, self._required_columns)
        self._instructions = [final] if final else []
        self.computed_stages: set[int] = set()
        """The indices of the stages whose expressions it evaluates."""
        self.computed_columns: set[str] = set()
        """The columns that those stages write."""
        for stage_index, instruction in reversed(lowered):
            input_columns = stages[stage_index].before.columns
            pruned = prune_instruction(instruction, input_columns, self._required_columns)
            if pruned is not None:
                self._instructions.append(pruned)
            if isinstance(pruned, Assign):
                self.computed_stages.add(stage_index)
                self.computed_columns.update(pruned.columns)
        self._instructions.reverse()

    @property
    def input_columns(self) -> Collection[str]:
        """The columns that it loads from a partition."""
        return self._required_columns

    @property
    def instructions(self) -> Sequence[Instruction]:
        return self._instructions

    def optimize_for_latency(self) -> Self:
        """Merge independent instructions in place, since each has a fixed cost for one row."""
        self._instructions = merge_assignments(self._instructions)
        return self

    def run(self, partition: Partition, frame: pl.DataFrame | None = None) -> pl.DataFrame:
        """Return the outputs for all rows of `partition`, or of `frame` if given.

        Dropped rows are included, with `SELECTION_MASK` false.
        """
        dictionaries: dict[str, pl.Series] = {}
        if frame is None:
            frame, dictionaries = decode_integers(
                partition.data.load_encoded(self._required_columns),
                partition.data.encodings,
                self._required_columns,
            )
        plan, pushdown = self._build_input_plan(partition, frame), DictionaryPushdown(dictionaries)
        plan = pushdown.decode_columns(plan) if dictionaries else plan
        for instruction in self._instructions:
            if isinstance(instruction, CallOp):
                plan = _apply_call(instruction, partition, plan)
                pushdown.invalidate_columns(instruction.outputs)
            elif dictionaries:
                plan = plan.with_columns_seq(
                    pushdown.rewrite_expressions(instruction.columns, instruction.reads)
                )
            else:
                plan = plan.with_columns_seq(instruction.columns.values())
        if dictionaries:
            plan = plan.with_columns_seq(pushdown.build_enum_lookups(self._dictionary_columns))
            plan = plan.select_seq(map(col, self._names))
        # On few rows, finding common subexpressions takes longer than evaluating them twice.
        has_many_rows = frame.height > 1 and not is_short_and_wide(frame)
        result = collect_in_memory(plan, eliminate_subexpressions=has_many_rows)
        return select_and_filter(result, self._names)

    def compute_rows_at(self, partition: Partition, indices: pl.Series) -> pl.DataFrame:
        """Return the outputs at the ascending `indices`, skipping other rows if possible."""
        if not all(isinstance(instruction, Assign) for instruction in self._instructions):
            return self.run(partition)[indices]
        rows = partition.data.load(self._required_columns, indices)
        row_indices = indices.cast(pl.Int64) + partition.start
        index_columns = dict.fromkeys(_get_index_columns(partition), row_indices)
        return self.run(
            partition, rows.hstack([values.alias(name) for name, values in index_columns.items()])
        )

    def compute_selected_rows(self, partition: Partition) -> pl.DataFrame:
        frame = self.run(partition)
        return (
            select_and_filter(frame, self._output_names, frame[SELECTION_MASK])
            if self.is_filtered
            else frame
        )

    def compute_reasons(
        self, stage_index: int, result: pl.DataFrame, max_count: int | None = None
    ) -> pl.DataFrame:
        """Return `at` (the row index), `reason` and `other` for the rows that match a stage.

        `other` is the index of a row that the reason refers to, such as the kept duplicate.
        """
        op, copies = self._stages[stage_index].op, self._copies[stage_index]
        indices = result[get_match_mask_name(stage_index)].arg_true()[:max_count]
        copied_columns = (result[copy].gather(indices).alias(name) for copy, name in copies.items())
        rows = build_frame([indices.alias(ROW), *copied_columns])
        other_row = op.other_row if isinstance(op, ops.Reject) else None
        assert isinstance(op, ops.Reject | ops.Refuse | ops.Note)
        reason = op.example if isinstance(op, ops.Note) else op.reason
        assert reason is not None
        if isinstance(op, ops.Reject) and op.is_rule:
            reason = combine_rule_reasons(self._stages, stage_index, self._copies, result, indices)
        return rows.select(
            at=pl.col(ROW).cast(pl.Int64),
            reason=reason.cast(pl.String),
            other=pl.lit(None, pl.Int64) if other_row is None else other_row.fill_null(-1),
        )

    def _build_input_plan(self, partition: Partition, frame: pl.DataFrame) -> pl.LazyFrame:
        """Select the required columns. Generate row indices, and other absent columns as null."""
        present = frame.columns
        plan = select_and_filter(
            frame, [name for name in present if name in self._required_columns]
        ).lazy()
        if not (absent := self._required_columns.difference(present)):
            return plan
        row_indices = pl.int_range(partition.start, partition.start + frame.height, dtype=pl.Int64)
        index_columns = dict.fromkeys(_get_index_columns(partition), row_indices)
        types = {SOURCE_ROW_INDEX: pl.Int64(), **self._input_schema.columns}
        return plan.with_columns_seq(
            index_columns.get(name, pl.lit(None, types.get(name))).alias(name) for name in absent
        )


def _get_index_columns(partition: Partition) -> tuple[str, ...]:
    """Return the columns that equal the row index. `SOURCE_ROW_INDEX` does only at stage 0."""
    return (ROW,) if partition.first_stage else (ROW, SOURCE_ROW_INDEX)


def _apply_call(call: CallOp, partition: Partition, plan: pl.LazyFrame) -> pl.LazyFrame:
    op = call.op
    if isinstance(op, AssignPositions):
        selected_index = pl.col(SELECTION_MASK).cum_sum().cast(pl.Int64) - 1
        local_index = selected_index if call.is_filtered else pl.int_range(pl.len())
        return plan.with_columns_seq(
            (local_index + partition.attached[call.stage_index]).alias(POSITION)
        )
    if isinstance(op, Attach):
        return plan.with_columns_seq(
            load_attached_columns(op.columns, partition.attached[call.stage_index], partition)
        )
    frame = collect_in_memory(plan)
    inputs = collect_in_memory(
        frame.lazy().with_columns_seq(
            expression.alias(name) for name, expression in op.inputs.items()
        )
    )
    selection_mask = (
        frame[SELECTION_MASK] if call.is_filtered and not frame[SELECTION_MASK].all() else None
    )
    inputs = select_and_filter(inputs, op.inputs, selection_mask)
    results = op.function(inputs) if inputs.height else pl.DataFrame(schema=op.outputs)
    outputs = [results[name].cast(dtype) for name, dtype in op.outputs.items()]
    if selection_mask is not None:
        outputs = scatter_columns(outputs, selection_mask.arg_true(), frame.height)
    return frame.lazy().with_columns_seq(outputs)
