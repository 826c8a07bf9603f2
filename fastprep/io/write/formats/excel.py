"""Single-sheet Excel workbooks. A value that a cell cannot hold exactly is written as text."""

import datetime as dt
import math
import os
import tempfile
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO, override

import polars as pl

from fastprep.errors import DataError, UsageError, import_extra
from fastprep.io.filesystem.object_store import ObjectStore
from fastprep.io.write.formats.base import (
    DataType,
    FileFormat,
    cast_to_schema,
    scan_eagerly_read_files,
)
from fastprep.io.write.formats.text_values import from_text, to_text
from fastprep.names import col

MAX_ROW_COUNT = 1_048_575  # Excluding the header row.
MAX_COLUMN_COUNT = 16_384
MAX_TEXT_LENGTH = 32_767
_MAX_EXACT_DIGITS = 15
_MIN_DATE = dt.date(1900, 3, 1)  # Excel treats 1900 as a leap year, so earlier serials are wrong.
_NUMBER_FORMATS = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss"}
_EPOCH_SERIAL = 25_569
_MS_PER_DAY = 86_400_000

type EncodedColumn = tuple[pl.Series, pl.Series]
"""A column's numbers or booleans, and its texts. Each row has at most one of the two."""


class ExcelFormat(FileFormat):
    display_name = "A sheet"
    unsupported_types = (pl.List, pl.Array, pl.Struct, pl.Binary)

    @override
    def validate_schema(self, schema: pl.Schema, row_count: int | None) -> None:
        import_extra("xlsxwriter", "excel")
        super().validate_schema(schema, row_count)
        if len(schema) > MAX_COLUMN_COUNT or (row_count or 0) > MAX_ROW_COUNT:
            raise UsageError(
                t"The table is too large for a sheet, which holds {MAX_ROW_COUNT:,} rows and "
                t"{MAX_COLUMN_COUNT:,} columns. Write .parquet or .csv.",
                code="sheet_too_large",
            )
        if _exceeds_cell_limit(pl.Series(schema.names(), dtype=pl.String)):
            raise UsageError(
                t"A column name is longer than the {MAX_TEXT_LENGTH:,} characters (UTF-16 code "
                t"units) that a cell holds. Rename the column, or write .parquet or .csv.",
                code="cell_too_long",
            )

    @override
    def encode(self, schema: pl.Schema, rows: pl.DataFrame) -> list[EncodedColumn]:
        return [_encode_column(column) for column in cast_to_schema(rows, schema)]

    @override
    def write_file(
        self, file: BinaryIO, schema: pl.Schema, partitions: Iterable[list[EncodedColumn]]
    ) -> None:
        xlsxwriter = import_extra("xlsxwriter", "excel")
        # Temporary files go in the staging directory, which is private and cleaned up.
        parent_directory = os.path.dirname(file.name) if hasattr(file, "name") else None
        with tempfile.TemporaryDirectory(
            dir=parent_directory, ignore_cleanup_errors=True
        ) as temp_directory:
            workbook = xlsxwriter.Workbook(
                file, {"constant_memory": True, "tmpdir": temp_directory, "use_zip64": True}
            )
            sheet = workbook.add_worksheet()
            try:
                self._write_sheet(workbook, sheet, schema, partitions)
                workbook.close()
            except xlsxwriter.exceptions.FileCreateError as error:
                raise error.args[0] from None
            finally:
                sheet.row_data_fh.close()

    def _write_sheet(
        self,
        workbook: Any,
        sheet: Any,
        schema: pl.Schema,
        partitions: Iterable[list[EncodedColumn]],
    ) -> None:
        bold, plain = workbook.add_format({"bold": True}), workbook.add_format()
        sheet.freeze_panes(1, 0)

        def write_text(row: int, column: int, text: str, style: Any = None) -> None:
            # XlsxWriter would write such a string as raw XML.
            if text.startswith("<r>") and text.endswith("</r>"):
                sheet.write_rich_string(row, column, text[0], plain, text[1:])
            else:
                sheet.write_string(row, column, text, style)

        for index, (name, dtype) in enumerate(schema.items()):
            width = 20 if dtype == pl.Datetime else min(max(len(name), 10), 40) + 2
            sheet.set_column(index, index, width)
            write_text(0, index, name, bold)
        writers = [_create_value_writer(workbook, sheet, dtype) for dtype in schema.values()]
        row = 0
        for partition in partitions:
            self.validate_schema(schema, row + len(partition[0][0]))
            value_text_pairs = (zip(*column, strict=True) for column in partition)
            for row_values in zip(*value_text_pairs, strict=True):
                row += 1
                for index, (value, text) in enumerate(row_values):
                    if value is not None:
                        writers[index](row, index, value)
                    elif text is not None:
                        write_text(row, index, text)
                    elif index == 0:  # Otherwise an all-null row would not be written.
                        sheet.write_string(row, index, "")

    @override
    def scan(
        self,
        paths: list[str],
        schema: pl.Schema,
        store: ObjectStore | None,
        path_column: str | None,
    ) -> pl.LazyFrame:
        return scan_eagerly_read_files(
            lambda data: _read_workbook(data, schema), paths, schema, store, path_column
        )


