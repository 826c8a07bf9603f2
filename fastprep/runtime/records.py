"""Transforms single records, with one cached plan for each input schema."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from fastprep import ops
from fastprep.core.forking import register_run
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.schema import TableSchema
from fastprep.engine.memory.store import MemoryBlock
from fastprep.engine.plan.lowering import get_match_mask_name
from fastprep.engine.plan.program import Program
from fastprep.engine.plan.stages import Partition, Stage
from fastprep.errors import DataError, UsageError, emit_notices
from fastprep.io.read import RecordReader
from fastprep.io.read.record import TypedRecord
from fastprep.names import col
from fastprep.runtime.notices import add_step_label
from fastprep.runtime.record_cache import CategoryCache, build_category_caches
from fastprep.runtime.record_evaluator import Record, compile_evaluator

_MAX_CACHED_PLANS = 64


@frozen_dataclass
class _RecordPlan:
    program: Program
    stages: list[Stage]
    output_names: list[str]
    caches: list[CategoryCache]
    uncached_program: Program
    """Computes the outputs and checks that `caches` do not cover."""
    evaluate_uncached: Callable[[Record], Record] | None
    """Runs `uncached_program` in Python, if its expressions are simple enough."""


class RecordTransformer:
    def __init__(
        self,
        reader: RecordReader,
        step_labels: Sequence[str],
        build_ops: Callable[[TableSchema], Sequence[tuple[int, ops.Op]]],
    ) -> None:
        """`build_ops` returns the ops for an input schema, each with the index of its step."""
        self._reader = reader
        self._step_labels = step_labels
        self._build_ops = build_ops
        self._plans: dict[tuple[object, ...], _RecordPlan] = {}

    def transform(self, record: Mapping[str, Any]) -> dict[str, Any]:
        register_run()
        row = self._reader.read(dict(record))
        schema_key = (*row.schema, *row.schema.values())
        if (plan := self._plans.get(schema_key)) is None:
            if len(self._plans) >= _MAX_CACHED_PLANS:
                self._plans.clear()
            plan = self._plans[schema_key] = self._build_plan(pl.Schema(row.schema))
        categories = [row.values[cache.column] for cache in plan.caches]
        values = _compute_from_caches(plan, row, categories)
        if values is None:
            result = _run_program(plan.program, row)
            values = result.row(0, named=True)
            matched_stages = _find_matched_stages(plan.program, values)
            for stage_index in matched_stages:
                self._report_match(plan, stage_index, result)
            for cache, category in zip(plan.caches, categories, strict=True):
                if cache.check_stages.isdisjoint(matched_stages):
                    cache.store_outputs(category, values)
        return {name: values[name] for name in plan.output_names}

    def _report_match(self, plan: _RecordPlan, stage_index: int, result: pl.DataFrame) -> None:
        """Emit the notice of a `Note` op, or raise the error of a `Refuse` op."""
        stage = plan.stages[stage_index]
        step, step_number = self._step_labels[stage.step_index], stage.step_index + 1
        if isinstance(stage.op, ops.Note):
            emit_notices([add_step_label(step, stage.op.text)])
            return
        reason = plan.program.compute_reasons(stage_index, result)["reason"][0]
        raise DataError(
            t"The record, in step {step_number} ({step}): {reason}", code="invalid_record"
        )

    def _build_plan(self, schema: pl.Schema) -> _RecordPlan:
        table_schema, stages = TableSchema.from_columns(schema), []
        for step_index, op in self._build_ops(table_schema):
            if op.needs_all_rows:
                step, step_number = self._step_labels[step_index], step_index + 1
                raise UsageError(
                    t"Step {step_number} ({step}) depends on other rows, so it cannot transform "
                    t"one record. Pass a frame.",
                    code="record_needs_other_rows",
                )
            stages.append(Stage(step_index, op, table_schema, table_schema.apply_op(op)))
            table_schema = stages[-1].after
        projection = {name: col(name) for name in table_schema.schema}
        refusals = [index for index, stage in enumerate(stages) if isinstance(stage.op, ops.Refuse)]
        program = Program(stages, table_schema, projection, count_rows=True, explain=refusals)
        caches = build_category_caches(stages, schema, table_schema)
        cached_names = {name for cache in caches for name in cache.output_names}
        cached_checks = {index for cache in caches for index in cache.check_stages}
        uncached_program = Program(
            [stage for index, stage in enumerate(stages) if index not in cached_checks],
            table_schema,
            {name: value for name, value in projection.items() if name not in cached_names},
            count_rows=True,
        )
        return _RecordPlan(
            program.optimize_for_latency(),
            stages,
            list(projection),
            caches,
            uncached_program.optimize_for_latency(),
            compile_evaluator(uncached_program, schema),
        )


def _compute_from_caches(
    plan: _RecordPlan, row: TypedRecord, categories: Sequence[str | None]
) -> dict[str, Any] | None:
    """Return the output values, or None on a cache miss or if the record matches a check."""
    if not plan.caches and plan.evaluate_uncached is None:
        return None
    values: dict[str, Any] = {}
    for cache, category in zip(plan.caches, categories, strict=True):
        if (outputs := cache.get_outputs(category)) is None:
            return None
        values.update(outputs)
    if plan.evaluate_uncached is not None:
        values = plan.evaluate_uncached(row.values) | values
    elif (result := _run_program(plan.uncached_program, row)).width:
        values.update(result.row(0, named=True))
    return None if _find_matched_stages(plan.uncached_program, values) else values


def _run_program(program: Program, row: TypedRecord) -> pl.DataFrame:
    try:
        return program.run(Partition(MemoryBlock(row.to_frame()), 0))
    except pl.exceptions.PolarsError as error:
        raise DataError(
            t"The record could not be computed: {error}", code="compute_error"
        ) from error


def _find_matched_stages(program: Program, values: Mapping[str, object]) -> list[int]:
    return [index for index in program.matching_stages if values[get_match_mask_name(index)]]
