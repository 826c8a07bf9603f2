"""Merges and traverses the types of JSON records."""

from collections.abc import Callable, Iterator
from typing import cast

import polars as pl

from fastprep.io.read.columns import find_common_type
from fastprep.io.read.fragment import ColumnTypes

_NATIVE_TYPES = (pl.Int64(), pl.Float64(), pl.Boolean(), pl.Null())


def to_column_type(dtype: pl.DataType) -> pl.DataType | None:
    """Return `dtype`, or None for a column that is read as text and whose type is inferred."""
    return dtype if dtype.is_nested() or dtype in _NATIVE_TYPES else None


def get_fields(dtype: pl.Struct) -> dict[str, pl.DataType]:
    return {field.name: cast("pl.DataType", field.dtype) for field in dtype.fields}


def merge_column_types(types: ColumnTypes, other_types: ColumnTypes) -> ColumnTypes:
    merged = dict(types)
    for name, dtype in other_types.items():
        previous = merged.get(name, dtype)
        try:
            if previous is None or dtype is None:
                merged[name] = find_common_type(previous, dtype)
            else:
                merged[name] = merge_dtypes(previous, dtype)
        except TypeError:
            merged[name] = None
    return merged


def merge_dtypes(left: pl.DataType, right: pl.DataType) -> pl.DataType:
    """Return a type for the values of both types. Raise TypeError if there is none."""
    if left == right or right == pl.Null:
        return left
    if left == pl.Null:
        return right
    if pl.String in (left, right):
        return pl.String()
    if isinstance(left, pl.List) and isinstance(right, pl.List):
        return pl.List(merge_dtypes(get_item_type(left), get_item_type(right)))
    if isinstance(left, pl.Struct) and isinstance(right, pl.Struct):
        fields = get_fields(left)
        for name, dtype in get_fields(right).items():
            fields[name] = merge_dtypes(fields.get(name, dtype), dtype)
        return pl.Struct(fields)
    if not (left.is_numeric() and right.is_numeric()):
        raise TypeError
    if scales := [dtype.scale for dtype in (left, right) if isinstance(dtype, pl.Decimal)]:
        return pl.Decimal(38, max(scales))
    return pl.Float64() if left.is_float() or right.is_float() else pl.Int128()


def get_item_type(dtype: pl.List) -> pl.DataType:
    return cast("pl.DataType", dtype.inner)


def iter_dtypes(dtype: pl.DataType) -> Iterator[pl.DataType]:
    """Yield `dtype` and every type nested in it."""
    yield dtype
    if isinstance(dtype, pl.List):
        yield from iter_dtypes(get_item_type(dtype))
    elif isinstance(dtype, pl.Struct):
        for field_type in get_fields(dtype).values():
            yield from iter_dtypes(field_type)


def count_nested_keys(dtype: pl.DataType | None) -> int:
    if dtype is None or not dtype.is_nested():
        return 0
    return sum(len(inner.fields) for inner in iter_dtypes(dtype) if isinstance(inner, pl.Struct))


def map_leaf_types(
    dtype: pl.DataType, convert: Callable[[pl.DataType], pl.DataType]
) -> pl.DataType:
    if isinstance(dtype, pl.List):
        return pl.List(map_leaf_types(get_item_type(dtype), convert))
    if isinstance(dtype, pl.Struct):
        fields = get_fields(dtype).items()
        return pl.Struct({name: map_leaf_types(inner, convert) for name, inner in fields})
    return convert(dtype)
