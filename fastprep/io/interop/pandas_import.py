"""Converts pandas frames and columns to Polars."""

from collections.abc import Sequence
from contextlib import suppress

import polars as pl
lazy import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa

from fastprep.errors import UsageError, format_values
from fastprep.io.interop.arrow import build_object_array, from_arrow


def from_pandas(frame: pd.DataFrame) -> pl.DataFrame:
    """Convert the columns of `frame`, with their labels as strings. The index is dropped."""
    validate_unique_names([str(label) for label in frame.columns])
    columns = {str(label): from_pandas_series(series) for label, series in frame.items()}
    return pl.DataFrame(columns) if columns else pl.DataFrame(height=len(frame))


def validate_unique_names(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        duplicates = dict.fromkeys(name for name in names if names.count(name) > 1)
        raise UsageError(
            t"The table has several columns named {format_values(duplicates)}. Rename them.",
            code="duplicate_column_names",
        )


def from_pandas_series(series: pd.Series) -> pl.Series:
    """Convert `series`. Values for which Polars has no type become strings."""
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if isinstance(series.dtype, pd.CategoricalDtype):
        return _from_categorical(series)
    if isinstance(series.dtype, np.dtype) and not series.dtype.isnative:
        series = series.astype(series.dtype.newbyteorder("="))
    if not isinstance(series.dtype, pd.PeriodDtype | pd.IntervalDtype):
        with suppress(pa.ArrowException, TypeError, ValueError, OverflowError):
            if series.dtype.kind in "iufb":
                return pl.Series(pa.array(series))
            is_object = series.dtype == object
            array = build_object_array(series.to_numpy()) if is_object else pa.array(series)
            if not (is_object and isinstance(array.type, pa.BaseExtensionType)):
                return from_arrow(pa.table({"values": array})).to_series()
    # Python objects of mixed types, which are common in a spreadsheet's columns.
    texts = series.astype(object).map(str).to_numpy(object)
    return pl.Series(pa.array(texts, pa.large_string(), mask=series.isna().to_numpy()))


def get_category_names(dtype: pd.CategoricalDtype) -> pl.Series:
    """Return the categories as strings, the only category type that Polars has."""
    categories = dtype.categories
    if categories.inferred_type != "string":
        categories = categories.astype(object).map(str)
    return pl.Series(categories.tolist(), dtype=pl.String)


def _from_categorical(series: pd.Series) -> pl.Series:
    names, codes = get_category_names(series.dtype), pl.Series(series.array.codes)
    dtype = pl.Enum(names.unique(maintain_order=True)) if series.dtype.ordered else pl.Categorical()
    return names.cast(dtype).gather(codes.set(codes < 0, None))
