"""Parse regular rows with `pl.read_csv`, directly to numbers where a byte scan proves it safe."""

import math
from collections.abc import Mapping, Sequence

import polars as pl

from fastprep.io.read.content import has_safe_prefix
from fastprep.io.read.csv.byte_scan import ByteScan, count_byte
from fastprep.io.read.csv.layout import CsvLayout
from fastprep.io.read.csv.number_hazards import NumberHazards, find_number_hazards
from fastprep.io.read.fragment import ColumnReadSpec
from fastprep.names import to_hidden_name
from fastprep.parsing.numbers import LARGE_MAGNITUDE, get_max_magnitude
from fastprep.parsing.parse import FIRST_COLUMN, evaluate_on_series, get_unnamed_series

_STARTS_WITH_ZERO = ((FIRST_COLUMN >= "00") & (FIRST_COLUMN < "0:")).sum()
_STARTS_WITH_PLUS = FIRST_COLUMN.str.starts_with("+").sum()
_NATIVE_TYPES = (pl.Int64, pl.Float64, pl.Boolean)
_SAFE_NULL_TOKENS = ("NA", "N/A", "#N/A", "NULL", "NONE", "UNKNOWN", "MISSING")
"""Values of the `missing` option that Polars cannot parse as a number or boolean."""


def parse_rows(
    scan: ByteScan,
    layout: CsvLayout,
    columns: Mapping[str, ColumnReadSpec],
    projection: Sequence[int] | None = None,
) -> pl.DataFrame | None:
    """Parse the text, leaving unsafe columns as strings. Return None if a row has extra fields.

    With the column indices in `projection`, extra fields are not detected.
    """
    native_types, decimal = _select_native_types(layout, columns)
    strict_names = {
        name
        for name, dtype in native_types.items()
        if not isinstance(dtype, pl.Boolean)
        and columns[name].column_format.parse_mode != "requested"
    }
    has_floats = any(isinstance(dtype, pl.Float64) for dtype in native_types.values())
    hazards = (
        find_number_hazards(scan, decimal if has_floats else None)
        if strict_names
        else NumberHazards(0, may_be_extreme=True, may_lose_digits=False, plus_sign_count=0)
    )
    unsafe_names = set()
    if projection and hazards.leading_zero_count:  # The omitted columns cannot account for them.
        unsafe_names = strict_names
    elif hazards.may_lose_digits:
        unsafe_names = {name for name in strict_names if native_types[name].is_float()}
    while native_types := {
        name: dtype for name, dtype in native_types.items() if name not in unsafe_names
    }:
        if (frame := _read_csv(scan, layout, native_types, decimal, projection)) is None:
            break
        unsafe_names = _find_unsafe_columns(scan, frame, native_types, decimal, columns, hazards)
        if not unsafe_names:
            return frame
    return _read_csv(scan, layout, {}, ".", projection)


def has_same_types(
    frame: pl.DataFrame, layout: CsvLayout, columns: Mapping[str, ColumnReadSpec]
) -> bool:
    """Return whether `parse_rows` would give each non-text column of `frame` the same type."""
    native_types, decimal = _select_native_types(layout, columns)
    return all(
        isinstance(dtype, pl.String)
        or (native_types.get(name) == dtype and (decimal == "." or not dtype.is_float()))
        for name, dtype in zip(frame.columns, frame.dtypes, strict=True)
    )


def _select_native_types(
    layout: CsvLayout, columns: Mapping[str, ColumnReadSpec]
) -> tuple[dict[str, pl.DataType], str]:
    formats = {
        name: column.column_format
        for name in layout.names
        if (column := columns.get(name))
        and column.allows_native_parsing
        and isinstance(column.column_format.dtype, _NATIVE_TYPES)
        and not (
            column.collects_evidence
            or column.column_format.thousands
            or column.column_format.currency
        )
        and all(
            not any(map(str.isalnum, token)) or token.upper() in _SAFE_NULL_TOKENS
            for token in column.null_tokens
        )
    }
    float_names = {
        name: column_format.decimal
        for name, column_format in formats.items()
        if isinstance(column_format.dtype, pl.Float64)
    }
    has_decimal_comma = set(float_names.values()) == {","} and layout.dialect.separator != ","
    decimal = "," if has_decimal_comma else "."
    return {
        name: column_format.dtype
        for name, column_format in formats.items()
        if float_names.get(name, decimal) == decimal
    }, decimal


