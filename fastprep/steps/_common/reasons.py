"""Builds the expressions and ops that explain why a row is rejected or fails the run."""

from typing import Literal

import polars as pl

from fastprep.core.expressions import Schema
from fastprep.names import col
from fastprep.ops import Note, Op, Refuse, Reject

BadValuePolicy = Literal["raise", "reject", "null"]
"""The policy for a bad value: fail the run, reject its row, or replace it with null."""


def format_name_and_value(name: str, dtype: pl.DataType) -> pl.Expr:
    """Return the column's name and value as a string, as in `age = 212`."""
    return f"{name} = " + format_value(name, dtype) if _is_printable(dtype) else pl.lit(name)


def format_value(name: str, dtype: pl.DataType) -> pl.Expr:
    if not _is_printable(dtype):
        return pl.lit(f"a {dtype}")
    text = col(name).dt.to_string("polars") if dtype == pl.Duration else col(name).cast(pl.String)
    return text.fill_null("missing")


def join_reasons(reasons: list[pl.Expr]) -> pl.Expr:
    """Join the non-null `reasons` with semicolons."""
    return pl.concat_str(reasons, separator="; ", ignore_nulls=True)


def format_reason(columns: Schema, summary: str) -> pl.Expr:
    """Return `summary`, followed by the names and values of `columns` in parentheses."""
    values = [format_name_and_value(name, dtype) for name, dtype in columns.items()]
    return pl.lit(summary) + " (" + join_reasons(values) + ")" if values else pl.lit(summary)


def build_bad_value_op(
    policy: str, is_bad: pl.Expr, *, reason: pl.Expr, remedy: str, notice: str, example: pl.Expr
) -> Op:
    """Return the op that fails at or rejects the rows `is_bad`, or else gives a notice."""
    if policy == "raise":
        return Refuse(is_bad, reason + f". {remedy}.")
    return (
        Reject(is_bad, reason, invalid=True)
        if policy == "reject"
        else Note(is_bad, notice, example)
    )


def _is_printable(dtype: pl.DataType) -> bool:
    return not (dtype.is_nested() or dtype in (pl.Binary, pl.Object))
