"""Converts numeric columns to floats, in expressions and in NumPy arrays."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from fastprep.errors import DataError
from fastprep.names import col
from fastprep.stats.arrays import to_float_array

_MAX_SQUARABLE_MAGNITUDE = 1e140


def to_float(name: str) -> pl.Expr:
    return col(name).cast(pl.Float64)


def to_floats(names: Iterable[str]) -> dict[str, pl.Expr]:
    return {name: to_float(name) for name in names}


def get_float_type(dtype: pl.DataType) -> pl.DataType:
    """Return the type of a column after arithmetic. A float column keeps its width."""
    return dtype if dtype.is_float() else pl.Float64()


def is_complete(names: Iterable[str]) -> pl.Expr:
    """Return an expression that is true where all the columns `names` are finite."""
    return pl.all_horizontal(to_float(name).is_finite() for name in names).fill_null(False)


def to_column_major_array(frame: pl.DataFrame) -> np.ndarray:
    """Return a new array of shape (columns, rows), with NaN for null."""
    columns = np.empty((frame.width, frame.height))
    for values, column in zip(columns, frame, strict=True):
        values[:] = to_float_array(column)
    return columns


def from_column_major_array(
    names: Iterable[str], columns: Sequence[np.ndarray] | np.ndarray
) -> pl.DataFrame:
    """Invert `to_column_major_array`."""
    return pl.DataFrame(dict(zip(names, columns, strict=True)), nan_to_null=True)


def validate_magnitude(names: Iterable[str], columns: Iterable[np.ndarray]) -> None:
    """Raise for a value whose square would overflow, making all distances equal."""
    for column, values in zip(names, columns, strict=False):
        too_large = values[np.isfinite(values) & (np.abs(values) > _MAX_SQUARABLE_MAGNITUDE)]
        if len(too_large):
            raise DataError(
                t"Column {column!r} holds {float(too_large[0])!r}, which is too large to square. "
                t"Put Scale before this step or, for a sentinel value, MarkMissing.",
                code="value_too_large",
            )


def compute_scales(columns: np.ndarray) -> np.ndarray:
    """Return each column's standard deviation, ignoring NaN, or 1 for a constant column."""
    non_null = (values[~np.isnan(values)] for values in columns)
    return np.array(
        [_compute_std(values) if len(values) and np.ptp(values) else 1.0 for values in non_null]
    )


def _compute_std(values: np.ndarray) -> float:
    std = values.std()
    if std > 1 / _MAX_SQUARABLE_MAGNITUDE:
        return float(std)
    magnitude = np.abs(values).max()  # The squares underflowed, so rescale first.
    return float((values / magnitude).std() * magnitude or magnitude)
