"""Assign a similarity level to each column of each pair of rows."""

from enum import IntEnum

import numpy as np
import polars as pl
from rapidfuzz import fuzz, process
from rapidfuzz.distance import OSA

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.linkage.encoding import (
    MAX_COMPARED_LENGTH,
    NULL_CODE,
    EncodedColumn,
    EncodedTable,
    are_signatures_related,
    are_signatures_similar,
    remove_spaces,
)

_BATCH_SIZE = 50_000


class Level(IntEnum):
    """How two values compare. Fitted files store probabilities under the lowercase names."""

    MISSING = 0
    EQUAL = 1
    ONE_EDIT = 2
    SAME_WORDS = 3
    """The words of one value are all in the other, in any order."""
    SIMILAR = 4
    PARTLY_SIMILAR = 5
    ONE_DIGIT = 6
    SIMILAR_DIGITS = 7
    """Similar, but with different digits."""
    DIFFERENT = 8


@frozen_dataclass
class Comparisons:
    """Arrays of shape (column count, pair count)."""

    levels: np.ndarray
    value_counts: np.ndarray
    """The number of distinct rows that have either of the two values."""


def compare_pairs(
    table: EncodedTable, left: np.ndarray, right: np.ndarray, *, optimistic: bool = False
) -> Comparisons:
    """Compare the rows at the indices `left` with those at `right`.

    If `optimistic`, skip the edit distances: values with similar signatures are `ONE_EDIT` apart.
    """
    shape = (len(table.columns), len(left))
    levels, value_counts = np.empty(shape, np.uint8), np.empty(shape, np.float32)
    for index, column in enumerate(table.columns):
        left_codes, right_codes = column.codes[left], column.codes[right]
        levels[index] = _compare_codes(column, left_codes, right_codes, optimistic)
        right_counts = np.where(left_codes == right_codes, 0, column.counts[right_codes])
        value_counts[index] = column.counts[left_codes] + right_counts
    return Comparisons(levels, value_counts)


def _compare_codes(
    column: EncodedColumn, left: np.ndarray, right: np.ndarray, optimistic: bool
) -> np.ndarray:
    low, high = np.minimum(left, right), np.maximum(left, right)
    levels = np.where(low == high, Level.EQUAL, Level.DIFFERENT).astype(np.uint8)
    levels[low == NULL_CODE] = Level.MISSING
    unequal = np.flatnonzero(levels == Level.DIFFERENT)
    signatures = column.signatures[low[unequal]], column.signatures[high[unequal]]
    if optimistic:
        levels[unequal[are_signatures_similar(*signatures)]] = Level.ONE_EDIT
        return levels
    unequal = unequal[are_signatures_related(*signatures)]
    if not len(unequal):
        return levels
    # Each distinct pair of values is compared once.
    packed = low[unequal].astype(np.int64) << 32 | high[unequal]
    distinct, inverse = np.unique(packed, return_inverse=True)
    batches = np.split(distinct, range(_BATCH_SIZE, len(distinct), _BATCH_SIZE))
    distinct_levels = [
        _compare_values(column, batch >> 32, batch & 0xFFFFFFFF) for batch in batches
    ]
    levels[unequal] = np.concatenate(distinct_levels)[inverse]
    return levels


def _compare_values(
    column: EncodedColumn, left_codes: np.ndarray, right_codes: np.ndarray
) -> np.ndarray:
    left = column.dictionary.gather(left_codes).str.head(MAX_COMPARED_LENGTH)
    right = column.dictionary.gather(right_codes).str.head(MAX_COMPARED_LENGTH)
    left_compact, right_compact = remove_spaces(left), remove_spaces(right)
    lengths = np.maximum(
        left_compact.str.len_chars().to_numpy(), right_compact.str.len_chars().to_numpy()
    )
    distances = process.cpdist(left_compact.to_list(), right_compact.to_list(), scorer=OSA.distance)
    similarities = 1 - distances / lengths
    word_similarities = np.zeros(len(left))
    if column.has_tokens:
        word_similarities = process.cpdist(
            left.to_list(), right.to_list(), scorer=fuzz.token_set_ratio, score_cutoff=75
        )
    is_one_edit = (distances <= 1) & (lengths > 2)
    conditions = {
        Level.EQUAL: (distances == 0) & (lengths < MAX_COMPARED_LENGTH // 2),
        Level.ONE_EDIT: is_one_edit,
        Level.SAME_WORDS: word_similarities == 100,
        Level.SIMILAR: (similarities >= 0.75) | (word_similarities >= 90),
        Level.PARTLY_SIMILAR: (similarities >= 0.55) | (word_similarities >= 75),
    }
    levels = np.select(list(conditions.values()), list(conditions), Level.DIFFERENT)
    near = np.flatnonzero((levels != Level.EQUAL) & (levels != Level.DIFFERENT))
    conflicts = near[_have_different_digits(left.gather(near), right.gather(near))]
    digit_conditions = [is_one_edit[conflicts], levels[conflicts] != Level.PARTLY_SIMILAR]
    levels[conflicts] = np.select(
        digit_conditions, [Level.ONE_DIGIT, Level.SIMILAR_DIGITS], Level.DIFFERENT
    )
    return levels


def _have_different_digits(left: pl.Series, right: pl.Series) -> np.ndarray:
    left_digits, right_digits = left.str.replace_all(r"\D+", ""), right.str.replace_all(r"\D+", "")
    return ((left_digits != right_digits) & (left_digits != "") & (right_digits != "")).to_numpy()
