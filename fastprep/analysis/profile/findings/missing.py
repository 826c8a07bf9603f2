"""Findings about missing values, with a warning where imputing them may be unsafe."""

from collections.abc import Iterator, Mapping
from typing import SupportsFloat

import polars as pl

from fastprep.analysis.profile.findings.evidence import (
    NUMERIC_CAST_TYPES,
    ProfileEvidence,
)
from fastprep.analysis.profile.text_checks import TextChecks
from fastprep.core.identifiers import find_identifier_rule
from fastprep.report.summaries import ColumnProfile, Finding
lazy from fastprep.steps.missing.impute import Impute

_MAX_IMPUTED_FRACTION = 0.25
_MAX_IMPUTED_FRACTION_BEFORE_CAST = 0.05
"""Lower, because the distribution of numbers stored as strings is not profiled."""
_MAX_QUANTILE_RATIO = 15


def find_missing_values(evidence: ProfileEvidence) -> Iterator[Finding]:
    names_by_warning: dict[str, list[str]] = {}
    for column in evidence.features:
        if (
            evidence.missing_counts[column.name]
            and column.name not in evidence.mostly_missing_names
            and _is_imputable(evidence, column)
        ):
            warning = _get_imputation_warning(evidence, column)
            names_by_warning.setdefault(warning, []).append(column.name)
    for warning, names in sorted(names_by_warning.items()):
        text = evidence.describe_missing("Missing values", names)
        if warning:
            text += f". {warning}"
        yield Finding("missing", "low", tuple(names), text, Impute(names), judgement=True)


def _is_imputable(evidence: ProfileEvidence, column: ColumnProfile) -> bool:
    checks = evidence.checks[column.name]
    if isinstance(checks, TextChecks) and (
        checks.cast_type or checks.non_numeric.is_mostly_numeric
    ):
        return checks.is_cast_safe and checks.cast_type in NUMERIC_CAST_TYPES
    # The mode of a code column, such as a postcode, is no estimate of a missing code.
    is_code = find_identifier_rule(column.name, pl.String()) is not None
    return column.role in ("number", "category") and not is_code


def _get_imputation_warning(evidence: ProfileEvidence, column: ColumnProfile) -> str:
    """Return why the median or mode may be a poor fill value for `column`, or an empty string."""
    row_count, missing_count = evidence.profile.rows, evidence.missing_counts[column.name]
    sentinels = evidence.sentinels.get(column.name, ())
    if any(evidence.needs_review(column.name, sentinel.value) for sentinel in sentinels):
        return "Impute only after the sentinel values above are converted to null"
    if evidence.is_lookup_table:
        return "In a table of codes and names, null may mean that no value exists"
    checks = evidence.checks[column.name]
    needs_cast = isinstance(checks, TextChecks) and checks.cast_type in NUMERIC_CAST_TYPES
    max_fraction = _MAX_IMPUTED_FRACTION_BEFORE_CAST if needs_cast else _MAX_IMPUTED_FRACTION
    if missing_count > max(max_fraction * row_count, 1):
        return "Imputed values would be a large fraction of the column"
    if column.quantiles:
        is_typical = _is_median_typical(column.quantiles)
    else:
        mode_count = max((entry.count for entry in column.common), default=0)
        is_typical = needs_cast or 2 * mode_count >= row_count - missing_count
    return "" if is_typical else "No single value is typical, so imputed values may be inaccurate"


def _is_median_typical(quantiles: Mapping[float, SupportsFloat]) -> bool:
    """Return False if the values span orders of magnitude, as populations or revenues do."""
    q1, q3 = float(quantiles[0.25]), float(quantiles[0.75])
    smaller, larger = sorted((abs(q1), abs(q3)))
    if q1 * q3 > 0:
        return larger <= _MAX_QUANTILE_RATIO * smaller
    tail_magnitude = max(abs(float(quantiles[quantile])) for quantile in (0.05, 0.95))
    return not larger or tail_magnitude <= _MAX_QUANTILE_RATIO * larger
