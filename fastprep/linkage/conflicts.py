"""Tell related rows from duplicates, by the columns in which they conflict.

Orders of one customer, sizes of one product and members of one family agree in enough columns to
match. But what they share is copied, so it has no typos, and they conflict in the same columns.
Duplicates were entered separately, so their conflicts come with typos in other columns.
"""

from enum import StrEnum, auto

import numpy as np
import polars as pl
from rapidfuzz import process
from rapidfuzz.distance import LCSseq

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.linkage.comparison import Level
from fastprep.linkage.encoding import (
    MAX_COMPARED_LENGTH,
    MIN_CATEGORY_PROBABILITY,
    EncodedColumn,
    EncodedTable,
)

_MIN_KEY_FRACTION = 0.99
_MIN_IDENTIFIER_FRACTION = 0.7
_MAX_IDENTIFIER_PROBABILITY = 0.002
_MIN_CONFLICT_COUNT = 3
_MIN_SAMPLE_SIZE = 10
_MAX_TYPO_FRACTION = 0.1
_MAX_TYPO_RATIO = 0.5
_VARIANT_LEVELS = (Level.SAME_WORDS, Level.SIMILAR, Level.PARTLY_SIMILAR)
_MIN_SYSTEMATIC_FRACTION = 0.5
_MAX_SURROGATE_KEY_COUNT = 2
"""Duplicates may differ in this many unique codes, such as a row number and an id."""


class ColumnKind(StrEnum):
    """What equal values say about two rows. Fitted files store the values."""

    KEY = auto()
    """A code or an integer that no two rows share."""
    IDENTIFIER = auto()
    """A name or a code that few rows share."""
    LABEL = auto()
    """Text that groups of rows share, such as a city."""
    CATEGORY = auto()
    QUANTITY = auto()


class ConflictEffect(StrEnum):
    """What conflicting values say about two rows. Fitted files store the values."""

    NONE = auto()
    """They are errors, and count only through the column's match weight."""
    VOTE = auto()
    """They prevent a match, unless more identifiers agree than such columns conflict."""
    VETO = auto()


@frozen_dataclass
class ConflictRules:
    kinds: np.ndarray
    """The `ColumnKind` of each column."""
    effects: np.ndarray
    """The `ConflictEffect` of each column."""
    joint_vetoes: np.ndarray
    """A symmetric matrix of whether conflicts in both of two columns prevent a match."""

    def find_blocking_conflicts(
        self, table: EncodedTable, left: np.ndarray, right: np.ndarray, levels: np.ndarray
    ) -> np.ndarray:
        """Return the conflicts that prevent a match, in the shape of `levels`."""
        conflicts = _find_conflicts(table, self.kinds, left, right, levels)
        is_key = self.kinds == ColumnKind.KEY
        is_identifier = is_key | (self.kinds == ColumnKind.IDENTIFIER)
        agrees = (levels != Level.MISSING) & ~conflicts
        is_close = np.isin(levels, (Level.EQUAL, Level.ONE_EDIT))
        is_identified = agrees[is_identifier | (self.kinds == ColumnKind.LABEL)].any(axis=0)

        key_count = conflicts[is_key].sum(axis=0)
        extra_key_count = np.maximum(key_count - _MAX_SURROGATE_KEY_COUNT * is_identified, 0)
        votes = conflicts & (self.effects == ConflictEffect.VOTE)[:, None]
        vote_count = votes.sum(axis=0) + extra_key_count
        votes[is_key] = conflicts[is_key] & (extra_key_count > 0)
        # An identifier that is merely similar, as the names of relatives are, counts against.
        support = np.where(is_close, 1, -agrees.astype(np.int8))[is_identifier].sum(axis=0)
        votes &= vote_count >= support
        # Where most matches conflict, an added word also makes another entity, such as a flavor.
        differs = conflicts | (levels > Level.ONE_EDIT) & (levels != Level.ONE_DIGIT)
        vetoes = differs & (self.effects == ConflictEffect.VETO)[:, None]
        return votes | vetoes | conflicts & (self.joint_vetoes @ conflicts)


