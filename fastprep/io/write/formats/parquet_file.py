"""Encodes a frame as an in-memory Parquet file with Polars' writer."""

import io
import math
from typing import Any

import polars as pl

from fastprep.io.write.formats.base import has_float

_STATISTICS_WITHOUT_BOUNDS = {
    "min": False,
    "max": False,
    "distinct_count": False,
    "null_count": True,
}


def encode_with_polars_writer(rows: pl.DataFrame, **options: Any) -> memoryview:
    # Some readers filter out NaN rows by min/max, and Polars writes those for all columns or none.
    has_nan = not rows.is_empty() and any(map(_has_nan, rows.get_columns()))
    buffer = io.BytesIO()
    rows.rechunk().write_parquet(
        buffer, statistics=_STATISTICS_WITHOUT_BOUNDS if has_nan else True, **options
    )
    # A getbuffer() view in a reference cycle makes the garbage collector raise BufferError.
    return memoryview(buffer.getvalue())


def _has_nan(series: pl.Series) -> bool:
    # NaN propagates to the sum, which has a fraction of the fixed cost of `is_nan`.
    if isinstance(series.dtype, pl.Float64 | pl.Float32) and not math.isnan(series.sum()):
        return False
    return has_float(series, pl.Series.is_nan)
