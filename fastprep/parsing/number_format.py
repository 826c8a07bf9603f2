"""Choose the decimal separator and the data type of a numeric column."""

import polars as pl

from fastprep.core.conventions import ParseConventions
from fastprep.errors import format_values
from fastprep.messages import Message, Option
from fastprep.parsing import plausibility
from fastprep.parsing.column_format import ColumnFormat
from fastprep.parsing.evidence import FormatMatchCount, TypeEvidence
from fastprep.parsing.inferred_type import TEXT_FORMAT, InferredType, format_examples
from fastprep.parsing.patterns import OTHER_DECIMAL_SEPARATOR

_POINT_CURRENCIES = frozenset(["$", "US$", "£", "¥", "₹", "USD", "GBP"])


def get_default_decimal(conventions: ParseConventions) -> str:
    return conventions.decimal_separator or conventions.observed_decimal or "."


def choose_number_format(
    evidence: TypeEvidence, decimals: list[str], conventions: ParseConventions
) -> InferredType:
    """Return the number format, given the one or two `decimals` that match every value."""
    decimal, is_ambiguous = decimals[0], False
    if len(decimals) == 2:
        decimal = get_default_decimal(conventions)
        is_ambiguous = any(
            "fraction" in evidence.matches[separator].traits for separator in decimals
        )
        is_ambiguous &= any(
            OTHER_DECIMAL_SEPARATOR[separator] in evidence.matches[separator].variants
            for separator in decimals
        )
    chosen_decimal = _resolve_decimal_separator(evidence, conventions) if is_ambiguous else decimal
    matches = evidence.matches[chosen_decimal or decimal]
    currency = min(evidence.currencies, default="")
    dtype = _choose_number_dtype(matches)
    thousands = "".join(sorted(matches.variants))
    column_format = ColumnFormat(
        dtype or TEXT_FORMAT.dtype, "inferred", chosen_decimal or decimal, thousands, currency
    )
    files_may_differ = conventions.files_differ and not (
        conventions.decimal or conventions.thousands is not None
    )
    if files_may_differ and (
        example := _find_cross_file_ambiguity(evidence, chosen_decimal, conventions)
    ):
        difference = "decimal separators" if conventions.has_mixed_decimals else "field separators"
        notice = Message(
            t"the files have different {difference}, so a number like {example} may have a "
            t"decimal separator in one and a thousands separator in another. Read them separately "
            t"or, if they agree, set {Option('decimal')} to '.' or ','.",
            code="decimal_differs_between_files",
        )
        return InferredType(column_format, True, notice, is_ambiguous=True)
    if not chosen_decimal:
        example = "1.234" if "." in evidence.matches[","].variants else "1,234"
        values = format_examples(evidence.first_examples)
        notice = Message(
            t"its numbers ({values}) are ambiguous, since {example} may have a decimal or a "
            t"thousands separator. Set {Option('decimal')} to '.' or ','.",
            code="ambiguous_decimal",
        )
        return InferredType(column_format, True, notice, is_ambiguous=True)
    if len(evidence.currencies) > 1:
        currencies = format_values(sorted(evidence.currencies))
        notice = Message(
            t"it mixes the currencies {currencies}. "
            t"Convert the amounts to one currency, or give each its own column.",
            code="mixed_currencies",
        )
        return InferredType(column_format, False, notice, is_ambiguous=True)
    if dtype:
        return InferredType(column_format, is_provisional=is_ambiguous or files_may_differ)
    notice = Message(
        t"stays text: no number type keeps all its digits. Set {Option('types')} to float to "
        t"round them.",
        code="too_many_digits",
    )
    return InferredType(column_format, notice=notice)


def _find_cross_file_ambiguity(
    evidence: TypeEvidence, chosen_decimal: str | None, conventions: ParseConventions
) -> str | None:
    """Return an example of the ambiguous numbers, or None if all files would parse them alike."""
    for separator, other_separator in OTHER_DECIMAL_SEPARATOR.items():
        has_both_meanings = (
            separator in evidence.get_matches(other_separator).variants
            and "fraction" in evidence.get_matches(separator).traits
        )
        implies_point = ";" not in conventions.separators and not conventions.has_mixed_decimals
        if has_both_meanings and not (separator == chosen_decimal == "." and implies_point):
            return f"1{separator}234"
    return None


def _resolve_decimal_separator(evidence: TypeEvidence, conventions: ParseConventions) -> str | None:
    """Choose the decimal separator where each separator has three digits after it, or None."""
    has_points = "." in evidence.matches[","].variants
    is_point_currency = bool(evidence.currencies & _POINT_CURRENCIES)
    if conventions.decimal_separator:
        return conventions.decimal_separator
    if conventions.observed_decimal == ",":
        return (
            None if conventions.separator == "," and has_points and not evidence.currencies else ","
        )
    # Another column's decimal point says little about a price, which has a format of its own.
    is_decided = conventions.observed_decimal and not evidence.currencies
    if (
        has_points
        and not is_decided
        and plausibility.has_ambiguous_point(evidence, is_point_currency)
    ):
        return None
    if conventions.observed_decimal or is_point_currency or conventions.separator == ",":
        return "."
    return "." if has_points and conventions.separator != ";" else None


def _choose_number_dtype(matches: FormatMatchCount) -> pl.DataType | None:
    if "overflow" in matches.traits:
        return None
    is_fractional = bool(matches.traits & {"fraction", "bare_exponent"})
    if not is_fractional and "huge" not in matches.traits:
        return pl.Int64()
    if is_fractional and "fine" not in matches.traits:
        return pl.Float64()
    return (
        pl.Decimal(38, matches.scale) if matches.integer_digit_count + matches.scale <= 38 else None
    )
