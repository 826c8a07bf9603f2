"""Parses SQL text into a formula tree. Rejects SQL that reads a file or the clock."""

import datetime as dt
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import polars as pl
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError, TokenError

from fastprep.errors import get_first_line
from fastprep.steps._common.formulas.dialect import (
    QUERY_ERROR,
    get_function_name,
    parse_statements,
    to_sql,
)
from fastprep.steps._common.formulas.tree import (
    Call,
    Category,
    ColumnReference,
    Conditional,
    Connective,
    Constant,
    Conversion,
    DateOffset,
    Materialize,
    Node,
)

_QUOTING_HINT = 'Put "names with spaces" in double quotes'

_OPERATORS: dict[type[exp.Expr], tuple[Category, Callable[..., pl.Expr] | None]] = {
    exp.EQ: (Category.COMPARISON, operator.eq),
    exp.NEQ: (Category.COMPARISON, operator.ne),
    exp.LT: (Category.COMPARISON, operator.lt),
    exp.LTE: (Category.COMPARISON, operator.le),
    exp.GT: (Category.COMPARISON, operator.gt),
    exp.GTE: (Category.COMPARISON, operator.ge),
    exp.NullSafeEQ: (Category.COMPARISON, pl.Expr.eq_missing),
    exp.Operator: (Category.COMPARISON, pl.Expr.eq_missing),  # How sqlglot parses `<=>`.
    exp.NullSafeNEQ: (Category.COMPARISON, pl.Expr.ne_missing),
    exp.Between: (Category.COMPARISON, lambda value, low, high: (value >= low) & (value <= high)),
    exp.In: (Category.COMPARISON, None),
    exp.Add: (Category.ARITHMETIC, operator.add),
    exp.Sub: (Category.ARITHMETIC, operator.sub),
    exp.Mul: (Category.ARITHMETIC, operator.mul),
    exp.Neg: (Category.ARITHMETIC, operator.neg),
    exp.Div: (Category.PROPAGATES_NAN, None),
    exp.Not: (Category.INFALLIBLE, None),
    **dict.fromkeys(
        (exp.Is, exp.BitwiseXor, exp.IntDiv, exp.Mod, exp.DPipe, exp.Extract),
        (Category.INFALLIBLE, None),
    ),
    exp.Trim: (Category.INFALLIBLE, None),
}
_PATTERN_OPERATORS = (exp.Like, exp.ILike, exp.RegexpLike, exp.RegexpILike)
_FUNCTION_CATEGORIES = {
    **dict.fromkeys(("pow", "power"), Category.POWER),
    **dict.fromkeys(("div", "exp", "ln", "log", "log2", "log10", "sqrt"), Category.PROPAGATES_NAN),
    **dict.fromkeys(
        (
            *("ceil", "ceiling", "coalesce", "concat", "ends_with", "floor", "greatest", "ifnull"),
            *("least", "length", "lower", "mod", "round", "sign", "starts_with", "upper"),
        ),
        Category.INFALLIBLE,
    ),
}
_PARSE_FUNCTION_TYPES: dict[str, pl.DataType] = {
    "date": pl.Date(),
    "time": pl.Time(),
    **dict.fromkeys(("datetime", "strptime", "timestamp"), pl.Datetime("us")),
}
_VOLATILE_FUNCTIONS = {"now", "today", "random", "rand"}
_CLOCK_KEYWORDS = {"current_date", "current_time", "current_timestamp"}
_CLOCK_KEYWORDS |= {"localtime", "localtimestamp"}


@lru_cache(maxsize=256)
def parse_sql(text: str) -> Node:
    """Return the tree of one SQL expression. Raise `ValueError` if it is not a valid formula."""
    try:
        statements = parse_statements(text)
        if len(statements) != 1 or statements[0] is None:
            raise ValueError("It is not SQL for a single value. Write one expression")
        # Polars opens a subquery's file while parsing, so this must precede any call to it.
        for syntax in statements[0].walk():
            _validate_syntax(syntax)
        return _convert_syntax(statements[0])
    except TokenError:
        raise ValueError(
            "It is not valid SQL. Put \"column names\" in double quotes and 'text' in single "
            "quotes, and close each quote"
        ) from None
    except ParseError as error:
        token = error.errors[0]["highlight"] if error.errors else text
        raise ValueError(f"It is not valid SQL near {token!r}. {_QUOTING_HINT}") from None
    except (SqlglotError, pl.exceptions.PolarsError) as error:
        cause = get_first_line(error)
        raise ValueError(f"Polars SQL does not support it: {cause}. {_QUOTING_HINT}") from None
    except RecursionError:
        raise ValueError("It is nested too deeply. Split it over several steps") from None


