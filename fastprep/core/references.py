"""Describes the reference tables that steps name, and makes their key columns comparable."""

from collections.abc import Collection, Mapping
from typing import Any

import polars as pl

from fastprep.core.expressions import Schema, decode_categoricals
from fastprep.core.frozen_dataclass import frozen_dataclass

_WIDE_INTEGER_TYPES = (pl.UInt64, pl.Int128, pl.UInt128)
_TIME_UNITS = ("ms", "us", "ns")


@frozen_dataclass
class ReferenceKey:
    """The name under which the caller binds a reference table, and its key columns."""

    name: str
    columns: tuple[str, ...]


@frozen_dataclass
class ReferenceSchema:
    """The columns of a reference table, and the format in which each was read."""

    columns: Schema
    read_schema: Mapping[str, Any]

    def select_read_schema(self, names: Collection[str]) -> dict[str, Any]:
        """Return `read_schema` for only `names`, so that the other columns may change or vanish."""
        if not self.read_schema.get("header", True) or "layout" in self.read_schema:
            return dict(self.read_schema)  # Such a file is read by position.
        formats = self.read_schema["columns"]
        return {**self.read_schema, "columns": {name: formats[name] for name in names}}


def find_common_key_type(left: pl.DataType, right: pl.DataType) -> pl.DataType | None:
    """Return the type in which two key columns compare exactly, or None if there is none.

    >>> find_common_key_type(pl.Int8(), pl.Float64()), find_common_key_type(pl.Int8(), pl.String())
    (Int64, String)
    """
    left, right = decode_categoricals(left), decode_categoricals(right)
    if left in (right, pl.Null):
        return pl.String() if right == pl.Null else right
    if right == pl.Null:
        return left
    for first, second in ((left, right), (right, left)):
        if first == pl.String and (second.is_integer() or second == pl.Date):
            return first
        if first.is_integer() and (second.is_integer() or second.is_float()):
            is_wide = first in _WIDE_INTEGER_TYPES or second in _WIDE_INTEGER_TYPES
            return pl.Int128() if is_wide else pl.Int64()
        if isinstance(first, pl.Decimal) and (second.is_integer() or second.is_decimal()):
            return pl.Decimal(38, max(first.scale, getattr(second, "scale", 0)))
    if left.is_float() and right.is_float():
        return pl.Float64()
    if isinstance(left, pl.Datetime) and isinstance(right, pl.Datetime):
        if (left.time_zone is None) != (right.time_zone is None):
            return None
        time_unit = max(left.time_unit, right.time_unit, key=_TIME_UNITS.index)
        return pl.Datetime(time_unit, left.time_zone)
    return None


def cast_key(key: pl.Expr, dtype: pl.DataType, key_type: pl.DataType) -> pl.Expr:
    """Cast `key` from `dtype` to `key_type`. NaN, and a value that would change, become null."""
    if dtype.is_float():
        key = pl.when(key == key.floor()).then(key) if key_type.is_integer() else key.fill_nan(None)
    return key.cast(key_type, strict=False)
