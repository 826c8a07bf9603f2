"""Assertions that two tools produced the same table."""

import math
from pathlib import Path

import polars as pl
lazy from polars.testing import assert_series_equal


def compute_checksum(path: Path, check_row_order: bool) -> tuple[int, int]:
    """Return the row count and the sum of the row hashes, independent of the dtypes."""
    table = pl.scan_csv(path) if path.suffix == ".csv" else pl.scan_parquet(path)
    # Tools differ in the last digits of a mean. The offset moves values away from rounding ties.
    table = table.select(
        (pl.col(name).cast(pl.Float64) + math.pi * 1e-7).round(6)
        if dtype.is_numeric()
        else pl.col(name).cast(pl.String)
        for name, dtype in table.collect_schema().items()
    )
    if check_row_order:
        table = table.with_row_index()
    row_hash = pl.struct(pl.all()).hash() // 2**32
    return table.select(pl.len(), row_hash.sum()).collect().row(0)


def assert_same_files(actual_path: Path, expected_path: Path, check_row_order: bool) -> None:
    """Compare streaming checksums, so that the files can be larger than memory."""
    actual = compute_checksum(actual_path, check_row_order)
    expected = compute_checksum(expected_path, check_row_order)
    assert actual == expected, (
        f"(row count, checksum) is {actual} for {actual_path}, but {expected} for {expected_path}."
    )


def assert_same_values(
    actual: pl.DataFrame, expected: pl.DataFrame, tolerance: float = 1e-6
) -> None:
    """Compare values in row order, ignoring column order and each tool's choice of dtypes."""
    assert sorted(actual.columns) == sorted(expected.columns), (actual.columns, expected.columns)
    for actual_column in actual:
        expected_column = expected[actual_column.name]
        if not actual_column.equals(expected_column, check_dtypes=True):
            assert_series_equal(
                _normalize_dtype(actual_column),
                _normalize_dtype(expected_column),
                rel_tol=tolerance,
                abs_tol=tolerance,
            )


def _normalize_dtype(column: pl.Series) -> pl.Series:
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column.cast(pl.Float64).fill_nan(None)
    if column.dtype in (pl.Date, pl.Datetime):
        return column.cast(pl.Datetime("us"))
    if column.dtype in (pl.Categorical, pl.Enum):
        return column.cast(pl.String)
    return column
