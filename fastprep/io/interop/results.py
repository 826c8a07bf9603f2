"""Converts a result to the type of the input: Polars, pandas, Arrow or a list of records."""

import io
import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import field
from typing import Any

import polars as pl
lazy import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa

from fastprep.core.expressions import SOURCE_ROW_INDEX
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.io.interop.arrow import from_arrow, is_arrow
from fastprep.io.interop.pandas_import import from_pandas, from_pandas_series, get_category_names


@frozen_dataclass
class FrameOrigins:
    """The relation between the columns of a result and those of the input frame."""

    input_names: Mapping[str, str] = field(default_factory=dict)
    """The name that a column had in the input."""
    unchanged_columns: Collection[str] = ()
    """Columns in which no value was changed."""
    retyped_columns: Collection[str] = ()
    """Columns whose type the user chose."""


def is_pandas(data: object) -> bool:
    return "pandas" in sys.modules and isinstance(data, pd.DataFrame)


def is_records(data: object) -> bool:
    """Return whether `data` is a list or tuple of mappings, which may be empty."""
    return isinstance(data, list | tuple) and all(isinstance(record, Mapping) for record in data)


def is_column_mapping(data: object) -> bool:
    """Return whether `data` maps column names to lists, arrays or series."""
    if not isinstance(data, Mapping) or not data.keys():  # SciPy's DOK matrix has no truth value.
        return False
    return all(
        isinstance(values, list | tuple | range | pl.Series) or getattr(values, "ndim", 0) == 1
        for values in data.values()
    )


def is_arrow_dataset(data: object) -> bool:
    module = sys.modules.get("pyarrow.dataset")
    return module is not None and isinstance(data, module.Dataset)


def is_stream(data: object) -> bool:
    """Return whether `data` is consumed by reading: a file object, iterator or Arrow stream."""
    if hasattr(data, "__arrow_c_stream__"):
        return not (is_eager(data) or hasattr(data, "dtype"))
    return isinstance(data, Iterator | io.IOBase)


def is_eager(data: object) -> bool:
    """Return whether `data` is a table in memory, rather than a path or a LazyFrame."""
    checks = (is_pandas, is_arrow, is_records, is_column_mapping)
    return isinstance(data, pl.DataFrame) or any(is_type(data) for is_type in checks)


def to_input_type(data: Any, rows: pl.DataFrame, origins: FrameOrigins | None = None) -> Any:
    """Convert `rows` to the type of `data`. For pandas, `SOURCE_ROW_INDEX` selects the index."""
    if is_pandas(data):
        return _to_pandas(data, rows, origins or FrameOrigins())
    if is_arrow(data):
        return _to_arrow(data, rows)
    if is_records(data):
        return rows.to_dicts()
    if is_column_mapping(data):
        return rows.to_dict(as_series=False)
    return rows.lazy() if isinstance(data, pl.LazyFrame) else rows


def get_index_columns(data: Any, used_names: Collection[str]) -> pl.DataFrame | None:
    """Return a pandas index as columns for a file, or None if it only numbers the rows."""
    if not is_pandas(data):
        return None
    levels: dict[str, Any] = {}
    for level_index, label in enumerate(data.index.names):
        values = data.index.get_level_values(level_index)
        if (
            label is None
            and data.index.nlevels == 1
            and (values.dtype.kind in "iu" or values.empty)
        ):
            continue
        name = "index" if label is None else str(label)
        if name in used_names and label in data.columns and values.array.equals(data[label].array):
            continue
        while name in used_names or name in levels:
            name += "_index"
        levels[name] = values.array
    return from_pandas(pd.DataFrame(levels)) if levels else None


def _to_arrow(data: pa.Table | pa.RecordBatch, rows: pl.DataFrame) -> pa.Table:
    """Convert `rows`, restoring the Arrow type of each column whose type no step changed."""
    table, input_schema = rows.to_arrow(), from_arrow(data.schema.empty_table()).schema
    fields = [
        data.schema.field(result_field.name).with_nullable(True)
        if input_schema.get(result_field.name) == rows.schema[result_field.name]
        else result_field
        for result_field in table.schema
    ]
    try:
        return table.cast(pa.schema(fields))
    except pa.ArrowException:  # Such as text that has outgrown 32-bit offsets.
        return table


def _to_pandas(data: pd.DataFrame, rows: pl.DataFrame, origins: FrameOrigins) -> pd.DataFrame:
    labels, input_frame = {str(label): label for label in data.columns}, data.reset_index(drop=True)
    has_row_index = SOURCE_ROW_INDEX in rows.columns
    # A rejects table has only the row number, which starts at 1.
    row_indices = rows[SOURCE_ROW_INDEX] if has_row_index else rows["_row"] - 1
    has_all_rows = (
        rows.height == len(data) and not row_indices.has_nulls() and row_indices.is_sorted()
    )
    indices = None if has_all_rows else row_indices.fill_null(-1).to_numpy()
    columns = {}
    for column in rows.drop(SOURCE_ROW_INDEX, strict=False):
        name, source = column.name, origins.input_names.get(column.name, column.name)
        column = column.alias("")  # Polars takes a series name such as `^a$` for a regex.
        if source not in labels:
            values = _to_pandas_series(column, None)
        elif name in origins.unchanged_columns:
            values = _take_values(input_frame[labels[source]], indices)
        else:
            input_series = input_frame[labels[source]]
            values = (
                None
                if name in origins.retyped_columns
                else _restore_objects(column, input_series, row_indices)
            )
            values = _to_pandas_series(column, input_series) if values is None else values
        columns[labels.get(name, name)] = values
    frame = pd.DataFrame(columns, index=pd.RangeIndex(rows.height), copy=False)
    if has_row_index:
        frame.index = data.index.copy() if has_all_rows else _take_index(data.index, indices)
    return frame


