"""Checks a string column for numbers, dates, null tokens and inconsistent spellings."""

from dataclasses import field

import polars as pl

from fastprep.analysis.profile.quantity_checks import QuantityChecks, check_quantities
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.core.identifiers import find_identifier_rule
from fastprep.names import col
from fastprep.parsing import is_null_token
from fastprep.parsing.hints import ColumnHints
from fastprep.parsing.inference import ParseConventions, infer_format_for_type, infer_type
from fastprep.parsing.matching import collect_evidence
from fastprep.parsing.parse import parse_column
from fastprep.parsing.plausibility import NOT_NUMBER_CODES
from fastprep.report.summaries import ColumnProfile, ValueCount
from fastprep.stats import VALUE, Counts, NonNumericValues, StatCoroutine, ValueCounts
from fastprep.stats.counts import COUNT
from fastprep.stats.non_numeric import NonNumericSummary

WORD_SENTINELS = (
    *("empty", "blank", "unknown", "undefined", "unspecified", "tbd", "no data"),
    *("not available", "not applicable", "not specified", "not provided"),
)
"""Lowercase words that mean null among numbers, but can be a category among other words."""

_VALUE_COLUMN = pl.col(VALUE)
_MAX_CODE_LENGTH = 3
_TEMPORAL_TYPES = {
    "date": pl.Date,
    "datetime": pl.Datetime,
    "time": pl.Time,
    "duration": pl.Duration,
}


@frozen_dataclass
class SpellingVariant:
    value: str
    count: int
    canonical: str


@frozen_dataclass
class TextChecks:
    non_numeric: NonNumericSummary
    sentinels: list[ValueCount] = field(default_factory=list)
    """Null tokens, such as `?`."""
    spelling_variants: list[SpellingVariant] = field(default_factory=list)
    """Values that differ from a more frequent one only in case or whitespace."""
    expanded_codes: list[SpellingVariant] = field(default_factory=list)
    """Full words in a column of short codes."""
    cast_type: str | None = None
    """The type that the strings parse as."""
    is_cast_safe: bool = False
    """Whether the format is unambiguous, and no value with a digit would become null."""
    quantities: QuantityChecks | None = None
    has_all_values: bool = True
    """Whether the checks saw every distinct value, not only the most frequent."""


def check_text(column: ColumnProfile, top_values: ValueCounts) -> StatCoroutine[TextChecks]:
    text, has_all_values = (
        col(column.name).cast(pl.String),
        top_values.distinct == top_values.table.height,
    )
    non_numeric, token_counts = yield [
        NonNumericValues(text),
        None if has_all_values else Counts(pl.when(is_null_token(text)).then(text)),
    ]
    token_table = (top_values if token_counts is None else token_counts).table.filter(
        is_null_token(_VALUE_COLUMN)
    )
    value_counts = top_values.table.filter(~is_null_token(_VALUE_COLUMN))
    null_tokens = [
        ValueCount(*row)
        for row in token_table.iter_rows()
        if not _is_category_code(row[0], value_counts)
    ]
    is_word_sentinel = _VALUE_COLUMN.str.strip_chars().str.to_lowercase().is_in(WORD_SENTINELS)
    words = [ValueCount(*row) for row in value_counts.filter(is_word_sentinel).iter_rows()]
    other_counts = value_counts.filter(~is_word_sentinel) if words else value_counts
    # A postcode or phone number is not a quantity, even if it is all digits.
    is_code = find_identifier_rule(column.name, pl.String()) is not None
    cast = _infer_cast(column.name, value_counts[VALUE], non_numeric, has_all_values)
    if is_code:
        cast = cast if cast and cast[0] in _TEMPORAL_TYPES else None
    is_exact_cast = cast is not None and cast[1] and not non_numeric.count
    quantities = None if is_code or is_exact_cast else check_quantities(other_counts)
    if quantities and not (cast and quantities.may_be_codes):
        sentinels = [*null_tokens, *words]
        return TextChecks(
            non_numeric, sentinels, quantities=quantities, has_all_values=has_all_values
        )
    if not cast:
        null_tokens += words
    if not (cast or is_code) and words and non_numeric.numeric_count:
        # Frequent word sentinels can hide that the other values are numbers.
        non_numeric = yield NonNumericValues(
            pl.when(~text.is_in([word.value for word in words])).then(text)
        )
        cast = _infer_cast(column.name, other_counts[VALUE], non_numeric, has_all_values)
    if cast:
        return TextChecks(non_numeric, null_tokens, cast_type=cast[0], is_cast_safe=cast[1])
    if column.role == "id" or non_numeric.numeric_count > non_numeric.count:
        return TextChecks(non_numeric, null_tokens)
    return TextChecks(
        non_numeric,
        null_tokens,
        _find_spelling_variants(other_counts),
        _find_expanded_codes(other_counts) if has_all_values else [],
    )


