"""Collects the ops of a formula while it is compiled, and infers the types of its values."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import polars as pl

from fastprep.core.expressions import Schema
from fastprep.core.frames import build_frame
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.polars_compat import is_row_separable
from fastprep.errors import DataError, UsageError, get_first_line
from fastprep.names import col, to_hidden_name
from fastprep.ops import Compute, Op, Refuse, Set
from fastprep.steps._common.reasons import format_reason

type Guard = Callable[[], pl.Expr] | None
"""Returns the mask of rows whose result is used, as in a `CASE` branch. None means all rows.

It is a function because building the mask adds ops, and most operands never need it.
"""

# Larger expressions become hidden columns, because Polars traverses them recursively.
_MAX_INLINE_NODE_COUNT = 64


@frozen_dataclass
class TypedExpression:
    expression: pl.Expr
    dtype: pl.DataType
    node_count: int = 1
    is_whole_days: bool = False
    """True for a duration that is a multiple of one day in every row."""

    @property
    def is_literal(self) -> bool:
        return self.expression.meta.is_literal()


class OpBuilder:
    """`columns` are the table's columns that the formula reads. `text` names it in errors."""

    def __init__(self, columns: Schema, text: str) -> None:
        self.ops: list[Op] = []
        self._columns, self._text = columns, text
        self._schema = dict(columns)
        self._materialized: dict[str, list[tuple[pl.Expr, str]]] = {}

    def infer_type(self, expression: pl.Expr) -> pl.DataType:
        """Evaluate `expression` on a row of nulls, which also finds errors such as a bad regex."""
        schema = {name: self._schema[name] for name in expression.meta.root_names()}
        self.validate_row_wise(expression, schema)
        null_row = build_frame([pl.Series(name, [None], dtype) for name, dtype in schema.items()])
        return null_row.select(expression).dtypes[0]

    def create_value(
        self, expression: pl.Expr, operands: Sequence[TypedExpression] = ()
    ) -> TypedExpression:
        """Return `expression`, built from `operands`, with its type. It must be unable to fail."""
        node_count = 1 + sum(operand.node_count for operand in operands)
        typed = TypedExpression(expression, self.infer_type(expression), node_count)
        return self.materialize(typed) if node_count > _MAX_INLINE_NODE_COUNT else typed

    def validate_row_wise(self, expression: pl.Expr, schema: Schema) -> None:
        if not is_row_separable(expression, schema):
            raise UsageError(
                t"{self._text} depends on other rows, as an aggregate, a window or an inferred "
                t"date format does. A formula sees one row: use a step such as Scale, Lag or Cast.",
                code="formula_not_row_wise",
            )

    def materialize(self, value: TypedExpression) -> TypedExpression:
        """Return `value` as a column reference. Equal expressions share one hidden column."""
        if value.expression.meta.is_column():
            return value
        candidates = self._materialized.setdefault(str(value.expression), [])
        name = next((name for known, name in candidates if value.expression.meta.eq(known)), None)
        if name is None:
            name = self._add_hidden_column(value.dtype)
            self.ops.append(Set({name: value.expression}))
            candidates.append((value.expression, name))
        return TypedExpression(pl.col(name), value.dtype, is_whole_days=value.is_whole_days)

    def materialize_expression(self, expression: pl.Expr) -> str:
        return self.materialize(self.create_value(expression)).expression.meta.root_names()[0]

    def add_check(self, is_invalid: pl.Expr, guard: Guard, problem: str) -> None:
        """Fail the run at the first row within `guard` where `is_invalid` is true."""
        reason = format_reason(self._columns, self._text) + f" {problem}."
        self.ops.append(Refuse(is_invalid if guard is None else guard() & is_invalid, reason))

    def evaluate_guarded(
        self, expression: pl.Expr, guard: Guard, inputs: Mapping[str, pl.Expr] | None = None
    ) -> TypedExpression:
        """Evaluate `expression` only for rows that are within `guard` and not yet dropped.

        `inputs` gives the value of each column name in it. By default that is the column itself.
        """
        if inputs is None:
            inputs = {name: col(name) for name in expression.meta.root_names()}
        if not inputs:
            return self.create_value(expression)
        schema = {name: self.infer_type(value) for name, value in inputs.items()}
        self.validate_row_wise(expression, schema)
        dtype = pl.LazyFrame(schema=schema).select(expression).collect_schema().dtypes()[0]
        if guard is not None:
            inputs = {name: pl.when(guard()).then(value) for name, value in inputs.items()}
        name = self._add_hidden_column(dtype)
        function = partial(_evaluate_batch, expression.alias(name), self._text)
        self.ops.append(Compute(inputs, function, {name: dtype}, materialize=False))
        return TypedExpression(pl.col(name), dtype)

    def _add_hidden_column(self, dtype: pl.DataType) -> str:
        name = to_hidden_name(f"term {len(self._schema)}")
        self._schema[name] = dtype
        return name


def _evaluate_batch(expression: pl.Expr, formula: str, batch: pl.DataFrame) -> pl.DataFrame:
    try:
        return batch.with_columns(expression)
    except pl.exceptions.PolarsError as error:
        raise DataError(
            t"{formula} failed: {get_first_line(error)}. "
            t"Correct the value, or guard it with CASE WHEN.",
            code="formula_failed",
        ) from None
