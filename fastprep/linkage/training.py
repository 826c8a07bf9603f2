"""Fit a `MatchModel` by expectation maximization (EM), without labels."""

from dataclasses import replace

import numpy as np

from fastprep.linkage.blocking import Candidates
from fastprep.linkage.comparison import Comparisons, Level, compare_pairs
from fastprep.linkage.conflicts import fit_conflict_rules
from fastprep.linkage.dependence import estimate_dependence
from fastprep.linkage.encoding import EncodedColumn, EncodedTable
from fastprep.linkage.model import MatchModel, to_probability

_CANDIDATE_SAMPLE_SIZE = 40_000
_MIN_RANDOM_PAIR_COUNT, _MAX_RANDOM_PAIR_COUNT = 30_000, 200_000
_ITERATION_COUNT = 8
_PRIOR_ITERATION_COUNT = 10
_MIN_MATCH_COUNT = 0.1
_PROBABLE_MATCH = 0.6
_MIN_DISTINCT_FRACTION = 0.7
_MAX_DIGIT_ERROR_RATIO = 0.25

# Indexed by `Level`. The priors decide in tables that are too small to learn from.
_MATCH_PRIOR = np.array([0, 0.75, 0.07, 0.03, 0.04, 0.02, 0.03, 0.01, 0.05])
_MATCH_PRIOR_STRENGTH = 20
_NON_MATCH_PRIOR = np.array([0, 0.002, 0.001, 0.001, 0.002, 0.01, 0.004, 0.01, 0.97])
_NON_MATCH_PRIOR_STRENGTH = 200
# Without these limits, EM takes any group of related rows, such as a street, for one entity.
_MAX_MATCH_PROBABILITIES = np.array([1, 1, 0.5, 0.5, 0.4, 0.2, 0.2, 0.1, 0.2])


def fit_model(table: EncodedTable, candidates: Candidates, seed: int) -> MatchModel:
    """Estimate m from a sample of `candidates`, and u from random pairs of rows."""
    generator = np.random.default_rng(seed)
    candidate_count = len(candidates.left)
    sample_size = min(candidate_count, _CANDIDATE_SAMPLE_SIZE)
    sample = generator.choice(candidate_count, sample_size, replace=False)
    sample_scale = candidate_count / max(sample_size, 1)
    left, right = candidates.left[sample], candidates.right[sample]
    compared = compare_pairs(table, left, right)
    is_distinct_pair = table.representatives[right] != left
    random_pairs = compare_pairs(table, *_sample_random_pairs(table.distinct_rows, generator))

    model = MatchModel(
        match_probabilities=_estimate_match_probabilities(compared, np.zeros(sample_size)),
        non_match_probabilities=_estimate_non_match_probabilities(random_pairs, None),
        pseudo_counts=_estimate_pseudo_counts(table, compared, np.zeros(sample_size)),
        value_counts=np.array([_get_effective_value_count(column) for column in table.columns]),
        dependence=estimate_dependence(table, generator),
        conflict_rules=fit_conflict_rules(table, left[:0], right[:0], compared.levels[:, :0]),
        row_count=max(table.row_count, 2),
        match_count=max(table.row_count / 10, _MIN_MATCH_COUNT),
    )
    for _ in range(_ITERATION_COUNT):
        evidence = model.compute_evidence(table, compared)
        # The prior converges slowly when there are few matches, and is cheap to update.
        for _ in range(_PRIOR_ITERATION_COUNT):
            posteriors = to_probability(evidence + model.compute_prior_weight(table.row_count))
            match_count = max(float(posteriors.sum()) * sample_scale, _MIN_MATCH_COUNT)
            model = replace(model, match_count=match_count)
        random_weights = model.compute_evidence(table, random_pairs)
        random_weights += model.compute_prior_weight(table.row_count)
        model = replace(
            model,
            match_probabilities=_estimate_match_probabilities(compared, posteriors),
            non_match_probabilities=_estimate_non_match_probabilities(
                random_pairs, to_probability(-random_weights)
            ),
            pseudo_counts=_estimate_pseudo_counts(
                table, compared, (posteriors > _PROBABLE_MATCH) * is_distinct_pair * sample_scale
            ),
        )
    is_match = (posteriors > _PROBABLE_MATCH) & is_distinct_pair
    rules = fit_conflict_rules(table, left[is_match], right[is_match], compared.levels[:, is_match])
    return replace(model, conflict_rules=rules)


