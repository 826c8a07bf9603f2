"""Finds the misspelled values of a column from its value counts."""

import re
from collections.abc import Collection, Iterator, Sequence
from enum import IntEnum

import numpy as np
import polars as pl
lazy from rapidfuzz import process
lazy from rapidfuzz.distance import OSA, Levenshtein

from fastprep.stats import VALUE
from fastprep.stats.counts import COUNT

_MAPPING_SCHEMA = pl.Schema({"old": pl.String, "new": pl.String, COUNT: pl.Int64})
_MIN_FREQUENT_COUNT = 8
_MIN_COUNT_RATIO = 8
"""How many times more frequent a spelling must be than a value that occurs once."""
_MIN_REPEATED_COUNT_RATIO = 20
_MAX_FREQUENT_VALUE_COUNT = 2000
_MAX_EDIT_COUNT = 4
_CHARACTERS_PER_EDIT = 6
_MIN_WORD_LENGTH = 3
_MIN_EXPLAINED_FRACTION = 0.4
_MIN_VARIANT_COUNT = 3
_BLOCK_VALUE_COUNT = 4096
_WORD = re.compile(r"[^\W_]+")
_DIGITS = re.compile(r"\d+")


class EditEvidence(IntEnum):
    """How strongly the difference between two strings indicates a typing error."""

    NONE = 0
    """It changes a number or a code, or is too large."""
    WEAK = 1
    """Real values often differ like this, as `Ireland` and `Iceland` do."""
    MODERATE = 2
    """It is inside a long word."""
    STRONG = 3
    """It swaps two letters or doubles one, or changes only case."""


def find_misspellings(counts: pl.DataFrame, valid_values: Collection[str] = ()) -> pl.DataFrame:
    """Return the `old` and `new` spellings. `counts` is sorted by descending count, then value.

    A rare value that is close to a frequent one is a misspelling only if many values of similar
    frequency are also close to frequent ones. In a long tail of real names, few are.
    """
    counts = counts.filter(pl.col(VALUE).str.contains(r"\p{L}{2}"))
    frequent = counts.filter(pl.col(COUNT) >= _MIN_FREQUENT_COUNT).head(_MAX_FREQUENT_VALUE_COUNT)
    if frequent.is_empty():
        return pl.DataFrame(schema=_MAPPING_SCHEMA)
    spellings, spelling_counts = frequent[VALUE].to_list(), frequent[COUNT].to_list()
    rare = counts.filter(pl.col(COUNT) * _MIN_COUNT_RATIO <= spelling_counts[0])
    values, value_counts = rare[VALUE].to_list(), rare[COUNT].to_list()
    variants = []
    # A typo can itself be frequent. It is visited before rarer values, and never replaces them.
    variant_values = set()
    for index, neighbors in _find_neighbors(values, spellings):
        value, count = values[index], value_counts[index]
        min_count = count * (_MIN_COUNT_RATIO if count == 1 else _MIN_REPEATED_COUNT_RATIO)
        candidates = [
            spellings[other]
            for other in neighbors
            if spelling_counts[other] >= min_count and spellings[other] not in variant_values
        ]
        spelling = _select_nearest(value, candidates)
        if spelling and value not in valid_values and (evidence := rate_edits(value, spelling)):
            variants.append((value, spelling, count, evidence))
            variant_values.add(value)

    rare_counts = np.sort(np.array(value_counts, np.int64))
    variant_counts = np.sort(np.array([count for _, _, count, _ in variants], np.int64))
    rows = []
    for value, spelling, count, evidence in variants:
        similar_count = _count_similar(variant_counts, count)
        is_explained = similar_count >= _MIN_EXPLAINED_FRACTION * _count_similar(rare_counts, count)
        is_convincing = (
            similar_count >= _MIN_VARIANT_COUNT
            or evidence == EditEvidence.STRONG
            or (evidence == EditEvidence.MODERATE and count == 1)
        )
        if is_explained and is_convincing:
            rows.append((value, spelling, count))
    return pl.DataFrame(rows, _MAPPING_SCHEMA, orient="row")


def match_vocabulary(counts: pl.DataFrame, vocabulary: Sequence[str]) -> pl.DataFrame:
    """Return the `old` values of `counts` that misspell one entry of `vocabulary`, the `new`."""
    unlisted = counts.filter(~pl.col(VALUE).is_in(list(vocabulary)))
    values, value_counts = unlisted[VALUE].to_list(), unlisted[COUNT].to_list()
    rows = []
    for index, neighbors in _find_neighbors(values, vocabulary):
        spelling = _select_nearest(values[index], [vocabulary[other] for other in neighbors])
        if spelling and rate_edits(values[index], spelling):
            rows.append((values[index], spelling, value_counts[index]))
    return pl.DataFrame(rows, _MAPPING_SCHEMA, orient="row")


