"""Chooses the repairs for a dependency from the exact counts of its (key, value) pairs."""

import re
from collections.abc import Collection

import polars as pl
lazy from rapidfuzz import process
lazy from rapidfuzz.distance import OSA

from fastprep.stats import KEY, VALUE
from fastprep.stats.counts import COUNT

_MIN_MAJORITY_COUNT = 2
_MIN_SIMILARITY = 0.5
_MAX_SHORT_EDIT_COUNT = 2
"""This many edits are an error however short the words are, such as a stray state code."""
_MAX_VARIANT_RATIO = 0.25
_MAX_NULL_FRACTION = 0.2
_MIN_OVERRULING_RATIO = 10
_MIN_OVERRULING_GROUP_COUNT = 10
_MAX_OVERRULED_FRACTION = 0.05

_COUNT, _OLD, _NEW = pl.col(COUNT), pl.col("old"), pl.col("new")
_MAJORITY_COUNT, _GROUP_SIZE = pl.col("majority_count"), pl.col("group_size")
_HAS_MAJORITY = (_MAJORITY_COUNT >= _MIN_MAJORITY_COUNT) & (2 * _MAJORITY_COUNT > _GROUP_SIZE)


def add_majorities(counts: pl.DataFrame) -> pl.DataFrame:
    """Return the pairs as `key` and `old`, with their group's most frequent value as `new`."""
    pairs = counts.filter(pl.col(KEY).is_not_null()).rename({VALUE: "old"})
    pairs = pairs.sort([KEY, COUNT, "old"], descending=[False, True, False])
    return pairs.with_columns(
        new=_OLD.first().over(KEY),
        majority_count=_COUNT.first().over(KEY),
        group_size=_COUNT.sum().over(KEY),
    )


def get_majorities(pairs: pl.DataFrame) -> pl.DataFrame:
    """Return the `key` and `new` value of each group that has a majority."""
    return pairs.filter(_HAS_MAJORITY, _OLD == _NEW).select(KEY, "new")


def find_valid_values(pairs: pl.DataFrame) -> set[str]:
    """Return the values that occur mostly as the majority of their groups."""
    majority_counts = _COUNT * (_HAS_MAJORITY & (_OLD == _NEW))
    return set(
        pairs.filter(2 * majority_counts.sum().over("old") >= _COUNT.sum().over("old"))["old"]
    )


def find_violations(pairs: pl.DataFrame, valid_values: Collection[str]) -> pl.DataFrame:
    """Return the `key`, `old` and `new` values of the disagreements that are probably errors."""
    is_top = _COUNT == _MAJORITY_COUNT
    is_mostly_top = 2 * (_COUNT * is_top).sum().over("old") > _COUNT.sum().over("old")
    violations = pairs.with_columns(is_valid=is_mostly_top | _OLD.is_in(list(valid_values))).filter(
        _HAS_MAJORITY, _OLD != _NEW, ~_differs_only_in_digits()
    )
    # Such values name related things, as a company and its subsidiary do.
    is_reworded = list(map(_is_reworded, violations["old"], violations["new"], strict=True))
    violations = violations.filter(~pl.Series(is_reworded, dtype=pl.Boolean))
    if violations.is_empty():
        return violations.select(KEY, "old", "new", COUNT)
    similarities = process.cpdist(
        violations["old"].str.to_lowercase().to_list(),
        violations["new"].str.to_lowercase().to_list(),
        scorer=OSA.normalized_similarity,
    )
    is_variant = (
        (pl.lit(pl.Series(similarities)) >= _MIN_SIMILARITY)
        & ~pl.col("is_valid")
        & ((_MAX_VARIANT_RATIO * _MAJORITY_COUNT).clip(lower_bound=1) >= _COUNT)
    )
    # A different real value is replaced only in a large group of a nearly exact dependency.
    violations = violations.with_columns(is_variant=is_variant)
    other_count = violations.filter(~pl.col("is_variant"))[COUNT].sum()
    can_overrule = get_majorities(pairs)[
        "new"
    ].n_unique() >= _MIN_OVERRULING_GROUP_COUNT and other_count <= _MAX_OVERRULED_FRACTION * int(
        pairs[COUNT].sum()
    )
    is_overruled = (_MAJORITY_COUNT >= _MIN_OVERRULING_RATIO * (_GROUP_SIZE - _MAJORITY_COUNT)) & (
        pl.lit(can_overrule)
    )
    return violations.filter(pl.col("is_variant") | is_overruled).select(KEY, "old", "new", COUNT)


def find_fills(pairs: pl.DataFrame, null_counts: pl.DataFrame) -> pl.DataFrame:
    """Return a repair with a null `old` for each group that agrees on a value, but has nulls.

    `null_counts` has the keys of the null rows. Where nulls are frequent, they are not errors.
    """
    null_count = int(null_counts[COUNT].sum())
    is_sparse = null_count <= _MAX_NULL_FRACTION * (null_count + int(pairs[COUNT].sum()))
    groups = pairs.filter(_HAS_MAJORITY, _OLD == _NEW, 4 * _MAJORITY_COUNT >= 3 * _GROUP_SIZE)
    return (
        groups.drop(COUNT)
        .join(null_counts.rename({VALUE: KEY}), on=KEY, maintain_order="left")
        .filter(pl.lit(is_sparse), _COUNT <= _MAJORITY_COUNT)
        .select(KEY, pl.lit(None, pl.String).alias("old"), "new", COUNT)
    )


def _is_reworded(old: str, new: str) -> bool:
    """Return whether the values share words, and others are added, dropped or replaced whole.

    >>> [_is_reworded(old, "Acme Steel") for old in ("Acme", "Acme Foods", "Acme Stxxl", "Zinc")]
    [True, True, False, False]
    """
    old_words, new_words = (re.findall(r"\w+", text.lower()) for text in (old, new))
    if not (shared_words := set(old_words).intersection(new_words)):
        return False
    removed, added = (
        "".join(word for word in words if word not in shared_words)
        for words in (old_words, new_words)
    )
    is_short_edit = (
        min(OSA.distance(removed, added), OSA.distance(old, new)) <= _MAX_SHORT_EDIT_COUNT
    )
    return not is_short_edit and OSA.normalized_similarity(removed, added) < _MIN_SIMILARITY


def _differs_only_in_digits() -> pl.Expr:
    """Match two codes, dates or amounts of one format, which can both be real."""
    old, new = (text.str.replace_all(r"\d[\d.,]*", "0") for text in (_OLD, _NEW))
    return old == new
