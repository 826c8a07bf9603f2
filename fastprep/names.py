"""Reference columns by literal name, match names, and create hidden column names."""

from collections.abc import Collection

import polars as pl

from fastprep.errors import UsageError, suggest_choices

_HIDDEN_PREFIX = "\x1ffp:"


def to_hidden_name(label: str) -> str:
    """Return the name of an internal column, which never appears in an output."""
    return _HIDDEN_PREFIX + label


def is_hidden(name: str) -> bool:
    return name.startswith(_HIDDEN_PREFIX)


def col(name: str) -> pl.Expr:
    """Reference a column by literal name. `pl.col` would read `*` and `^a$` as patterns."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        return pl.selectors.by_name(name).as_expr()
    return pl.col(name)


def find_column(name: str, columns: Collection[str]) -> str | None:
    """Return the exact match for `name`, else its only case-insensitive match, else None."""
    if name in columns:
        return name
    matches = [column for column in columns if column.casefold() == name.casefold()]
    return matches[0] if len(matches) == 1 else None


def match_column(name: str, columns: Collection[str]) -> str:
    """Return the result of `find_column`, or raise UsageError with suggestions."""
    if (match := find_column(name, columns)) is None:
        raise UsageError(
            t"There is no column {name!r}. {suggest_choices(name, columns)}",
            code="unknown_column",
            column=name,
        )
    return match
