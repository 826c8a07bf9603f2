"""Find columns that agree together in rows that are not duplicates.

Fellegi-Sunter assumes independent columns. Without a correction, it would count a postcode and its
city, or a full name and its surname, as two pieces of evidence.
"""

from itertools import permutations

import numpy as np

from fastprep.linkage.encoding import (
    MAX_COMPARED_LENGTH,
    MIN_CATEGORY_PROBABILITY,
    NULL_CODE,
    EncodedColumn,
    EncodedTable,
    are_signatures_similar,
)

_SAMPLE_SIZE = 4000
_CONTAINMENT_SAMPLE_SIZE = 300
_MIN_PAIR_COUNT = 8
_MIN_NON_MATCH_FRACTION = 0.25
_MIN_DEPENDENCE = 0.3
_MIN_VOTE_RATIO = 0.5
_MAX_ENTITY_SIZE = 30
"""A value that more distinct rows share is taken to belong to several entities."""


def estimate_dependence(table: EncodedTable, generator: np.random.Generator) -> np.ndarray:
    """Return a symmetric matrix of P(one column agrees | the other does, in a non-match).

    The entries of independent columns are 0.
    """
    columns = table.columns
    rows = generator.permutation(table.distinct_rows)
    vote_sizes = np.array([_get_vote_size(column) for column in columns])
    dependence = np.array(
        [_estimate_agreement(columns, vote_sizes, index, rows) for index in range(len(columns))]
    )
    dependence[_find_contained_columns(columns, rows[:_CONTAINMENT_SAMPLE_SIZE])] = 1
    np.fill_diagonal(dependence, 0)
    return np.maximum(dependence, dependence.T)


def _find_contained_columns(columns: list[EncodedColumn], rows: np.ndarray) -> np.ndarray:
    """Return a matrix of whether one column's value is often part of another's in the same row."""
    samples = [
        np.array(column.dictionary.gather(column.codes[rows]).str.head(MAX_COMPARED_LENGTH), "T")
        for column in columns
    ]
    is_contained = np.zeros((len(columns), len(columns)), bool)
    for inner, outer in permutations(range(len(columns)), 2):
        is_present = (samples[inner] != "") & (samples[outer] != "")
        parts, values = samples[inner][is_present], samples[outer][is_present]
        if len(parts) >= _MIN_PAIR_COUNT:
            same_row_fraction = (np.strings.find(values, parts) >= 0).mean()
            other_row_fraction = (np.strings.find(values, parts[::-1]) >= 0).mean()
            is_contained[inner, outer] = same_row_fraction - other_row_fraction > 0.4
    return is_contained


def _get_vote_size(column: EncodedColumn) -> float:
    """Return the weight of the column in the vote on whether a pair is a non-match."""
    probability = column.collision_probability
    if probability >= MIN_CATEGORY_PROBABILITY:
        return 0
    if column.is_text:
        return 1
    # Duplicates often differ in a date or an amount, and always in a unique id.
    return 0.5 if probability else 0.25


def _estimate_agreement(
    columns: list[EncodedColumn], vote_sizes: np.ndarray, key_index: int, rows: np.ndarray
) -> np.ndarray:
    """Return how often each column is equal in non-matches with an equal key column, or 0."""
    key = columns[key_index]
    left, right = _sample_equal_pairs(key, rows)
    left_codes = np.array([column.codes[left] for column in columns])
    right_codes = np.array([column.codes[right] for column in columns])
    is_present = (left_codes != NULL_CODE) & (right_codes != NULL_CODE)
    is_equal = is_present & (left_codes == right_codes)
    agrees = is_equal | _find_similar_text(columns, left_codes, right_codes)

    vote_sizes = vote_sizes * (np.arange(len(columns)) != key_index)
    votes = vote_sizes[:, None] * is_present
    net_votes = np.where(agrees, -votes, votes)
    total_net_votes = net_votes.sum(axis=0)
    is_related = _find_related_pairs(net_votes, vote_sizes)
    is_common = key.counts[left_codes[key_index]] > _MAX_ENTITY_SIZE
    is_common &= (net_votes > 0).any(axis=0) | ~vote_sizes.any()

    probabilities = np.zeros(len(columns))
    for index, column in enumerate(columns):
        is_outvoted = total_net_votes - net_votes[index] >= 1
        is_non_match = is_present[index] & (is_common | is_related | is_outvoted)
        pair_count = is_non_match.sum()
        # A few non-matches among many matches are more probably matches with several errors.
        if pair_count < max(_MIN_PAIR_COUNT, _MIN_NON_MATCH_FRACTION * is_present[index].sum()):
            continue
        probability = is_equal[index][is_non_match].mean()
        chance = column.collision_probability
        if probability > max(_MIN_DEPENDENCE, chance + 0.05 + 2 * np.sqrt(chance / pair_count)):
            probabilities[index] = probability
    return probabilities


def _find_related_pairs(net_votes: np.ndarray, vote_sizes: np.ndarray) -> np.ndarray:
    """Return the pairs of different entities that share many columns, such as relatives.

    They consistently differ in the same few columns, one of them text. Duplicates differ at random.
    """

    def has_enough_differences(votes: np.ndarray) -> np.ndarray:
        non_match_votes, match_votes = votes.clip(min=0).sum(axis=0), -votes.clip(max=0).sum(axis=0)
        return (non_match_votes > 1) & (non_match_votes >= _MIN_VOTE_RATIO * match_votes)

    is_related = np.zeros(net_votes.shape[1], bool)
    for is_different in net_votes[vote_sizes == 1] > 0:
        if is_different.sum() >= _MIN_PAIR_COUNT:
            usual_votes = np.sign(net_votes[:, is_different].sum(axis=1)) * vote_sizes
            is_related |= is_different & has_enough_differences(usual_votes)
    return is_related & has_enough_differences(net_votes)


def _find_similar_text(
    columns: list[EncodedColumn], left_codes: np.ndarray, right_codes: np.ndarray
) -> np.ndarray:
    """Return where the text of a pair is similar, or is in another column of the other row."""
    is_similar = np.zeros(left_codes.shape, bool)
    indices = [index for index, column in enumerate(columns) if column.is_text]
    left = np.array([columns[index].signatures[left_codes[index]] for index in indices])
    right = np.array([columns[index].signatures[right_codes[index]] for index in indices])
    for index, left_values, right_values in zip(indices, left, right, strict=True):
        is_swapped = ((left_values == right) | (right_values == left)).any(axis=0)
        is_similar[index] = is_swapped | are_signatures_similar(left_values, right_values)
    return is_similar


def _sample_equal_pairs(key: EncodedColumn, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return pairs that are equal in `key`, from `rows` in random order."""
    rows = rows[key.counts[key.codes[rows]] > 1]
    packed = np.sort(key.codes[rows].astype(np.int64) << 32 | np.arange(len(rows)))
    codes, rows = packed >> 32, rows[packed & 0xFFFFFFFF]
    indices = np.flatnonzero(codes[:-1] == codes[1:])
    indices = indices[:: len(indices) // _SAMPLE_SIZE + 1]
    return rows[indices], rows[indices + 1]