def rate_edits(value: str, spelling: str) -> EditEvidence:
    """Rate the evidence that `value` is a misspelling of `spelling`.

    >>> [rate_edits(value, "Australia").name for value in ("Austarlia", "Austrlia", "Austria")]
    ['STRONG', 'MODERATE', 'NONE']
    """
    if _DIGITS.findall(spelling) not in ([], _DIGITS.findall(value)):
        return EditEvidence.NONE
    old, new = value.lower(), spelling.lower()
    if old == new:
        return EditEvidence.STRONG
    distance = OSA.distance(old, new)
    if distance > max(len(new) // _CHARACTERS_PER_EDIT, 1) or len(new) != len(spelling):
        return EditEvidence.NONE
    if _DIGITS.findall(old[-1:]) != _DIGITS.findall(new[-1:]):  # `Team2` is not `Team`.
        return EditEvidence.NONE
    words = list(_WORD.finditer(spelling))
    edited_words = []
    is_interior = True
    for edit in Levenshtein.editops(new, old):
        adjacent_words = [word for word in words if word.start() - 1 <= edit.src_pos <= word.end()]
        containing = [word for word in adjacent_words if word.start() <= edit.src_pos < word.end()]
        if not adjacent_words or any(_is_code(word[0]) for word in containing or adjacent_words):
            return EditEvidence.NONE
        word = (containing or adjacent_words)[0]
        edited_words += containing
        min_length = 8 if edit.tag == "replace" else 6
        is_interior &= word.start() < edit.src_pos < word.end() - 1 and len(word[0]) >= min_length
    if distance > 1:
        # Several edits in one word make another word: `north` and `south`, `able` and `unable`.
        is_other_word = any(edited_words.count(word) * 3 > len(word[0]) for word in edited_words)
        has_new_word = len(old) - len(new) > 1
        return EditEvidence.NONE if is_other_word or has_new_word else EditEvidence.WEAK
    if len(new) >= 5 and (
        sorted(old) == sorted(new)
        or _collapse_repeated_characters(old) == _collapse_repeated_characters(new)
    ):
        return EditEvidence.STRONG
    return EditEvidence.MODERATE if is_interior else EditEvidence.WEAK


def _is_code(word: str) -> bool:
    """Whether `word` is a number, an initial or an abbreviation, where every character counts."""
    return len(word) < _MIN_WORD_LENGTH or not word.isalpha() or (word.isupper() and len(word) < 5)


def _collapse_repeated_characters(text: str) -> str:
    return re.sub(r"(.)\1+", r"\1", text)


def _count_similar(sorted_counts: np.ndarray, count: int) -> int:
    """Return the number of `sorted_counts` above half of `count` and below twice `count`."""
    start, stop = np.searchsorted(sorted_counts, [count // 2 + 1, count * 2])
    return int(stop - start)


def _find_neighbors(
    values: Sequence[str], spellings: Sequence[str]
) -> Iterator[tuple[int, list[int]]]:
    """Yield the index of each of `values` that is near some `spellings`, with their indices."""
    spellings = [spelling.lower() for spelling in spellings]
    lengths = np.array([len(spelling) for spelling in spellings])
    max_distances = np.clip(lengths // _CHARACTERS_PER_EDIT, 1, _MAX_EDIT_COUNT)
    for start in range(0, len(values), _BLOCK_VALUE_COUNT):
        block = [value.lower() for value in values[start : start + _BLOCK_VALUE_COUNT]]
        distances = process.cdist(
            block, spellings, scorer=OSA.distance, score_cutoff=_MAX_EDIT_COUNT, dtype=np.uint8
        )
        is_near = distances <= max_distances
        for index in np.flatnonzero(is_near.any(axis=1)).tolist():
            yield start + index, np.flatnonzero(is_near[index]).tolist()


def _select_nearest(value: str, candidates: Sequence[str]) -> str | None:
    """Return the candidate nearest to `value`, or None if there is none or a tie."""
    distances = [OSA.distance(value.lower(), candidate.lower()) for candidate in candidates]
    if not distances or distances.count(min(distances)) > 1:
        return None
    return candidates[distances.index(min(distances))]
