"""Keeps the input values of masked columns out of errors, rejects and fitted files."""

import re
from collections.abc import Sequence
from itertools import groupby
from string.templatelib import Interpolation, Template
from typing import Self

import polars as pl

from fastprep.core.expressions import Schema
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.schema import TableSchema
from fastprep.engine.plan.planner import plan_steps
from fastprep.engine.plan.stages import Stage
from fastprep.engine.table import READ_STEP_INDEX, Table
from fastprep.errors import DataError, FastprepError, UsageError, format_values
from fastprep.io.rejects_format import escape_name
from fastprep.messages import REDACTED, Message, Option
from fastprep.names import col
from fastprep.runtime.fit import FittedStep
from fastprep.runtime.private_columns import Lineage
from fastprep.runtime.redaction import find_category_columns, find_stored_columns, has_nested_table
from fastprep.step import Step, build_step_labels

# The fields of an error that hold free text, in which a value need not be quoted.
_FREE_TEXT_FIELDS = ("reason", "cause", "error")
_LOCATION_FIELDS = ("column", "file", "line", "location", "step", "step_label", "step_number")


@frozen_dataclass
class MaskingRecipe:
    """The steps and column roles of a recipe that masks at least one column."""

    steps: Sequence[Step]
    target: str | None
    ids: tuple[str, ...]

    @classmethod
    def from_steps(
        cls, steps: Sequence[Step], target: str | None, ids: tuple[str, ...]
    ) -> Self | None:
        """Return None if no step masks values."""
        has_mask = any(step.traits.masks_values for step in steps)
        return cls(steps, target, ids) if has_mask else None

    def trace_lineage(self, table: Table) -> Lineage:
        table_schema = TableSchema(dict(table.source.schema), self.target)
        return Lineage(table_schema, self.steps, table.declared_stages)

    def redact_error(self, error: DataError, schema: Schema | None) -> None:
        """Remove data values from `error`, unless its step reads no masked column of `schema`."""
        step_number = error.fields.get("step_number")
        if schema and isinstance(step_number, int) and self._is_unmasked(step_number - 1, schema):
            return
        fields = {name: error.fields[name] for name in _LOCATION_FIELDS if name in error.fields}
        free_texts = [str(error.fields[name]) for name in _FREE_TEXT_FIELDS if name in error.fields]
        column_names = [*(schema or ()), str(fields.get("column", ""))]
        pattern = re.compile(_build_quoted_span_pattern(column_names))

        def redact_text(text: str) -> str:
            for free_text in filter(None, free_texts):
                text = text.replace(free_text, f"{REDACTED}.")
            return pattern.sub(rf"\1{REDACTED}", text)

        parts: list[str | Interpolation] = []
        for is_option, group in groupby(error.message.parts, lambda part: isinstance(part, Option)):
            if is_option:
                parts += map(Interpolation, group)
            else:
                parts.append(redact_text("".join(map(str, group))))
        # The library error that this one wraps can quote values too.
        error.__cause__ = error.__context__ = None
        if (redacted := Message(Template(*parts))) != error.message:
            redacted = Message(
                t"{redacted} Values are not shown because the recipe masks columns. Look them up "
                t"in the input."
            )
        error.message = Message(redacted, error.code, **fields)
        error.args = (error.message,)

    def _is_unmasked(self, step_index: int, schema: Schema) -> bool:
        """Return True if a dry run proves that the step reads no value that is masked later."""
        if not any(step.traits.masks_values for step in self.steps[step_index:]):
            return True
        try:
            input_schema = table_schema = TableSchema.from_columns(schema, self.target, self.ids)
            plans = plan_steps(self.steps, 0, input_schema)
        except FastprepError:
            return False
        if len(plans) < len(self.steps):
            return False
        stages = []
        for plan in plans:
            for op in plan.ops:
                stages.append(Stage(plan.index, op, table_schema, table_schema.apply_op(op)))
                table_schema = stages[-1].after
        trace = Lineage(input_schema, self.steps, stages).steps[step_index]
        selected = (trace.inputs[name] for name in plans[step_index].reads if name in trace.inputs)
        return not any(version.is_secret for version in (*trace.reads, *selected))


def build_rejects_redactions(table: Table, lineage: Lineage, schema: Schema) -> dict[str, pl.Expr]:
    """Return an expression for each column of the rejects, of `schema`, that can hold a secret."""
    if not (secret_names := lineage.secret_names):
        return {}
    redactions = {
        name: redact_values(col(name))
        for name in ("_raw", *map(escape_name, secret_names))
        if name in schema
    }
    secret_steps = [
        table.get_step_label(index)
        for index, step in enumerate(lineage.steps)
        if step.has_secret_quotes
    ]
    step, reason = pl.col("_step"), pl.col("_reason")
    quoted_span = _build_quoted_span_pattern(list(lineage.sources))
    redactions["_reason"] = (
        pl.when(step.is_in(secret_steps))
        .then(pl.lit(REDACTED))
        .when(step == table.get_step_label(READ_STEP_INDEX))
        .then(reason.str.replace(quoted_span, f"${{1}}{REDACTED}"))
        .otherwise(reason)
    )
    return redactions


def redact_values(values: pl.Expr) -> pl.Expr:
    """Replace each non-null value with the placeholder."""
    return pl.when(values.is_not_null()).then(pl.lit(REDACTED))


def validate_column_names(fitted_steps: Sequence[FittedStep], lineage: Lineage) -> None:
    """Raise if a step names new columns after the values of a column that is masked later."""
    for index, fitted in enumerate(fitted_steps):
        for column in find_category_columns(fitted, lineage, index):
            if lineage.steps[index].inputs[column].is_secret:
                step = fitted.step.key
                raise UsageError(
                    t"The step {step} names columns after the values of {column!r}, which a later "
                    t"step masks. Exclude the column from {step}, or mask it first.",
                    code="column_names_have_masked_values",
                )


def validate_saved_state(fitted_steps: Sequence[FittedStep], lineage: Lineage) -> None:
    """Raise if a fitted file would hold input values of a masked column."""
    for column in lineage.secret_names:
        if isinstance(lineage.steps[0].before.schema[column], pl.Enum):
            raise UsageError(
                t"The masked column {column!r} is an Enum, whose categories the fitted file would "
                t"list. Cast it to String before fitting.",
                code="fitted_file_has_masked_values",
            )
    labels = build_step_labels([fitted.step for fitted in fitted_steps])
    for index, (step, fitted) in enumerate(zip(labels, fitted_steps, strict=True)):
        if fitted.step.traits.training_only:  # `redact_learned` removes the values.
            continue
        stored_names = find_stored_columns(lineage, index, fitted.state, fitted.columns)
        names = [
            name
            for name in lineage.steps[index].secret_reads
            if name in stored_names
            or has_nested_table(fitted.state, name)
            or fitted.step.traits.stores_training_rows
        ]
        if names:
            columns = format_values(names)
            raise UsageError(
                t"The step {step} learned values of {columns}, which a later step masks, so the "
                t"fitted file would disclose them. Exclude these columns from {step}, or mask "
                t"them before it.",
                code="fitted_file_has_masked_values",
            )


def _build_quoted_span_pattern(column_names: Sequence[str]) -> str:
    """Match from the first quote to the last, since a value can contain quotes itself.

    Group 1 is the text before the span, which can have quoted column names and apostrophes.
    The syntax is valid in both Python and Polars.
    """
    names = "|".join(pl.escape_regex(repr(name)) for name in column_names)
    return rf"""(?s)^((?:[^'"]|{names}|\b'\b)*)\B['"].*['"]\B"""
