"""Findings about the people and things that rows describe: personal data and near-duplicates."""

import re
from collections.abc import Iterator
from itertools import compress

import numpy as np
import polars as pl
lazy from rapidfuzz import process
lazy from rapidfuzz.distance import Indel

from fastprep.analysis.profile.findings.evidence import ProfileEvidence
from fastprep.analysis.roles import get_series
from fastprep.core.expressions import is_text
from fastprep.report.formatting import format_count, format_names, truncate_text
from fastprep.report.summaries import ColumnProfile, Finding
lazy from fastprep.steps.rows.dedupe import Dedupe
lazy from fastprep.steps.values.mask import Mask

_PERSONAL_NAME = re.compile(
    r"((first|last|given|family|middle|maiden|full|customer|patient|employee|contact)name|surname"
    r"|email(address)?|(phone|mobile)(number|no)?|ssn|socsecid|socialsecurity(number)?|iban"
    r"|passport(number|no)?|dateofbirth|birthdate|^dob|(home|street|ip)address|cardnumber)\d?$"
)
_PERSONAL_VALUE = "|".join(
    f"^{pattern}$"
    for pattern in (
        r"[^\s@]+@[^\s@]+\.\w+",  # Email address
        r"\+\d[\d ()-]{8,18}",  # International phone number
        r"\(?\d{3}\)?[ .-]\d{3}[.-]\d{4}",  # North American phone number
        r"\d{3}-\d\d-\d{4}",  # Social Security number
        r"[A-Z]{2}\d\d ?[A-Z\d]{4}( ?\d{4}){2}[A-Z\d ]{0,18}",  # IBAN
        r".*\b(Mr|Mrs|Ms|Miss)\b\.? \p{Lu}.{0,60}",  # A name with a title
    )
)
_CHECKED_VALUE_COUNT = 200
_MIN_DISTINCT_FRACTION = 0.15
_MAX_COMPARED_COLUMN_COUNT = 8
_MAX_SORT_COLUMN_COUNT = 3
_MIN_SIMILARITY = 0.9
_MIN_PAIR_FRACTION = 0.005
_MAX_DISAGREEING_FRACTION = 0.2


def find_personal_data(evidence: ProfileEvidence) -> Iterator[Finding]:
    profile = evidence.profile
    assert profile.sample is not None
    names = tuple(
        column.name
        for column in profile.columns
        if column.name != profile.target and _is_personal(column, profile.sample)
    )
    if names:
        text = f"{format_names(names)} may hold personal data"
        yield Finding("personal_data", "medium", names, text, Mask(names), judgement=True)


def find_near_duplicates(evidence: ProfileEvidence) -> Iterator[Finding]:
    """Compare the sample's rows with their neighbors in a few sort orders."""
    profile, sample = evidence.profile, evidence.profile.sample
    assert sample is not None
    names = [
        column.name
        for column in profile.columns
        if is_text(column.dtype)
        and column.name not in (profile.target, *evidence.ids)
        and column.role != "category"
        and not _is_row_id(column, sample)
    ]
    names = [
        name
        for name in names[: 4 * _MAX_COMPARED_COLUMN_COUNT]
        if get_series(sample, name).n_unique() >= _MIN_DISTINCT_FRACTION * sample.height
    ][:_MAX_COMPARED_COLUMN_COUNT]
    if len(names) < 2:
        return
    rows = pl.DataFrame([sample[name] for name in names])
    other_columns = [
        get_series(sample, column.name)
        for column in profile.columns
        if column.role in ("number", "date", "category")
    ]
    pairs = _filter_agreeing_pairs(sorted(_find_similar_pairs(rows)), other_columns)
    # A sample holds both rows of a pair with the square of the sampling probability.
    if len(pairs) < max(_MIN_PAIR_FRACTION * sample.height**2 / profile.rows, 1):
        return
    first, second = (
        truncate_text(", ".join(filter(None, rows.row(index))), 60) for index in pairs[0]
    )
    text = f"At least {format_count(len(pairs), 'pair')} of rows nearly match in "
    yield Finding(
        "near_duplicates",
        "medium",
        tuple(names),
        text + format_names(names),
        Dedupe(names, method="fuzzy"),
        judgement=True,
        examples=(f"{first!r} and {second!r}",),
    )


def _is_personal(column: ColumnProfile, sample: pl.DataFrame) -> bool:
    if (column.distinct or 0) <= 2:  # A flag, such as `has_email`.
        return False
    is_measurement = column.role == "number" and not column.dtype.is_integer()
    if _PERSONAL_NAME.search(re.sub(r"[\W_]", "", column.name.lower())):
        return not is_measurement
    if not is_text(column.dtype):
        return False
    values = get_series(sample, column.name).drop_nulls().head(_CHECKED_VALUE_COUNT)
    return bool(2 * values.str.contains(_PERSONAL_VALUE).sum() > len(values))


def _is_row_id(column: ColumnProfile, sample: pl.DataFrame) -> bool:
    """Whether the column is a unique key, which differs even between duplicates."""
    if column.role != "id":
        return False
    values = get_series(sample, column.name)
    return values.n_unique() == len(values) and not values.str.contains("@", literal=True).any()


def _filter_agreeing_pairs(
    pairs: list[tuple[int, int]], columns: list[pl.Series]
) -> list[tuple[int, int]]:
    """Keep the `pairs` of row indices that are equal in nearly all `columns`."""
    if not pairs:
        return pairs
    first, second = np.array(pairs).T
    disagreement_counts = np.zeros(len(pairs))
    for column in columns:
        differs = column.gather(first) != column.gather(second)
        disagreement_counts += differs.fill_null(False).to_numpy()
    is_agreeing = disagreement_counts <= _MAX_DISAGREEING_FRACTION * len(columns)
    return list(compress(pairs, is_agreeing))


def _find_similar_pairs(rows: pl.DataFrame) -> set[tuple[int, int]]:
    columns = [series.alias("").str.to_lowercase() for series in rows]
    pairs: set[tuple[int, int]] = set()
    for sort_column in columns[:_MAX_SORT_COLUMN_COUNT]:
        order = sort_column.arg_sort().to_numpy()
        first, second = order[:-1], order[1:]
        similarity_sums, compared_counts = np.zeros(len(first)), np.zeros(len(first))
        has_typo = np.zeros(len(first), bool)
        for index, column in enumerate(columns):
            left, right = column.gather(first), column.gather(second)
            is_complete = (left.is_not_null() & right.is_not_null()).to_numpy()
            similarity_sums += is_complete * process.cpdist(
                left.fill_null("").to_list(),
                right.fill_null("").to_list(),
                scorer=Indel.normalized_similarity,
            )
            compared_counts += is_complete
            # Rows that differ only in digits, as consecutive orders do, are not duplicates.
            differs = left.str.replace_all(r"\d", "") != right.str.replace_all(r"\d", "")
            has_typo |= differs.fill_null(False).to_numpy()
            # Keep the pairs that can still reach the threshold.
            remaining_count = len(columns) - index - 1
            is_viable = similarity_sums + remaining_count >= _MIN_SIMILARITY * (
                compared_counts + remaining_count
            )
            first, second, similarity_sums, compared_counts, has_typo = (
                array[is_viable]
                for array in (first, second, similarity_sums, compared_counts, has_typo)
            )
            if not len(first):
                break
        is_match = has_typo & (compared_counts >= 2)
        lower, upper = np.minimum(first, second)[is_match], np.maximum(first, second)[is_match]
        pairs.update(zip(lower.tolist(), upper.tolist(), strict=True))
    return pairs
