"""Find candidate neighbors with a k-d tree, for points of low intrinsic dimension."""

from collections.abc import Iterator

import numpy as np
lazy from scipy.spatial import KDTree

from fastprep.neighbors.points import Pairs, Points

_RELATIVE_TOLERANCE = 1e-12
_MAX_PAIR_COUNT = 2**20


class TreeSearch:
    batch_size = 2048

    def __init__(self, points: Points) -> None:
        self._point_count = len(points)
        self.is_mostly_tied = False
        """Whether most queries of the last `find_nearest` call had ties, as on an integer grid."""
        self._tree = KDTree(points.numbers, leafsize=32, balanced_tree=False)

    def get_leaf_order(self) -> np.ndarray:
        """Return the point indices in leaf order, which gives queries cache locality."""
        return self._tree.indices

    def find_nearest(self, queries: Points, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each query's `k` nearest points, and the indices of queries that have ties."""
        distances, indices = self._query(queries.numbers, min(k + 1, self._point_count))
        is_tie = distances[:, 1:] <= distances[:, :-1] * (1 + _RELATIVE_TOLERANCE)
        tied = np.unique(np.nonzero(is_tie)[0])
        self.is_mostly_tied = len(tied) > max(len(queries) // 2, 100)
        return indices[:, :k], tied

    def iter_candidates(self, queries: Points, k: int) -> Iterator[Pairs]:
        """Yield pairs that include each query's `k` nearest points and all their ties."""
        pending, neighbor_count = np.arange(len(queries)), k + 1
        while len(pending):
            neighbor_count = min(2 * neighbor_count, self._point_count)
            next_pending = []
            for rows in np.array_split(
                pending, -(-len(pending) * neighbor_count // _MAX_PAIR_COUNT)
            ):
                distances, indices = self._query(queries.numbers[rows], neighbor_count)
                is_candidate = distances <= distances[:, k - 1 : k] * (1 + _RELATIVE_TOLERANCE)
                is_incomplete = is_candidate[:, -1] & (neighbor_count < self._point_count)
                is_candidate[is_incomplete] = False
                yield Pairs(rows.repeat(is_candidate.sum(axis=1)), indices[is_candidate])
                next_pending.append(rows[is_incomplete])
            pending = np.concatenate(next_pending)

    def _query(self, numbers: np.ndarray, neighbor_count: int) -> tuple[np.ndarray, np.ndarray]:
        distances, indices = self._tree.query(numbers, neighbor_count)
        return distances.reshape(-1, neighbor_count), indices.reshape(-1, neighbor_count)
