"""Converts Arrow data to Polars, including the types that Polars cannot import directly."""

import datetime as dt
import re
import sys
from collections.abc import Iterable, Iterator, Mapping

import polars as pl
lazy import numpy as np
lazy import pyarrow as pa

from fastprep.messages import Message

UNSUPPORTED_OFFSET = r"[+-]\d\d:(?!00)\d\d|\+(?:1[5-9]|2\d):00|-(?:1[3-9]|2\d):00"
"""The offsets for which Polars has no time zone."""

_INDEX_NAMES = ("__index_level_0__", "__null_dask_index__")


def is_arrow(data: object) -> bool:
    return "pyarrow" in sys.modules and isinstance(data, pa.Table | pa.RecordBatch)


def from_arrow(table: pa.Table | pa.RecordBatch) -> pl.DataFrame:
    """Convert a table or batch, first casting the types that Polars cannot import.

    Timestamps at an unsupported offset become UTC, and decimal256 becomes decimal128.
    """
    leaf_types = _iter_leaf_types(table.schema.types)
    if any(_is_unsupported_timestamp(leaf) or pa.types.is_decimal256(leaf) for leaf in leaf_types):
        table = table.cast(pa.schema(map(_to_supported_field, table.schema)))
    return pl.DataFrame(table)


def has_unsupported_offset(schema: pa.Schema) -> bool:
    return any(map(_is_unsupported_timestamp, _iter_leaf_types(schema.types)))


def _iter_leaf_types(dtypes: Iterable[pa.DataType]) -> Iterator[pa.DataType]:
    for dtype in dtypes:
        if isinstance(dtype, pa.DictionaryType):
            yield from _iter_leaf_types([dtype.value_type])
        elif dtype.num_fields:
            yield from _iter_leaf_types(
                dtype.field(index).type for index in range(dtype.num_fields)
            )
        else:
            yield dtype


def _is_unsupported_timestamp(dtype: pa.DataType) -> bool:
    return pa.types.is_timestamp(dtype) and bool(re.match(UNSUPPORTED_OFFSET, dtype.tz or ""))


def _to_supported_field(field: pa.Field) -> pa.Field:
    return field.with_type(_to_supported_type(field.type))


def _to_supported_type(dtype: pa.DataType) -> pa.DataType:
    if _is_unsupported_timestamp(dtype):
        return pa.timestamp(dtype.unit, "UTC")
    if pa.types.is_decimal256(dtype) and dtype.precision <= 38:
        return pa.decimal128(dtype.precision, dtype.scale)
    if pa.types.is_dictionary(dtype) and pa.types.is_timestamp(dtype.value_type):
        return _to_supported_type(dtype.value_type)
    if pa.types.is_struct(dtype):
        return pa.struct(map(_to_supported_field, dtype))
    if pa.types.is_map(dtype):
        return pa.map_(_to_supported_field(dtype.key_field), _to_supported_field(dtype.item_field))
    if pa.types.is_fixed_size_list(dtype):
        return pa.list_(_to_supported_field(dtype.value_field), dtype.list_size)
    if pa.types.is_list(dtype) or pa.types.is_large_list(dtype):
        return pa.large_list(_to_supported_field(dtype.value_field))
    return dtype


def iter_leaf_arrays(array: pa.Array) -> Iterator[pa.Array]:
    """Yield the non-nested arrays within an Arrow array, which must not be a slice."""
    if pa.types.is_struct(array.type):
        for child in array.flatten():
            yield from iter_leaf_arrays(child)
    elif pa.types.is_nested(array.type):
        yield from iter_leaf_arrays(array.values)
    else:
        yield array


def build_object_array(values: np.ndarray) -> pa.Array:
    """Convert Python objects to Arrow. Raise ArrowInvalid rather than coerce mixed temporal types.

    pyarrow infers the type from the first value, and would silently convert the others to it.
    """
    array = pa.array(values, from_pandas=True)
    if not (pa.types.is_timestamp(array.type) or pa.types.is_date(array.type)):
        return array
    is_valid = array.is_valid().to_numpy(zero_copy_only=False)
    value_types = set(map(type, values[is_valid]))
    if any(issubclass(value_type, int | float) for value_type in value_types):
        raise pa.ArrowInvalid("dates and numbers")
    if value_types == {dt.date}:
        return array
    if dt.date in value_types:
        values = values.copy()
        values[is_valid] = [
            dt.datetime.combine(value, dt.time()) if type(value) is dt.date else value
            for value in values[is_valid]
        ]
        array = pa.array(values, from_pandas=True)
    if len({getattr(value, "tzinfo", None) is None for value in values[is_valid]}) > 1:
        raise pa.ArrowInvalid("times with and without a zone")
    return array


def drop_pandas_index(
    schema: Mapping[str, pl.DataType], input_name: str
) -> tuple[dict[str, pl.DataType | None], list[Message]]:
    """Return `schema` without a saved, unnamed pandas integer index, and a notice if it had one."""
    index_names = [name for name in _INDEX_NAMES if name in schema and schema[name].is_integer()]
    if "__index_level_1__" in schema or len(schema) == len(index_names):
        index_names = []
    notices = [
        Message(
            t"{input_name} has pandas' row numbers, as {column!r}, which are dropped. "
            t"To keep them as a column, name the index before saving.",
            code="pandas_index_dropped",
        )
        for column in index_names
    ]
    return {name: dtype for name, dtype in schema.items() if name not in index_names}, notices