class _RoundTripFloat(float):
    """A float that formats with all 17 significant digits. XlsxWriter would print 16."""

    @override
    def __format__(self, _: str) -> str:
        return repr(float(self)).removesuffix(".0").upper()


def _create_value_writer(
    workbook: Any, sheet: Any, dtype: DataType
) -> Callable[[int, int, Any], object]:
    if dtype == pl.Boolean:
        return sheet.write_boolean
    pattern = "0" if dtype.is_integer() else _NUMBER_FORMATS.get(dtype.base_type())
    style = pattern and workbook.add_format({"num_format": pattern})
    return lambda row, column, value: sheet.write_number(row, column, _RoundTripFloat(value), style)


def _encode_column(column: pl.Series) -> EncodedColumn:
    value, dtype = pl.first(), column.dtype
    text = to_text(value, dtype)
    number, is_native = pl.lit(None, pl.Float64), pl.lit(False)
    if dtype == pl.Boolean:
        number, is_native = value, pl.lit(True)
    elif dtype.is_float():
        number, is_native = text.cast(pl.Float64), value.abs() != math.inf
        number = number.fill_nan(None)
    elif dtype.is_numeric():
        number = text.cast(pl.Float64)
        is_native = text.str.count_matches(r"\d") <= _MAX_EXACT_DIGITS
    elif dtype == pl.Date or (isinstance(dtype, pl.Datetime) and not dtype.time_zone):
        number = value.dt.epoch("ms") / _MS_PER_DAY + _EPOCH_SERIAL
        is_native = value.dt.date().is_between(_MIN_DATE, dt.date.max)
        if dtype == pl.Datetime:
            is_native &= value.dt.nanosecond() % 1_000_000 == 0
    frame = column.to_frame().with_columns(
        pl.when(is_native).then(number).alias(column.name + "n"),
        pl.when(~is_native).then(text).alias(column.name + "t"),
    )
    numbers, texts = frame.to_series(1), frame.to_series(2)
    if _exceeds_cell_limit(texts):
        raise DataError(
            t"Column {column.name!r} has a text longer than the {MAX_TEXT_LENGTH:,} characters "
            t"(UTF-16 code units) that a cell holds. Write .parquet or .csv.",
            code="cell_too_long",
        )
    return numbers, texts


def _exceeds_cell_limit(texts: pl.Series) -> bool:
    candidates = texts.filter(texts.str.len_bytes() > MAX_TEXT_LENGTH)
    surrogate_pair_counts = candidates.str.count_matches(r"[\x{10000}-\x{10FFFF}]")
    return bool((candidates.str.len_chars() + surrogate_pair_counts > MAX_TEXT_LENGTH).any())


def _read_workbook(data: bytes, schema: pl.Schema) -> pl.DataFrame:
    workbook = import_extra("fastexcel", "excel").read_excel(data)

    def load_sheet_as(kind: str) -> pl.DataFrame:
        return workbook.load_sheet(0, header_row=None, skip_rows=0, dtypes=kind).to_polars()[1:]

    texts, numbers, datetimes = (
        load_sheet_as("string"),
        load_sheet_as("float"),
        load_sheet_as("datetime"),
    )
    columns = {}
    for index, (name, dtype) in enumerate(schema.items()):
        frame = pl.DataFrame(
            {"text": texts[:, index], "number": numbers[:, index], "datetime": datetimes[:, index]}
        )
        text = col("text").replace("", None)
        if dtype.is_float():
            value = pl.coalesce("number", text.cast(pl.Float64, strict=False))
        elif dtype in _NUMBER_FORMATS or dtype.base_type() in _NUMBER_FORMATS:
            iso_text = text if getattr(dtype, "time_zone", None) else _select_iso_text(text, dtype)
            value = pl.coalesce(from_text(iso_text, dtype), col("datetime").cast(dtype))
        else:
            value = from_text(text, dtype)
        columns[name] = frame.select(value.cast(dtype)).to_series()
    return pl.DataFrame(columns)


def _select_iso_text(text: pl.Expr, dtype: DataType) -> pl.Expr:
    """Null out native date cells, which fastexcel formats with a space instead of `T`."""
    return pl.when(~text.str.contains(" ", literal=True)).then(text)
