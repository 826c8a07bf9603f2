"""Findings about individual values: types, sentinels, spellings and outliers."""

import math
from collections.abc import Iterator

from fastprep.analysis.profile.findings.evidence import (
    EXAMPLE_COUNT,
    NUMERIC_CAST_TYPES,
    ProfileEvidence,
    format_column_fractions,
    get_names,
)
from fastprep.analysis.profile.numeric_checks import NumericChecks
from fastprep.analysis.profile.text_checks import SpellingVariant, TextChecks
from fastprep.report.formatting import (
    format_cell,
    format_count,
    format_names,
    format_replacement,
    quote_text,
)
from fastprep.report.summaries import ColumnProfile, Finding
from fastprep.step import Step
lazy from fastprep.steps.rows.outliers import Outliers
lazy from fastprep.steps.rows.rule import Rule
lazy from fastprep.steps.values.cast import Cast
lazy from fastprep.steps.values.clean_text import CleanText
lazy from fastprep.steps.values.mark_missing import MarkMissing
lazy from fastprep.steps.values.replace import Replace

_MAX_REPLACEMENT_COUNT = 200
_MAX_RATING_VALUE_COUNT = 7
"""A column with so few distinct values holds ratings or codes, whose extremes are not outliers."""


def find_text_to_cast(evidence: ProfileEvidence) -> Iterator[Finding]:
    for name, checks in evidence.iterate_checks(TextChecks):
        if not checks.cast_type or name in evidence.ids:
            continue
        is_id = evidence.profile[name].role == "id"
        is_numeric = checks.cast_type in NUMERIC_CAST_TYPES
        is_lossy = is_numeric and checks.non_numeric.count > 0
        if is_id and not is_lossy:
            continue
        contents = "numbers" if is_numeric else f"{checks.cast_type}s"
        text, examples = f"{format_names([name])} holds {contents} as text", []
        if is_lossy:
            text += f", because of {format_count(checks.non_numeric.count, 'non-numeric value')}"
            examples = [quote_text(value) for value in checks.non_numeric.examples]
        is_exact = checks.is_cast_safe and not is_lossy
        yield Finding(
            "text_as_number" if is_numeric else "text_as_date",
            "high",
            (name,),
            text,
            Cast({name: checks.cast_type}, errors="raise" if is_exact else "null"),
            judgement=is_id or not checks.is_cast_safe,
            examples=tuple(examples),
        )


def find_sentinels(evidence: ProfileEvidence) -> Iterator[Finding]:
    counts_by_value: dict[tuple[str | float, bool], dict[str, int]] = {}
    for name, sentinels in evidence.sentinels.items():
        for sentinel in sentinels:
            key = sentinel.value, evidence.needs_review(name, sentinel.value)
            counts_by_value.setdefault(key, {})[name] = sentinel.count
    for (value, needs_review), counts in counts_by_value.items():
        is_text = isinstance(value, str)
        location = f"{format_count(sum(counts.values()), 'cell')} of {format_names(list(counts))}"
        reason = "" if is_text else "lies far from the other values, and "
        verb = "may mean" if needs_review else "means"
        yield Finding(
            "marker",
            "medium" if value == 0 or (is_text and needs_review) else "high",
            tuple(counts),
            f"{value!r} in {location} {reason}{verb} missing",
            MarkMissing(list(counts), [value]),
            judgement=needs_review,
        )


def find_infinities(evidence: ProfileEvidence) -> Iterator[Finding]:
    if columns := [column for column in evidence.profile.columns if column.infinite]:
        names, count = get_names(columns), sum(column.infinite for column in columns)
        step = MarkMissing(names, [math.inf, -math.inf])
        text = f"Infinity is in {format_count(count, 'cell')} of {format_names(names)}"
        yield Finding("infinite", "high", names, text, step, judgement=True)


def find_rare_negatives(evidence: ProfileEvidence) -> Iterator[Finding]:
    for name, checks in evidence.iterate_checks(NumericChecks):
        if negatives := checks.negatives:
            counts = f"{negatives.total:,} of {checks.summary.count:,}"
            yield Finding(
                "negative",
                "high",
                (name,),
                f"{format_names([name])} is negative in only {counts} values",
                Rule(name, min=0, action="null"),
                judgement=True,
                examples=tuple(map(format_cell, negatives.values)),
            )


def find_spelling_variants(evidence: ProfileEvidence) -> Iterator[Finding]:
    for name, checks in evidence.iterate_checks(TextChecks):
        if variants := checks.spelling_variants:
            cells = format_count(sum(variant.count for variant in variants), "cell")
            text = f"{format_names([name])} has inconsistent case or whitespace in {cells}"
            # In short codes and free text, values that differ only in case can be distinct.
            is_safe = evidence.profile[name].role == "category" and all(
                len(variant.canonical) > 2 or variant.count <= 2 for variant in variants
            )
            yield _build_spelling_finding(
                "spelling", name, text, variants, needs_review=not is_safe
            )
        if variants := checks.expanded_codes:
            cells = format_count(sum(variant.count for variant in variants), "cell")
            text = f"{format_names([name])} holds short codes, but a word in {cells}"
            yield _build_spelling_finding("code", name, text, variants, needs_review=True)


def find_outliers(evidence: ProfileEvidence) -> Iterator[Finding]:
    fractions = {
        column.name: column.outliers["iqr"] / evidence.profile.rows
        for column in evidence.features
        if column.name not in evidence.sentinels
        and column.name not in evidence.mostly_missing_names
        and _has_extreme_outliers(column)
    }
    if fractions:
        names, columns = tuple(fractions), format_column_fractions(fractions)
        text = f"Outliers, some of them over 3 IQR beyond the quartiles: {columns}"
        yield Finding("outliers", "low", names, text, Outliers(names), judgement=True)


def _has_extreme_outliers(column: ColumnProfile) -> bool:
    """Test at 3 IQR from the quartiles, since any large sample has values beyond 1.5 IQR."""
    if column.bounds is None or (column.distinct or 0) <= _MAX_RATING_VALUE_COUNT:
        return False
    low, high = column.bounds
    margin = (high - low) * 3 / 8  # The bounds are 4 IQR apart, so this is 1.5 IQR.
    return float(column.min) < low - margin or float(column.max) > high + margin


def _build_spelling_finding(
    kind: str, name: str, text: str, variants: list[SpellingVariant], needs_review: bool
) -> Finding:
    examples = tuple(
        format_replacement(variant.value, variant.canonical) for variant in variants[:EXAMPLE_COUNT]
    )
    step: Step
    if len(variants) > _MAX_REPLACEMENT_COUNT:
        step, needs_review = CleanText(name, case="lower"), True
    else:
        step = Replace(name, {variant.value: variant.canonical for variant in variants})
    return Finding(kind, "medium", (name,), text, step, needs_review, examples)