def _infer_cast(
    name: str, values: pl.Series, non_numeric: NonNumericSummary, has_all_values: bool
) -> tuple[str, bool] | None:
    """Return the `Cast` type and whether the cast is safe, or None if the column is text."""
    values = values.str.strip_chars()
    evidence = collect_evidence(values)
    inferred = infer_type(evidence, ParseConventions(), ColumnHints(name))
    column_format = inferred.column_format
    if column_format.dtype.is_temporal():
        cast_type = next(
            key for key, dtype in _TEMPORAL_TYPES.items() if column_format.dtype == dtype
        )
        return cast_type, has_all_values
    if inferred.notice.code in NOT_NUMBER_CODES:
        return None
    if (
        not non_numeric.numeric_count
        or non_numeric.has_leading_zeros
        or (non_numeric.count and not non_numeric.is_mostly_numeric)
    ):
        return None
    inferred_float = infer_format_for_type(evidence, "float", ParseConventions())
    numbers, invalid_mask = parse_column(values, inferred_float.column_format)
    lost_values = [
        *non_numeric.examples,
        *([] if invalid_mask is None else values.filter(invalid_mask)),
    ]
    is_safe = not inferred_float.is_ambiguous and not any(map(str.isdigit, "".join(lost_values)))
    is_integer = has_all_values and (numbers % 1 == 0).all() and (numbers.abs() < 2**63).all()
    is_exact = is_integer or not (numbers.abs() >= 2**53).any()
    return "int" if is_integer else "float", is_safe and is_exact


def _is_category_code(token: str, value_counts: pl.DataFrame) -> bool:
    """Whether `token` has the pattern of the other values, like `NA` among country codes."""
    if not (token.isalpha() and len(token) <= _MAX_CODE_LENGTH and value_counts.height >= 3):
        return False
    letter = "[A-Z]" if token.isupper() else "[a-z]"
    same_pattern = value_counts.filter(_VALUE_COLUMN.str.contains(f"^{letter}{{{len(token)}}}$"))
    return _get_row_fraction(same_pattern, value_counts) > 0.6


def _get_row_fraction(subset: pl.DataFrame, value_counts: pl.DataFrame) -> float:
    return int(subset[COUNT].sum()) / int(value_counts[COUNT].sum())


def _find_spelling_variants(value_counts: pl.DataFrame) -> list[SpellingVariant]:
    trimmed = _VALUE_COLUMN.str.strip_chars().str.replace_all(r"\s+", " ")
    # `value_counts` is sorted by descending count, so the first spelling is the most frequent.
    key = trimmed.str.to_lowercase()
    variants = value_counts.with_columns(canonical=trimmed.first().over(key)).filter(
        pl.len().over(key) > 1, pl.col("canonical") != _VALUE_COLUMN
    )
    return [SpellingVariant(*row) for row in variants.iter_rows()]


def _find_expanded_codes(value_counts: pl.DataFrame) -> list[SpellingVariant]:
    is_code = _VALUE_COLUMN.str.contains(f"^\\p{{Lu}}{{1,{_MAX_CODE_LENGTH}}}$")
    codes = value_counts.filter(is_code)
    if not 2 <= codes.height <= 100 or _get_row_fraction(codes, value_counts) < 0.8:
        return []
    variants = []
    for word, count in (
        value_counts.filter(_VALUE_COLUMN.str.len_chars() > _MAX_CODE_LENGTH).head(100).iter_rows()
    ):
        initials = "".join(token[0] for token in word.upper().split())
        matches = [
            code for code in codes[VALUE] if word.upper().startswith(code) or initials == code
        ]
        if matches:
            variants.append(SpellingVariant(word, count, max(matches, key=len)))
    return variants
