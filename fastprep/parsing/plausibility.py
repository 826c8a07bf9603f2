"""Check whether a format that matches every value of a column is also plausible.

Codes, lists, addresses and ranges often have the shape of a number or a date. A format other
than the default therefore needs evidence for it and none against it. Each check returns the
reason to keep the column as text, or None.
"""

from collections.abc import Sequence

from fastprep.core.conventions import ParseConventions
from fastprep.messages import Message, Option
from fastprep.parsing.column_format import ColumnFormat
from fastprep.parsing.dates import DEFAULT_PIVOT_YEAR, has_time_part
from fastprep.parsing.evidence import FormatMatchCount, TypeEvidence
from fastprep.parsing.hints import ColumnHints

NOT_NUMBER_CODES = frozenset(
    [
        "ambiguous_exponent",
        "ambiguous_sign",
        "ambiguous_decimal_comma",
        "ambiguous_grouping",
        "key_kept_as_text",
    ]
)
"""The notice codes for values that match a number format but may not be numbers."""
_BIRTH_PIVOT_YEAR = 1930
_SET_NUMBER_TYPE = t"Set its {Option('types')} to read it as numbers."
_SET_DATE_FORMAT = t"Set its {Option('date_format')} or {Option('types')} to convert it."


def check_number(
    evidence: TypeEvidence, decimal: str, conventions: ParseConventions, hints: ColumnHints
) -> Message | None:
    """Check the notation of a column whose values are all numbers with this `decimal` separator."""
    matches, has_currency = evidence.matches[decimal], bool(evidence.currencies)
    traits = matches.traits
    if has_currency:
        return None
    is_quantity = hints.kind == "quantity"
    is_amount = is_quantity or "fraction" in traits or bool(matches.variants)
    if "bare_exponent" in traits and not (is_quantity or "fraction" in traits):
        return Message(
            t"values such as 12E3 may be codes rather than exponents. {_SET_NUMBER_TYPE}",
            code="ambiguous_exponent",
        )
    if ("trailing_minus" in traits and (not is_amount or "leading_minus" in traits)) or (
        "parentheses" in traits and not is_amount and "bare_integer" not in traits
    ):
        return Message(
            t"values such as 5- or (5) may be ranges or labels rather than negative numbers. "
            t"{_SET_NUMBER_TYPE}",
            code="ambiguous_sign",
        )
    if (
        conventions.decimal_separator
        or conventions.thousands
        or (matches.variants and "fraction" in traits)
    ):
        return None
    if (
        decimal == ","
        and "fraction" in traits
        and not _is_decimal_comma(matches, conventions, hints)
    ):
        return Message(
            t"its commas may separate list items rather than decimals. Set "
            t"{Option('decimal')} to ',' or its {Option('types')} to read it as numbers.",
            code="ambiguous_decimal_comma",
        )
    if matches.variants and not _is_digit_grouping(evidence, decimal, conventions, hints):
        return Message(
            t"its groups of digits may be codes, lists or addresses rather than thousands. Set "
            t"{Option('thousands')} or its {Option('types')} to read it as numbers.",
            code="ambiguous_grouping",
        )
    return None


def _is_decimal_comma(
    matches: FormatMatchCount, conventions: ParseConventions, hints: ColumnHints
) -> bool:
    if conventions.observed_decimal == "." or hints.kind in ("code", "list"):
        return False
    if hints.kind == "quantity":
        return True
    # No number format writes both 1,2 and 1,10.
    is_ragged = "trailing_zero" in matches.traits and len(matches.scales) > 1
    is_expected = conventions.observed_decimal == "," or conventions.separator != ","
    if "unlike_list" in matches.traits:
        return is_expected or not is_ragged
    return is_expected and not is_ragged


def _is_digit_grouping(
    evidence: TypeEvidence, decimal: str, conventions: ParseConventions, hints: ColumnHints
) -> bool:
    matches = evidence.matches[decimal]
    if hints.kind in ("code", "list") or "unlike_address" not in matches.traits:
        return False
    if hints.kind == "quantity":
        return True
    if "," in matches.variants:
        return "unlike_list" in matches.traits
    # Telephone and registration numbers have a fixed length, whereas quantities vary.
    has_varied_length = len(matches.lengths) > 1 or "bare_integer" in matches.traits
    if "." in matches.variants:
        has_one_group = evidence.count_matches(".") == evidence.non_null_count
        return has_one_group or (has_varied_length and conventions.observed_decimal != ".")
    if " " in matches.variants:
        # The name `x y` above `1 200` may be two columns.
        return "bare_integer" in matches.traits or (has_varied_length and " " not in hints.name)
    return True


def is_number_check_final(
    evidence: TypeEvidence, decimal: str, conventions: ParseConventions
) -> bool:
    """Return whether no further value that fits an accepted format can be evidence against it."""
    matches = evidence.matches[decimal]
    if "trailing_minus" in matches.traits:
        return False
    if (
        decimal == "."
        or "fraction" not in matches.traits
        or matches.variants
        or conventions.decimal_separator
    ):
        return True
    return "unlike_list" in matches.traits and conventions.separator != ","


def has_ambiguous_point(evidence: TypeEvidence, is_point_currency: bool) -> bool:
    """Return whether values such as `1.500`, which fit both separators, seem to be grouped."""
    if evidence.currencies and not is_point_currency:
        return True
    # A fixed format would write 990 as 990.000, and the shortest one 1.500 as 1.5.
    return {"trailing_zero", "bare_integer"} <= evidence.matches["."].traits


