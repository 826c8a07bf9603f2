"""Scan the bytes of a split once, to verify its boundaries and choose its parser."""

from functools import cached_property

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.io.read.csv.boundaries import find_rows_end
from fastprep.io.read.csv.byte_scan import ByteScan, count_line_ends
from fastprep.io.read.csv.fallback_parser import FIELD_COUNT
from fastprep.io.read.csv.layout import CsvLayout
from fastprep.io.source import LINE

_MAX_UNPLANNED_VALUES = 1 << 14


@frozen_dataclass
class ScannedText:
    """The text of a split, which ends with a line end, and the results of its byte scans."""

    scan: ByteScan
    is_regular: bool
    """Whether the fast parser splits it into the same fields as the grammar."""
    is_unterminated: bool
    """Whether the file lacks the final line end."""

    @property
    def data(self) -> bytes:
        return self.scan.data

    @cached_property
    def row_measurements(self) -> pl.DataFrame:
        """`FIELD_COUNT` and `LINE` for each row of regular text."""
        field_counts, line_numbers = self.scan.measure_rows()
        return pl.DataFrame({FIELD_COUNT: field_counts, LINE: line_numbers})


def scan_text(
    data: bytes, layout: CsvLayout, is_line_count_planned: bool, has_speculative_end: bool
) -> ScannedText | None:
    """Return None if `data` ends within a field, or has too many values for its size."""
    dialect, is_unterminated = layout.dialect, not data.endswith((b"\n", b"\r"))
    scan = ByteScan(data + b"\n" if is_unterminated else data, dialect)
    if not is_line_count_planned:
        line_count = scan.line_feed_count - is_unterminated or count_line_ends(data)
        if line_count * len(layout.names) > 2 * len(data) + _MAX_UNPLANNED_VALUES:
            return None
    data, is_regular = scan.data, scan.has_regular_quotes and not scan.ends_in_quotes
    may_end_in_field = has_speculative_end and not is_regular
    if may_end_in_field and find_rows_end(data, False, dialect) < len(data):
        return None
    if is_regular and scan.has_lone_cr():
        is_regular = scan.quoted is None
        if is_regular:
            scan = ByteScan(data.replace(b"\r\n", b"\n").replace(b"\r", b"\n"), dialect)
    return ScannedText(scan, is_regular and not scan.has_character("\0"), is_unterminated)