def _validate_syntax(syntax: exp.Expr) -> None:
    function_name = get_function_name(syntax) if isinstance(syntax, exp.Anonymous) else ""
    is_query = isinstance(syntax, exp.Query | exp.Table | exp.Values | exp.DML | exp.Command)
    if is_query or function_name.startswith("read_"):
        raise ValueError(QUERY_ERROR)
    if isinstance(syntax, exp.Alias):
        raise ValueError(
            f"It has {syntax.alias} left over at its end. Add an operator. {_QUOTING_HINT}"
        )
    if isinstance(syntax, exp.BitwiseAnd | exp.BitwiseOr):
        # They bind tighter than a comparison, which would silently change the meaning.
        raise ValueError("Write AND and OR instead of & and |")
    is_bare_word = isinstance(syntax, exp.Identifier) and not syntax.quoted
    word = syntax.name.lower() if is_bare_word else function_name
    if word in _CLOCK_KEYWORDS or function_name in _VOLATILE_FUNCTIONS:
        raise ValueError(f"{word} would differ from run to run. Write a fixed value")


def _convert_syntax(syntax: exp.Expr) -> Node:
    if _is_constant(syntax):
        return Constant(pl.sql_expr(to_sql(syntax)))
    match syntax:
        case exp.Paren():
            return _convert_syntax(syntax.this)
        case exp.Column() if not syntax.is_star:
            column, *fields = (part.name for part in syntax.parts)
            node: Node = ColumnReference(column)
            for field in fields:
                node = Call(Category.INFALLIBLE, [node], partial(_get_struct_field, field))
            return node
        case exp.JSONExtract() | exp.JSONExtractScalar():
            field = syntax.expression.expressions[-1].name
            value = Call(
                Category.INFALLIBLE,
                [_convert_syntax(syntax.this)],
                partial(_get_struct_field, field),
            )
            is_text = isinstance(syntax, exp.JSONExtractScalar)
            return Conversion(value, pl.String(), strict=True) if is_text else value
        case exp.And() | exp.Or():
            operands = [_convert_syntax(operand) for operand in syntax.flatten()]
            return Connective("and" if isinstance(syntax, exp.And) else "or", operands)
        case exp.Case():
            return _convert_case(syntax)
        case exp.Cast():
            cast_null = pl.sql_expr(f"CAST(NULL AS {to_sql(syntax.to)})")
            strict = not isinstance(syntax, exp.TryCast)
            return Conversion(_convert_syntax(syntax.this), pl.select(cast_null).dtypes[0], strict)
        case exp.Add() | exp.Sub() if _is_interval(syntax.right):
            return _convert_offset(syntax, syntax.left, syntax.right)
        case exp.Add() if _is_interval(syntax.left):
            return _convert_offset(syntax, syntax.right, syntax.left)
        case exp.Anonymous():
            return _convert_function(syntax)
    category, function = _OPERATORS.get(type(syntax), (Category.FALLIBLE, None))
    if isinstance(syntax, _PATTERN_OPERATORS) and _is_constant(syntax.expression):
        category = Category.INFALLIBLE
    if isinstance(syntax.args.get("expression"), exp.Any | exp.All):
        function = None
    return _create_call(syntax, category, function)


def _get_struct_field(field: str, value: pl.Expr) -> pl.Expr:
    return value.struct.field(field)


def _convert_case(syntax: exp.Case) -> Conditional:
    operands: list[Node] = []
    for branch in syntax.args["ifs"]:
        condition = _convert_syntax(branch.this)
        if syntax.this is not None:
            compared = [_convert_syntax(syntax.this), condition]
            condition = Call(Category.COMPARISON, compared, operator.eq)
        operands += [condition, _convert_syntax(branch.args["true"])]
    return Conditional([*operands, _convert_syntax(syntax.args.get("default") or exp.null())])


def _convert_function(syntax: exp.Anonymous) -> Node:
    name, arguments = get_function_name(syntax), syntax.expressions
    if name == "if" and len(arguments) == 3:
        return Conditional([_convert_syntax(argument) for argument in arguments])
    if name == "abs" and len(arguments) == 1:
        return _create_call(syntax, Category.ARITHMETIC, pl.Expr.abs)
    if name in _PARSE_FUNCTION_TYPES and len(arguments) == 2 and arguments[1].is_string:
        parse = partial(_parse_temporal, _PARSE_FUNCTION_TYPES[name], arguments[1].name)
        return Call(Category.PARSES_TEXT, [_convert_syntax(arguments[0])], parse)
    return _create_call(syntax, _FUNCTION_CATEGORIES.get(name, Category.FALLIBLE), None)


