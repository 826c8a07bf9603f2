"""Compute the row quota of each subset of a split, and assign whole groups to subsets.

Subset 0 is the training set.
"""

from collections.abc import Sequence

import numpy as np

from fastprep.resampling.random import draw_uniform
from fastprep.resampling.target_sizes import apportion_within, round_fraction


def compute_quotas(sizes: np.ndarray, fractions: Sequence[float]) -> np.ndarray:
    """Return row counts of shape (strata, subsets). Each stratum keeps a training row."""
    total = int(sizes.sum())
    table = np.zeros((len(sizes), len(fractions)), np.int64)
    for subset in range(len(fractions) - 1, 0, -1):
        available = np.maximum(sizes - 1 - table.sum(axis=1), 0)
        table[:, subset] = apportion_within(
            max(round_fraction(total, fractions[subset]), 1), sizes, available
        )
    table[:, 0] = sizes - table.sum(axis=1)
    return table


def assign_groups(
    sizes: np.ndarray, strata: np.ndarray, target_sizes: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the subset of each group, and the quotas that remain for ungrouped rows.

    Groups are assigned in descending size, each to a random subset with enough remaining quota,
    so that the small groups correct the imbalance.
    """
    draws = draw_uniform((seed, 0), 0, len(sizes)).tolist()
    order = np.lexsort((draw_uniform((seed, 1), 0, len(sizes)), -sizes))
    ungrouped_counts = target_sizes.sum(axis=1) - np.bincount(
        strata, sizes, len(target_sizes)
    ).astype(np.int64)
    deficits, subsets = target_sizes.tolist(), np.zeros(len(sizes), np.uint8)
    pending_counts = (np.bincount(strata, minlength=len(target_sizes)) + ungrouped_counts).tolist()
    empty_subsets = [[subset for subset, deficit in enumerate(row) if deficit] for row in deficits]
    for group, size, stratum in zip(
        order, sizes[order].tolist(), strata[order].tolist(), strict=True
    ):
        deficit, unused = deficits[stratum], empty_subsets[stratum]
        # The last groups go to the subsets that are still empty.
        choices = unused if pending_counts[stratum] <= len(unused) else range(len(deficit))
        subset = _choose_subset(deficit, choices, size, draws[group])
        subsets[group] = subset
        deficit[subset] -= size
        pending_counts[stratum] -= 1
        if subset in unused:
            unused.remove(subset)
    remaining = np.maximum(np.array(deficits), 0)
    for stratum in np.flatnonzero(remaining.sum(axis=1) != ungrouped_counts):
        remaining[stratum] = apportion_within(
            int(ungrouped_counts[stratum]), remaining[stratum], remaining[stratum]
        )
    return subsets, remaining


def _choose_subset(deficit: list[int], choices: Sequence[int], size: int, draw: float) -> int:
    eligible = [subset for subset in choices if deficit[subset] >= size]
    threshold = draw * sum(deficit[subset] for subset in eligible)
    for subset in eligible:
        threshold -= deficit[subset]
        if threshold < 0:
            return subset
    return max(choices, key=deficit.__getitem__)
