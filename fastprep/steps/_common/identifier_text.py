"""Formats identifiers, such as account and phone numbers, that a frame stores as numbers."""

import polars as pl

from fastprep.core.expressions import replace_nan_with_null


def format_identifier(name: str, dtype: pl.DataType) -> pl.Expr:
    """Return the column `name` as strings. 7.0 is `7`, as pandas stores nullable integers so."""
    text = replace_nan_with_null(name, dtype).cast(pl.String)
    return text.str.strip_suffix(".0") if dtype.is_float() else text
