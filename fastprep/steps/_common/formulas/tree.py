"""The syntax tree of a formula. SQL text and Polars expressions are both parsed into it."""

from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from typing import Literal

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass

type Materialize = Callable[[pl.Expr], str]
"""Stores an expression in a hidden column, and returns the column's name."""


class Category(Enum):
    """How the compiler treats the operands and the result of a `Call`."""

    COMPARISON = auto()
    """NaN operands become null, and text beside a date or time is parsed."""
    ARITHMETIC = auto()
    """Integer operands are widened to Int64, and the result is checked for overflow."""
    POWER = auto()
    """Integer operands are cast to Float64."""
    PROPAGATES_NAN = auto()
    """Cannot fail, and returns NaN for NaN."""
    TESTS_NAN = auto()
    """Cannot fail, and must see NaN rather than null."""
    INFALLIBLE = auto()
    FALLIBLE = auto()
    """Can raise for some values, so it is evaluated only for rows whose result is used."""
    PARSES_TEXT = auto()
    """Returns null for text that does not match, which the compiler turns into an error."""


@frozen_dataclass(eq=False)
class ColumnReference:
    name: str


@frozen_dataclass(eq=False)
class Constant:
    expression: pl.Expr


@frozen_dataclass(eq=False)
class Call:
    """An operator or function. At least one of `function` and `build_sql` is set."""

    category: Category
    operands: Sequence[Node]
    function: Callable[..., pl.Expr] | None = None
    build_sql: Callable[[Sequence[pl.Expr], Materialize], pl.Expr] | None = None
    """Applies the call through Polars SQL, which has its own decimal and division rules."""


@frozen_dataclass(eq=False)
class Connective:
    """A chain of AND or of OR, flattened so that its length does not add to the tree's depth."""

    operator: Literal["and", "or"]
    operands: Sequence[Node]


@frozen_dataclass(eq=False)
class Conditional:
    """`CASE WHEN`. `operands` alternates conditions and results, and ends with the default."""

    operands: Sequence[Node]


@frozen_dataclass(eq=False)
class Conversion:
    operand: Node
    dtype: pl.DataType
    strict: bool


@frozen_dataclass(eq=False)
class DateOffset:
    """A date, datetime or duration plus or minus an SQL `INTERVAL` literal."""

    call: Call
    is_whole_days: bool


@frozen_dataclass(eq=False)
class OpaqueExpression:
    """A Polars expression that cannot be rebuilt with other operands, so it runs as written."""

    expression: pl.Expr
    operands: Sequence[Node]


type Node = (
    ColumnReference
    | Constant
    | Call
    | Connective
    | Conditional
    | Conversion
    | DateOffset
    | OpaqueExpression
)


def iter_nodes(root: Node) -> Iterator[Node]:
    """Yield `root` and its descendants, with operands from left to right."""
    pending = [root]
    while pending:
        yield (node := pending.pop())
        match node:
            case Conversion(operand=operand) | DateOffset(call=operand):
                pending.append(operand)
            case Call() | Connective() | Conditional() | OpaqueExpression():
                pending.extend(reversed(node.operands))
