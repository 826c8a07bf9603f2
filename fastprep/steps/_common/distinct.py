"""Evaluates an elementwise string function once per distinct value of a batch."""

from collections.abc import Callable
from functools import partial

import polars as pl

from fastprep.core.dictionary import dictionary_encode
from fastprep.names import col

type StringFunction = Callable[[pl.Series], pl.DataFrame]

_MIN_ROW_COUNT = 4096
_MAX_DICTIONARY_SIZE = 2**16 - 1


def map_distinct_strings(function: StringFunction, series: pl.Series) -> pl.DataFrame:
    """Cast `series` to String and apply `function`, to only its distinct values if they are few."""
    series = series.alias("").cast(pl.String)
    if len(series) >= _MIN_ROW_COUNT and (
        encoded := dictionary_encode(series, min(len(series) // 4, _MAX_DICTIONARY_SIZE))
    ):
        return function(encoded.dictionary)[pl.Series(encoded.codes).cast(pl.UInt32)]
    return function(series)


def evaluate_per_distinct_string(name: str, expression: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Return `expression`, which reads only the column `name` and has the type `dtype`."""
    return col(name).map_batches(
        partial(_evaluate_batch, name, expression), dtype, is_elementwise=True
    )


def _evaluate_batch(name: str, expression: pl.Expr, series: pl.Series) -> pl.Series:
    return map_distinct_strings(
        lambda strings: strings.to_frame(name).select_seq(expression), series
    ).to_series()


def map_distinct_values(function: Callable[[str], str | None], series: pl.Series) -> pl.Series:
    """Call the Python `function` once per distinct non-null string of `series`."""
    series = series.alias("").cast(pl.String)
    distinct = series.drop_nulls().unique()
    results = pl.Series([function(value) for value in distinct.to_list()], dtype=pl.String)
    return series.replace_strict(distinct, results, default=None, return_dtype=pl.String)
