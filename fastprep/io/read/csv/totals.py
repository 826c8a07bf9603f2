"""Decide whether the last row of a table is a totals row."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import polars as pl

from fastprep.io.read.csv.grammar import Row
from fastprep.io.read.csv.row_profile import (
    NUMBER,
    TYPED_KINDS,
    RowProfile,
    classify_rows,
    match_total_label,
)
from fastprep.parsing.column_format import ColumnFormat
from fastprep.parsing.parse import parse_column
from fastprep.parsing.patterns import CURRENCY, THOUSANDS_SEPARATORS

_MAX_RELATIVE_ERROR = 1e-3
_MIN_ADDENDS_ALONE = 3
"""With fewer nonzero values, one column may match its sum by chance."""


def classify_last_row(
    row: Row,
    get_profile: Callable[[], RowProfile],
    scan_rows_above: Callable[[], Iterator[pl.DataFrame]],
) -> Literal["total", "possible_total", "data"]:
    """Classify `row`. A total either cannot be data, or has the sum of every column that it fills.

    `scan_rows_above` reads the whole table as text, so the answer does not depend on its size.
    """
    label = match_total_label(row)
    if row.non_empty_count < 1 + bool(label) or not (label or not row.fields[0]):
        return "data"
    profile = get_profile()
    kinds = classify_rows([row])[0][: len(profile.column_kinds)]
    label_index = next(index for index, field in enumerate(row.fields) if field)
    number_indices = [index for index, kind in enumerate(kinds) if kind == NUMBER]
    has_text = sum(map(bool, kinds)) > len(number_indices) + bool(label)
    if not number_indices:
        return "possible_total" if label else "data"
    if label and profile.column_kinds[label_index] in TYPED_KINDS:
        return "total"
    if not label and (has_text or sum(not other.fields[0] for other in profile.rows) > 1):
        return "data"

    sums = {index: ColumnSums(row.fields[index]) for index in number_indices}
    row_count = 0
    for frame in scan_rows_above():
        labels = frame.to_series(label_index if label else 0)
        if (labels == row.fields[label_index]).any() if label else labels.has_nulls():
            return "data"  # Other rows have the same label, or lack one too.
        row_count += frame.height
        for index, column_sums in sums.items():
            column_sums.add(frame.to_series(index))
    # "Total cholesterol" and an empty label may well be data, so they need more evidence.
    is_plain_label = bool(label and not label["qualifier"].strip(" :.*"))
    if not all(column.matches() for column in sums.values()):
        return "possible_total" if label else "data"
    if is_plain_label:
        is_confirmed = row_count > 1 and any(column.addend_count for column in sums.values())
    else:
        is_confirmed = not has_text and _is_beyond_chance(sums.values())
    return "total" if is_confirmed else "possible_total"


def _is_beyond_chance(columns: Iterable[ColumnSums]) -> bool:
    counts = [column.addend_count for column in columns if column.addend_count > 1]
    return sum(counts) >= _MIN_ADDENDS_ALONE


@dataclass
class _Sum:
    expected: float
    actual: float = 0.0


class ColumnSums:
    """The running sum of a column, for each decimal separator that reads it and its `total`."""

    def __init__(self, total: str) -> None:
        self.addend_count = 0
        self._total = total
        self._sums = {
            decimal: _Sum(values[0])
            for decimal in THOUSANDS_SEPARATORS
            if (values := _parse_numbers(pl.Series([total]), decimal)) is not None
        }

    def add(self, fields: pl.Series) -> None:
        addend_count = 0
        for decimal in list(self._sums):
            if (values := _parse_numbers(fields, decimal)) is None:
                del self._sums[decimal]
            else:
                self._sums[decimal].actual += float(values.sum())
                addend_count = int((values != 0).sum())
        self.addend_count += addend_count

    def matches(self) -> bool:
        """Return whether the sum equals the total, within the rounding of the written values."""
        for decimal, column_sum in self._sums.items():
            fraction = re.search(f"[{decimal}]([0-9]+)", self._total)
            unit = 10.0 ** -len(fraction[1] if fraction else "")
            tolerance = min(
                unit * (self.addend_count + 1) / 2, _MAX_RELATIVE_ERROR * abs(column_sum.expected)
            )
            if abs(column_sum.actual - column_sum.expected) <= tolerance + 1e-9 * abs(
                column_sum.expected
            ):
                return True
        return False


def _parse_numbers(fields: pl.Series, decimal: str) -> pl.Series | None:
    """Return None if a field is neither missing nor a number with this `decimal` separator."""
    text = fields.alias("").str.replace(CURRENCY, "").str.strip_chars()
    values, invalid_mask = parse_column(
        text, ColumnFormat(pl.Float64(), "requested", decimal, THOUSANDS_SEPARATORS[decimal])
    )
    return values if invalid_mask is None else None
