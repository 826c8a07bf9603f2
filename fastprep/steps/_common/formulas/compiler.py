"""Compiles a formula tree to ops that follow the same rules as every other step.

Integers never wrap, NaN is missing, and only a row whose result is used can fail.
"""

import datetime as dt
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import permutations

import polars as pl

from fastprep.core.expressions import Schema, is_text, replace_nan_with_null
from fastprep.errors import ColumnTypeError, UsageError
from fastprep.names import col
from fastprep.steps._common.formulas import tree
from fastprep.steps._common.formulas.builder import Guard, OpBuilder, TypedExpression
from fastprep.steps._common.formulas.tree import Category, Node
from fastprep.steps._common.integers import has_overflowed, has_sum_overflowed, is_within_int64
from fastprep.steps._common.large_integers import (
    FLOAT_INTEGER_LIMIT,
    can_exceed_float,
    is_rounded_as_float,
)
from fastprep.steps._common.literals import cast_text, to_column_value

_ISO_FORMATS = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M", "%Y-%m-%d")
_KEEPS_NAN = (Category.ARITHMETIC, Category.PROPAGATES_NAN)
# A quotient, power or logarithm of a rounded integer is as accurate as its float result can be.
_APPROXIMATE = (Category.POWER, Category.PROPAGATES_NAN)