def fit_conflict_rules(
    table: EncodedTable, left: np.ndarray, right: np.ndarray, levels: np.ndarray
) -> ConflictRules:
    """Learn the rules from the pairs of distinct rows that match by their weights."""
    kinds = np.array([_classify_column(column) for column in table.columns], object)
    conflicts = _find_conflicts(table, kinds, left, right, levels)
    typos = np.array(
        [
            _find_typos(column, left, right, column_levels)
            for column, column_levels in zip(table.columns, levels, strict=True)
        ]
    )
    has_typo = typos[kinds != ColumnKind.CATEGORY].any(axis=0)
    has_conflict = conflicts[kinds != ColumnKind.KEY].any(axis=0)
    can_have_typo = (levels != Level.MISSING) & ~conflicts
    lacks_typos = _find_conflicts_without_typos(conflicts, typos, can_have_typo)
    effects = np.full(len(kinds), ConflictEffect.NONE, object)
    for index, is_conflict in enumerate(conflicts):
        # A column with few conflicts is judged by the conflicts of all columns.
        is_sampled = is_conflict if is_conflict.sum() >= _MIN_SAMPLE_SIZE else has_conflict
        if kinds[index] == ColumnKind.KEY or is_sampled.sum() < _MIN_CONFLICT_COUNT:
            continue
        is_copied = has_typo[is_sampled].mean() < _MAX_TYPO_FRACTION
        if kinds[index] in (ColumnKind.CATEGORY, ColumnKind.QUANTITY):
            is_copied |= lacks_typos[index, index]
        clear_count = (is_conflict & (levels[index] != Level.PARTLY_SIMILAR)).sum()
        present_count = (levels[index] != Level.MISSING).sum()
        is_systematic = clear_count > _MIN_SYSTEMATIC_FRACTION * present_count
        # A label that most matches differ in, such as a product, is part of the table's grain.
        if is_systematic and (is_copied or kinds[index] == ColumnKind.LABEL):
            effects[index] = ConflictEffect.VETO
        elif is_copied and is_conflict.sum() >= typos[index].sum():
            effects[index] = ConflictEffect.VOTE
    np.fill_diagonal(lacks_typos, False)
    return ConflictRules(kinds, effects, joint_vetoes=lacks_typos)


def _find_conflicts_without_typos(
    conflicts: np.ndarray, typos: np.ndarray, can_have_typo: np.ndarray
) -> np.ndarray:
    """Return a matrix of whether matches that conflict in two columns have unusually few typos.

    This finds a few related rows among many duplicates. The diagonal is for single columns.
    """
    is_occasional = conflicts.sum(axis=1) < _MIN_SYSTEMATIC_FRACTION * conflicts.shape[1]
    indicators = (conflicts & is_occasional[:, None]).astype(np.float64)
    typo_rates = typos.sum(axis=1) / np.maximum(can_have_typo.sum(axis=1), 1)
    actual = indicators * typos.sum(axis=0) @ indicators.T
    expected = indicators * (typo_rates @ can_have_typo) @ indicators.T
    is_significant = actual < expected - 2 * np.sqrt(expected)  # Two standard deviations.
    return is_significant & (actual < _MAX_TYPO_RATIO * expected)


def _classify_column(column: EncodedColumn) -> ColumnKind:
    distinct_fraction = np.count_nonzero(column.counts) / max(column.value_count, 1)
    probability = column.collision_probability
    if column.is_exact_only:
        return ColumnKind.QUANTITY
    if distinct_fraction >= _MIN_KEY_FRACTION and _is_code(column):
        return ColumnKind.KEY
    if distinct_fraction >= _MIN_IDENTIFIER_FRACTION or probability < _MAX_IDENTIFIER_PROBABILITY:
        return ColumnKind.IDENTIFIER
    if probability >= MIN_CATEGORY_PROBABILITY:
        return ColumnKind.CATEGORY
    return ColumnKind.LABEL if column.is_text else ColumnKind.QUANTITY


def _is_code(column: EncodedColumn) -> bool:
    """Return whether the values are integers, or strings without spaces such as `CUST-017`."""
    if column.has_tokens:
        return not column.values.cast(pl.String).str.contains(" ", literal=True).any()
    return not column.values.dtype.is_temporal()


def _find_conflicts(
    table: EncodedTable, kinds: np.ndarray, left: np.ndarray, right: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Return where two values differ by more than a typo or an abbreviation."""
    conflicts = levels >= Level.PARTLY_SIMILAR
    for index, column in enumerate(table.columns):
        is_number = not (column.is_text or column.values.dtype.is_temporal())
        if kinds[index] == ColumnKind.IDENTIFIER and is_number:
            conflicts[index] &= levels[index] != Level.ONE_DIGIT
        variants = np.flatnonzero(np.isin(levels[index], _VARIANT_LEVELS))
        if kinds[index] == ColumnKind.CATEGORY:
            conflicts[index, variants] = True  # Such as "male" and "female".
        elif len(variants):
            conflicts[index, variants] = _find_changed_words(
                column, left[variants], right[variants], levels[index, variants]
            )
    return conflicts


def _find_changed_words(
    column: EncodedColumn, left: np.ndarray, right: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Return where one of two similar values replaces a word, or adds a year or a size."""
    first, second = (
        column.dictionary.gather(column.codes[rows]).str.head(MAX_COMPARED_LENGTH)
        for rows in (left, right)
    )
    adds_number = (first.str.contains(r"\d") != second.str.contains(r"\d")).to_numpy()
    # An abbreviation is a subsequence of the full value, except for a typo.
    common_lengths = process.cpdist(first.to_list(), second.to_list(), scorer=LCSseq.similarity)
    min_lengths = np.minimum(first.str.len_chars().to_numpy(), second.str.len_chars().to_numpy())
    is_replaced = min_lengths - common_lengths > 1
    return adds_number | is_replaced & (levels != Level.SAME_WORDS)


def _find_typos(
    column: EncodedColumn, left: np.ndarray, right: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Return where two values differ by one letter, or only in case, spacing or punctuation."""
    is_respelled = column.values.gather(left).ne_missing(column.values.gather(right)).to_numpy()
    return (levels == Level.ONE_EDIT) & column.is_text | (levels == Level.EQUAL) & is_respelled
