"""Counts the values of a text column that match each number, date and boolean format."""

import re
from typing import override

import polars as pl

from fastprep.core.dictionary import dictionary_encode
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.parsing.matching import (
    FormatMatchCount,
    TypeEvidence,
    collect_evidence,
)
from fastprep.parsing.parse import format_as_text, may_lose_digits
from fastprep.parsing.patterns import THOUSANDS_SEPARATORS
from fastprep.parsing.plain_numbers import collect_integer_evidence
from fastprep.stats.base import VALUE, Fold, Stat, StatBudget, StatCoroutine

_SAMPLE_SIZE = 64
_MIN_DICTIONARY_ROW_COUNT = 20_000
# A point that is not followed by exactly three digits cannot be a thousands separator.
_DECIMAL_POINT = re.compile(r"\.(?:[0-9]{1,2}|[0-9]{4,})$")


@frozen_dataclass(eq=False)
class FormatMatches(Stat):
    """The `TypeEvidence` of a column.

    With `allow_partial`, a column of plain numbers, or of repeated values that all match one
    format, may get evidence of only that format: no other formats, digit counts or examples.
    """

    name = "format_matches"

    value: pl.Expr
    allow_partial: bool = False

    @override
    def solve(self, budget: StatBudget) -> StatCoroutine[TypeEvidence]:
        inputs = {VALUE: self.value}
        if self.allow_partial and budget.row_count > _MIN_DICTIONARY_ROW_COUNT:
            evidence = yield Fold(inputs, _collect_partial_evidence, _merge_partial_evidence)
            if evidence is not None and _is_conclusive(evidence):
                return evidence
        return (yield Fold(inputs, _collect_full_evidence, TypeEvidence.__add__))


def _collect_full_evidence(columns: dict[str, pl.Series]) -> TypeEvidence:
    return collect_evidence(
        format_as_text(columns[VALUE]).str.strip_chars(), is_type_requested=True
    )


def _collect_partial_evidence(columns: dict[str, pl.Series]) -> TypeEvidence | None:
    texts = format_as_text(columns[VALUE])
    if texts.null_count() == len(texts):
        return TypeEvidence()
    if evidence := _collect_number_evidence(texts):
        return evidence
    encoded = dictionary_encode(texts, min(len(texts) // 8, 2**16 - 1))
    return _collect_full_evidence({VALUE: encoded.dictionary}) if encoded else None


def _collect_number_evidence(texts: pl.Series) -> TypeEvidence | None:
    """Return evidence if all `texts` cast to integers, or to floats with a decimal point."""
    non_null_count, sample = len(texts) - texts.null_count(), texts.head(_SAMPLE_SIZE).drop_nulls()
    has_decimal_point = any(map(_DECIMAL_POINT.search, sample.to_list()))
    dtype = pl.Float64 if has_decimal_point else pl.Int64
    if sample.cast(dtype, strict=False).has_nulls():
        return None
    values = texts.cast(dtype, strict=False)
    if values.null_count() > texts.null_count():
        return None
    if not has_decimal_point:
        return collect_integer_evidence(values, ())
    if not values.is_finite().all() or may_lose_digits(texts, values).any():
        return None
    return TypeEvidence(
        non_null_count,
        matches={".": FormatMatchCount(non_null_count, traits=frozenset(["fraction"]))},
    )


def _merge_partial_evidence(
    first: TypeEvidence | None, second: TypeEvidence | None
) -> TypeEvidence | None:
    return first and second and first + second


def _is_conclusive(evidence: TypeEvidence) -> bool:
    """Return whether one format matches all values, or all are integers without separators."""
    full_matches = [
        match for match in evidence.matches.values() if match.count == evidence.non_null_count
    ]
    is_plain_integer = evidence.matches.keys() == THOUSANDS_SEPARATORS.keys() and not any(
        match.variants or "fraction" in match.traits for match in full_matches
    )
    return len(evidence.currencies) < 2 and (
        len(full_matches) == 1 or (is_plain_integer and bool(full_matches))
    )
