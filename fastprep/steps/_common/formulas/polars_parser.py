"""Parses a Polars expression into a formula tree, using only the public API.

Polars exposes an expression's operands but not its operator. The operator is identified by
applying each known one to those operands and comparing the result with the expression.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import permutations

import polars as pl

from fastprep.core.expressions import Schema
from fastprep.core.polars_compat import get_inputs
from fastprep.steps._common.formulas.tree import (
    Call,
    Category,
    ColumnReference,
    Conditional,
    Connective,
    Constant,
    Conversion,
    Node,
    OpaqueExpression,
)

type _Function = Callable[..., pl.Expr]

_MAX_ROUND_DECIMALS = 15
_UNARY: dict[Category, list[_Function]] = {
    Category.ARITHMETIC: [pl.Expr.__neg__, pl.Expr.abs],
    Category.TESTS_NAN: [pl.Expr.is_nan, pl.Expr.is_not_nan, pl.Expr.is_finite],
    Category.PROPAGATES_NAN: [pl.Expr.sqrt, pl.Expr.exp, pl.Expr.log1p],
    Category.INFALLIBLE: [
        *(pl.Expr.not_, pl.Expr.is_null, pl.Expr.is_not_null, pl.Expr.is_infinite),
        *(pl.Expr.floor, pl.Expr.ceil, pl.Expr.sign),
        *(partial(pl.Expr.round, decimals=count) for count in range(_MAX_ROUND_DECIMALS + 1)),
    ],
}
_BINARY: dict[Category, list[_Function]] = {
    Category.COMPARISON: [
        *(operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge),
        *(pl.Expr.eq_missing, pl.Expr.ne_missing, pl.Expr.is_in),
    ],
    Category.ARITHMETIC: [operator.add, operator.sub, operator.mul],
    Category.POWER: [operator.pow],
    Category.PROPAGATES_NAN: [operator.truediv, pl.Expr.log],
    Category.INFALLIBLE: [operator.floordiv, operator.mod, operator.xor, pl.Expr.fill_null],
}
_TERNARY: dict[Category, list[_Function]] = {
    Category.COMPARISON: [
        partial(pl.Expr.is_between, closed=closed) for closed in ("both", "left", "right", "none")
    ],
    Category.INFALLIBLE: [pl.Expr.clip],
}
_VARIADIC: dict[Category, list[_Function]] = {
    Category.ARITHMETIC: [pl.sum_horizontal],
    Category.INFALLIBLE: [pl.min_horizontal, pl.max_horizontal, pl.coalesce],
}
_FUNCTIONS_BY_ARITY = {1: _UNARY, 2: _BINARY, 3: _TERNARY}


def parse_expression(expression: pl.Expr, schema: Schema) -> Node:
    """Return the tree of `expression`. `schema` has its columns under the names that it uses."""
    if expression.meta.is_literal(allow_aliasing=True):
        return Constant(expression.meta.undo_aliases())
    if expression.meta.is_column():
        return ColumnReference(expression.meta.root_names()[0])
    inputs = get_inputs(expression)
    if len(inputs) == 1:
        if expression.meta.eq(inputs[0].alias(expression.meta.output_name())):
            return parse_expression(inputs[0], schema)
        dtype = pl.LazyFrame(schema=schema).select(expression).collect_schema().dtypes()[0]
        for strict in (True, False):
            if expression.meta.eq(inputs[0].cast(dtype, strict=strict)):
                return Conversion(parse_expression(inputs[0], schema), dtype, strict)
    for operands in _iter_orderings(inputs):
        if create_node := _match_operator(expression, operands):
            return create_node([parse_expression(operand, schema) for operand in operands])
    # An operand without columns may be a placeholder, such as `pl.element()`.
    operands = [operand for operand in inputs if operand.meta.root_names()]
    return OpaqueExpression(expression, [parse_expression(operand, schema) for operand in operands])


def _iter_orderings(inputs: list[pl.Expr]) -> Iterator[Sequence[pl.Expr]]:
    if len(inputs) > max(_FUNCTIONS_BY_ARITY):
        yield from (inputs, inputs[::-1])
    elif inputs:
        yield from permutations(inputs)


def _match_operator(
    expression: pl.Expr, operands: Sequence[pl.Expr]
) -> Callable[[Sequence[Node]], Node] | None:
    """Return the node constructor for the operator that builds `expression` from `operands`."""
    is_equal = expression.meta.eq
    match operands:
        case [left, right] if is_equal(left & right):
            return partial(Connective, "and")
        case [left, right] if is_equal(left | right):
            return partial(Connective, "or")
        case [condition, result, default] if is_equal(
            pl.when(condition).then(result).otherwise(default)
        ):
            return Conditional
    for table in (_FUNCTIONS_BY_ARITY.get(len(operands), {}), _VARIADIC):
        for category, functions in table.items():
            for function in functions:
                if is_equal(function(*operands)):
                    return partial(Call, category, function=function)
    return None
