"""Encodes options and learned values as JSON data, losslessly and without code.

A value of a type that JSON lacks becomes an object whose `$` key names the type.
"""

import datetime as dt
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from fastprep.core.dtypes import dtype_from_json, dtype_to_json
from fastprep.errors import UsageError

_TAG = "$"
_TEXT_PARSERS: dict[str, Callable[[str], Any]] = {
    "float": float,
    "decimal": Decimal,
    "date": dt.date.fromisoformat,
    "datetime": dt.datetime.fromisoformat,
    "time": dt.time.fromisoformat,
    "bytes": bytes.fromhex,
}


def encode(value: Any, native: tuple[type, ...] = ()) -> Any:
    """Return `value` as JSON data. Values of the `native` types are not converted."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, (str, int, *native)):
        return value
    match value:
        case float():
            return value if math.isfinite(value) else _tag_value("float", repr(value))
        case Mapping() if _TAG not in value and all(isinstance(key, str) for key in value):
            return {key: encode(item, native) for key, item in value.items()}
        case Mapping():
            return _tag_value("pairs", encode(list(value.items()), native))
        case list() | tuple():
            return [encode(item, native) for item in value]
        case Decimal():
            return _tag_value("decimal", str(value))
        case bytes():
            return _tag_value("bytes", value.hex())
        case dt.datetime():
            return _tag_value("datetime", value.isoformat())
        case dt.date() | dt.time():
            return _tag_value(type(value).__name__, value.isoformat())
        case dt.timedelta():
            return _tag_value("duration", value // dt.timedelta(microseconds=1))
        case pl.DataFrame():
            return _tag_value("frame", [encode(column) for column in value])
        case pl.Series():
            details = {"name": value.name, "type": dtype_to_json(value.dtype)}
            if isinstance(value.dtype, pl.Struct) and value.has_nulls():
                # The fields alone cannot distinguish a null struct from a struct of nulls.
                details["nulls"] = np.flatnonzero(value.is_null().to_numpy()).tolist()
            return _tag_value("series", _encode_series(value)) | details
        case np.ndarray():
            details = {"shape": list(value.shape), "type": value.dtype.name}
            return _tag_value("array", _encode_series(pl.Series(value.ravel()))) | details
    if pl.datatypes.is_polars_dtype(value):
        return _tag_value("type", dtype_to_json(value))
    if isinstance(value, pl.Expr):
        raise UsageError(
            t"A Polars expression can't be saved. Write it as SQL text instead.",
            code="unserializable_value",
        )
    type_name = type(value).__name__
    raise UsageError(
        t"A {type_name} can't be saved. Give plain values instead.", code="unserializable_value"
    )


def decode(data: Any) -> Any:
    if isinstance(data, list):
        return [decode(item) if isinstance(item, dict | list) else item for item in data]
    if not isinstance(data, dict):
        return data
    if _TAG not in data or "value" not in data:
        return {key: decode(item) for key, item in data.items()}
    value = data["value"]
    match data[_TAG]:
        case "pairs":
            return {
                tuple(key) if isinstance(key, list) else key: item for key, item in decode(value)
            }
        case "duration":
            return dt.timedelta(microseconds=value)
        case "type":
            return dtype_from_json(value)
        case "frame":
            return pl.DataFrame({column.name: column for column in decode(value)})
        case "series":
            series = _decode_series(value, dtype_from_json(data["type"])).alias(data["name"])
            return _set_nulls(series, data["nulls"]) if "nulls" in data else series
        case "array":
            return np.array(decode(value), data["type"]).reshape(data["shape"])
    return _TEXT_PARSERS[data[_TAG]](value)


def _tag_value(type_name: str, value: Any) -> dict[str, Any]:
    return {_TAG: type_name, "value": value}


def _set_nulls(series: pl.Series, indices: list[int]) -> pl.Series:
    return series.gather(pl.int_range(len(series), eager=True).scatter(indices, None))


def _get_item_dtype(dtype: Any) -> pl.DataType:
    """Return the type inside any nesting of lists and arrays."""
    return _get_item_dtype(dtype.inner) if isinstance(dtype, pl.List | pl.Array) else dtype


def _encode_series(series: pl.Series) -> Any:
    dtype = series.dtype
    if isinstance(dtype, pl.Struct):
        return encode(series.struct.unnest())
    if _get_item_dtype(dtype).is_temporal():  # Python's own types have no nanoseconds.
        return series.to_physical().to_list()
    is_json_native = (
        dtype.is_integer() or dtype == pl.String or (dtype.is_float() and series.is_finite().all())
    )
    return series.to_list() if is_json_native else encode(series.to_list())


def _decode_series(data: Any, dtype: pl.DataType) -> pl.Series:
    if isinstance(dtype, pl.Struct):
        return decode(data).to_struct()
    if dtype.is_temporal():
        return pl.Series(data, dtype=pl.Int64).cast(dtype)
    return pl.Series(decode(data), dtype=dtype)
