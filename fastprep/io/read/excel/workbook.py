"""Converts a sheet to delimited text, so that title, total and type detection are shared."""

import io
import zipfile
from typing import Any

import polars as pl

from fastprep.errors import UsageError, format_values, import_extra, suggest_choices
from fastprep.io.filesystem.files import InputFile
from fastprep.io.read.content import TextContent
from fastprep.io.read.decode_errors import translate_decode_errors
from fastprep.io.read.excel.archive import build_size_error, check_archive, check_formulas
from fastprep.io.read.excel.cells import Sheet, format_cells
from fastprep.io.read.fragment import Fragment
from fastprep.io.read.options import ReadOptions
from fastprep.io.read.read_schema import ReadSchema
from fastprep.io.read.text_table import open_text_table
from fastprep.messages import Message, Option
from fastprep.names import find_column
from fastprep.parsing.column_format import ColumnFormat
from fastprep.parsing.parse import get_unnamed_series, parse_column

_MAX_COVER_ROW_COUNT = 10
_SPLIT_BYTES = 1 << 25
_COMMA_NUMBER = (
    r"^[^\w,]*(?:[0-9]+,(?:[0-9]{1,2}|[0-9]{4,})|[0-9]{1,3}(?:\.[0-9]{3})+,[0-9]+)[^\w,]*$"
)


def open_sheet(
    file: InputFile,
    name: str,
    options: ReadOptions,
    fitted_schema: ReadSchema | None,
    previous: Fragment | None,
) -> Fragment | None:
    """Return the chosen sheet as a delimited file, or None if it is empty."""
    fastexcel = import_extra("fastexcel", "excel")
    if file.size > options.max_workbook_bytes:
        raise build_size_error(name, options)
    with translate_decode_errors(file, name, "a workbook"):
        data = file.read(0, file.size)
        archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
        if archive:
            check_archive(archive, name, options)
        book = fastexcel.read_excel(data)
        sheet_name, text = _choose_sheet(book, name, options.sheet)
        if archive:
            check_formulas(archive, name, sheet_name, text.height, options)
        sheet = Sheet(book, sheet_name)
        formatted = [format_cells(sheet, index, series) for index, series in enumerate(text)]
        columns = [series for series, _ in formatted]
        uses_comma = _uses_decimal_comma(options, fitted_schema)
        for index, series in enumerate(columns):
            if uses_comma or series.str.contains(_COMMA_NUMBER).any():
                columns[index] = _apply_decimal_comma(series, sheet.get_typed_mask(index))
    csv_data = pl.DataFrame(columns).write_csv(include_header=False).encode() if columns else b""
    csv_options = options.model_copy(update={"separator": ",", "quote": '"', "escape": None})
    fragment = open_text_table(
        TextContent(file, name, data=csv_data), csv_options, "excel", fitted_schema, previous
    )
    if fragment is None:
        return None
    if options.sheet is None and (other_names := [n for n in book.sheet_names if n != sheet_name]):
        notice = (
            t"Read sheet {sheet_name!r} of {name}. "
            t"Set {Option('sheet')} to read {format_values(other_names)}."
        )
        fragment.notices = [Message(notice, code="other_sheets"), *fragment.notices]
    pairs = zip(fragment.types, formatted, strict=False)
    temporal_types = {column: dtype for column, (_, dtype) in pairs if dtype}
    fragment.types = fragment.types | _verify_types(fragment, temporal_types)
    return fragment


def _verify_types(fragment: Fragment, types: dict[str, pl.DataType]) -> dict[str, pl.DataType]:
    """Return those of `types` that fit every row of their column."""
    for split in fragment.iter_splits(_SPLIT_BYTES, True) if types else ():
        frame = split.load({}).frame
        assert frame is not None
        columns = get_unnamed_series(frame)
        types = {
            name: dtype
            for name, dtype in types.items()
            if parse_column(columns[name], ColumnFormat(dtype))[1] is None
        }
    return types


def _choose_sheet(book: Any, name: str, sheet: str | int | None) -> tuple[str, pl.DataFrame]:
    """Return the name and text of `sheet`, which is a name, a position from 1, or None."""
    if sheet is None:
        return _find_data_sheet(book)
    names = book.sheet_names
    sheet_name = find_column(str(sheet), names)
    if sheet_name is None and str(sheet).isdigit() and 0 < int(sheet) <= len(names):
        sheet_name = names[int(sheet) - 1]
    if sheet_name is None:
        raise UsageError(
            t"{name} has no sheet {sheet!r}. {suggest_choices(str(sheet), names)}",
            code="unknown_sheet",
        )
    return sheet_name, Sheet(book, sheet_name).load("string").to_polars()


def _find_data_sheet(book: Any) -> tuple[str, pl.DataFrame]:
    """Return the first visible sheet that is not a cover page, or else the best of the rest."""
    best_score, best = 0, (book.sheet_names[0], pl.DataFrame())
    for name in book.sheet_names:
        sheet = Sheet(book, name).load("string")
        if sheet.visible != "visible" or not sheet.width:
            continue
        text = sheet.to_polars()
        value_counts = [text.height - null_count for null_count in text.null_count().row(0)]
        data_column_count = sum(count > 1 for count in value_counts)
        if data_column_count > 1 or max(value_counts) > _MAX_COVER_ROW_COUNT:
            return name, text
        if (score := 1 + data_column_count) > best_score:
            best_score, best = score, (name, text)
    return best


def _uses_decimal_comma(options: ReadOptions, fitted_schema: ReadSchema | None) -> bool:
    if options.decimal_separator or not fitted_schema or fitted_schema.common_decimal_separator:
        return options.decimal_separator == ","
    return any(spec.column_format.decimal == "," for spec in fitted_schema.columns.values())


def _apply_decimal_comma(text: pl.Series, typed_mask: pl.Series) -> pl.Series:
    """Give numeric cells a decimal comma, as text cells have, or 1.234 would parse as 1234."""
    is_number = typed_mask & text.cast(pl.Float64, strict=False).is_not_null()
    return text.str.replace(".", ",", literal=True).zip_with(is_number, text)