def _read_csv(
    scan: ByteScan,
    layout: CsvLayout,
    native_types: Mapping[str, pl.DataType],
    decimal: str,
    projection: Sequence[int] | None,
) -> pl.DataFrame | None:
    data, text = scan.data, pl.String()
    extra_names = [to_hidden_name(str(index)) for index in range(len(layout.names), layout.width)]
    padding_row = (
        b""
        if has_safe_prefix(data)
        else (layout.dialect.separator * (layout.width - 1) + "\n").encode()
    )
    try:
        frame = pl.read_csv(
            padding_row + data,
            has_header=False,
            columns=projection,
            separator=layout.dialect.separator,
            quote_char=None if scan.quoted is None else layout.dialect.quote,
            schema={name: native_types.get(name, text) for name in (*layout.names, *extra_names)},
            missing_columns="insert",
            decimal_comma=decimal == ",",
        )
    except pl.exceptions.PolarsError:
        return None
    frame = frame.slice(1) if padding_row else frame
    if not extra_names:
        return frame
    if any((frame[name] != "").any() for name in extra_names):
        return None
    return frame.drop(extra_names)


def _find_unsafe_columns(
    scan: ByteScan,
    frame: pl.DataFrame,
    native_types: Mapping[str, pl.DataType],
    decimal: str,
    columns: Mapping[str, ColumnReadSpec],
    hazards: NumberHazards,
) -> set[str]:
    """Return the columns in which Polars may have accepted text that their format rejects."""
    number_names = [
        name for name, dtype in native_types.items() if not isinstance(dtype, pl.Boolean)
    ]
    float_names = [name for name in number_names if isinstance(native_types[name], pl.Float64)]
    strict_names = {
        name for name in number_names if columns[name].column_format.parse_mode != "requested"
    }
    unsafe_names = set()
    data, separator = scan.data, scan.dialect.separator
    leading_zero_count, may_be_extreme, _, plus_sign_count = hazards
    for series in map(frame.get_column, float_names if may_be_extreme else ()):
        if not math.isfinite(series.sum()) or (
            series.name in strict_names and get_max_magnitude(series) >= LARGE_MAGNITUDE
        ):
            unsafe_names.add(series.name)
    # Polars accepts a decimal point even with `decimal_comma=True`.
    if float_names and decimal == "," and b"." in data:
        text_point_count = sum(
            series.str.count_matches(".", literal=True).sum() for series in _get_text_columns(frame)
        )
        if text_point_count != count_byte(data, ord(".")):
            unsafe_names.update(float_names)
    if unsafe_names or not strict_names:
        return unsafe_names
    if leading_zero_count and not _are_zeros_in_text(leading_zero_count, frame, separator):
        return strict_names
    if plus_sign_count and _subtract_counts(plus_sign_count, frame, _STARTS_WITH_PLUS):
        unsafe_names = {
            name for name in number_names if get_max_magnitude(frame.get_column(name)) >= 10**6
        }
        # In a key, `+3` and `3` are distinct values.
        key_names = {name for name in number_names if columns[name].column_format.is_key}
        starts = (f"{start}+".encode() for start in f"{separator}{scan.dialect.quote}\n\t ")
        if key_names and (data.startswith(b"+") or any(start in data for start in starts)):
            unsafe_names |= key_names
    return strict_names & unsafe_names


def _get_text_columns(frame: pl.DataFrame) -> list[pl.Series]:
    return [series for series in get_unnamed_series(frame).values() if series.dtype == pl.String]


def _are_zeros_in_text(leading_zero_count: int, frame: pl.DataFrame, separator: str) -> bool:
    """Return whether the text columns contain all `leading_zero_count` zeros of the byte scan."""
    delimiter = f"\\x{ord(separator):02x}\\n\\r"
    boundary = f"[\\x00-\\x2b{delimiter}]"
    inner_zeros = FIRST_COLUMN.str.count_matches(
        f"(?:[{delimiter}]|(?:^|{boundary}){boundary})0[0-9]"
    )
    remaining_count = _subtract_counts(leading_zero_count, frame, _STARTS_WITH_ZERO)
    return _subtract_counts(remaining_count, frame, inner_zeros.sum()) == 0


def _subtract_counts(total_count: int, frame: pl.DataFrame, count: pl.Expr) -> int:
    """Subtract the `count` of each text column from `total_count`, until that is 0."""
    for series in _get_text_columns(frame) if total_count else ():
        if not (total_count := total_count - evaluate_on_series(series, count).item()):
            break
    return total_count
