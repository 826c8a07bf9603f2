"""Exact k-nearest-neighbor search."""

import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fastprep.neighbors.brute_force import BruteForceSearch
from fastprep.neighbors.kd_tree import TreeSearch
from fastprep.neighbors.parallel import one_blas_thread, run_in_threads
from fastprep.neighbors.points import Pairs, Points
from fastprep.neighbors.self_join import SelfJoinSearch

_MAX_TREE_DIMENSIONS = 7  # Up to this many dimensions, the k-d tree is always fastest.
_MIN_PARALLEL_PAIRS = 2e7  # Below this, brute force beats importing SciPy or starting threads.
_MIN_TREE_TRIAL_PAIRS = 2e8  # Above this, the cost of timing the k-d tree is negligible.
_TRIAL_QUERY_COUNT = 32
_MAX_BUFFERED_PAIRS = 2**18
_MAX_SUBSET_FRACTION = 0.7  # Above this fraction, querying all points is as fast as a subset.


class NeighborResult(NamedTuple):
    """Arrays of shape (queries, k), nearest first. `distances` is None unless requested."""

    rows: np.ndarray
    distances: Any


class NeighborIndex:
    """An index of points, built once and queried in batches of any size.

    Distance is Euclidean over `numbers`, which must be finite. Each of the integer `codes` in
    which two points differ adds `mismatch` to the squared distance. Ties go to the lower row
    index, so results do not depend on batch size, thread count or search algorithm.
    If there are fewer than `k` points, all of them are returned.

    >>> index = NeighborIndex(np.array([[0.0], [1.0], [2.0], [7.0]]))
    >>> index.query(np.array([[6.0]]), k=2, distances=True)
    NeighborResult(rows=array([[3, 2]]), distances=array([[1., 4.]]))
    >>> index.query_self(k=1).rows.ravel()
    array([1, 0, 1, 2])
    """

    def __init__(
        self, numbers: np.ndarray, codes: np.ndarray | None = None, mismatch: float = 1.0
    ) -> None:
        self._points = Points.from_arrays(numbers, codes, mismatch)
        self._row_count = len(self._points)
        self._searchers: dict[int, TreeSearch | BruteForceSearch] = {}
        # Duplicate rows are indexed as one point, to avoid arbitrarily large ties.
        self._point_of_row: np.ndarray | None = None
        if (first := self._points.find_first_duplicates()) is not None:
            is_first = first == np.arange(self._row_count)
            self._points = self._points.take(np.flatnonzero(is_first))
            self._point_of_row = (np.cumsum(is_first) - 1)[first]
            self._duplicate_counts = np.bincount(self._point_of_row)
            self._starts = np.cumsum(self._duplicate_counts) - self._duplicate_counts
            self._rows_by_point = np.argsort(self._point_of_row, kind="stable")

    def __len__(self) -> int:
        return self._row_count

    def query(
        self,
        numbers: np.ndarray,
        k: int,
        *,
        codes: np.ndarray | None = None,
        distances: bool = False,
    ) -> NeighborResult:
        """Return the `k` indexed rows nearest to each point in `numbers` and `codes`."""
        queries = Points.from_arrays(numbers, codes, self._points.mismatch)
        return self._search(queries, min(k, self._row_count), distances)

    def query_self(
        self, k: int, *, rows: np.ndarray | None = None, distances: bool = False
    ) -> NeighborResult:
        """Return the `k` nearest other rows, duplicates included, of `rows` (default: all)."""
        k = max(0, min(k, self._row_count - 1))
        points = rows
        if self._point_of_row is not None:
            points = self._point_of_row if rows is None else self._point_of_row[rows]
        if points is None:
            neighbors, neighbor_distances = self._search(self._points, k + 1, distances)
        else:
            is_requested = np.zeros(len(self._points), bool)
            is_requested[points] = True
            if is_requested.size and is_requested.mean() > _MAX_SUBSET_FRACTION:
                queries, inverse = self._points, points
            else:
                queries, inverse = (
                    self._points.take(np.flatnonzero(is_requested)),
                    is_requested.cumsum()[points] - 1,
                )
            neighbors, neighbor_distances = self._search(queries, k + 1, distances)
            neighbors, neighbor_distances = (
                neighbors[inverse],
                neighbor_distances[inverse] if distances else None,
            )
        own_rows = np.arange(self._row_count) if rows is None else np.asarray(rows)
        if (neighbors[:, 0] == own_rows).all():
            return NeighborResult(
                neighbors[:, 1:], neighbor_distances[:, 1:] if distances else None
            )
        others = neighbors != own_rows[:, None]
        others[others.all(axis=1), -1] = False
        shape = (len(own_rows), k)
        return NeighborResult(
            neighbors[others].reshape(shape),
            neighbor_distances[others].reshape(shape) if distances else None,
        )

    def _search(self, queries: Points, k: int, distances: bool) -> NeighborResult:
        rows = np.empty((len(queries), k), np.int64)
        squares = np.empty(rows.shape) if distances else None
        if rows.size and self._row_count:
            point_count = min(k, len(self._points))
            searcher, order = self._get_searcher(queries, point_count), np.arange(len(queries))
            if isinstance(searcher, TreeSearch) and queries is self._points:
                order = searcher.get_leaf_order()

            def search_batch(start: int) -> None:
                indices = order[start : start + searcher.batch_size]
                batch = queries.take(indices)
                neighbors = self._find_nearest_points(searcher, start, batch, point_count)
                if squares is not None or self._point_of_row is not None:
                    neighbors, batch_squares = self._expand_duplicates(batch, neighbors, k)
                    if squares is not None:
                        squares[indices] = batch_squares
                rows[indices] = neighbors

            starts = range(0, len(queries), searcher.batch_size)
            if len(starts) > 1 and len(queries) * len(self._points) >= _MIN_PARALLEL_PAIRS:
                run_in_threads(search_batch, starts)
            else:
                for start in starts:
                    search_batch(start)
        return NeighborResult(rows, None if squares is None else np.sqrt(squares, out=squares))

    def _find_nearest_points(
        self, searcher: TreeSearch | BruteForceSearch, start: int, queries: Points, k: int
    ) -> np.ndarray:
        if isinstance(searcher, SelfJoinSearch):
            return self._select_nearest(queries, searcher.iter_tile_candidates(start, queries), k)
        if isinstance(searcher, BruteForceSearch) or searcher.is_mostly_tied:
            return self._select_nearest(queries, searcher.iter_candidates(queries, k), k)
        neighbors, tied = searcher.find_nearest(queries, k)
        if len(tied):
            tied_queries = queries.take(tied)
            candidates = searcher.iter_candidates(tied_queries, k)
            neighbors[tied] = self._select_nearest(tied_queries, candidates, k)
        return neighbors

    def _select_nearest(self, queries: Points, candidates: Iterable[Pairs], k: int) -> np.ndarray:
        """Return each query's `k` nearest `candidates`, by exact distance."""
        buffered: list[Pairs] = []
        for pairs in candidates:
            buffered.append(pairs)
            pair_count = sum(len(chunk.query_indices) for chunk in buffered)
            if pair_count > _MAX_BUFFERED_PAIRS + k * len(queries):
                buffered = [self._prune_pairs(queries, buffered, k)]
        return self._prune_pairs(queries, buffered, k).point_indices.reshape(len(queries), k)

    def _prune_pairs(self, queries: Points, buffered: list[Pairs], k: int) -> Pairs:
        query_indices, neighbors = map(np.concatenate, zip(*buffered, strict=True))
        best = _select_top_k(
            query_indices,
            queries.compute_squared_distances(query_indices, self._points, neighbors),
            neighbors,
            k,
        )
        return Pairs(query_indices[best], neighbors[best])

    def _expand_duplicates(
        self, queries: Points, points: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Map each query's nearest distinct `points` to `k` rows and their squared distances."""
        query_indices = np.arange(len(queries)).repeat(points.shape[1])
        squares = queries.compute_squared_distances(query_indices, self._points, points.ravel())
        if self._point_of_row is None:
            return points, squares.reshape(points.shape)
        copies = np.minimum(self._duplicate_counts[points], k - np.arange(points.shape[1])).ravel()
        pair = np.arange(len(query_indices)).repeat(copies)
        copy = np.arange(len(pair)) - (np.cumsum(copies) - copies)[pair]
        rows = self._rows_by_point[self._starts[points.ravel()[pair]] + copy]
        best = _select_top_k(query_indices[pair], squares[pair], rows, k)
        return rows[best].reshape(-1, k), squares[pair[best]].reshape(-1, k)

    def _get_searcher(self, queries: Points, k: int) -> TreeSearch | BruteForceSearch:
        """Return the fastest search algorithm. All algorithms give the same result."""
        points = self._points
        pair_count = max(len(queries), len(points)) * len(points)
        if pair_count < _MIN_PARALLEL_PAIRS:
            return BruteForceSearch(points, k, np.float64)
        if (searcher := self._searchers.get(k)) is None:
            searcher = _choose_searcher(points, queries, k, pair_count)
            self._searchers = {k: searcher}
        is_float32 = isinstance(searcher, BruteForceSearch) and searcher.precision is np.float32
        if is_float32 and queries is points and SelfJoinSearch.is_applicable(points, k):
            return SelfJoinSearch(points, k)
        return searcher


def _choose_searcher(
    points: Points, queries: Points, k: int, pair_count: int
) -> TreeSearch | BruteForceSearch:
    supports_tree = points.codes.shape[1] == 0 and points.numbers.shape[1] > 0
    if supports_tree and points.numbers.shape[1] <= _MAX_TREE_DIMENSIONS:
        return TreeSearch(points)
    trial = queries.take(np.linspace(0, len(queries) - 1, _TRIAL_QUERY_COUNT).astype(int))
    brute_force = BruteForceSearch(points, k, np.float32)
    with one_blas_thread:
        start = time.perf_counter()
        candidate_count = sum(
            len(pairs.query_indices) for pairs in brute_force.iter_candidates(trial, k)
        )
        seconds = time.perf_counter() - start
    if candidate_count > 20 * k * len(trial):  # Single precision cannot separate these points.
        brute_force = BruteForceSearch(points, k, np.float64)
    # Correlated columns have a low intrinsic dimension, which favors the tree.
    if supports_tree and pair_count >= _MIN_TREE_TRIAL_PAIRS:
        tree = TreeSearch(points)
        # Two queries rule out a very slow tree. It must then win by a margin, because brute
        # force is faster on full batches than in this trial.
        for count, max_time_ratio in ((2, 8.0), (len(trial), 0.7)):
            start = time.perf_counter()
            tree.find_nearest(trial.take(np.arange(count)), k)
            if (time.perf_counter() - start) / count > max_time_ratio * seconds / len(trial):
                return brute_force
        return tree
    return brute_force


def _select_top_k(
    query_indices: np.ndarray, squares: np.ndarray, rows: np.ndarray, k: int
) -> np.ndarray:
    """Return the indices of each query's `k` best pairs, by squared distance and then by row."""
    order = np.argsort(squares)
    order = order[np.argsort(query_indices[order].astype(np.uint16), kind="stable")]
    differs = (np.diff(squares[order], prepend=-1) != 0) | (
        np.diff(query_indices[order], prepend=-1) != 0
    )
    if not differs.all():
        order = order[np.argsort(differs.cumsum() << 40 | rows[order])]
    counts = np.bincount(query_indices)
    return order[np.arange(len(order)) < (np.cumsum(counts) - counts + k).repeat(counts)]
