"""Convert Polars data types to and from JSON."""

from typing import Any

import polars as pl

from fastprep.core.polars_compat import create_extension_type, get_extension_fields
from fastprep.errors import UsageError

_SIMPLE_TYPES = {
    dtype.__name__: dtype
    for dtype in (
        *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Int128),
        *(pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64, pl.UInt128),
        *(pl.Float16, pl.Float32, pl.Float64, pl.Boolean, pl.String, pl.Binary),
        *(pl.Date, pl.Time, pl.Categorical, pl.Null, pl.Object),
    )
}


def dtype_to_json(dtype: Any) -> Any:
    """Return a name such as `"Int64"`, or a mapping for a parameterized type.

    >>> dtype_to_json(pl.List(pl.Decimal(9, 2)))
    {'type': 'List', 'inner': {'type': 'Decimal', 'precision': 9, 'scale': 2}}
    """
    if isinstance(dtype, type):
        if dtype.__name__ in _SIMPLE_TYPES:
            return dtype.__name__
        dtype = dtype()
    name = type(dtype).__name__
    match dtype:
        case pl.Datetime():
            return {"type": name, "unit": dtype.time_unit, "zone": dtype.time_zone}
        case pl.Duration():
            return {"type": name, "unit": dtype.time_unit}
        case pl.Decimal():
            return {"type": name, "precision": dtype.precision, "scale": dtype.scale}
        case pl.Enum():
            return {"type": name, "levels": dtype.categories.to_list()}
        case pl.List():
            return {"type": name, "inner": dtype_to_json(dtype.inner)}
        case pl.Array():
            return {"type": name, "inner": dtype_to_json(dtype.inner), "size": dtype.size}
        case pl.Struct():
            fields = [[field.name, dtype_to_json(field.dtype)] for field in dtype.fields]
            return {"type": name, "fields": fields}
        case pl.Map():
            key, value = dtype_to_json(dtype.key), dtype_to_json(dtype.value)
            return {"type": name, "key": key, "value": value}
    if extension := get_extension_fields(dtype):
        extension_name, storage, metadata = extension
        return {
            "type": "Extension",
            "name": extension_name,
            "storage": dtype_to_json(storage),
            "metadata": metadata,
        }
    return name


def dtype_from_json(data: object) -> pl.DataType:
    """Parse the output of `dtype_to_json`, or raise UsageError."""
    try:
        return _parse_dtype(data)
    except (KeyError, TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise UsageError(
            t"{data!r} is not a column type. If it is from a fitted file, fit the recipe again.",
            code="invalid_dtype",
        ) from error


def _parse_dtype(data: Any) -> pl.DataType:
    if isinstance(data, str):
        return _SIMPLE_TYPES[data]()
    match data["type"]:
        case "Datetime":
            return pl.Datetime(data["unit"], data["zone"])
        case "Duration":
            return pl.Duration(data["unit"])
        case "Decimal":
            return pl.Decimal(data["precision"], data["scale"])
        case "Enum":
            return pl.Enum(data["levels"])
        case "List":
            return pl.List(_parse_dtype(data["inner"]))
        case "Array":
            return pl.Array(_parse_dtype(data["inner"]), data["size"])
        case "Struct":
            return pl.Struct({name: _parse_dtype(inner) for name, inner in data["fields"]})
        case "Map":
            return pl.Map(_parse_dtype(data["key"]), _parse_dtype(data["value"]))
        case "Extension":
            storage = _parse_dtype(data["storage"])
            return create_extension_type(data["name"], storage, data["metadata"])
    raise KeyError(data["type"])
