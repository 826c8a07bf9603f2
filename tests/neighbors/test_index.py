import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from fastprep.neighbors import index as neighbours
from fastprep.neighbors import points, self_join
from fastprep.neighbors.brute_force import BruteForceSearch
from fastprep.neighbors.index import NeighborIndex
from fastprep.neighbors.kd_tree import TreeSearch

POINT_COUNT = 1100
DATASETS = {
    "normal": lambda rng: rng.normal(size=(POINT_COUNT, 12)),
    "large offset": lambda rng: rng.normal(size=(POINT_COUNT, 12)) + 1e9,
    "far clusters": lambda rng: (
        rng.normal(size=(POINT_COUNT, 9)) + 1e7 * rng.integers(0, 2, (POINT_COUNT, 1))
    ),
    "extreme outlier": lambda rng: np.vstack(
        [rng.normal(size=(POINT_COUNT - 1, 9)), np.full((1, 9), 1e30)]
    ),
    "tiny": lambda rng: rng.normal(size=(POINT_COUNT, 3)) * 1e-60,
    "repeated points": lambda rng: rng.normal(size=(200, 10))[
        rng.geometric(0.03, POINT_COUNT) % 200
    ],
    "lattice": lambda rng: rng.integers(0, 7, (POINT_COUNT, 4)).astype(float),
    "bits": lambda rng: rng.integers(0, 2, (POINT_COUNT, 20)).astype(float),
    "one point": lambda rng: np.ones((POINT_COUNT, 2)),
}
SEARCHERS = {
    "tree": lambda self, queries, k: TreeSearch(self._points),
    "self_join": lambda self, queries, k: self_join.SelfJoinSearch(self._points, k),
    "float32": lambda self, queries, k: BruteForceSearch(self._points, k, np.float32),
    "float64": lambda self, queries, k: BruteForceSearch(self._points, k, np.float64),
}


def search_exhaustively(squares, k):
    rows = np.argsort(squares, axis=1, kind="stable")[:, :k]
    return rows, np.sqrt(np.take_along_axis(squares, rows, axis=1))


def mask_diagonal(squares):
    np.fill_diagonal(squares, np.inf)
    return squares


@pytest.mark.parametrize("searcher", SEARCHERS)
@pytest.mark.parametrize("dataset", DATASETS)
def test_every_algorithm_matches_exhaustive_search(dataset, searcher, monkeypatch):
    monkeypatch.setattr(NeighborIndex, "_get_searcher", SEARCHERS[searcher])
    numbers = DATASETS[dataset](np.random.default_rng(0))
    rows, distances = search_exhaustively(mask_diagonal(cdist(numbers, numbers, "sqeuclidean")), 5)
    actual = NeighborIndex(numbers).query_self(5, distances=True)
    np.testing.assert_array_equal(actual.rows, rows)
    np.testing.assert_allclose(actual.distances, distances)


@pytest.mark.parametrize("dataset", ["normal", "lattice", "repeated points"])
@pytest.mark.parametrize("core_count", [1, 3])
def test_result_is_independent_of_batches_and_threads(dataset, core_count, monkeypatch):
    monkeypatch.setattr(neighbours, "_MIN_PARALLEL_PAIRS", 0)
    monkeypatch.setattr(neighbours, "_MIN_TREE_TRIAL_PAIRS", 0)
    monkeypatch.setattr("fastprep.core.parallel.get_core_count", lambda: core_count)
    indexed, queries = np.split(DATASETS[dataset](np.random.default_rng(1)), [700])
    index = NeighborIndex(indexed)
    actual = [index.query(batch, 4).rows for batch in np.split(queries, [0, 1, 30])]
    expected, _ = search_exhaustively(cdist(queries, indexed, "sqeuclidean"), 4)
    np.testing.assert_array_equal(np.vstack(actual), expected)
    subset = np.array([650, 3, 3, 20])
    np.testing.assert_array_equal(
        index.query_self(4, rows=subset).rows, index.query_self(4).rows[subset]
    )


@pytest.mark.parametrize("searcher", ["float32", "float64"])
@pytest.mark.parametrize("numeric_count", [0, 3])
def test_each_differing_code_adds_the_mismatch(numeric_count, searcher, monkeypatch):
    monkeypatch.setattr(NeighborIndex, "_get_searcher", SEARCHERS[searcher])
    rng = np.random.default_rng(2)
    numbers, codes = (
        rng.normal(size=(POINT_COUNT, numeric_count)),
        rng.integers(0, [2, 5, 400], (POINT_COUNT, 3)),
    )
    squares = ((numbers[:, None] - numbers) ** 2).sum(2) + 0.5 * (codes[:, None] != codes).sum(2)
    index = NeighborIndex(numbers, codes, mismatch=0.5)
    actual = index.query(numbers[:50], 3, codes=codes[:50])
    np.testing.assert_array_equal(actual.rows, search_exhaustively(squares[:50], 3)[0])
    np.testing.assert_array_equal(
        index.query_self(5).rows, search_exhaustively(mask_diagonal(squares), 5)[0]
    )


@pytest.mark.parametrize("searcher", ["tree", "self_join", "float32"])
def test_large_ties_are_pruned_incrementally(searcher, monkeypatch):
    monkeypatch.setattr(NeighborIndex, "_get_searcher", SEARCHERS[searcher])
    monkeypatch.setattr(neighbours, "_MAX_BUFFERED_PAIRS", 100)
    monkeypatch.setattr(self_join, "_MAX_TILE_CANDIDATES", 100)
    actual = NeighborIndex(np.eye(200)).query_self(2).rows
    assert actual.tolist() == [[1, 2], [0, 2]] + [[0, 1]] * 198


def test_many_points_agree_with_a_k_d_tree():
    numbers = np.random.default_rng(4).normal(size=(9000, 8)).cumsum(axis=1)
    expected = KDTree(numbers).query(numbers, 6)[1][:, 1:]
    np.testing.assert_array_equal(NeighborIndex(numbers).query_self(5).rows, expected)


def test_query_that_overflows_float32_is_exact(monkeypatch):
    monkeypatch.setattr(NeighborIndex, "_get_searcher", SEARCHERS["float32"])
    indexed = np.random.default_rng(3).normal(size=(300, 2))
    queries = np.array([[1e12, 0.0], [1e60, 0.0]])
    expected, _ = search_exhaustively(cdist(queries, indexed, "sqeuclidean"), 2)
    np.testing.assert_array_equal(NeighborIndex(indexed).query(queries, 2).rows, expected)


def test_hash_collisions_do_not_merge_rows(monkeypatch):
    monkeypatch.setattr(points, "_hash_uint64", np.zeros_like)
    numbers = np.array([[1.0, 5.0], [5.0, 1.0], [1.0, 5.0], [5.0, 1.0]])
    assert NeighborIndex(numbers).query_self(1).rows.ravel().tolist() == [2, 3, 0, 1]


@pytest.mark.parametrize("size", [0, 1, 2, 3])
def test_returns_all_points_if_fewer_than_k(size):
    index = NeighborIndex(np.arange(size, dtype=float)[:, None])
    assert index.query(np.array([[-1.0]]), 5).rows.tolist() == [list(range(size))]
    assert index.query_self(5).rows.shape == (size, max(size - 1, 0))


def test_nan_raises_value_error():
    with pytest.raises(ValueError, match="finite"):
        NeighborIndex(np.array([[np.nan]]))
