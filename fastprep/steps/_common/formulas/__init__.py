"""Conditions and formulas: SQL text or a Polars expression, validated and compiled to ops."""

import re
from functools import lru_cache
from typing import Annotated

import polars as pl
from pydantic import BeforeValidator
from pydantic.json_schema import SkipJsonSchema

from fastprep.core.expressions import Schema
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import ColumnTypeError, UsageError, get_first_line
from fastprep.names import find_column, match_column
from fastprep.ops import Op
lazy from fastprep.steps._common.formulas.compiler import FormulaCompiler
lazy from fastprep.steps._common.formulas.polars_parser import parse_expression
lazy from fastprep.steps._common.formulas.sql import parse_sql
lazy from fastprep.steps._common.formulas.tree import ColumnReference, iter_nodes

type _ColumnBindings = tuple[tuple[str, str, pl.DataType], ...]
"""For each name in a formula: that name, the column that it matches, and the column's type."""

_LOCAL_TIME_OPERATION = re.compile(
    r"(?:\bas\s|::|cast\()\s*(?:date|time)\b|\b(?:extract|date_part|date|strftime)\s*\("
    r"|\.dt\.(?:date|time|year|quarter|month|week|weekday|day|ordinal_day|hour|minute)\(",
    re.IGNORECASE,
)


def _validate_formula(formula: object) -> object:
    if type(formula) in (bool, int, float):  # YAML has already parsed a bare literal.
        formula = str(formula)
    if isinstance(formula, str):
        parse_sql(formula)
    return formula


Formula = Annotated[str | SkipJsonSchema[pl.Expr], BeforeValidator(_validate_formula)]
"""SQL text or, in a recipe that will not be saved, a Polars expression."""


@frozen_dataclass
class CompiledFormula:
    ops: tuple[Op, ...]
    """The ops that must run before `value` is evaluated."""
    value: pl.Expr
    dtype: pl.DataType
    columns: Schema
    """The table's columns that the formula reads."""


def get_formula_columns(formula: str | pl.Expr) -> list[str]:
    """Return the distinct column names in `formula`, as it spells them."""
    if not isinstance(formula, str):
        return list(dict.fromkeys(formula.meta.root_names()))
    nodes = iter_nodes(parse_sql(formula))
    return list(dict.fromkeys(node.name for node in nodes if isinstance(node, ColumnReference)))


def uses_local_time(formula: str | pl.Expr, name: str) -> bool:
    """Whether `formula` reads the column `name`, and takes a date, a time or a part of one."""
    is_read = find_column(name, get_formula_columns(formula)) is not None
    return is_read and bool(_LOCAL_TIME_OPERATION.search(str(formula)))


def compile_formula(formula: str | pl.Expr, schema: Schema) -> CompiledFormula:
    """Compile `formula` for a table with `schema`. Raise `UsageError` if it does not apply."""
    if not isinstance(formula, str) and formula.meta.has_multiple_outputs():
        raise UsageError(
            t"{format_formula(formula)} selects columns by a pattern. Name each column.",
            code="formula_column_pattern",
        )
    try:
        names = {name: match_column(name, schema) for name in get_formula_columns(formula)}
    except UsageError as error:
        hint = " In SQL, put \"names with spaces\" in double quotes and 'text' in single quotes."
        raise UsageError(t"{error.message}{hint * isinstance(formula, str)}", error.code) from None
    bindings = tuple((name, column, schema[column]) for name, column in names.items())
    compile_bound = _compile_cached if isinstance(formula, str) else _compile_bound
    return compile_bound(formula, bindings)


def compile_condition(formula: str | pl.Expr, schema: Schema) -> CompiledFormula:
    """Compile `formula`, which must be Boolean."""
    compiled = compile_formula(formula, schema)
    if compiled.dtype != pl.Boolean:
        raise UsageError(
            t"{format_formula(formula)} returns {compiled.dtype}, not true or false. "
            t"Write a comparison, such as: age >= 18",
            code="condition_not_boolean",
        )
    return compiled


def format_formula(formula: str | pl.Expr) -> str:
    """Return `formula` on one line, for a message."""
    return " ".join(str(formula).split())


def _compile_bound(formula: str | pl.Expr, bindings: _ColumnBindings) -> CompiledFormula:
    text = format_formula(formula)
    columns = {column: dtype for _, column, dtype in bindings}
    column_names = {name: column for name, column, _ in bindings}
    compiler = FormulaCompiler(column_names, columns, text, is_sql=isinstance(formula, str))
    try:
        if isinstance(formula, str):
            root = parse_sql(formula)
        else:
            root = parse_expression(formula, {name: dtype for name, _, dtype in bindings})
        result = compiler.convert_decimal_literal(compiler.compile_node(root))
    except pl.exceptions.PolarsError as error:
        types = ", ".join(f"{name} is {dtype}" for name, dtype in columns.items())
        raise ColumnTypeError(
            t"{text} cannot be evaluated: {get_first_line(error)}. "
            t"Check it against the column types{types and f' ({types})'}, or cast a column.",
            code="formula_type_mismatch",
        ) from None
    except RecursionError:
        raise UsageError(
            "The formula is nested too deeply. Split it over several steps.",
            code="formula_too_deep",
        ) from None
    return CompiledFormula(tuple(compiler.builder.ops), result.expression, result.dtype, columns)


_compile_cached = lru_cache(maxsize=256)(_compile_bound)
