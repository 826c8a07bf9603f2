"""Choose columns to parse natively even in the sample: those that start with numbers or booleans.

If a later field has another type, the parser leaves the column as text. A column that it does
convert needs no evidence from its text.
"""

import re
from collections.abc import Collection
from itertools import islice, zip_longest

import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.io.read.csv.grammar import iter_rows
from fastprep.io.read.csv.layout import CsvLayout
from fastprep.io.read.fragment import ColumnReadSpec
from fastprep.parsing.column_format import ColumnFormat
from fastprep.parsing.evidence import (
    BOOL,
    MAX_EXAMPLE_COUNT,
    FormatMatchCount,
    TypeEvidence,
    ValueExample,
)
from fastprep.parsing.plain_numbers import collect_integer_evidence

_SAMPLE_ROW_COUNT = 8
_INTEGER_PATTERN = "-?(?:0|[1-9][0-9]{0,17})"
_INTEGERS = re.compile(f"(?:(?:{_INTEGER_PATTERN})?\n)+")
_NUMBERS = re.compile(f"(?:(?:{_INTEGER_PATTERN}(?:\\.[0-9]+)?)?\n)+")
_BOOLEANS = re.compile("(?i:(?:(?:true|false)?\n)+)")
_FITS_DECIMAL_COMMA = re.compile(r"-?(?:[0-9]+|[1-9][0-9]{0,2}\.[0-9]{3})")
_INTEGER, _FLOAT, _BOOLEAN = (
    ColumnReadSpec(ColumnFormat(dtype())) for dtype in (pl.Int64, pl.Float64, pl.Boolean)
)
_FRACTION = frozenset(["fraction"])


@frozen_dataclass
class SampledColumn:
    column: ColumnReadSpec
    examples: list[ValueExample]

    def collect_evidence(self, values: pl.Series) -> TypeEvidence:
        """Return enough evidence to choose the type. A later mismatch causes a full count."""
        non_null_count, first = (
            len(values) - values.null_count(),
            tuple(self.examples[:MAX_EXAMPLE_COUNT]),
        )
        if self.column is _BOOLEAN:
            return TypeEvidence(non_null_count, first, {BOOL: FormatMatchCount(non_null_count)})
        if self.column is _INTEGER:
            return collect_integer_evidence(values, first)
        return TypeEvidence(
            non_null_count, first, {".": FormatMatchCount(non_null_count, traits=_FRACTION)}
        )


def infer_sample_types(
    body: bytes, layout: CsvLayout, parsable: Collection[str]
) -> dict[str, SampledColumn]:
    """Return the `parsable` columns whose first fields have an unambiguous type."""
    if layout.min_field_count < 2:
        return {}
    text = body[: 4096 + 200 * layout.width].decode(errors="replace")
    rows = islice(
        (row.fields for row in iter_rows(text, layout.dialect) if row.non_empty_count),
        _SAMPLE_ROW_COUNT,
    )
    sampled_columns = {}
    for name, fields in zip(layout.names, zip_longest(*rows, fillvalue=""), strict=False):
        if name in parsable and any(fields) and (column := _infer_read_spec(fields)):
            examples = (ValueExample(row, field) for row, field in enumerate(fields, 1) if field)
            sampled_columns[name] = SampledColumn(column, list(islice(examples, MAX_EXAMPLE_COUNT)))
    return sampled_columns


def _infer_read_spec(fields: tuple[str, ...]) -> ColumnReadSpec | None:
    lines = "\n".join(fields) + "\n"
    if "." not in lines:
        if _INTEGERS.fullmatch(lines):
            return _INTEGER
        return _BOOLEAN if _BOOLEANS.fullmatch(lines) else None
    if _NUMBERS.fullmatch(lines) and not all(
        map(_FITS_DECIMAL_COMMA.fullmatch, filter(None, fields))
    ):
        return _FLOAT
    return None
