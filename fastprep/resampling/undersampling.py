"""Undersampling by nearest neighbors: find the rows on the boundary between classes."""

import numpy as np

from fastprep.neighbors.index import NeighborIndex
from fastprep.resampling.smote import compute_other_class_fractions


def find_tomek_links(index: NeighborIndex, labels: np.ndarray) -> np.ndarray:
    """Return the sorted indices of mutual nearest neighbors that have different `labels`."""
    # Every link has an end outside the largest class, so most rows need no search.
    rows = np.flatnonzero(labels != np.bincount(labels).argmax())
    nearest = index.query_self(1, rows=rows).rows[:, 0]
    is_other_class = labels[nearest] != labels[rows]
    rows, nearest = rows[is_other_class], nearest[is_other_class]
    is_mutual = index.query_self(1, rows=nearest).rows[:, 0] == rows
    return np.union1d(rows[is_mutual], nearest[is_mutual])


def find_enn_removals(
    index: NeighborIndex, labels: np.ndarray, rows: np.ndarray, k: int
) -> np.ndarray:
    """Return the `rows` with another class among their `k` nearest (edited nearest neighbors)."""
    return rows[compute_other_class_fractions(index, labels, rows, k) > 0]
