"""Join matching pairs into clusters of bounded size."""

import numpy as np

from fastprep.core.frozen_dataclass import frozen_dataclass

_MAX_SPLIT_ROUND_COUNT = 60
_REMOVED_LINK_FRACTION = 0.1
"""The fraction of the links in oversized components that one round removes."""


@frozen_dataclass
class Clusters:
    labels: np.ndarray
    """For each row, the index of the first row of its cluster."""
    is_link_kept: np.ndarray
    is_split: np.ndarray
    """For each row, whether its connected component was split because of its size."""


def build_clusters(
    left: np.ndarray, right: np.ndarray, weights: np.ndarray, is_counted: np.ndarray, max_size: int
) -> Clusters:
    """Return the connected components of the links from `left` to `right`.

    A component with more than `max_size` rows where `is_counted` loses its links of lowest
    `weights` until its parts are small enough. Links to rows that are not counted stay.
    """
    is_kept = np.ones(len(left), bool)
    is_split = np.zeros(len(is_counted), bool)
    for round_index in range(_MAX_SPLIT_ROUND_COUNT + 1):
        labels = label_components(left[is_kept], right[is_kept], len(is_counted))
        is_oversized = np.bincount(labels[is_counted], minlength=len(labels)) > max_size
        if not is_oversized.any():
            break
        is_split |= is_oversized[labels]
        links = np.flatnonzero(is_kept & is_oversized[labels[left]] & is_counted[right])
        is_last_round = round_index == _MAX_SPLIT_ROUND_COUNT - 1
        fraction = 1 if is_last_round else _REMOVED_LINK_FRACTION
        cutoff = np.quantile(weights[links], fraction, method="lower")
        is_kept[links[weights[links] <= cutoff]] = False
    return Clusters(labels, is_kept, is_split)


def label_components(left: np.ndarray, right: np.ndarray, row_count: int) -> np.ndarray:
    """Return the lowest row index in the connected component of each row.

    >>> label_components(np.array([3, 1]), np.array([4, 4]), 5).tolist()
    [0, 1, 2, 1, 1]
    """
    # Importing scipy.sparse.csgraph takes longer than this does for a million links.
    labels = np.arange(row_count, dtype=np.int32)
    while len(left):
        np.minimum.at(labels, np.maximum(left, right), np.minimum(left, right))
        while not np.array_equal(parents := labels[labels], labels):
            labels = parents
        left, right = labels[left], labels[right]
        is_unmerged = left != right
        left, right = left[is_unmerged], right[is_unmerged]
    return labels
