"""Choose the date format, data type and century window of a temporal column."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from fastprep.core.conventions import ParseConventions
from fastprep.messages import Message, Option
from fastprep.parsing import plausibility
from fastprep.parsing.column_format import (
    ColumnFormat,
)
from fastprep.parsing.dates import has_day, has_time_part, has_two_digit_year, is_zoned
from fastprep.parsing.evidence import TypeEvidence
from fastprep.parsing.hints import ColumnHints
from fastprep.parsing.inferred_type import NO_NOTICE, InferredType, format_examples


def get_temporal_type(formats: Sequence[str], nanoseconds: bool = False) -> pl.DataType:
    if not has_day(formats[0]):
        return pl.Time()
    if not any(map(has_time_part, formats)):
        return pl.Date()
    return pl.Datetime(
        "ns" if nanoseconds else "us", "UTC" if any(map(is_zoned, formats)) else None
    )


def choose_date_format(
    evidence: TypeEvidence,
    day_formats: list[str],
    conventions: ParseConventions,
    hints: ColumnHints,
) -> InferredType:
    day = day_formats[0]
    matches = evidence.matches[day]
    time_formats = sorted(matches.variants or [""], key=lambda text: (-len(text), text))
    formats = tuple(day + time_format for time_format in time_formats)
    zoned = set(map(is_zoned, formats))
    column_format = ColumnFormat(
        get_temporal_type(formats, "nanoseconds" in matches.traits), formats=formats
    )
    if len(day_formats) > 1:
        choices = " or ".join(
            repr(day_format + formats[0][len(day) :]) for day_format in day_formats
        )
        values = format_examples(evidence.first_examples)
        fields = (
            "the year"
            if any(day_format.startswith("%y") for day_format in day_formats)
            else "day and month"
        )
        notice = Message(
            t"its dates ({values}) are ambiguous, since {fields} could be in either position. "
            t"Set {Option('date_format')} to {choices}.",
            code="ambiguous_date",
        )
        return InferredType(column_format, True, notice, is_ambiguous=True)
    if len(zoned) > 1:
        notice = Message(
            t"only some of its times have a UTC offset. Give all of them one, or none.",
            code="mixed_offsets",
        )
        return InferredType(column_format, False, notice, is_ambiguous=True)
    return set_pivot_year(column_format, evidence, conventions, hints)


def set_pivot_year(
    column_format: ColumnFormat,
    evidence: TypeEvidence,
    conventions: ParseConventions,
    hints: ColumnHints,
) -> InferredType:
    """Set the window for two-digit years. It is provisional, since later years may move it."""
    if not has_two_digit_year(date_format := column_format.formats[0]):
        return InferredType(column_format)
    years = (
        matches.years for day, matches in evidence.matches.items() if date_format.startswith(day)
    )
    first_year = plausibility.choose_pivot_year(frozenset[int]().union(*years), conventions, hints)
    notice = Message(
        t"has two-digit years, which are read as {first_year} to {first_year + 99}. "
        t"Set {Option('pivot_year')} to start at another year.",
        code="two_digit_years",
    )
    needs_notice = conventions.pivot_year is None and column_format.parse_mode != "requested"
    return InferredType(
        replace(column_format, pivot_year=first_year), True, notice if needs_notice else NO_NOTICE
    )
