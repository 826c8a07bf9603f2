"""Profile a file's data rows from a fixed-size sample at the start of its body.

The sample depends only on the file's text, so every split is validated against the same profile.
Properties are computed on demand: a regular file needs none of them.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import islice, pairwise

import polars as pl

from fastprep.io.read.csv.grammar import Row, iter_rows
from fastprep.io.read.csv.layout import CsvLayout
from fastprep.parsing.dates import ANY_DATE
from fastprep.parsing.parse import BOOLEANS
from fastprep.parsing.patterns import ANY_NUMBER, is_null_token

NUMBER, DATE, WORD = "number", "date", "word"
TYPED_KINDS = (NUMBER, DATE)
TOTAL_LABEL = re.compile(
    r"(?i)\W*(?:grand |overall )?(?:totals?|totale|totaal|sum|summe|gesamt(?:summe|ergebnis)?"
    r"|insgesamt|итого|合计|合計)\b(?P<qualifier>.{0,24})"
)
_MAX_SAMPLE_ROWS, _MAX_SAMPLE_FIELDS = 1000, 50_000
_MIN_SHORT_FRACTION = 0.1
_MAX_UNTERMINATED_FRACTION = 0.05


def classify_fields(fields: pl.Expr) -> pl.Expr:
    """Return each field's kind. It is null for booleans and missing values, which fit anywhere."""
    text = fields.str.strip_chars()
    return (
        pl.when(
            text.is_null() | is_null_token(text) | text.str.to_lowercase().is_in(list(BOOLEANS))
        )
        .then(None)
        .when(text.str.strip_suffix("%").str.contains(ANY_NUMBER))
        .then(pl.lit(NUMBER))
        .when(text.str.contains(ANY_DATE))
        .then(pl.lit(DATE))
        .otherwise(pl.lit(WORD))
    )


def classify_rows(rows: Sequence[Row]) -> list[list[str | None]]:
    """Return the kind of each field of a few `rows`."""
    fields = pl.Series([field for row in rows for field in row.fields], dtype=pl.String)
    kinds = iter(pl.select(classify_fields(pl.lit(fields))).to_series().to_list())
    return [list(islice(kinds, len(row.fields))) for row in rows]


def match_total_label(row: Row) -> re.Match[str] | None:
    return TOTAL_LABEL.fullmatch(next(filter(None, row.fields), ""))


def get_sample_size(layout: CsvLayout) -> int:
    """Return how many bytes of the body `infer_row_profile` takes."""
    return (1 << 15) + 100 * len(layout.names)


@lru_cache(maxsize=8)
def infer_row_profile(sample: bytes, layout: CsvLayout) -> RowProfile:
    """Profile `sample`, which is the body or its first `get_sample_size(layout)` bytes."""
    text = sample.decode(errors="replace")
    if len(sample) < get_sample_size(layout) and not text.endswith(("\n", "\r")):
        text += "\n"
    return RowProfile(text[: max(text.rfind("\n"), text.rfind("\r")) + 1], layout)


class RowProfile:
    """The usual field count and field kinds of the rows in `text`."""

    def __init__(self, text: str, layout: CsvLayout) -> None:
        self._text, self._shape = text, layout

    @cached_property
    def rows(self) -> list[Row]:
        """The sample's data rows, up to what may be a legend or another table."""
        layout = self._shape
        max_count = min(_MAX_SAMPLE_ROWS, 10 + _MAX_SAMPLE_FIELDS // len(layout.names))
        rows = list(islice(iter_rows(self._text, layout.dialect), max_count))
        starts = [
            index
            for index, (previous, row) in enumerate(pairwise(rows), 1)
            if row.non_empty_count and not previous.non_empty_count and index > 1
        ]
        if starts:
            kinds = classify_rows([rows[index] for index in starts])
            untyped = (n for n, row in zip(starts, kinds, strict=True) if {*row} <= {WORD, None})
            rows = rows[: next(untyped, None)]
        header = list(layout.header or ())
        return [
            row
            for row in rows
            if row.non_empty_count and row.is_well_formed and row.fields != header
        ]

    @cached_property
    def field_count(self) -> int:
        """The maximum field count of a line: the header's, plus any trailing separators."""
        column_count = len(self._shape.names)
        counts = Counter(len(row.fields) for row in self.rows if not any(row.fields[column_count:]))
        for count, line_count in counts.most_common(1):
            others = sum(counts[smaller] for smaller in counts if column_count <= smaller < count)
            is_uniform = others <= line_count * _MAX_UNTERMINATED_FRACTION
            if count > column_count and is_uniform and line_count * 2 > len(self.rows):
                return count
        return column_count

    @cached_property
    def has_trailing_separator(self) -> bool:
        min_field_count = self._shape.min_field_count
        terminated = sum(
            len(row.fields) > min_field_count and not row.fields[-1] for row in self.rows
        )
        return self.field_count > min_field_count and terminated * 2 > len(self.rows)

    @cached_property
    def column_kinds(self) -> list[str | None]:
        """For each column, the kind that all its values have in complete rows, or else None."""
        layout = self._shape
        rows = [
            row
            for row in self.rows
            if layout.min_field_count <= len(row.fields) <= self.field_count
            and not match_total_label(row)
        ]
        kinds: list[set[str]] = [set() for _ in layout.names]
        for row_kinds in classify_rows(rows):
            for column, kind in zip(kinds, row_kinds, strict=False):
                column.update([kind] if kind else [])
        return [column.pop() if len(column) == 1 else None for column in kinds]

    @cached_property
    def omits_empty_fields(self) -> bool:
        """Whether lines end at their last value throughout, so that short lines are normal."""
        short_rows = [row for row in self.rows if len(row.fields) < self._shape.min_field_count]
        if not short_rows or not all(row.fields[-1] for row in self.rows):
            return False
        short_count = sum(map(self.is_fitting, classify_rows(short_rows)))
        min_fraction = _MIN_SHORT_FRACTION if short_count > 1 else 0.5
        return short_count >= len(self.rows) * min_fraction

    @cached_property
    def has_multiline_text(self) -> bool:
        """Whether some quoted field has line breaks and cannot be mistaken for whole rows."""
        separator = self._shape.dialect.separator
        rows = islice(iter_rows(self._text, self._shape.dialect), _MAX_SAMPLE_ROWS)
        spans = (
            re.split("[\r\n]+", self._text[row.start : row.end].rstrip("\r\n"))
            for row in rows
            if row.is_well_formed and len(row.fields) >= self._shape.min_field_count
        )
        return any(
            line.count(separator) + 1 < self._shape.min_field_count
            for lines in spans
            for line in lines
        )

    def is_fitting(self, kinds: Iterable[str | None]) -> bool:
        """Return whether fields of these `kinds` match the leading columns."""
        pairs = zip(kinds, self.column_kinds, strict=False)
        return all(None in pair or pair[0] == pair[1] for pair in pairs)
