"""The base class and helpers of steps that derive features from dates."""

from collections.abc import Mapping
from functools import partial
from typing import override

import polars as pl

from fastprep.core.schema import TableSchema
from fastprep.errors import ColumnTypeError
from fastprep.messages import Message
from fastprep.ops import Compute
from fastprep.selectors import Kind
from fastprep.step import ColumnStep, Context, may_read

DATE = "date"
_MIN_ROW_COUNT = 4096


class TemporalStep(ColumnStep, abstract=True):
    """A step that works on the temporal columns for which `supports_type` is true."""

    @override
    def needs_local_time(self, name: str) -> bool:
        return may_read(self, name)

    @override
    def takes(self) -> tuple[Kind, ...]:
        return ("temporal",)

    def supports_type(self, dtype: pl.DataType) -> bool:
        return dtype in (pl.Date, pl.Datetime)

    @override
    def select_columns(self, table_schema: TableSchema) -> Context:
        context = super().select_columns(table_schema)
        schema = table_schema.schema
        unsupported = [name for name in context.columns if not self.supports_type(schema[name])]
        if unsupported and isinstance(self.columns, tuple):
            column = unsupported[0]
            raise ColumnTypeError(
                t"Column {column!r} is {schema[column]}, which lacks the date or time parts that "
                t"the step needs. Cast it in an earlier step, or remove it from `columns`.",
                code="unsupported_column_type",
            )
        context = context.exclude_columns(unsupported)
        if not context.columns:
            context.add_notice(
                Message(
                    t"No column holds dates. If one should, cast it in an earlier step.",
                    code="no_date_columns",
                )
            )
        return context


def compute_per_day(dates: pl.Expr, expressions: Mapping[str, pl.Expr]) -> Compute:
    """Return an op that evaluates `expressions` of the column `DATE` once per day in a batch."""
    output_types = pl.LazyFrame(schema={DATE: pl.Date}).select(**expressions).collect_schema()
    return Compute(
        {DATE: dates}, partial(_evaluate_batch, expressions), output_types, materialize=False
    )


def _evaluate_batch(expressions: Mapping[str, pl.Expr], batch: pl.DataFrame) -> pl.DataFrame:
    days = batch[DATE].to_physical()
    if len(days) >= _MIN_ROW_COUNT and days.null_count() < len(days):
        first, last = days.to_frame().select_seq(a=pl.min(DATE), b=pl.max(DATE)).row(0)
        if last - first < len(days) // 2:
            date_range = pl.int_range(first, last + 1, dtype=pl.Int32, eager=True).cast(pl.Date)
            lookup_table = date_range.to_frame(DATE).select_seq(**expressions)
            return lookup_table[(days - first).reinterpret(signed=False)]
    return batch.select_seq(**expressions)
