"""Select columns by type or name. Selectors combine with `|`, `&`, `-` and `~`."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Literal, override

import polars as pl
from pydantic import BeforeValidator, Field, field_validator

from fastprep.core.expressions import Schema, is_text
from fastprep.core.options import (
    Name,
    Names,
    Options,
    to_sequence,
    validate_column_name,
    validate_options,
)
from fastprep.names import match_column

Kind = Literal["everything", "numeric", "integer", "floating", "text", "boolean", "temporal"]

_KIND_PREDICATES: dict[str, Callable[[pl.DataType], bool]] = {
    "everything": lambda dtype: True,
    "numeric": lambda dtype: dtype.is_numeric(),
    "integer": lambda dtype: dtype.is_integer(),
    "floating": lambda dtype: dtype.is_float(),
    "text": is_text,
    "boolean": lambda dtype: dtype == pl.Boolean,
    "temporal": lambda dtype: dtype.is_temporal(),
}


def is_kind(dtype: pl.DataType, kinds: tuple[Kind, ...]) -> bool:
    """Return whether `dtype` belongs to any of `kinds`."""
    return any(_KIND_PREDICATES[kind](dtype) for kind in kinds)


def _normalize_columns(value: object) -> object:
    validate_column_name(value)
    return value if isinstance(value, Selector | dict | None) else to_sequence(value)


class Selector(Options):
    """A selection of the columns that meet all of its conditions."""

    kind: Kind = Field(default="everything", description="The kind of data type.")
    matching: str | None = Field(
        default=None, description="A regular expression to search for in the column name."
    )
    any_of: tuple[Columns, ...] = Field(default=(), description="The union of these selections.")
    all_of: tuple[Columns, ...] = Field(
        default=(), description="The intersection of these selections."
    )
    exclude: Columns = Field(default=(), description="Columns to exclude.")

    @field_validator("matching")
    @classmethod
    def _validate_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"It is not a regular expression ({error})") from None
        return pattern

    def __or__(self, other: object) -> Selector:
        return _build_selector(any_of=(self, other))

    def __and__(self, other: object) -> Selector:
        return _build_selector(all_of=(self, other))

    def __sub__(self, other: object) -> Selector:
        if self.exclude:
            return _build_selector(all_of=(self,), exclude=other)
        return _build_selector(**self.get_non_default_options(), exclude=other)

    def __invert__(self) -> Selector:
        return _build_selector(exclude=self)

    @override
    def __repr__(self) -> str:
        terms = [] if self.kind == "everything" else [f"{self.kind}()"]
        terms += [] if self.matching is None else [f"matching({self.matching!r})"]
        terms += [f"({' | '.join(map(_format_columns, self.any_of))})"] if self.any_of else []
        text = " & ".join([*terms, *map(_format_columns, self.all_of)]) or "everything()"
        return f"({text} - {_format_columns(self.exclude)})" if self.exclude else text


if TYPE_CHECKING:
    Columns = Names | Selector
else:
    Columns = Annotated[tuple[Name, ...] | Selector, BeforeValidator(_normalize_columns)]
    """A name, several names or a selector."""


def resolve_columns(columns: Columns, schema: Schema) -> list[str]:
    """Return the selected names: a list's in its own order, a selector's in schema order."""
    if not isinstance(columns, Selector):
        return list(dict.fromkeys(match_column(name, schema) for name in columns))
    required = [set(resolve_columns(operand, schema)) for operand in columns.all_of]
    if columns.any_of:
        required.append(
            {name for operand in columns.any_of for name in resolve_columns(operand, schema)}
        )
    excluded = set(resolve_columns(columns.exclude, schema))
    return [
        name
        for name, dtype in schema.items()
        if _KIND_PREDICATES[columns.kind](dtype)
        and (columns.matching is None or re.search(columns.matching, name))
        and name not in excluded
        and all(name in names for names in required)
    ]


def resolve_named(columns: Columns, schema: Schema) -> set[str]:
    """Return the columns that `columns` selects by name or pattern, not by type alone."""
    if not isinstance(columns, Selector) or columns.matching is not None:
        return set(resolve_columns(columns, schema))
    parts = (*columns.any_of, *columns.all_of)
    return {name for operand in parts for name in resolve_named(operand, schema)}


def _format_columns(columns: Columns) -> str:
    return repr(columns if isinstance(columns, Selector) else list(columns))


def _build_selector(**conditions: object) -> Selector:
    return validate_options(Selector, conditions, "The selector")


def everything(exclude: object = ()) -> Selector:
    """Select all columns, except `exclude`."""
    return _build_selector(exclude=exclude)


def numeric(exclude: object = ()) -> Selector:
    """Select integer, float and decimal columns, except `exclude`."""
    return _build_selector(kind="numeric", exclude=exclude)


def integer(exclude: object = ()) -> Selector:
    """Select integer columns, except `exclude`."""
    return _build_selector(kind="integer", exclude=exclude)


def floating(exclude: object = ()) -> Selector:
    """Select float columns, except `exclude`."""
    return _build_selector(kind="floating", exclude=exclude)


def text(exclude: object = ()) -> Selector:
    """Select string, categorical and enum columns, except `exclude`."""
    return _build_selector(kind="text", exclude=exclude)


def boolean(exclude: object = ()) -> Selector:
    """Select boolean columns, except `exclude`."""
    return _build_selector(kind="boolean", exclude=exclude)


def temporal(exclude: object = ()) -> Selector:
    """Select date, datetime, time and duration columns, except `exclude`."""
    return _build_selector(kind="temporal", exclude=exclude)


def matching(pattern: str, exclude: object = ()) -> Selector:
    """Select columns whose name contains a match of the regex `pattern`, except `exclude`."""
    return _build_selector(matching=pattern, exclude=exclude)