def check_number_key(
    evidence: TypeEvidence, column_format: ColumnFormat, hints: ColumnHints
) -> Message | None:
    """Check that distinct text in an identifier or key converts to distinct numbers."""
    matches = evidence.matches[column_format.decimal]
    traits = matches.traits
    is_shortest = "trailing_zero" not in traits and not {"point_zero", "bare_integer"} <= traits
    is_fixed = len(matches.scales) == 1 and "bare_integer" not in traits
    may_be_fixed = not (hints.is_id or hints.kind == "code")
    if (is_shortest or (is_fixed and may_be_fixed)) and not (
        "decorated" in traits or evidence.currencies
    ):
        return None
    return describe_key("3.1 and 3.10")


def check_date_key(matches: FormatMatchCount) -> Message | None:
    """Check that the dates or times in an identifier or key are all written in one way."""
    is_mixed = (
        {"padded_date", "unpadded_date"} <= matches.traits
        or {"padded_hour", "unpadded_hour"} <= matches.traits
        or len(matches.variants) > 1
        or ("padded_fraction" in matches.traits and len(matches.scales) > 1)
    )
    return describe_key("2024-01-05 and 2024-1-5") if is_mixed else None


def describe_key(example: str) -> Message:
    return Message(
        t"it is an identifier or key, and conversion could merge distinct values such as "
        t"{example}. Set its {Option('types')} to convert it.",
        code="key_kept_as_text",
    )


def check_date(
    matches: FormatMatchCount,
    formats: Sequence[str],
    conventions: ParseConventions,
    hints: ColumnHints,
) -> Message | None:
    """Check a column whose values all fit `formats`, the first of which is the longest."""
    date_format = formats[0]
    if hints.kind == "temporal" or (
        conventions.date_format and conventions.date_format in date_format
    ):
        return None
    if "%d" not in date_format:
        is_plausible = _is_time_of_day(matches, date_format, hints)
    else:
        is_plausible = has_time_part(date_format) or _is_date(
            matches, date_format, conventions, hints
        )
    if is_plausible:
        return None
    return Message(
        t"its values fit {date_format!r}, but may be codes, versions, ranges, scores or "
        t"durations. {_SET_DATE_FORMAT}",
        code="implausible_date",
    )


def _is_time_of_day(matches: FormatMatchCount, date_format: str, hints: ColumnHints) -> bool:
    if any("%p" in clock for clock in matches.variants):
        return True
    if hints.kind is not None:
        return False
    return (
        "%S" in date_format
        or "padded_hour" in matches.traits
        or "unpadded_hour" not in matches.traits
    )


def _is_date(
    matches: FormatMatchCount, date_format: str, conventions: ParseConventions, hints: ColumnHints
) -> bool:
    if "plausible_year" not in matches.traits:
        return False
    is_code = hints.kind in ("code", "list")
    if "%y" not in date_format:
        is_iso = date_format == "%Y-%m-%d" and "unpadded_date" not in matches.traits
        return is_iso or not is_code or "%B" in date_format or "/" in date_format
    if is_code or hints.kind == "interval":
        return False
    if "%B" in date_format or "/" in date_format:
        return True
    is_european = "." in date_format and (
        conventions.observed_decimal == "," or conventions.separator == ";"
    )
    return is_european or "padded_date" in matches.traits


def is_date_check_final(
    matches: FormatMatchCount, formats: Sequence[str], hints: ColumnHints
) -> bool:
    """Return whether no further value that fits an accepted format can be evidence against it."""
    if hints.kind == "temporal":
        return True
    if "%d" not in formats[0]:
        return "%S" in formats[0] or "padded_hour" in matches.traits
    return has_time_part(formats[0]) or hints.kind not in ("code", "list")


def drop_year_first(evidence: TypeEvidence, day_formats: Sequence[str]) -> list[str]:
    """Remove `%y/%m/%d` from formats that all fit, if the last field is more like a year.

    In `25/12/23, 26/12/23` the first field varies faster, as days do. In `24/11/05, 24/11/06`
    it does not, and both orders remain.
    """
    year_last = [day for day in day_formats if not day.startswith("%y")]
    year_first = next((day for day in day_formats if day.startswith("%y")), None)
    if year_first is None or not year_last:
        return list(day_formats)
    first_fields, last_fields = (
        evidence.matches[year_first].years,
        evidence.matches[year_last[0]].years,
    )
    is_monthly = last_fields == {1} or (last_fields >= {30, 31} and min(last_fields) >= 28)
    is_year_last = "unpadded_start" in evidence.matches[year_first].traits or (
        len(first_fields) > len(last_fields) and not is_monthly and "-" not in year_first
    )
    return year_last if is_year_last else list(day_formats)


def choose_pivot_year(
    years: frozenset[int], conventions: ParseConventions, hints: ColumnHints
) -> int:
    """Return the first year of the 100-year window for these two-digit `years`.

    Without the option, 00 to 29 are in the 2000s and 50 to 99 in the 1900s. The years between
    go to the century that keeps the column's range shortest. The clock has no influence.

    >>> conventions, hints = ParseConventions(), ColumnHints()
    >>> [choose_pivot_year(frozenset(years), conventions, hints) for years in ([45], [45, 66])]
    [1950, 1945]
    """
    if conventions.pivot_year is not None:
        return conventions.pivot_year
    if hints.is_birth_date:
        return _BIRTH_PIVOT_YEAR

    def compute_range(pivot_year: int) -> int:
        offsets = [(year - pivot_year) % 100 for year in years]
        return max(offsets, default=0) - min(offsets, default=0)

    return min(range(DEFAULT_PIVOT_YEAR, _BIRTH_PIVOT_YEAR - 1, -1), key=compute_range)