class FormulaCompiler:
    """`column_names` maps each name in the formula to the column in `columns` that it matches."""

    def __init__(
        self, column_names: Mapping[str, str], columns: Schema, text: str, *, is_sql: bool
    ) -> None:
        self.builder = OpBuilder(columns, text)
        self._column_names, self._columns = column_names, columns
        self._text, self._is_sql = text, is_sql

    def compile_node(self, node: Node, guard: Guard = None) -> TypedExpression:
        match node:
            case tree.ColumnReference():
                name = self._column_names[node.name]
                column = TypedExpression(col(name), self._columns[name])
                # A name such as `^a$` needs a selector, which SQL text cannot refer to.
                column = self.builder.materialize(column)
                return self._cast(column, pl.String()) if is_text(column.dtype) else column
            case tree.Constant():
                constant = self.builder.create_value(node.expression)
                if constant.dtype == pl.Duration:
                    duration = pl.select(node.expression).item() or dt.timedelta()
                    return replace(constant, is_whole_days=not duration % dt.timedelta(days=1))
                return constant
            case tree.Call():
                operands = [self.compile_node(operand, guard) for operand in node.operands]
                return self._compile_call(node, operands, guard)
            case tree.Connective():
                return self._compile_connective(node, guard)
            case tree.Conditional():
                return self._compile_conditional(node, guard)
            case tree.Conversion():
                return self._compile_conversion(node, guard)
            case tree.DateOffset():
                value = self.compile_node(node.call.operands[0], guard)
                if value.dtype == pl.Date and not node.is_whole_days:
                    value = self._cast(value, pl.Datetime("us"))
                return self._compile_call(node.call, [value], guard)
            case tree.OpaqueExpression():
                return self._compile_opaque(node, guard)

    def _compile_call(
        self, call: tree.Call, operands: list[TypedExpression], guard: Guard
    ) -> TypedExpression:
        operands = self._coerce_operands(call.category, operands)
        expressions = [operand.expression for operand in operands]
        needs_sql = call.category is Category.ARITHMETIC and any(
            operand.dtype.is_decimal() for operand in operands
        )
        if call.build_sql and (call.function is None or needs_sql):
            expression = call.build_sql(expressions, self.builder.materialize_expression)
        else:
            assert call.function is not None
            expression = call.function(*expressions)
        dtype = self.builder.infer_type(expression)
        if call.category is Category.ARITHMETIC and dtype.is_integer():
            return self._check_overflow(call, operands, guard)
        has_float_operand = any(operand.dtype.is_float() for operand in operands)
        if call.category is Category.COMPARISON:
            self._check_float_comparison(operands, guard)
        elif dtype.is_float() and call.category not in _APPROXIMATE and has_float_operand:
            for operand in operands:
                self._check_float_conversion(operand, guard)
        if call.category is Category.FALLIBLE or dtype.is_decimal():
            return self.builder.evaluate_guarded(expression, guard)
        result = self.builder.create_value(expression, operands)
        if call.category is Category.PARSES_TEXT:
            return self._check_conversion(operands[0], result, guard)
        if call.category is Category.ARITHMETIC and result.dtype == pl.Duration:
            return replace(result, is_whole_days=all(map(_preserves_whole_days, operands)))
        return result

    def _coerce_operands(
        self, category: Category, operands: list[TypedExpression]
    ) -> list[TypedExpression]:
        column_types = [operand.dtype for operand in operands if not operand.is_literal]
        has_decimal_column = any(dtype.is_decimal() for dtype in column_types)
        temporal_type = next((dtype for dtype in column_types if dtype.is_temporal()), None)
        if category is Category.COMPARISON and temporal_type:
            return [self._coerce_to_temporal(operand, temporal_type) for operand in operands]
        nan_is_null = category is Category.COMPARISON or (
            self._is_sql and category not in _KEEPS_NAN
        )
        # Adding a duration to a date would drop its hours.
        has_partial_days = any(
            operand.dtype == pl.Duration
            and not operand.is_whole_days
            and (self._is_sql or operand.is_literal)
            for operand in operands
        )
        coerced = []
        for operand in operands:
            if category is Category.POWER and operand.dtype.is_integer():
                operand = self._cast(operand, pl.Float64())
            elif category is Category.ARITHMETIC and operand.dtype == pl.Boolean:
                operand = self._cast(operand, pl.Int8())
            elif category is Category.ARITHMETIC and operand.dtype == pl.Date and has_partial_days:
                operand = self._cast(operand, pl.Datetime("us"))
            elif operand.is_literal:
                if not has_decimal_column:
                    operand = self.convert_decimal_literal(operand)
            elif operand.dtype.is_float() and nan_is_null:
                operand = self._replace_nan(operand)
            coerced.append(operand)
        return coerced

    def convert_decimal_literal(self, value: TypedExpression) -> TypedExpression:
        """Make an SQL literal such as `1.5` a float. Polars SQL parses it as a decimal."""
        if self._is_sql and value.dtype.is_decimal() and value.is_literal:
            return TypedExpression(pl.lit(float(pl.select(value.expression).item())), pl.Float64())
        return value

    def _coerce_to_temporal(self, operand: TypedExpression, dtype: pl.DataType) -> TypedExpression:
        if operand.dtype.is_numeric():
            raise UsageError(
                t"{self._text} compares a {dtype} with a number, which has no unit. "
                t"Write a date like '2024-12-31', and a duration like INTERVAL '3 days'.",
                code="formula_number_without_unit",
            )
        if not operand.is_literal or operand.dtype not in (pl.String, pl.List(pl.String)):
            return operand
        literal = pl.select(operand.expression).item()
        texts = [literal] if isinstance(literal, str) else list(literal.drop_nulls())
        values = [to_column_value(text, dtype) for text in texts]
        if None in values:
            value = texts[values.index(None)]
            raise ColumnTypeError(
                t"{self._text} compares a {dtype} with {value!r}. "
                t"Write it like '2024-12-31' or '2024-12-31 23:59:00'.",
                code="formula_invalid_date_literal",
            )
        if isinstance(literal, str):
            return TypedExpression(pl.lit(values[0], dtype), dtype)
        return TypedExpression(pl.lit(values, pl.List(dtype)), pl.List(dtype))

    def _compile_connective(self, node: tree.Connective, guard: Guard) -> TypedExpression:
        combine = operator.and_ if node.operator == "and" else operator.or_
        operands: list[TypedExpression] = []

        def get_undecided_mask() -> pl.Expr:
            # Collapsing the operands so far keeps the total size of all masks linear.
            operands[:] = [self.builder.materialize(self._reduce_operands(combine, operands))]
            if operands[0].dtype != pl.Boolean:  # A bitwise operation never short-circuits.
                return pl.lit(True) if guard is None else guard()
            prefix = operands[0].expression
            mask = prefix.fill_null(True) if node.operator == "and" else ~prefix.fill_null(False)
            return mask if guard is None else guard() & mask

        for index, operand in enumerate(node.operands):
            compiled = self.compile_node(operand, cache(get_undecided_mask) if index else guard)
            operands.append(compiled)
        return self._reduce_operands(combine, operands)

    def _reduce_operands(
        self, combine: Callable[[pl.Expr, pl.Expr], pl.Expr], operands: Sequence[TypedExpression]
    ) -> TypedExpression:
        """Combine `operands` as a balanced tree, whose depth is logarithmic in their count."""
        if len(operands) == 1:
            return operands[0]
        middle = len(operands) // 2
        left = self._reduce_operands(combine, operands[:middle])
        right = self._reduce_operands(combine, operands[middle:])
        expression = combine(left.expression, right.expression)
        if left.dtype == right.dtype == pl.Boolean:  # It is shallow, so it can stay inline.
            return TypedExpression(
                expression, pl.Boolean(), 1 + max(left.node_count, right.node_count)
            )
        return self.builder.create_value(expression, [left, right])

    def _compile_conditional(self, node: tree.Conditional, guard: Guard) -> TypedExpression:
        conditions: list[TypedExpression] = []
        results: list[TypedExpression] = []
        earlier_conditions: list[TypedExpression] = []

        def get_branch_mask(condition: TypedExpression | None) -> pl.Expr:
            masks = [] if guard is None else [guard()]
            if earlier_conditions:
                any_earlier = self._reduce_operands(operator.or_, earlier_conditions)
                earlier_conditions[:] = [self.builder.materialize(any_earlier)]
                masks.append(~earlier_conditions[0].expression.fill_null(False))
            if condition is not None:
                masks.append(condition.expression.fill_null(False))
            return pl.all_horizontal(masks)

        for index in range(0, len(node.operands) - 1, 2):
            condition_guard = partial(get_branch_mask, None) if index else guard
            condition = self.compile_node(node.operands[index], condition_guard)
            result_guard = partial(get_branch_mask, condition)
            results.append(self.compile_node(node.operands[index + 1], result_guard))
            conditions.append(condition)
            earlier_conditions.append(condition)
        results.append(self.compile_node(node.operands[-1], partial(get_branch_mask, None)))
        results = self._coerce_operands(Category.INFALLIBLE, results)
        if any(result.dtype.is_float() for result in results):
            earlier_conditions.clear()
            for condition, result in zip(conditions, results[:-1], strict=True):
                self._check_float_conversion(result, partial(get_branch_mask, condition))
                earlier_conditions.append(condition)
            self._check_float_conversion(results[-1], partial(get_branch_mask, None))
        *results, value = results
        for condition, result in zip(reversed(conditions), reversed(results), strict=True):
            branch = pl.when(condition.expression).then(result.expression)
            operands = [condition, result, value]
            value = self.builder.create_value(branch.otherwise(value.expression), operands)
        return value

    def _compile_conversion(self, node: tree.Conversion, guard: Guard) -> TypedExpression:
        source, dtype = self.compile_node(node.operand, guard), node.dtype
        if source.dtype == dtype:
            return source
        source = self._replace_nan(source) if source.dtype.is_float() else source
        expression = source.expression
        if source.dtype == pl.String and dtype in (pl.Date, pl.Datetime):
            iso_text = pl.when(expression.str.contains(r"^\d{4}-")).then(expression)
            parsed = (iso_text.str.to_datetime(pattern, strict=False) for pattern in _ISO_FORMATS)
            expression = pl.coalesce(parsed).cast(dtype)
        elif source.dtype == pl.String:
            expression = cast_text(expression, dtype)
        elif _get_time_zone(source.dtype) and dtype in (pl.Date, pl.Time):
            expression = expression.dt.replace_time_zone(None).cast(dtype)  # Local, not UTC.
        else:
            expression = expression.cast(dtype, strict=False)
        result = self.builder.create_value(expression, [source])
        is_lossless = dtype == pl.String or (dtype == pl.Float64 and source.dtype.is_numeric())
        if is_lossless or not node.strict:
            return result
        return self._check_conversion(source, result, guard)

    def _compile_opaque(self, node: tree.OpaqueExpression, guard: Guard) -> TypedExpression:
        calls = [call for call in tree.iter_nodes(node) if isinstance(call, tree.Call)]
        categories = {call.category for call in calls}
        if Category.ARITHMETIC in categories:
            for operand in node.operands:
                self.compile_node(operand, guard)  # Adds the overflow checks.
        inputs = {}
        for written_name in node.expression.meta.root_names():
            name = self._column_names[written_name]
            dtype = self._columns[name]
            if is_within_int64(dtype) or is_text(dtype):
                inputs[written_name] = col(name).cast(pl.String if is_text(dtype) else pl.Int64)
            else:
                tests_nan = Category.TESTS_NAN in categories
                inputs[written_name] = (
                    col(name) if tests_nan else replace_nan_with_null(name, dtype)
                )
        return self.builder.evaluate_guarded(node.expression, guard, inputs)

    def _check_conversion(
        self, source: TypedExpression, result: TypedExpression, guard: Guard
    ) -> TypedExpression:
        result = self.builder.materialize(result)
        self.builder.add_check(
            source.expression.is_not_null() & result.expression.is_null(),
            guard,
            f"has a value that can't be cast to {result.dtype}. Correct it, or use TRY_CAST",
        )
        return result

    def _check_float_conversion(
        self, value: TypedExpression, guard: Guard, is_relevant: pl.Expr | None = None
    ) -> None:
        """Fail the run where an implicit conversion to Float64 would round the integer `value`."""
        if value.is_literal or not (value.dtype.is_integer() and can_exceed_float(value.dtype)):
            return
        is_rounded = is_rounded_as_float(self.builder.materialize(value).expression, value.dtype)
        self.builder.add_check(
            is_rounded if is_relevant is None else is_rounded & is_relevant,
            guard,
            "would round an integer to a float. Use only integers, or accept the rounding with "
            "CAST(... AS DOUBLE)",
        )

    def _check_float_comparison(self, operands: list[TypedExpression], guard: Guard) -> None:
        """Rounding changes a comparison only if it makes the integer equal to the float."""
        for integer, other in permutations(operands, 2):
            if not (integer.dtype.is_integer() and other.dtype.is_float()):
                continue
            if (
                other.is_literal
                and abs(pl.select(other.expression).item() or 0) < FLOAT_INTEGER_LIMIT
            ):
                continue
            is_tie = integer.expression.cast(pl.Float64) == other.expression
            self._check_float_conversion(integer, guard, is_tie)

    def _check_overflow(
        self, call: tree.Call, operands: list[TypedExpression], guard: Guard
    ) -> TypedExpression:
        """Compute integer arithmetic in Int64, and fail the run where it would wrap."""
        assert call.function is not None
        inputs = [
            operand.expression
            if operand.is_literal
            else self.builder.materialize(operand).expression
            for operand in operands
        ]
        widened = [expression.cast(pl.Int64, strict=False) for expression in inputs]
        result = self.builder.create_value(call.function(*widened))
        if all(operand.dtype in (pl.Int8, pl.Int16, pl.Int32) for operand in operands):
            return result
        result = self.builder.materialize(result)
        fits_int64 = all(is_within_int64(operand.dtype) for operand in operands)
        if call.function in (operator.add, operator.sub) and fits_int64:
            is_difference = call.function is operator.sub
            overflowed = has_sum_overflowed(result.expression, *inputs, minus=is_difference)
        else:
            approximate = call.function(*(expression.cast(pl.Float64) for expression in inputs))
            overflowed = has_overflowed(result.expression, approximate)
            if not fits_int64:  # The cast to Int64 gave null for an operand that is too large.
                overflowed = overflowed.fill_null(approximate.is_not_null())
        problem = "is beyond 64-bit integers. Cast a column to DOUBLE in the formula"
        self.builder.add_check(overflowed, guard, problem)
        return result

    def _cast(self, value: TypedExpression, dtype: pl.DataType) -> TypedExpression:
        if value.dtype == dtype:
            return value
        return TypedExpression(value.expression.cast(dtype), dtype, value.node_count + 1)

    def _replace_nan(self, value: TypedExpression) -> TypedExpression:
        # `fill_nan` repeats its input three times.
        return self.builder.create_value(value.expression.fill_nan(None), [value] * 3)


def _preserves_whole_days(operand: TypedExpression) -> bool:
    return operand.is_whole_days or operand.dtype == pl.Date or operand.dtype.is_integer()


def _get_time_zone(dtype: pl.DataType) -> str | None:
    return dtype.time_zone if isinstance(dtype, pl.Datetime) else None