def _parse_temporal(dtype: pl.DataType, date_format: str, text: pl.Expr) -> pl.Expr:
    return text.str.strptime(dtype, date_format, strict=False)  # type: ignore[arg-type]


def _convert_offset(syntax: exp.Expr, operand: exp.Expr, interval: exp.Expr) -> DateOffset:
    # A month has no fixed duration, so the interval stays in the SQL text.
    suffix = f" {'-' if isinstance(syntax, exp.Sub) else '+'} {to_sql(interval)}"

    def build_sql(operands: Sequence[pl.Expr], materialize: Materialize) -> pl.Expr:
        return pl.sql_expr(to_sql(_to_column(operands[0], materialize)) + suffix)

    shifted_midnight = pl.select(pl.sql_expr(f"TIMESTAMP '2000-01-01 00:00:00'{suffix}")).item()
    call = Call(Category.PROPAGATES_NAN, [_convert_syntax(operand)], build_sql=build_sql)
    return DateOffset(call, is_whole_days=shifted_midnight.time() == dt.time())


def _create_call(
    syntax: exp.Expr, category: Category, function: Callable[..., pl.Expr] | None
) -> Call:
    operand_syntax = _find_operands(syntax)
    operands = [_convert_syntax(operand) for operand in operand_syntax]
    build_sql = partial(_substitute_operands, syntax, operands)
    if function is None:  # Reports an unknown function before any data is opened.
        unchanged = [
            operand.expression if isinstance(operand, Constant) else pl.col("operand")
            for operand in operands
        ]
        build_sql(unchanged, lambda _: "operand")
    return Call(category, operands, function, build_sql)


def _substitute_operands(
    syntax: exp.Expr,
    originals: Sequence[Node],
    operands: Sequence[pl.Expr],
    materialize: Materialize,
) -> pl.Expr:
    """Return `syntax` as a Polars expression, with `operands` replacing its own."""
    call = syntax.copy()
    for target, original, operand in zip(_find_operands(call), originals, operands, strict=True):
        if isinstance(original, Constant) and operand is original.expression:
            continue
        if operand.meta.is_literal() and type(value := pl.select(operand).item()) is float:
            target.replace(exp.Literal(this=f"{value:.17e}", is_string=False))
        elif operand.meta.is_literal() and isinstance(call, exp.In) and target is not call.this:
            return _build_membership_test(operands)
        else:
            target.replace(_to_column(operand, materialize))
    return pl.sql_expr(to_sql(call))


def _build_membership_test(operands: Sequence[pl.Expr]) -> pl.Expr:
    """Build `IN` for date and time literals, whose time zone SQL text cannot express."""
    value, *candidates = operands
    return pl.any_horizontal(value == candidate for candidate in candidates)


def _find_operands(syntax: exp.Expr) -> list[exp.Expr]:
    """Return the value expressions directly below `syntax`, skipping keywords and wrappers."""
    if isinstance(syntax, exp.Anonymous) and get_function_name(syntax) == "normalize":
        return syntax.expressions[:1]  # The second argument is a keyword, such as NFC.
    operands = []
    for child in syntax.iter_expressions():
        is_wrapper = isinstance(child, exp.Any | exp.All | exp.Order | exp.Ordered | exp.Distinct)
        if is_wrapper or (isinstance(syntax, exp.Window | exp.Escape) and child is syntax.this):
            operands += _find_operands(child)
        elif not isinstance(child, exp.Var | exp.Identifier | exp.Star | exp.WindowSpec):
            operands.append(child)
    return operands


def _is_constant(syntax: exp.Expr) -> bool:
    match syntax:
        case exp.Neg():
            return syntax.this.is_number
        case exp.Array():
            return all(map(_is_constant, syntax.expressions))
        case exp.Cast() if not isinstance(syntax, exp.TryCast):
            return syntax.this.is_string and syntax.to.is_type(*exp.DataType.TEMPORAL_TYPES)
    return isinstance(syntax, exp.Literal | exp.Null | exp.Boolean | exp.Interval)


def _is_interval(syntax: exp.Expr) -> bool:
    return isinstance(syntax.unnest(), exp.Interval)


def _to_column(operand: pl.Expr, materialize: Materialize) -> exp.Column:
    return exp.column(materialize(operand), quoted=True)
