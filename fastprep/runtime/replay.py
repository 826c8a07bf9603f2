"""Replays fitted steps as ops for new rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from fastprep import ops
from fastprep.core.expressions import get_referenced_columns
from fastprep.core.schema import TableSchema
from fastprep.engine.table import READ_STEP_INDEX, Table
from fastprep.errors import DataError
from fastprep.names import is_hidden
from fastprep.runtime.fit import FittedStep
from fastprep.step import add_step_context

_CHECK_OPS = (ops.Reject, ops.Refuse, ops.Note)


def replay_steps(
    fitted_steps: Sequence[FittedStep],
    table_schema: TableSchema,
    *,
    drop_rows: bool,
    absent: pl.DataType | None = None,
) -> Iterator[tuple[int, ops.Op, TableSchema]]:
    """Yield each op for new rows, after its step's index and before that step's input schema.

    `absent` is the dtype of the target if the input lacks it. The steps then see a null target,
    and it is removed from the output along with the columns derived from it.
    """
    absent_names: set[str] = set()
    if absent is not None and table_schema.target is not None:
        absent_names.add(table_schema.target)
        null_target = ops.Set({table_schema.target: pl.lit(None, absent)})
        yield READ_STEP_INDEX, null_target, table_schema
        table_schema = table_schema.apply_op(null_target)
    for index, fitted in enumerate(fitted_steps):
        before = table_schema
        with add_step_context(index, fitted.step):
            step_ops = []
            traits = fitted.step.traits
            if not traits.training_only and (drop_rows or not traits.sorts_rows):
                step_ops = list(fitted.step.apply(fitted.state, fitted.build_context(table_schema)))
            kept_ops = []
            for op in step_ops if drop_rows else _remove_filters(step_ops):
                if not absent_names or _trace_absent_target(op, table_schema, absent_names):
                    table_schema = table_schema.apply_op(op)
                    kept_ops.append(op)
        yield from ((index, op, before) for op in kept_ops)
    if absent_names:
        yield READ_STEP_INDEX, ops.Remove(sorted(absent_names)), table_schema


def _remove_filters(step_ops: Sequence[ops.Op]) -> list[ops.Op]:
    """Raise for invalid values instead of rejecting them, and omit ops that only filter rows."""
    step_ops = [op for op in step_ops if not isinstance(op, ops.Note) or op.text]
    filters = [op for op in step_ops if isinstance(op, ops.Reject)]
    has_only_checks = all(isinstance(op, _CHECK_OPS) or _writes_only_hidden(op) for op in step_ops)
    if filters and has_only_checks and not any(op.invalid for op in filters):
        return []
    kept_ops: list[ops.Op] = [
        ops.Refuse(op.when, op.reason) if isinstance(op, ops.Reject) else op
        for op in step_ops
        if not isinstance(op, ops.Reject) or op.invalid
    ]
    while kept_ops and _writes_only_hidden(kept_ops[-1]):
        kept_ops.pop()
    return kept_ops


def _writes_only_hidden(op: ops.Op) -> bool:
    return bool(op.writes) and all(map(is_hidden, op.writes))


def _trace_absent_target(op: ops.Op, table_schema: TableSchema, absent_names: set[str]) -> bool:
    """Update `absent_names`, the absent target and its derivatives. Return whether `op` runs."""
    if isinstance(op, ops.Refuse | ops.Note):
        return absent_names.isdisjoint(get_referenced_columns([op.when], {}))
    dependencies = op.get_dependencies({})
    derived = {name for name, inputs in dependencies.items() if not absent_names.isdisjoint(inputs)}
    if derived and isinstance(op, ops.Repeats):
        raise DataError(
            t"It compares the target too, so other rows would count as equal without it. "
            t"Add the target to the input, or fit again with `columns` that leave it out.",
            code="target_required",
        )
    if features := derived.intersection(table_schema.schema) - absent_names:
        column = min(features)
        raise DataError(
            t"Column {column!r} is computed from the target. Add that to the input.",
            code="target_required",
        )
    absent_names.difference_update(name for name in op.writes if is_hidden(name))
    output_names = {op.renames.get(name, name) for name in absent_names} | derived
    absent_names.clear()
    absent_names.update(output_names)
    return True


def raise_on_bad_rows(table: Table) -> None:
    """Make the rows that the reader would reject fail the run instead."""
    table.stages = [
        replace(stage, op=ops.Refuse(stage.op.when, stage.op.reason))
        if isinstance(stage.op, ops.Reject)
        else stage
        for stage in table.stages
    ]
