"""Infer a column's format from its `TypeEvidence`: the only plausible one that fits all values."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from fastprep.core.conventions import ParseConventions as ParseConventions
from fastprep.messages import Message, Option
from fastprep.parsing import plausibility
from fastprep.parsing.column_format import (
    NANOSECOND_YEARS,
    SIGN_NOTATIONS,
    TRUE_FALSE,
    ColumnFormat,
    get_spec_dtype,
)
from fastprep.parsing.date_format import choose_date_format, set_pivot_year
from fastprep.parsing.date_format import get_temporal_type as get_temporal_type
from fastprep.parsing.dates import has_day, is_zoned
from fastprep.parsing.evidence import BOOL, FormatMatchCount, TypeEvidence
from fastprep.parsing.hints import ColumnHints
from fastprep.parsing.inferred_type import NO_NOTICE, format_examples
from fastprep.parsing.inferred_type import TEXT_FORMAT as TEXT_FORMAT
from fastprep.parsing.inferred_type import InferredType as InferredType
from fastprep.parsing.number_format import choose_number_format, get_default_decimal
from fastprep.parsing.patterns import (
    LEADING_ZERO_OR_PHONE,
    OTHER_DECIMAL_SEPARATOR,
    THOUSANDS_SEPARATORS,
    is_mostly_numeric,
)
from fastprep.parsing.zones import find_fixed_zone

_NO_HINTS = ColumnHints()


def find_decimal_separator(
    evidence_by_column: Mapping[str, TypeEvidence], separator: str
) -> str | None:
    """Return the decimal separator of the columns that are plausible numbers with only one."""

    def has_columns(decimal: str, conventions: ParseConventions) -> bool:
        return any(
            evidence.count_matches(OTHER_DECIMAL_SEPARATOR[decimal])
            < evidence.count_matches(decimal)
            == evidence.non_null_count
            and (hints := ColumnHints(name)).kind != "code"
            and not plausibility.check_number(evidence, decimal, conventions, hints)
            for name, evidence in evidence_by_column.items()
        )

    has_point = has_columns(".", ParseConventions(separator=separator))
    has_comma = has_columns(
        ",", ParseConventions(separator=separator, observed_decimal="." if has_point else None)
    )
    return None if has_point == has_comma else "." if has_point else ","


def infer_type(
    evidence: TypeEvidence, conventions: ParseConventions, hints: ColumnHints = _NO_HINTS
) -> InferredType:
    """Return the only plausible format that matches every value, or else the text format."""
    if not evidence.non_null_count:
        return InferredType(TEXT_FORMAT, is_provisional=True)
    matching_keys = [
        key
        for key in _get_format_keys(evidence, conventions)
        if evidence.matches[key].count == evidence.non_null_count
    ]
    if not matching_keys:
        return _describe_mismatches(evidence, conventions)
    if BOOL in matching_keys:
        inferred = _infer_boolean(evidence, hints)
    elif decimals := [key for key in matching_keys if key in THOUSANDS_SEPARATORS]:
        inferred = _infer_number(evidence, decimals, conventions, hints)
    else:
        date_format = conventions.date_format
        day_formats = (
            [date_format] if date_format and date_format in matching_keys else matching_keys
        )
        inferred = _infer_date(evidence, day_formats, conventions, hints)
    if inferred.is_ambiguous:
        notice = Message(t"stays text: {inferred.notice}", inferred.notice.code)
        return replace(inferred, column_format=TEXT_FORMAT, notice=notice)
    return inferred


def _reject_format(reason: Message) -> InferredType:
    """Return a provisional text format, since later values may supply the missing evidence."""
    return InferredType(TEXT_FORMAT, True, reason, is_ambiguous=True)


def _infer_boolean(evidence: TypeEvidence, hints: ColumnHints) -> InferredType:
    spellings = evidence.matches[BOOL].variants
    if hints.is_key and len(set(map(str.lower, spellings))) < len(spellings):
        return _reject_format(plausibility.describe_key("true and TRUE"))
    return InferredType(ColumnFormat(pl.Boolean()), is_provisional=hints.is_key)


def _infer_number(
    evidence: TypeEvidence, decimals: list[str], conventions: ParseConventions, hints: ColumnHints
) -> InferredType:
    inferred = choose_number_format(evidence, decimals, conventions)
    column_format = inferred.column_format
    if inferred.is_ambiguous:
        return inferred
    if reason := plausibility.check_number(evidence, column_format.decimal, conventions, hints):
        return _reject_format(reason)
    if column_format.is_text:
        return inferred
    matches = evidence.matches[column_format.decimal]
    is_provisional = inferred.is_provisional or not plausibility.is_number_check_final(
        evidence, column_format.decimal, conventions
    )
    column_format = replace(
        column_format,
        notations=SIGN_NOTATIONS if column_format.currency else matches.traits & SIGN_NOTATIONS,
    )
    if hints.must_stay_distinct:
        if reason := plausibility.check_number_key(evidence, column_format, hints):
            return _reject_format(reason)
        key_scale = max(matches.scales) if "trailing_zero" in matches.traits else 0
        column_format = replace(column_format, is_key=True, key_scale=key_scale)
        is_provisional = is_provisional or column_format.dtype != pl.Int64
    return InferredType(column_format, is_provisional)


def _infer_date(
    evidence: TypeEvidence,
    day_formats: list[str],
    conventions: ParseConventions,
    hints: ColumnHints,
) -> InferredType:
    day_formats = plausibility.drop_year_first(evidence, day_formats)
    inferred = choose_date_format(evidence, day_formats, conventions, hints)
    column_format, matches = inferred.column_format, evidence.matches[day_formats[0]]
    if inferred.is_ambiguous:
        return inferred
    if {"nanoseconds", "distant"} <= matches.traits:
        return InferredType(TEXT_FORMAT, notice=_NANOSECONDS_OUT_OF_RANGE)
    reason = plausibility.check_date(matches, column_format.formats, conventions, hints)
    if not reason and hints.is_key:
        reason = plausibility.check_date_key(matches)
    if reason:
        return _reject_format(reason)
    if (
        hints.needs_local_time
        and isinstance(column_format.dtype, pl.Datetime)
        and column_format.dtype.time_zone
    ):
        return _keep_local_time(inferred, column_format.dtype, matches, hints)
    is_final = plausibility.is_date_check_final(matches, column_format.formats, hints)
    return replace(inferred, is_provisional=inferred.is_provisional or hints.is_key or not is_final)


def _keep_local_time(
    inferred: InferredType, dtype: pl.Datetime, matches: FormatMatchCount, hints: ColumnHints
) -> InferredType:
    """UTC would give a step the wrong date. A column has one zone, so mixed offsets are dropped."""
    time_zone, notice = find_fixed_zone(matches.offsets), inferred.notice
    if hints.is_cast and time_zone != "UTC":
        time_zone = None
    elif time_zone is None:
        notice = Message(
            t"is read as local times without their UTC offsets, since a step needs its local date "
            t"or time. Set its {Option('types')} to datetime to read it as UTC.",
            code="offsets_dropped",
        )
    return InferredType(
        replace(inferred.column_format, dtype=pl.Datetime(dtype.time_unit, time_zone)), True, notice
    )


_NANOSECONDS_OUT_OF_RANGE = Message(
    t"stays text: its times are finer than microseconds, and a type that keeps those holds only "
    t"the years {NANOSECOND_YEARS[0]} to {NANOSECOND_YEARS[1]}. List dates such as 9999-12-31 "
    t"under {Option('missing')}, or set its {Option('types')} to 'datetime64[us]' to drop the "
    t"finer digits.",
    code="nanoseconds_out_of_range",
)


def infer_format_for_type(
    evidence: TypeEvidence, spec: Any, conventions: ParseConventions, hints: ColumnHints = _NO_HINTS
) -> InferredType:
    """Return the format that parses the most values as the requested type `spec`."""
    dtype = get_spec_dtype(spec)
    column_format = ColumnFormat(dtype, "requested")
    if dtype.is_numeric():
        candidate_keys = [
            key for key in _get_format_keys(evidence, conventions) if key in THOUSANDS_SEPARATORS
        ]
        if evidence.count_matches(BOOL) > max(map(evidence.count_matches, THOUSANDS_SEPARATORS)):
            return InferredType(replace(column_format, formats=(TRUE_FALSE,)), is_provisional=True)
    elif isinstance(dtype, pl.Date | pl.Datetime | pl.Time):
        needs_date, date_format = dtype != pl.Time, conventions.date_format
        candidate_keys = [
            key
            for key in evidence.matches
            if key not in _NON_DATE_KEYS and has_day(key) == needs_date
        ]
        if date_format and has_day(date_format) == needs_date:
            if date_format not in candidate_keys:
                zoned = spec == "datetime" and is_zoned(date_format)
                dtype = pl.Datetime("us", "UTC") if zoned else dtype
                column_format = ColumnFormat(dtype, "requested", formats=(date_format,))
                return set_pivot_year(column_format, evidence, conventions, hints)
            candidate_keys = [date_format]
        if not (needs_date or candidate_keys) and (formats := _get_datetime_formats(evidence)):
            return InferredType(replace(column_format, formats=formats), is_provisional=True)
    else:
        return InferredType(column_format)
    if not candidate_keys:
        compact_formats = ("%Y%m%d",) if dtype == pl.Date else ()
        return InferredType(
            replace(
                column_format, decimal=get_default_decimal(conventions), formats=compact_formats
            ),
            is_provisional=True,
        )
    max_count = max(evidence.matches[key].count for key in candidate_keys)
    best_keys = [key for key in candidate_keys if evidence.matches[key].count == max_count]
    if dtype.is_numeric():
        inferred = choose_number_format(evidence, best_keys, conventions)
        if spec == "decimal":
            dtype = pl.Decimal(38, min(evidence.matches[inferred.column_format.decimal].scale, 37))
    else:
        day_formats = plausibility.drop_year_first(evidence, best_keys)
        inferred = choose_date_format(evidence, day_formats, conventions, hints)
        if spec == "datetime" and isinstance(inferred.column_format.dtype, pl.Datetime):
            dtype = inferred.column_format.dtype
    column_format = replace(inferred.column_format, dtype=dtype, parse_mode="requested")
    return replace(
        inferred,
        column_format=column_format,
        notice=inferred.notice if inferred.is_ambiguous else NO_NOTICE,
    )


_NON_DATE_KEYS = (*THOUSANDS_SEPARATORS, BOOL)


def _get_datetime_formats(evidence: TypeEvidence) -> tuple[str, ...]:
    """Return the formats of the values with a date and a time, in each order of day and month."""
    day_formats = sorted(key for key in evidence.matches if key not in _NON_DATE_KEYS)
    return tuple(
        day + time_format
        for day in day_formats
        for time_format in sorted(evidence.matches[day].variants)
        if time_format
    )


def _get_format_keys(evidence: TypeEvidence, conventions: ParseConventions) -> list[str]:
    """Return the format keys that match some value and that the options allow."""
    date_format = conventions.date_format or ""
    swapped = date_format and re.sub(
        "%[dm]", lambda match: "%d" if match[0] == "%m" else "%m", date_format
    )
    return [
        key
        for key, matches in evidence.matches.items()
        if matches.count
        and not (key and key[:2] != "%Y" and key != date_format and swapped.startswith(key))
        and not (date_format and key.startswith("%y") and not date_format.startswith(key))
        and not (key in THOUSANDS_SEPARATORS and conventions.decimal_separator not in (None, key))
        and not (key in THOUSANDS_SEPARATORS and conventions.thousands == "" and matches.variants)
    ]


def _describe_mismatches(evidence: TypeEvidence, conventions: ParseConventions) -> InferredType:
    """Return the text format, with a notice if most values match another format."""
    format_keys = _get_format_keys(evidence, conventions)
    if not format_keys:
        if all(matches.count < evidence.non_null_count for matches in evidence.matches.values()):
            return InferredType(TEXT_FORMAT)
        values = format_examples(evidence.first_examples)
        notice = Message(
            t"stays text: its values ({values}) do not match the number or date format options.",
            code="format_excluded_by_options",
        )
        return InferredType(TEXT_FORMAT, notice=notice)
    best_key = max(format_keys, key=lambda key: evidence.matches[key].count)
    matches = evidence.matches[best_key]
    mismatch_count = evidence.non_null_count - matches.count
    kind = (
        "numbers"
        if best_key in THOUSANDS_SEPARATORS
        else "booleans"
        if best_key == BOOL
        else "dates"
    )
    same_kind_keys = [
        key
        for key in format_keys
        if key != BOOL and (key in THOUSANDS_SEPARATORS) == (best_key in THOUSANDS_SEPARATORS)
    ]
    has_competing_formats = (
        any(
            key != best_key and matches.mismatches[:1] != evidence.matches[key].mismatches[:1]
            for key in same_kind_keys
        )
        and sum(evidence.matches[key].count for key in same_kind_keys) >= evidence.non_null_count
    )
    if not is_mostly_numeric(matches.count, mismatch_count) and not has_competing_formats:
        return InferredType(
            TEXT_FORMAT, is_provisional=matches.count * 10 >= evidence.non_null_count * 8
        )
    values = format_examples(matches.mismatches, with_location=True)
    if best_key in THOUSANDS_SEPARATORS and all(
        re.match(LEADING_ZERO_OR_PHONE, example.text) for example in matches.mismatches
    ):
        notice = Message(
            t"stays text, to keep the leading zeros or plus of {values}. "
            t"Set its {Option('types')} to read it as numbers.",
            code="leading_zeros",
        )
        return InferredType(TEXT_FORMAT, True, notice)
    if has_competing_formats:
        option = Option("decimal" if best_key in THOUSANDS_SEPARATORS else "date_format")
        remedy = t"Make them agree, or set {option} and {Option('types')}"
    else:
        remedy = (
            t"List them under {Option('missing')} if they mean no value, or set the column's "
            t"{Option('types')}"
        )
    notice = Message(
        t"stays text: it holds {kind}, but {mismatch_count:,} of its {evidence.non_null_count:,} "
        t"values {'does' if mismatch_count == 1 else 'do'} not match their format: {values}. "
        t"{remedy} with "
        t"{Option('bad_values', 'reject')}.",
        code="mixed_values",
    )
    return InferredType(TEXT_FORMAT, True, notice)
