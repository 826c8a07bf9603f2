"""Find candidate neighbors by matrix multiplication, for high-dimensional points.

One product gives approximate distances to a tile (a block of points). Only the minimum of each
group of points in the tile is kept. The k-th smallest minimum bounds the k-th distance, so only
the groups within that bound are searched point by point. The bound is widened by the worst-case
rounding error, so single precision loses no neighbor.
"""

from collections.abc import Iterator

import numpy as np

from fastprep.neighbors.points import Pairs, Points

_MAX_TILE_SIZE = 2048
_MAX_TILE_DISTANCES = 2**19  # A distance matrix of this size fits the CPU cache.
_MAX_MINIMA_COUNT = 2**21
_REFINEMENT_BLOCK_SIZE = 2**19


class BruteForceSearch:
    def __init__(
        self,
        points: Points,
        k: int,
        precision: type[np.floating],
        shape: tuple[int, int] | None = None,
    ) -> None:
        """`shape` overrides the number of points per tile and per group."""
        point_count, dimension_count = points.numbers.shape
        self._point_count, self.precision = point_count, precision
        self._relative_error = 2 * (dimension_count + 8) * float(np.finfo(precision).eps)
        group_size = 1 << int(np.clip(np.log2(np.sqrt(point_count / k) / 2), 0, 6))
        self._tile_size, self._group_size = shape or (
            min(_MAX_TILE_SIZE, -(-point_count // group_size) * group_size),
            group_size,
        )
        padded_count = -(-point_count // self._tile_size) * self._tile_size
        self.batch_size = max(
            8,
            min(
                _MAX_MINIMA_COUNT * self._group_size // padded_count,
                _MAX_TILE_DISTANCES // self._tile_size,
                4096,
            ),
        )
        self._max_query_count = self.batch_size

        self._center = np.median(points.numbers[:: max(1, point_count // 256)], axis=0)
        # After scaling, no coordinate exceeds 2**21, so no square overflows.
        mismatch = points.mismatch if points.codes.shape[1] else 0
        magnitudes = (
            points.numbers.max(initial=1e-100),
            -points.numbers.min(initial=0),
            mismatch**0.5,
        )
        self._scale = 2.0 ** np.ceil(np.log2(max(magnitudes))) / 2**20
        self._mismatch = precision(mismatch / self._scale**2)

        # With a last column of squared norms, the product is |p|² - 2 q·p.
        rows = np.zeros((padded_count, dimension_count + 1), precision)
        for start in range(0, point_count, _MAX_TILE_SIZE):
            centered = (points.numbers[start : start + _MAX_TILE_SIZE] - self._center) / self._scale
            part = rows[start : start + len(centered)]
            part[:, :-1], part[:, -1] = centered, np.einsum("ij,ij->i", centered, centered)
        rows[point_count:, -1] = np.finfo(precision).max / 4
        self._tiles = rows.reshape(-1, self._tile_size, dimension_count + 1)
        self._groups = self._reshape_into_groups(rows)
        self._members = self._reshape_into_groups(np.arange(padded_count)[:, None])[:, :, 0]
        codes = np.pad(points.codes, ((0, padded_count - point_count), (0, 0)))
        self._tile_codes = (
            codes.reshape(len(self._tiles), self._tile_size, -1).transpose(0, 2, 1).copy()
        )
        self._group_codes = self._reshape_into_groups(codes).transpose(2, 0, 1).copy()

    def _reshape_into_groups(self, rows: np.ndarray) -> np.ndarray:
        """Reshape to (groups, members, columns). Groups are strided, so minima vectorize."""
        tiles, stride = len(rows) // self._tile_size, self._tile_size // self._group_size
        by_member = rows.reshape(tiles, self._group_size, stride, rows.shape[1])
        return by_member.transpose(0, 2, 1, 3).reshape(
            tiles * stride, self._group_size, rows.shape[1]
        )

    def iter_candidates(self, queries: Points, k: int) -> Iterator[Pairs]:
        """Yield pairs that include each query's `k` nearest points and all their ties."""
        for start in range(0, len(queries), self._max_query_count):
            batch = queries.take(np.arange(start, min(start + self._max_query_count, len(queries))))
            # A query that overflows has no finite bound, so every point is a candidate.
            with np.errstate(over="ignore", invalid="ignore"):
                centered = (batch.numbers - self._center) / self._scale
                factors = np.ones((len(batch), centered.shape[1] + 1), self.precision)
                factors[:, :-1] = -2 * centered
                minima = self._compute_minima(factors, batch.codes)
                bounds = self._compute_bounds(minima, np.einsum("ij,ij->i", centered, centered), k)
            groups, query_indices = np.divmod(np.flatnonzero(~(minima > bounds)), len(batch))
            for pairs in self._search_groups(groups, query_indices, factors, batch, bounds):
                yield Pairs(pairs.query_indices + start, pairs.point_indices)

    def _compute_minima(self, factors: np.ndarray, codes: np.ndarray) -> np.ndarray:
        count = len(factors)
        distances = np.empty((self._tile_size, count), self.precision)
        by_member = distances.reshape(self._group_size, -1)
        minima = np.empty((len(self._tiles), by_member.shape[1]), self.precision)
        factors, codes = factors.T.copy(), codes.T.copy()
        for tile, tile_codes, tile_minima in zip(
            self._tiles, self._tile_codes, minima, strict=True
        ):
            np.matmul(tile, factors, out=distances)
            if len(codes):
                distances += self._compute_penalties(tile_codes[:, :, None], codes[:, None, :])
            np.minimum.reduce(by_member, axis=0, out=tile_minima)
        return minima.reshape(-1, count)

    def _compute_penalties(self, codes: np.ndarray, others: np.ndarray) -> np.ndarray:
        differing = (codes[0] != others[0]).astype(np.min_scalar_type(len(codes)))
        for column, other in zip(codes[1:], others[1:], strict=True):
            differing += (column != other).view(np.uint8)
        return np.multiply(differing, self._mismatch, dtype=self.precision)

    def _compute_bounds(self, minima: np.ndarray, squared_norms: np.ndarray, k: int) -> np.ndarray:
        """Return, per query, an upper bound on the products of its `k` nearest points."""
        if len(minima) < k:
            return np.full(len(squared_norms), np.inf, self.precision)
        merged = max(1, len(minima) // (16 * k))
        coarse = (
            minima[: len(minima) // merged * merged].reshape(merged, -1, len(squared_norms)).min(0)
        )
        kth = np.partition(coarse.T, k - 1, axis=1)[:, k - 1]
        return (kth + self._compute_error_margin(kth + squared_norms, squared_norms)).astype(
            self.precision
        )

    def _compute_error_margin(self, squares: np.ndarray, squared_norms: np.ndarray) -> np.ndarray:
        """Return twice the worst-case rounding error, error·(|q|² + |p|²), at these distances."""
        return (
            6 * self._relative_error * (squared_norms + np.abs(squares, dtype=np.float64)) + 1e-30
        )

    def _search_groups(
        self,
        groups: np.ndarray,
        query_indices: np.ndarray,
        factors: np.ndarray,
        queries: Points,
        bounds: np.ndarray,
    ) -> Iterator[Pairs]:
        block_size = max(1, _REFINEMENT_BLOCK_SIZE // self._groups[0].size)
        for start in range(0, len(groups), block_size):
            block_groups, block_queries = (
                groups[start : start + block_size],
                query_indices[start : start + block_size],
            )
            with np.errstate(over="ignore", invalid="ignore"):
                products = (
                    self._groups.take(block_groups, axis=0)
                    @ factors.take(block_queries, axis=0)[:, :, None]
                )[:, :, 0]
            if len(self._group_codes):
                codes = queries.codes[block_queries].T[:, :, None]
                products += self._compute_penalties(
                    self._group_codes.take(block_groups, axis=1), codes
                )
            pair, member = np.divmod(
                np.flatnonzero(~(products > bounds[block_queries, None])), self._group_size
            )
            point_indices = self._members[block_groups[pair], member]
            is_unpadded = point_indices < self._point_count
            yield Pairs(block_queries[pair[is_unpadded]], point_indices[is_unpadded])