def _take_values(series: pd.Series, indices: np.ndarray | None) -> pd.Series:
    """Return a copy of `series` at `indices`, where -1 gives a null. None selects all rows."""
    if indices is None:
        copies_on_write = int(pd.__version__.partition(".")[0]) >= 3
        return series.copy(deep=not copies_on_write)
    if isinstance(series.dtype, pd.api.extensions.ExtensionDtype):
        return pd.Series(series.array.take(indices, allow_fill=True), copy=False)
    values = series.to_numpy().take(indices)
    if series.dtype.kind in "Oc":
        values[indices < 0] = None
    return pd.Series(values, dtype=series.dtype, copy=False)


def _restore_objects(
    column: pl.Series, input_series: pd.Series, row_indices: pl.Series
) -> pd.Series | None:
    """Return the input's Python objects for `column`, or None if a step created a new value."""
    is_object = input_series.dtype in (object, np.complex64, np.complex128)
    if not (is_object or isinstance(input_series.dtype, pd.PeriodDtype | pd.IntervalDtype)):
        return None
    if pd.api.types.infer_dtype(input_series) in ("string", "empty"):
        return None
    converted = from_pandas_series(input_series)
    if converted.dtype != column.dtype:
        return None
    is_unchanged = converted.gather(row_indices).eq_missing(column)
    indices = row_indices.zip_with(is_unchanged, row_indices.clear(len(row_indices)))
    if indices.has_nulls():
        lookup = converted.to_frame("value").with_row_index().unique("value", keep="first")
        joined = column.to_frame("value").join(lookup, "value", "left", maintain_order="left")
        indices = indices.fill_null(joined["index"])
    if (indices.is_null() & column.is_not_null()).any():
        return None
    return _take_values(input_series, indices.fill_null(-1).to_numpy())


def _to_pandas_series(column: pl.Series, input_series: pd.Series | None) -> pd.Series:
    """Return a writable copy of `column`, with the dtype of `input_series` where it applies."""
    dtype, input_dtype = column.dtype, getattr(input_series, "dtype", None)
    if isinstance(input_dtype, pd.ArrowDtype):
        values = column.to_pandas(use_pyarrow_extension_array=True)
        if input_dtype.kind == "M" and dtype == _get_polars_type(input_dtype):
            return values.astype(input_dtype)  # Restores a time zone that Polars lacks.
        return values
    if isinstance(input_dtype, pd.CategoricalDtype) and dtype in (pl.Categorical, pl.Enum):
        names = get_category_names(input_dtype)
        if not names.is_duplicated().any():
            codes = column.cast(pl.Enum(names), strict=False).to_physical().cast(pl.Int64)
            if codes.null_count() == column.null_count():
                code_array = codes.fill_null(-1).to_numpy(writable=True)
                return pd.Series(pd.Categorical.from_codes(code_array, dtype=input_dtype))
    is_masked = getattr(input_dtype, "na_value", None) is pd.NA
    if dtype.is_integer() or dtype == pl.Boolean or dtype.is_float():
        # NumPy would convert integers with nulls to floats, and so round large identifiers.
        if is_masked or (column.has_nulls() and not dtype.is_float()):
            nullable = pd.array(column.clear().to_numpy()).dtype
            return pd.Series(nullable.__from_arrow__(column.to_arrow()), copy=True)
        return pd.Series(column.to_numpy(writable=True), copy=False)
    was_text = input_dtype is not None and pd.api.types.is_string_dtype(input_dtype)
    values = column.to_pandas(date_as_object=was_text and _has_date_objects(input_series)).copy()
    if isinstance(input_dtype, pd.DatetimeTZDtype):
        zone = getattr(_get_polars_type(input_dtype), "time_zone", "")
        if getattr(dtype, "time_zone", None) == zone:
            return values.dt.tz_convert(input_dtype.tz)
    return values.astype(input_dtype) if dtype == pl.String and was_text else values


def _get_polars_type(dtype: pd.api.extensions.ExtensionDtype) -> pl.DataType:
    return from_pandas_series(pd.Series([], dtype=dtype)).dtype


def _has_date_objects(series: pd.Series) -> bool:
    return bool(pd.api.types.infer_dtype(series) == "date")


def _take_index(index: pd.Index, indices: np.ndarray) -> pd.Index:
    """Return `index` at `indices`. Added rows (-1) extend an integer index, or are labeled null."""
    is_new = indices < 0
    if not is_new.any():
        return index.take(indices)
    if isinstance(index, pd.MultiIndex):
        index = index.set_levels([_to_nullable_index(level) for level in index.levels])
    elif index.dtype.kind in "iu" and not index.hasnans:
        widest = np.dtype(np.uint64 if index.dtype.kind == "u" else np.int64)
        first_label, new_count = int(index.max()) + 1, int(is_new.sum())
        if first_label + new_count <= np.iinfo(widest).max:
            labels = index.to_numpy(widest)[indices]
            labels[is_new] = np.arange(new_count, dtype=widest) + widest.type(first_label)
            return pd.Index(labels, name=index.name)
    return _to_nullable_index(index).take(indices, fill_value=np.nan)


def _to_nullable_index(index: pd.Index) -> pd.Index:
    """Return `index` with a dtype that holds nulls, where pandas would convert it to floats."""
    if index.dtype.kind in "iub":
        return pd.Index(index.to_series().convert_dtypes())
    return index.astype(object) if isinstance(index, pd.IntervalIndex) else index