def _get_effective_value_count(column: EncodedColumn) -> int:
    """Among a few rows no value looks rare, so a mostly distinct column relies on the prior."""
    is_mostly_distinct = (
        np.count_nonzero(column.counts) > _MIN_DISTINCT_FRACTION * column.value_count
    )
    return max(column.value_count, _NON_MATCH_PRIOR_STRENGTH if is_mostly_distinct else 0)


def _sample_random_pairs(
    rows: np.ndarray, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    pair_count = min(max(len(rows) // 2, _MIN_RANDOM_PAIR_COUNT), _MAX_RANDOM_PAIR_COUNT)
    if len(rows) * (len(rows) - 1) // 2 <= pair_count:
        left, right = np.triu_indices(len(rows), 1)
    else:
        left = generator.integers(len(rows), size=pair_count)
        right = (left + generator.integers(1, len(rows), size=pair_count)) % len(rows)
    return rows[left], rows[right]


def _estimate_level_probabilities(
    comparisons: Comparisons, pair_weights: np.ndarray | None, prior_counts: np.ndarray
) -> np.ndarray:
    """Return each column's distribution of levels among pairs that have both values."""
    counts = prior_counts + np.array(
        [np.bincount(levels, pair_weights, len(Level)) for levels in comparisons.levels]
    )
    counts[:, Level.MISSING] = 0
    probabilities = counts / counts.sum(axis=1, keepdims=True)
    probabilities[:, Level.MISSING] = 1  # A null is no evidence: m / u = 1.
    return probabilities


def _estimate_match_probabilities(comparisons: Comparisons, posteriors: np.ndarray) -> np.ndarray:
    prior_counts = _MATCH_PRIOR * _MATCH_PRIOR_STRENGTH
    probabilities = _estimate_level_probabilities(comparisons, posteriors, prior_counts)
    # Values that are often close but seldom equal are serial numbers or measurements, not typos.
    for level in (Level.ONE_DIGIT, Level.SIMILAR_DIGITS):
        limit = _MAX_DIGIT_ERROR_RATIO * probabilities[:, Level.EQUAL]
        probabilities[:, level] = np.minimum(probabilities[:, level], limit)
    return np.minimum(probabilities, _MAX_MATCH_PROBABILITIES)


def _estimate_non_match_probabilities(
    comparisons: Comparisons, pair_weights: np.ndarray | None
) -> np.ndarray:
    prior_counts = _NON_MATCH_PRIOR * _NON_MATCH_PRIOR_STRENGTH
    return _estimate_level_probabilities(comparisons, pair_weights, prior_counts)


def _estimate_pseudo_counts(
    table: EncodedTable, comparisons: Comparisons, match_weights: np.ndarray
) -> np.ndarray:
    """Return Good-Turing estimates, from the values that two different entities share."""
    pseudo_counts = np.empty(len(table.columns))
    for index, column in enumerate(table.columns):
        is_only_pair = (comparisons.levels[index] == Level.EQUAL) & (
            comparisons.value_counts[index] == 2
        )
        match_count = match_weights[is_only_pair].sum()
        coincidence_count = max((column.counts == 2).sum() - match_count, 0)
        singleton_count = (column.counts == 1).sum() + match_count
        pseudo_counts[index] = 2 * (coincidence_count + 1) / (singleton_count + 1)
    return pseudo_counts.clip(0.01, 1)
