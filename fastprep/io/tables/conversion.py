"""Casts columns to a table's types, and raises if a value would change.

The drivers cannot be trusted with this: they truncate, wrap around or reinterpret bits.
"""

from collections.abc import Callable

import polars as pl

from fastprep.errors import DataError
from fastprep.messages import Option

ANY_NUMBER = pl.Unknown()
"""The type of a table column that stores every number exactly, such as PostgreSQL's numeric."""

type TypeMapper = Callable[[pl.DataType], pl.DataType | None]

_PORTABLE_TYPES: dict[type[pl.DataType], pl.DataType] = {
    pl.UInt8: pl.Int16(),
    pl.UInt16: pl.Int32(),
    pl.UInt32: pl.Int64(),
    pl.UInt64: pl.Int64(),
    pl.Int128: pl.Decimal(38, 0),
    pl.UInt128: pl.Decimal(38, 0),
    pl.Float16: pl.Float32(),
    pl.Categorical: pl.String(),
    pl.Enum: pl.String(),
    pl.Null: pl.String(),
}
_COMMON_TYPES = (pl.Boolean, pl.String, pl.Binary, pl.Date, pl.Time)


def to_portable_type(dtype: pl.DataType) -> pl.DataType | None:
    """Return the standard SQL type for a scalar `dtype`, or None if there is none."""
    if isinstance(dtype, pl.Datetime):
        return pl.Datetime("us", "UTC" if dtype.time_zone else None)
    dtype = _PORTABLE_TYPES.get(type(dtype), dtype)
    return dtype if dtype.is_numeric() or isinstance(dtype, _COMMON_TYPES) else None


def map_nested_type(dtype: pl.DataType, map_scalar: TypeMapper) -> pl.DataType | None:
    """Apply `map_scalar` to each leaf of `dtype`. Return None if it does for any leaf."""
    if isinstance(dtype, pl.List | pl.Array):
        inner = map_nested_type(dtype.inner, map_scalar)  # type: ignore[arg-type]
        return None if inner is None else pl.List(inner)
    if isinstance(dtype, pl.Struct):
        fields = {
            name: mapped
            for name, field_type in pl.Schema(dtype.to_schema()).items()
            if (mapped := map_nested_type(field_type, map_scalar)) is not None
        }
        return pl.Struct(fields) if 0 < len(fields) == len(dtype.fields) else None
    return map_scalar(dtype)


def cast_exactly(series: pl.Series, table_type: pl.DataType, table: str) -> pl.Series:
    """Return `series` as `table_type`. Raise DataError if that changes a value."""
    column, dtype = series.name, series.dtype
    if isinstance(table_type, pl.Unknown):
        if dtype.is_numeric():
            return series
        table_type = pl.Decimal(38, 0)
    if dtype == table_type:
        return series
    if series.null_count() == len(series):
        return pl.Series(column, dtype=table_type).extend_constant(None, len(series))
    if not _is_same_kind(dtype, table_type):
        raise DataError(
            t"Column {column!r} is {dtype}, but {table} stores it as {table_type}. Convert it "
            t"with {Option('types')} or a Cast step, or alter the table.",
            code="schema_mismatch",
        )
    converted = series.cast(table_type, strict=False)
    is_text = table_type == pl.String
    if not is_text and not converted.cast(dtype, strict=False).eq_missing(series).all():
        raise create_value_error(column, table, f"a {dtype} value that {table_type} can't hold")
    return converted


def create_value_error(column: str, table: str, value_description: str) -> DataError:
    return DataError(
        t"Column {column!r} has {value_description}, so {table} would not store it unchanged. "
        t"Round, convert or reject such values in the recipe, or alter the table.",
        code="value_not_storable",
    )


def _is_same_kind(source: object, target: object) -> bool:
    """Return whether a cast keeps the meaning of each value that it can represent."""
    if isinstance(source, pl.Null):
        return True
    if isinstance(source, pl.List | pl.Array):
        return isinstance(target, pl.List | pl.Array) and _is_same_kind(source.inner, target.inner)
    if isinstance(source, pl.Struct):
        return (
            isinstance(target, pl.Struct)
            and list(source.to_schema()) == list(target.to_schema())
            and all(
                map(
                    _is_same_kind,
                    source.to_schema().values(),
                    target.to_schema().values(),
                    strict=True,
                )
            )
        )
    if isinstance(source, pl.Datetime) and isinstance(target, pl.Datetime):
        return (source.time_zone is None) == (target.time_zone is None)
    if isinstance(source, pl.Enum | pl.Categorical):
        return target == pl.String
    if isinstance(source, pl.DataType) and isinstance(target, pl.DataType):
        return source == target or (source.is_numeric() and target.is_numeric())
    return False
