"""Find candidate neighbors of all points at once, computing each pairwise distance only once.

Distance is symmetric, so the distance matrix of two tiles (blocks of points) serves both tiles.
A tile is divided into groups of `_GROUP_SIZE` points. Each point keeps a running upper bound on
its k-th distance, and records the groups whose nearest point is within that bound.
"""

import threading
from collections.abc import Iterator

import numpy as np

from fastprep.neighbors.brute_force import BruteForceSearch
from fastprep.neighbors.parallel import run_in_threads
from fastprep.neighbors.points import Pairs, Points

_TILE_SIZE, _GROUP_SIZE = 1024, 16
_STRIDE = _TILE_SIZE // _GROUP_SIZE
_MAX_TILE_CANDIDATES = 16 * _TILE_SIZE  # Multiplied by k.


class SelfJoinSearch(BruteForceSearch):
    def __init__(self, points: Points, k: int) -> None:
        super().__init__(points, k, np.float32, (_TILE_SIZE, _GROUP_SIZE))
        self.batch_size, self._k = _TILE_SIZE, k
        tile_count, _, width = self._tiles.shape
        self._squared_norms = self._tiles[:, :, -1].copy()
        # Rows of (p, |p|², 1) times columns of (-2q, 1, |q|²) give squared distances.
        self._row_factors = np.concatenate(
            [self._tiles, np.ones((tile_count, _TILE_SIZE, 1), np.float32)], axis=2
        )
        self._column_factors = np.ones((tile_count, _GROUP_SIZE, width + 1, _STRIDE), np.float32)
        by_member = self._tiles.reshape(tile_count, _GROUP_SIZE, _STRIDE, width).transpose(
            0, 1, 3, 2
        )
        self._column_factors[:, :, :-2] = -2 * by_member[:, :, :-1]
        self._column_factors[:, :, -1] = by_member[:, :, -1]
        self._is_unpadded = (np.arange(tile_count * _TILE_SIZE) < len(points)).reshape(
            tile_count, _TILE_SIZE
        )
        self._running_minima = np.full((tile_count, _TILE_SIZE, _STRIDE), np.inf, np.float32)
        self._upper_bounds = np.empty((tile_count, _TILE_SIZE), np.float32)
        self._candidates: list[list[tuple[np.ndarray, ...]] | None] = [
            [] for _ in range(tile_count)
        ]
        self._update_counts, self._candidate_counts = [0] * tile_count, [0] * tile_count
        self._locks = [threading.Lock() for _ in range(tile_count)]
        self._thread_buffers = threading.local()
        run_in_threads(
            self._compare_tiles,
            [
                (first, first + offset)
                for offset in range(tile_count)
                for first in range(tile_count - offset)
            ],
        )

    @staticmethod
    def is_applicable(points: Points, k: int) -> bool:
        """Small inputs gain no speed, and the candidates of large ones take too much memory."""
        return (
            not points.codes.shape[1]
            and k <= _STRIDE // 4
            and 8 * _TILE_SIZE < len(points) < 300_000
        )

    def iter_tile_candidates(self, start: int, queries: Points) -> Iterator[Pairs]:
        """Yield candidate pairs for the points of the tile that begins at index `start`."""
        tile = start // _TILE_SIZE
        self._tighten_bounds(tile)
        if (candidates := self._candidates[tile]) is None:
            return self.iter_candidates(queries, self._k)
        [(query_indices, groups, _)] = candidates
        factors = np.ones((_TILE_SIZE, self._tiles.shape[2]), np.float32)
        factors[:, :-1] = -2 * self._tiles[tile, :, :-1]
        bounds = self._upper_bounds[tile] - self._squared_norms[tile]
        return self._search_groups(groups, query_indices, factors, queries, bounds)

    def _compare_tiles(self, tiles: tuple[int, int]) -> None:
        row_tile, column_tile = tiles
        if not hasattr(self._thread_buffers, "distances"):
            self._thread_buffers.distances = np.empty(
                (_GROUP_SIZE, _TILE_SIZE, _STRIDE), np.float32
            )
        distances = np.matmul(
            self._row_factors[row_tile],
            self._column_factors[column_tile],
            out=self._thread_buffers.distances,
        )
        self._record_minima(row_tile, column_tile, distances.min(axis=0))
        if row_tile != column_tile:
            minima = distances.reshape(_GROUP_SIZE, _GROUP_SIZE, _STRIDE, _STRIDE).min(axis=1)
            self._record_minima(
                column_tile, row_tile, minima.transpose(0, 2, 1).reshape(_TILE_SIZE, _STRIDE)
            )

    def _record_minima(self, tile: int, other_tile: int, minima: np.ndarray) -> None:
        """Record `minima`, the distances from each point of `tile` to the other tile's groups."""
        with self._locks[tile]:
            np.minimum(self._running_minima[tile], minima, out=self._running_minima[tile])
            self._update_counts[tile] += 1
            if self._update_counts[tile].bit_count() == 1:
                self._tighten_bounds(tile)
            if (candidates := self._candidates[tile]) is None:
                return
            selected = np.flatnonzero(minima <= self._upper_bounds[tile, :, None]).astype(np.int32)
            query_indices, group = np.divmod(selected, _STRIDE)
            candidates.append((query_indices, group + other_tile * _STRIDE, minima.take(selected)))
            self._candidate_counts[tile] += len(selected)
            # With too many ties, fall back to `iter_candidates` for this tile.
            if self._candidate_counts[tile] > _MAX_TILE_CANDIDATES * self._k:
                self._candidates[tile] = None

    def _tighten_bounds(self, tile: int) -> None:
        """Update the bounds. Running minima belong to distinct points, so the k-th is a bound."""
        squared_norms = self._squared_norms[tile].astype(np.float64)
        kth = np.sort(self._running_minima[tile], axis=1)[:, self._k - 1]
        limits = self._upper_bounds[tile]
        limits[:] = np.where(
            self._is_unpadded[tile], kth + self._compute_error_margin(kth, squared_norms), -np.inf
        )
        if candidates := self._candidates[tile]:
            query_indices, groups, minima = map(np.concatenate, zip(*candidates, strict=True))
            selected = np.flatnonzero(minima <= limits.take(query_indices))
            candidates[:] = [
                (query_indices.take(selected), groups.take(selected), minima.take(selected))
            ]
            self._candidate_counts[tile] = len(selected)
