"""Format typed values as text that their column's `ColumnFormat` parses back."""

import polars as pl

from fastprep.parsing.column_format import ColumnFormat
from fastprep.parsing.dates import NUMERIC_DATE_FORMATS
from fastprep.parsing.parse import FIRST_COLUMN, evaluate_on_series, parse_column

_ISO_PREFIXES = ("%Y-%m-%d", "%H:%M")


def has_decimal_comma(column_format: ColumnFormat) -> bool:
    return column_format.decimal == "," and (
        column_format.dtype.is_float() or column_format.dtype.is_decimal()
    )


def get_local_date_format(column_format: ColumnFormat) -> str | None:
    """Return the strftime format of a column that has exactly one, unless it is ISO 8601."""
    if not column_format.dtype.is_temporal() or len(column_format.formats) != 1:
        return None
    [date_format] = column_format.formats
    return (
        None
        if date_format in NUMERIC_DATE_FORMATS or date_format.startswith(_ISO_PREFIXES)
        else date_format
    )


def format_values(values: pl.Series, column_format: ColumnFormat) -> pl.Series:
    """Return `values` as text in the decimal separator or date format of `column_format`."""
    text = to_text(values)
    if has_decimal_comma(column_format):
        return text.str.replace(".", ",", literal=True)
    if (date_format := get_local_date_format(column_format)) is None:
        return text
    try:
        local_text = values.dt.to_string(date_format)
    except pl.exceptions.PolarsError:  # Some specifiers, such as `%#z`, only parse.
        return text
    # The format can lose a century or a fraction of a second. ISO 8601 is always accepted.
    return local_text.zip_with(parse_column(local_text, column_format)[0].eq_missing(values), text)


def to_text(values: pl.Series) -> pl.Series:
    """Return values of any type as text: JSON for nested ones, and hexadecimal for bytes."""
    dtype = values.dtype
    if dtype == pl.Binary:
        return values.bin.encode("hex")
    if dtype == pl.Duration:
        return values.dt.to_string("iso")
    if dtype == pl.Object:
        return values.map_elements(str, pl.String)
    if dtype.is_nested():
        record = pl.struct(FIRST_COLUMN.alias("")).struct.json_encode()
        member = record.str.strip_prefix('{"":').str.strip_suffix("}")
        return evaluate_on_series(values, pl.when(FIRST_COLUMN.is_not_null()).then(member))
    return values.cast(pl.String)
