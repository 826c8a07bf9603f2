"""Selects the struct or list columns of a step."""

import polars as pl

from fastprep.core.schema import TableSchema
from fastprep.errors import ColumnTypeError
from fastprep.selectors import Columns
from fastprep.step import Context


def select_nested_columns(
    context: Context,
    table_schema: TableSchema,
    columns: Columns | None,
    dtypes: tuple[type[pl.DataType], ...],
) -> Context:
    """Restrict the selection of `context` to `dtypes`. A named column of another type raises."""
    names = []
    for column in context.columns:
        dtype = context.schema[column]
        if isinstance(dtype, dtypes):
            names.append(column)
        elif isinstance(columns, tuple):
            expected = dtypes[0].__name__
            error = ColumnTypeError(
                t"Column {column!r} is {dtype}, but the step needs a {expected} column. Remove it "
                t"from `columns`.",
                code="unsupported_column_type",
            )
            error.column = column
            raise error
    return Context.from_table_schema(table_schema, columns=tuple(names))
