"""Limit the number of fields and values in delimited text before it is parsed."""

from fastprep.io.read.csv import byte_scan
from fastprep.io.read.csv.boundaries import find_rows_end
from fastprep.io.read.csv.grammar import Dialect, exceeds_field_limit
from fastprep.io.read.csv.layout import CsvLayout
from fastprep.io.read.csv.problems import build_field_limit_error
from fastprep.io.read.options import ReadOptions

_SEPARATORS = ",;\t|"
_MAX_SNIFFED_FIELDS = 200_000
"""Inference creates a Python string for each field, once per candidate separator."""
_MIN_VALUES = 1 << 14


def limit_lines(data: bytes, length: int, layout: CsvLayout, max_values: int) -> tuple[int, int]:
    """Return the length and line count of the first rows that decode to about `max_values`.

    `length` is that of the whole rows in `data`. Every line decodes to a value for each column.
    """
    max_lines = max(max_values, _MIN_VALUES) // len(layout.names) + 1
    line_count = byte_scan.count_line_ends(data)
    if line_count <= max_lines:
        return length, line_count
    end = min(byte_scan.find_line_end(data, max_lines), length)
    if shorter := find_rows_end(data[:end], False, layout.dialect):
        return shorter, max_lines
    return length, line_count


def validate_field_count(file: str, dialect: Dialect, options: ReadOptions, row: bytes) -> None:
    """Raise if `row`, which may be incomplete, has more than `max_columns` fields."""
    if exceeds_field_limit(row, dialect, options.max_columns):
        raise build_field_limit_error(file, options.max_columns)


def find_sniffable_end(head: bytes, file: str, options: ReadOptions) -> int | None:
    """Return the offset of the first line with too many fields to sniff, or None.

    Raise if no text precedes that line, since it is then the header or the first row.
    """
    max_fields = max(options.max_columns, _MAX_SNIFFED_FIELDS)
    if len(head) <= max_fields:
        return None
    offset = 0
    for line in head.splitlines(keepends=True):
        for separator in (options.separator or _SEPARATORS) if len(line) > max_fields else ():
            if exceeds_field_limit(line, Dialect(separator, options.quote), max_fields):
                if not head[:offset].strip():
                    raise build_field_limit_error(file, options.max_columns)
                return offset
        offset += len(line)
    return None
