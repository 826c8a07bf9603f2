"""Inverts fitted steps, in reverse order."""

from collections.abc import Sequence

import polars as pl

from fastprep import ops
from fastprep.core.schema import TableSchema
from fastprep.engine.table import Table
from fastprep.messages import Message
from fastprep.runtime.fit import FittedStep
from fastprep.runtime.replay import replay_steps
from fastprep.step import add_step_context


def invert_steps(
    table: Table, fitted_steps: Sequence[FittedStep], input_schema: TableSchema
) -> None:
    """Add the inverse ops to `table`. A column stops at a non-invertible step that rewrote it."""
    step_schemas: dict[int, TableSchema] = {}
    forward_ops: dict[int, list[ops.Op]] = {}
    for index, op, step_schema in replay_steps(fitted_steps, input_schema, drop_rows=False):
        step_schemas[index] = step_schema
        forward_ops.setdefault(index, []).append(op)
    blocked_by: dict[str, int] = {}  # The index of the step at which each column stopped.
    for index in sorted(step_schemas, reverse=True):
        fitted, schema = fitted_steps[index], table.table_schema.schema
        step, context = fitted.step, fitted.build_context(step_schemas[index])
        with add_step_context(index, step):
            inverse_ops = list(step.invert(fitted.state, context, schema))
            blocked_names = sorted(blocked_by.keys() & _get_changed_columns(inverse_ops))
            if blocked_names:
                unblocked = {name: schema[name] for name in schema if name not in blocked_by}
                inverse_ops = list(step.invert(fitted.state, context, unblocked))
            for column in blocked_names:
                later_step = table.get_step_label(blocked_by[column])
                notice = Message(
                    t"Column {column!r} is not restored, as {later_step} rewrote it and is not "
                    t"invertible",
                    code="column_not_restored",
                )
                table.add_op(index, ops.Note(pl.lit(True), notice))
            for op in inverse_ops:
                table.add_op(index, op)
                blocked_by = {op.renames.get(name, name): blocked_by[name] for name in blocked_by}
        if not step.traits.preserves_scale:
            rewritten = _get_changed_columns(forward_ops[index]) - _get_changed_columns(inverse_ops)
            rewritten &= step_schemas[index].schema.keys() & schema.keys()
            blocked_by = dict.fromkeys(rewritten, index) | blocked_by


def _get_changed_columns(step_ops: Sequence[ops.Op]) -> set[str]:
    """Return the columns that `step_ops` write, or remove by name."""
    written = {name for op in step_ops for name in op.writes}
    return written.union(*(op.names for op in step_ops if isinstance(op, ops.Remove)))
