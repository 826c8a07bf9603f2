"""Find the clusters of near-duplicate rows in a frame."""

from typing import NamedTuple

import numpy as np
import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.linkage.blocking import Candidates, find_candidates
from fastprep.linkage.clustering import build_clusters
from fastprep.linkage.comparison import compare_pairs
from fastprep.linkage.encoding import NULL_CODE, EncodedTable, encode_table
from fastprep.linkage.model import MatchModel, to_probability
from fastprep.linkage.parallel import map_batches
from fastprep.linkage.training import fit_model

_BATCH_CELL_COUNT = 1_000_000
_EXAMPLE_COUNT = 3
_ESTIMATE_MARGIN = 10
"""Bits by which the optimistic estimate of a pair may miss the threshold and still be scored."""
_IDENTICAL_ROW_WEIGHT = 100


@frozen_dataclass
class LinkageSettings:
    columns: tuple[str, ...]
    blocking_keys: tuple[str, ...] = ()
    must_match: tuple[str, ...] = ()
    threshold: float = 0.9
    max_cluster_size: int = 100
    seed: int = 0

    @property
    def input_columns(self) -> list[str]:
        return list(dict.fromkeys([*self.columns, *self.blocking_keys, *self.must_match]))


@frozen_dataclass
class LinkageResult:
    model: MatchModel
    labels: np.ndarray
    """For each row, the index of the first row of its cluster."""
    scores: np.ndarray
    """For each row, the match probability of its strongest link, or 0."""
    examples: pl.DataFrame
    """The pairs nearest to the threshold: row indices `left` and `right`, `score`, `is_match`."""
    candidate_count: int
    large_block_count: int
    largest_block_size: int
    is_in_large_block: np.ndarray
    is_in_split_cluster: np.ndarray
    conflict_counts: np.ndarray
    """For each column, the number of pairs that a conflict in it keeps apart."""
    has_related_row: np.ndarray
    """For each row, whether only a conflict keeps it apart from an earlier row."""


class _Scores(NamedTuple):
    weights: np.ndarray
    """Each pair's log2 odds of a match; -inf if it is related, or far below the threshold."""
    is_related: np.ndarray
    """Whether a pair reaches the threshold, but has a conflict that prevents a match."""
    conflict_counts: np.ndarray


def find_near_duplicates(
    frame: pl.DataFrame, settings: LinkageSettings, model: MatchModel | None = None
) -> LinkageResult:
    """Cluster the rows of `frame` with `model`, or with a model that is fitted to them."""
    table = encode_table(
        compared=[frame[name] for name in settings.columns],
        blocking_keys=[frame[name] for name in settings.blocking_keys],
        must_match=[frame[name] for name in settings.must_match],
    )
    candidates = find_candidates(table)
    model = model or fit_model(table, candidates, settings.seed)
    min_weight = np.log2(settings.threshold / (1 - settings.threshold))
    weights, is_related, conflict_counts = _score_candidates(table, candidates, model, min_weight)

    is_match = weights >= min_weight
    left, right = candidates.left[is_match], candidates.right[is_match]
    is_distinct = table.representatives == np.arange(table.row_count)
    clusters = build_clusters(
        left, right, weights[is_match], is_distinct, settings.max_cluster_size
    )
    link_scores = to_probability(weights[is_match]) * clusters.is_link_kept
    scores = np.zeros(table.row_count)
    np.maximum.at(scores, left, link_scores)
    np.maximum.at(scores, right, link_scores)
    related_left, related_right = candidates.left[is_related], candidates.right[is_related]
    has_related_row = np.zeros(table.row_count, bool)
    is_apart = clusters.labels[related_left] != clusters.labels[related_right]
    has_related_row[related_right[is_apart]] = True
    return LinkageResult(
        model=model,
        labels=clusters.labels,
        scores=scores,
        examples=_select_examples(candidates, weights, is_match),
        candidate_count=len(weights),
        large_block_count=candidates.large_block_count,
        largest_block_size=candidates.largest_block_size,
        is_in_large_block=candidates.is_in_large_block,
        is_in_split_cluster=clusters.is_split,
        conflict_counts=conflict_counts,
        has_related_row=has_related_row,
    )


def _score_candidates(
    table: EncodedTable, candidates: Candidates, model: MatchModel, min_weight: float
) -> _Scores:
    is_complete = np.logical_and.reduce([column.codes != NULL_CODE for column in table.columns])
    prior_weight = model.compute_prior_weight(table.row_count)
    batch_size = _BATCH_CELL_COUNT // len(table.columns)

    def score_batch(start: int) -> _Scores:
        left = candidates.left[start : start + batch_size]
        right = candidates.right[start : start + batch_size]
        estimates = compare_pairs(table, left, right, optimistic=True)
        estimated_weights = model.compute_evidence(table, estimates) + prior_weight
        is_plausible = estimated_weights >= min_weight - _ESTIMATE_MARGIN
        comparisons = compare_pairs(table, left[is_plausible], right[is_plausible])
        weights = np.full(len(left), -np.inf, np.float32)
        weights[is_plausible] = model.compute_evidence(table, comparisons) + prior_weight
        is_match = weights >= min_weight
        conflicts = model.conflict_rules.find_blocking_conflicts(
            table, left[is_match], right[is_match], comparisons.levels[:, is_match[is_plausible]]
        )
        is_related = np.zeros(len(left), bool)
        is_related[is_match] = conflicts.any(axis=0)
        weights[is_related] = -np.inf
        weights[(table.representatives[right] == left) & is_complete[left]] = _IDENTICAL_ROW_WEIGHT
        return _Scores(weights, is_related, conflicts.sum(axis=1))

    starts = range(0, max(len(candidates.left), 1), batch_size)
    weights, is_related, counts = zip(
        *map_batches(score_batch, starts, table.row_count), strict=True
    )
    return _Scores(np.concatenate(weights), np.concatenate(is_related), np.sum(counts, axis=0))


def _select_examples(
    candidates: Candidates, weights: np.ndarray, is_match: np.ndarray
) -> pl.DataFrame:
    above = _find_smallest(np.where(is_match, weights, np.inf))
    below = _find_smallest(np.where(is_match, np.inf, -weights))
    pairs = np.concatenate([above[::-1], below])
    return pl.DataFrame(
        {
            "left": candidates.left[pairs],
            "right": candidates.right[pairs],
            "score": to_probability(weights[pairs]),
            "is_match": is_match[pairs],
        }
    )


def _find_smallest(values: np.ndarray) -> np.ndarray:
    """Return the indices of the `_EXAMPLE_COUNT` smallest finite values. Overwrites `values`."""
    indices = []
    for _ in range(min(_EXAMPLE_COUNT, int(np.isfinite(values).sum()))):
        indices.append(values.argmin())
        values[indices[-1]] = np.inf
    return np.array(indices, np.intp)
