"""Evaluates simple expressions on one record in Python, avoiding the fixed cost of a query.

It supports only operators whose Python result equals that of Polars for every value. A program
with any other operator runs in Polars.
"""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import permutations
from typing import Any, NamedTuple

import polars as pl

from fastprep.core.expressions import Schema
from fastprep.core.polars_compat import get_inputs
from fastprep.engine.plan.lowering import Assign
from fastprep.engine.plan.program import Program

type Record = dict[str, Any]
type _Evaluate = Callable[[Record], Any]

_FLOAT, _INTEGER, _BOOLEAN, _STRING = pl.Float64(), pl.Int64(), pl.Boolean(), pl.String()
_SCALAR_TYPES = (_FLOAT, _INTEGER, _BOOLEAN, _STRING)
_MAX_OPERAND_COUNT = 3


class _Operator(NamedTuple):
    build: Callable[..., pl.Expr]
    operand_types: tuple[pl.DataType, ...]
    result_type: pl.DataType
    evaluate: Callable[..., Any]
    propagates_null: bool = True


class _Node(NamedTuple):
    dtype: pl.DataType
    evaluate: _Evaluate


class _UnsupportedExpressionError(Exception):
    pass


def _truncate_to_int64(value: float) -> int | None:
    return int(value) if -(2**63) <= value < 2**63 else None


def _build_conditional(condition: pl.Expr, when_true: pl.Expr, when_false: pl.Expr) -> pl.Expr:
    return pl.when(condition).then(when_true).otherwise(when_false)


def _select_branch(condition: bool | None, when_true: object, when_false: object) -> object:
    return when_true if condition else when_false


def _fill_null(value: object, fill: object) -> object:
    return fill if value is None else value


def _is_less(left: float, right: float) -> bool:
    """Compare as Polars does, where NaN is greater than every number."""
    return left < right or (math.isnan(right) and not math.isnan(left))


def _apply_connective(dominant: bool, *operands: bool | None) -> bool | None:
    """Return the three-valued OR if `dominant` is True, or else the three-valued AND."""
    if dominant in operands:
        return dominant
    return None if None in operands else not dominant


def _list_operators() -> Iterator[_Operator]:
    floats, booleans = (_FLOAT, _FLOAT), (_BOOLEAN, _BOOLEAN)
    # Division is absent because Polars may multiply by the reciprocal, which rounds differently.
    for function in (operator.add, operator.sub, operator.mul):
        yield _Operator(function, floats, _FLOAT, function)
    yield _Operator(operator.lt, floats, _BOOLEAN, _is_less)
    yield _Operator(operator.gt, floats, _BOOLEAN, lambda left, right: _is_less(right, left))
    yield _Operator(pl.Expr.is_not_nan, (_FLOAT,), _BOOLEAN, lambda value: not math.isnan(value))
    yield _Operator(partial(pl.Expr.cast, dtype=_FLOAT), (_INTEGER,), _FLOAT, float)
    cast_to_integer = partial(pl.Expr.cast, dtype=_INTEGER, strict=False)
    yield _Operator(cast_to_integer, (_FLOAT,), _INTEGER, _truncate_to_int64)
    yield _Operator(pl.Expr.ne_missing, (_INTEGER, _INTEGER), _BOOLEAN, operator.ne, False)
    yield _Operator(pl.Expr.not_, (_BOOLEAN,), _BOOLEAN, operator.not_)
    yield _Operator(operator.or_, booleans, _BOOLEAN, partial(_apply_connective, True), False)
    yield _Operator(operator.and_, booleans, _BOOLEAN, partial(_apply_connective, False), False)
    for dtype in _SCALAR_TYPES:
        yield _Operator(partial(pl.Expr.cast, dtype=dtype), (dtype,), dtype, lambda value: value)
        yield _Operator(pl.Expr.is_null, (dtype,), _BOOLEAN, lambda value: value is None, False)
        yield _Operator(pl.Expr.fill_null, (dtype, dtype), dtype, _fill_null, False)
        yield _Operator(_build_conditional, (_BOOLEAN, dtype, dtype), dtype, _select_branch, False)


_OPERATORS = list(_list_operators())


def compile_evaluator(program: Program, schema: Schema) -> Callable[[Record], Record] | None:
    """Return a function that adds the assigned columns to a record, or None if unsupported."""
    if not schema.keys() >= set(program.input_columns):  # Such as the generated row index.
        return None
    types, assignments = dict(schema), []
    for instruction in program.instructions:
        if not isinstance(instruction, Assign):
            return None
        try:
            nodes = {
                name: _compile_node(expression.meta.undo_aliases(), types)
                for name, expression in instruction.columns.items()
            }
        except _UnsupportedExpressionError, RecursionError:
            return None
        types |= {name: node.dtype for name, node in nodes.items()}
        assignments.append({name: node.evaluate for name, node in nodes.items()})
    return partial(_run_assignments, assignments)


def _run_assignments(assignments: Sequence[Mapping[str, _Evaluate]], record: Record) -> Record:
    for columns in assignments:
        record = record | {name: evaluate(record) for name, evaluate in columns.items()}
    return record


def _compile_node(expression: pl.Expr, schema: Schema) -> _Node:
    if expression.meta.is_column() and (name := expression.meta.output_name()) in schema:
        return _Node(schema[name], operator.itemgetter(name))
    if expression.meta.is_literal():
        constant = pl.select(expression).to_series()
        if len(constant) != 1 or constant.dtype not in _SCALAR_TYPES:
            raise _UnsupportedExpressionError
        value = constant.item()
        return _Node(constant.dtype, lambda _: value)
    # Polars exposes the operands but not the operator, which is identified by rebuilding.
    inputs = [(operand, _compile_node(operand, schema)) for operand in get_inputs(expression)]
    for pairs in permutations(inputs) if 0 < len(inputs) <= _MAX_OPERAND_COUNT else ():
        operands, nodes = zip(*pairs, strict=True)
        operand_types = tuple(node.dtype for node in nodes)
        for candidate in _OPERATORS:
            is_applicable = candidate.operand_types == operand_types
            if is_applicable and candidate.build(*operands).meta.eq(expression):
                evaluate = partial(_call_operator, candidate, [node.evaluate for node in nodes])
                return _Node(candidate.result_type, evaluate)
    raise _UnsupportedExpressionError


def _call_operator(function: _Operator, operands: Sequence[_Evaluate], record: Record) -> object:
    values = [evaluate(record) for evaluate in operands]
    return None if function.propagates_null and None in values else function.evaluate(*values)
