"""Formats a sheet's cells as text that preserves their values."""

from functools import cached_property
from typing import Any

import polars as pl

from fastprep.parsing.numbers import EXACT_DIGITS

_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]*[1-9])?$"
_TIMESTAMP = r"^[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9:.]{8,12}$"
_MIDNIGHT = r"^([0-9]{4}-[0-9]{2}-[0-9]{2}) 00:00:00$"
_MAX_DURATION_TIMESTAMP = "1970"
"""A duration is formatted as a timestamp from 1900 or 1904. This allows for 570,000 hours."""
_MILLISECONDS_PER_DAY = 86_400_000


class Sheet:
    """fastexcel converts a sheet to one type at a time, so each view is loaded on first use."""

    def __init__(self, book: Any, name: str) -> None:
        self._book, self._name = book, name

    def load(self, dtype: str) -> Any:
        return self._book.load_sheet(self._name, header_row=None, skip_rows=0, dtypes=dtype)

    @cached_property
    def numbers(self) -> pl.DataFrame:
        return self.load("float").to_polars()

    @cached_property
    def serials(self) -> pl.DataFrame:
        """The stored value of each date, time or duration, in milliseconds."""
        return self.load("duration").to_polars().select(pl.all().dt.total_milliseconds())

    @cached_property
    def _booleans(self) -> pl.DataFrame:
        return self.load("boolean").to_polars()

    def get_typed_mask(self, column_index: int) -> pl.Series:
        """Return True for the cells that are numbers or booleans, rather than text."""
        return self._booleans.to_series(column_index).is_not_null()

    def get_cell_type(self, row_index: int, column_index: int) -> str:
        cell = self._book.load_sheet(
            self._name,
            header_row=None,
            skip_rows=row_index,
            n_rows=1,
            use_columns=lambda column: column.index == column_index,
        )
        return cell.selected_columns[0].dtype


def format_cells(sheet: Sheet, index: int, text: pl.Series) -> tuple[pl.Series, pl.DataType | None]:
    """Correct fastexcel's `text` for column `index`. Also return Duration or Time, if it is."""
    text = _format_numbers(sheet, index, text)
    is_timestamp = text.str.contains(_TIMESTAMP).fill_null(False)
    if not is_timestamp.any():
        return text, None
    timestamps = text.filter(is_timestamp)
    if str(latest := timestamps.max()) < _MAX_DURATION_TIMESTAMP:
        serials = sheet.serials.to_series(index)
        if sheet.get_cell_type((text == latest).arg_true()[0], index) == "duration":
            return _format_durations(serials).fill_null(text).alias(text.name), pl.Duration("ms")
        is_time = serials.is_between(0, _MILLISECONDS_PER_DAY, "left").fill_null(False)
        if is_time.filter(is_timestamp).all():  # The date is the epoch: 1899-12-31 or 1904-01-01.
            return text.str.slice(len("1904-01-01 ")).zip_with(is_time, text), pl.Time()
    if timestamps.str.contains(_MIDNIGHT).all():
        return text.str.replace(_MIDNIGHT, "$1"), None
    return text, None


def _format_numbers(sheet: Sheet, index: int, text: pl.Series) -> pl.Series:
    """Correct fastexcel's nine decimals, which round some numbers and add digits to others."""
    is_number = text.str.contains(_NUMBER).fill_null(False)
    if not is_number.any():
        return text
    numbers = sheet.numbers.to_series(index)
    shortest = numbers.cast(pl.String)
    is_rounded = is_number & (text.cast(pl.Float64, strict=False) != numbers)
    is_long = is_number & (text.str.len_bytes() > EXACT_DIGITS) & (text != shortest)
    is_padded = is_long & text.cast(pl.Int64, strict=False).is_null()
    if (is_padded & ~is_rounded).any():  # A cell of text keeps all its digits.
        is_rounded |= is_padded & sheet.get_typed_mask(index)
    return shortest.zip_with(is_rounded.fill_null(False), text).alias(text.name)


def _format_durations(milliseconds: pl.Series) -> pl.Series:
    """Format as `36:00:00`, with a sign and milliseconds where there are any."""
    total = pl.first().abs()
    text = pl.format(
        "{}{}:{}:{}.{}",
        pl.when(pl.first() < 0).then(pl.lit("-")).otherwise(pl.lit("")),
        total // 3_600_000,
        (total // 60_000 % 60).cast(pl.String).str.zfill(2),
        (total // 1000 % 60).cast(pl.String).str.zfill(2),
        (total % 1000).cast(pl.String).str.zfill(3),
    )
    return milliseconds.to_frame().select(text.str.strip_suffix(".000")).to_series()
