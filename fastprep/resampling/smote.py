"""SMOTE and its variants: choose the two rows and the weight that define each synthetic row."""

from typing import NamedTuple

import numpy as np

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.neighbors.index import NeighborIndex
from fastprep.resampling.random import draw_uniform


class Segments(NamedTuple):
    """Synthetic rows, each interpolated from row `parent` toward one of its neighbors."""

    parent: np.ndarray
    neighbor: np.ndarray
    weight: np.ndarray


@frozen_dataclass(eq=False)
class Synthesis:
    """The `count` synthetic rows of one class. Each depends only on `seed` and its own index.

    `parents` lists the rows to interpolate from, and the neighbor matrix has one row per parent.
    `quotas` is the cumulative number of synthetic rows per parent. If it is None, parents are
    drawn at random.
    """

    count: int
    seed: tuple[int, ...]
    parents: np.ndarray
    neighbors: np.ndarray
    quotas: np.ndarray | None = None

    def draw_segments(self, start: int, stop: int) -> Segments:
        draws = draw_uniform((*self.seed, 0), start, stop)
        k = self.neighbors.shape[1]
        if self.quotas is None:
            pairs = (draws * self.neighbors.size).astype(np.int64)
            parent_indices = pairs // k
        else:
            parent_indices = np.searchsorted(self.quotas, np.arange(start, stop), side="right")
            pairs = parent_indices * k + (draws * k).astype(np.int64)
        weights = draw_uniform((*self.seed, 1), start, stop)
        return Segments(self.parents.take(parent_indices), self.neighbors.take(pairs), weights)


def plan_synthesis(
    index: NeighborIndex,
    count: int,
    k: int,
    seed: tuple[int, ...],
    parents: np.ndarray | None = None,
    counts_per_row: np.ndarray | None = None,
) -> Synthesis:
    """Plan `count` synthetic rows for the class in `index`, each toward one of `k` neighbors.

    Parents are drawn from `parents` (default: all rows), unless a count per row is passed.
    """
    quotas = None
    if counts_per_row is not None:
        parents = np.flatnonzero(counts_per_row)
        quotas = np.cumsum(counts_per_row[parents])
        count = int(quotas[-1])
    if len(index) == 1:
        neighbors = np.zeros((1, 1), np.int64)
    else:
        neighbors = index.query_self(k, rows=parents).rows
    parents = np.arange(len(index)) if parents is None else parents
    return Synthesis(count, seed, parents.astype(np.uint32), neighbors.astype(np.uint32), quotas)


def compute_other_class_fractions(
    index: NeighborIndex, labels: np.ndarray, rows: np.ndarray, k: int
) -> np.ndarray:
    """Return, for each of `rows`, the fraction of its `k` neighbors in another class."""
    return (labels[index.query_self(k, rows=rows).rows] != labels[rows, None]).mean(axis=1)


def find_borderline_rows(other_class_fractions: np.ndarray) -> np.ndarray:
    """Return Borderline-SMOTE's parents: at least half, but not all, neighbors in other classes."""
    return np.flatnonzero((other_class_fractions >= 0.5) & (other_class_fractions < 1))


def compute_adasyn_counts(other_class_fractions: np.ndarray, count: int) -> np.ndarray:
    """Return ADASYN's synthetic row count per parent. Rounding makes the sum only near `count`."""
    exact = other_class_fractions / other_class_fractions.sum() * count
    counts = np.rint(exact)
    if not counts.any():
        counts = np.diff(np.rint(np.cumsum(exact)), prepend=0)
    return counts.astype(np.int64)


def find_category_donors(codes: np.ndarray, plan: Synthesis) -> np.ndarray:
    """Return, for each parent, the nearest neighbor that has its neighbors' modal category."""
    votes = codes[plan.neighbors]
    support = np.column_stack([(votes == vote[:, None]).sum(axis=1) for vote in votes.T])
    donors = np.zeros(len(codes), np.uint32)
    donors[plan.parents] = plan.neighbors[np.arange(len(votes)), support.argmax(axis=1)]
    return donors


def compute_category_mismatch(numbers: np.ndarray) -> float:
    """Return SMOTE-NC's category mismatch penalty: the squared median standard deviation."""
    stds = numbers.std(axis=0)
    if not stds.any():
        return 1.0
    return float(np.median(stds) or np.median(stds[stds > 0])) ** 2
