"""Base classes for steps that work on a selection of columns."""

from collections.abc import Mapping
from typing import override

import polars as pl
from pydantic import Field

from fastprep.core.schema import TableSchema
from fastprep.errors import ColumnTypeError
from fastprep.names import match_column
from fastprep.ops import Add, Set
from fastprep.selectors import (
    Columns,
    Kind,
    Selector,
    everything,
    is_kind,
    resolve_columns,
    resolve_named,
)
from fastprep.step.base import Step
from fastprep.step.context import Context
from fastprep.step.identifiers import exclude_identifiers


class ColumnStep(Step, abstract=True):
    """A step that works on the columns selected by its `columns` option."""

    columns: Columns | None = Field(
        default=None,
        kw_only=False,
        description="A column name, a list of names or a selector. By default, all columns of a "
        "supported type, except the target and ids.",
    )

    def takes(self) -> tuple[Kind, ...]:
        """Return the kinds of column that the step supports."""
        return ("everything",)

    @override
    def select_columns(self, table_schema: TableSchema) -> Context:
        if self.columns is None:
            kinds = self.traits.default_kinds or self.takes()
            return _select_by_selector(self, everything(), kinds, table_schema)
        if isinstance(self.columns, Selector):
            return _select_by_selector(self, self.columns, self.takes(), table_schema)
        return _select_by_name(self, self.columns, table_schema)


class RewritingStep(ColumnStep, abstract=True):
    """A step that replaces the values of its columns."""

    suffix: str = Field(
        default="", description="Keep each column, and add the result under this name suffix."
    )

    def rewrite(
        self,
        columns: Mapping[str, pl.Expr],
        changed: Mapping[str, pl.Expr] | None = None,
        materialize: bool = False,
    ) -> Set:
        """Return the op that writes `columns` in place or, with `suffix`, as new columns.

        `changed` and `materialize` are passed to `Set`.
        """
        if self.suffix:
            new_columns = {name + self.suffix: values for name, values in columns.items()}
            return Add(new_columns, materialize=materialize)
        return Set(columns, changed, materialize)


def build_column_type_error(
    column: str, dtype: pl.DataType, kinds: tuple[Kind, ...]
) -> ColumnTypeError:
    error = ColumnTypeError(
        t"Column {column!r} is {dtype}, but the step needs {' or '.join(kinds)} columns. "
        t"Cast it in an earlier step, or remove it from `columns`.",
        code="unsupported_column_type",
    )
    error.column = column
    return error


def _requires_numeric(step: ColumnStep) -> bool:
    if (declared := step.traits.requires_numeric) is not None:
        return declared
    return "numeric" in step.takes() and "text" not in step.takes()


def _select_by_name(step: ColumnStep, columns: Columns, table_schema: TableSchema) -> Context:
    schema, kinds = table_schema.schema, step.takes()
    names = resolve_columns(columns, schema)
    # These columns are checked during the fit, where the error can quote their values.
    text_names = set(names) if _requires_numeric(step) else set()
    text_names = {name for name in text_names if schema[name] in (pl.String, pl.Null)}
    for name in names:
        if not (is_kind(schema[name], kinds) or schema[name] == pl.Null or name in text_names):
            raise build_column_type_error(name, schema[name], kinds)
    return Context.from_table_schema(
        table_schema,
        columns=tuple(name for name in names if is_kind(schema[name], kinds)),
        numeric_text_candidates=tuple(name for name in schema if name in text_names),
    )


def _select_by_selector(
    step: ColumnStep, selector: Selector, kinds: tuple[Kind, ...], table_schema: TableSchema
) -> Context:
    schema, traits = table_schema.schema, step.traits
    matched = resolve_columns(selector, schema)
    grouping_columns = (*getattr(step, "by", ()), *getattr(step, "order_by", ()))
    excluded = {
        table_schema.target,
        *table_schema.ids,
        *table_schema.auxiliary_columns,
        *(match_column(name, schema) for name in (*grouping_columns, *traits.excluded_columns)),
    }
    names = [name for name in matched if name not in excluded]

    # Find the string columns that the selector would match if they had been read as numbers.
    text_names = [name for name in schema if schema[name] in (pl.String, pl.Null)]
    numeric_schema = schema | dict.fromkeys(text_names, pl.Float64())
    candidates = set(resolve_columns(selector, numeric_schema)) - excluded
    if not _requires_numeric(step):
        candidates = candidates - set(names) if is_kind(pl.Float64(), kinds) else set()

    context = Context.from_table_schema(
        table_schema,
        columns=tuple(name for name in names if is_kind(schema[name], kinds)),
        numeric_text_candidates=tuple(name for name in text_names if name in candidates),
    )
    if not traits.skips_identifiers:
        return context
    named_columns = resolve_named(selector, schema).union(
        context.match_columns(traits.named_columns)
    )
    return exclude_identifiers(context, named_columns)
