"""K-nearest-neighbor imputation, where both training rows and queries may have NaNs.

The distance between two rows is their mean squared difference over the columns that both have.
Training rows with the same NaN pattern form small groups, and one matrix product gives a lower
bound on the distance to each group. Exact distances are computed only for the groups that can
hold one of the k nearest rows.
"""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
import polars as pl

from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.neighbors.parallel import run_in_threads
from fastprep.steps._common.floats import to_column_major_array

_TILE_SIZE = 1024
_MAX_MINIMA_PER_BATCH = 1 << 18
_MAX_EXACT_VALUES_PER_BATCH = 1 << 19


@frozen_dataclass(eq=False)
class _RowGroups:
    members: np.ndarray
    """The row indices of each group. A short group is padded with its last row."""
    present: np.ndarray
    """For each group, 1 in each column where its rows are not NaN."""
    tiles: np.ndarray
    """Each row's standardized values and their squares, laid out for the matrix product."""


class KnnImputer:
    def __init__(
        self, rows: pl.DataFrame, mean: np.ndarray, scale: np.ndarray, k: int, weighted: bool
    ) -> None:
        self._frame, self._mean, self._scale = rows, mean, scale
        self._k, self._weighted = k, weighted
        self._relative_error = 8 * (rows.width + 8) * np.finfo(float).eps

    def fill_in_place(self, target_columns: list[int], columns: np.ndarray) -> None:
        """Replace the NaNs in `columns[target_columns]`. Ties go to the earlier training row."""
        incomplete_rows = np.flatnonzero(np.isnan(columns[target_columns]).any(axis=0))
        # Duplicate queries have many tied neighbors, so each distinct one is searched once.
        first_indices, inverse = _find_unique_rows(np.ascontiguousarray(columns.T[incomplete_rows]))
        queries = columns.T[incomplete_rows[first_indices]]
        filled = queries.copy()
        batch_size = int(np.clip(_MAX_MINIMA_PER_BATCH // len(self._groups.members), 8, 128))
        batches = [slice(start, start + batch_size) for start in range(0, len(queries), batch_size)]
        task = partial(self._fill_batch, target_columns, queries, filled)
        if len(batches) > 1:
            run_in_threads(task, batches)
        elif batches:
            task(batches[0])
        columns[:, incomplete_rows] = filled[inverse].T

    @cached_property
    def _rows(self) -> np.ndarray:
        return np.ascontiguousarray(to_column_major_array(self._frame).T)

    @cached_property
    def _center(self) -> np.ndarray:
        """The median, because rounding error grows with the distance from the center."""
        return np.nanmedian(self._rows, axis=0)

    @cached_property
    def _groups(self) -> _RowGroups:
        # Equal rows are made adjacent, so that ties span few groups. At most k copies matter.
        _, row_ids = _find_unique_rows(self._rows)
        candidate_rows = np.argsort(row_ids, kind="stable")
        candidate_rows = candidate_rows[_rank_within_runs(row_ids[candidate_rows]) < self._k]
        present = ~np.isnan(self._rows)
        _, pattern = _find_unique_rows(np.packbits(present[candidate_rows], axis=1))
        counts = np.bincount(pattern)
        # A group costs about as much as ten members, and k groups are also measured exactly.
        group_size = min(
            (1, 2, 4, 8, 16, 32, 64),
            key=lambda size: np.ceil(counts / size).sum() * (size + 10) + 200 * size,
        )
        group_counts = np.ceil(counts / group_size).astype(int)
        group_patterns = np.repeat(np.arange(len(counts)), group_counts)
        positions = _rank_within_runs(group_patterns)[:, None] * group_size + np.arange(group_size)
        positions = np.minimum(positions, counts[group_patterns, None] - 1)
        starts = (counts.cumsum() - counts)[group_patterns, None]
        members = candidate_rows[np.argsort(pattern, kind="stable")][starts + positions]
        groups_per_tile = min(_TILE_SIZE // group_size, len(members))
        padded = np.pad(members, ((0, -len(members) % groups_per_tile), (0, 0)))
        values = self._standardize(
            self._rows[padded.reshape(-1, groups_per_tile, group_size).transpose(0, 2, 1)]
        )
        tiles = np.concatenate([values, values * values * (1 - self._relative_error)], axis=-1)
        return _RowGroups(members, present[members[:, 0]].astype(float), tiles)

    def _standardize(self, rows: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(rows), 0, (rows - self._center) / self._scale)

    def _fill_batch(
        self, target_columns: list[int], all_queries: np.ndarray, filled: np.ndarray, batch: slice
    ) -> None:
        queries = all_queries[batch]
        query_indices, target_index = np.nonzero(np.isnan(queries[:, target_columns]))
        columns = np.asarray(target_columns)[target_index]
        with np.errstate(all="ignore"):
            values = self._standardize(queries)
            minima = self._compute_group_minima(values, ~np.isnan(queries))
            tolerance = 8 * self._relative_error * np.square(values).sum(axis=1)
            for value_indices, candidate_pairs, bound in self._find_candidates(
                minima, query_indices, columns, tolerance[query_indices]
            ):
                query_index, column = query_indices[value_indices], columns[value_indices]
                filled[batch.start + query_index, column] = self._average_neighbors(
                    queries[query_index], column, candidate_pairs, bound
                )

    def _find_candidates(
        self,
        minima: np.ndarray,
        query_indices: np.ndarray,
        columns: np.ndarray,
        tolerance: np.ndarray,
    ) -> Iterator[tuple[np.ndarray, tuple[np.ndarray, np.ndarray], np.ndarray]]:
        """Yield batches of missing values, their (value, group) candidates and distance bounds."""
        present, unresolved = self._groups.present, np.arange(len(query_indices))
        # The groups nearest to a query usually suffice for all of its missing values.
        if minima.shape[1] > (shortlist_size := 4 * self._k + 12):
            shortlist = np.argpartition(minima, shortlist_size)[:, :shortlist_size][query_indices]
            shortlist_minima = minima[query_indices[:, None], shortlist]
            lower_bounds = np.where(
                present[shortlist, columns[:, None]] > 0, shortlist_minima, np.inf
            )
            bound = self._compute_kth_bound(lower_bounds, tolerance)
            is_resolved = bound < shortlist_minima.max(axis=1)
            value_index, shortlist_index = np.nonzero(
                lower_bounds[is_resolved] <= bound[is_resolved, None]
            )
            yield (
                unresolved[is_resolved],
                (value_index, shortlist[is_resolved][value_index, shortlist_index]),
                bound[is_resolved],
            )
            unresolved = unresolved[~is_resolved]
        for start in range(0, len(unresolved), len(minima)):
            chunk = unresolved[start : start + len(minima)]
            lower_bounds = np.where(
                present.T[columns[chunk]] > 0, minima[query_indices[chunk]], np.inf
            )
            bound = self._compute_kth_bound(lower_bounds, tolerance[chunk])
            yield (
                chunk,
                np.divmod(np.flatnonzero(lower_bounds <= bound[:, None]), lower_bounds.shape[1]),
                bound,
            )

    def _compute_kth_bound(self, lower_bounds: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
        k = self._k
        kth = np.partition(lower_bounds, k - 1)[:, k - 1] if lower_bounds.shape[1] > k else np.inf
        return np.minimum(
            kth + 8 * self._relative_error * np.abs(kth) + tolerance, np.finfo(float).max
        )

    def _compute_group_minima(self, values: np.ndarray, present: np.ndarray) -> np.ndarray:
        """Return a tight lower bound on each query's distance to each group, or infinity."""
        groups, count = self._groups, len(values)
        factors = np.concatenate([-2 * values, present], axis=1).T.copy()
        tiles, size, groups_per_tile, width = groups.tiles.shape
        sums, minima = (
            np.empty((size * groups_per_tile, count)),
            np.empty((tiles, groups_per_tile * count)),
        )
        for tile, tile_minima in zip(groups.tiles, minima, strict=True):
            np.matmul(tile.reshape(-1, width), factors, out=sums)
            np.minimum.reduce(sums.reshape(size, -1), axis=0, out=tile_minima)
        result = (np.square(values) * (1 - self._relative_error)) @ groups.present.T
        result += minima.reshape(-1, count)[: len(groups.members)].T
        result /= present.astype(float) @ groups.present.T
        return np.fmin(result, np.inf, out=result)

    def _average_neighbors(
        self,
        queries: np.ndarray,
        columns: np.ndarray,
        candidate_pairs: tuple[np.ndarray, np.ndarray],
        bound: np.ndarray,
    ) -> np.ndarray:
        """Return each query's mean of its column over the k nearest rows among the candidates."""
        members = self._groups.members
        query_indices, groups = candidate_pairs
        best = np.empty(0, int), np.empty(0, int), np.empty(0)
        batch_size = max(_MAX_EXACT_VALUES_PER_BATCH // (members.shape[1] * queries.shape[1]), 1)
        for start in range(0, len(query_indices), batch_size):
            query_index, rows = (
                query_indices[start : start + batch_size],
                members[groups[start : start + batch_size]],
            )
            differences = self._rows[rows] - queries[query_index, None]
            differences /= self._scale
            is_shared = ~np.isnan(differences[:, 0])
            np.copyto(differences, 0, where=~is_shared[:, None])
            squares = (
                np.einsum("ijk,ijk->ij", differences, differences) / is_shared.sum(axis=1)[:, None]
            )
            is_within_bound = squares <= bound[query_index, None]
            is_within_bound[:, 1:] &= rows[:, 1:] != rows[:, :-1]
            candidates = (
                query_index[np.nonzero(is_within_bound)[0]],
                rows[is_within_bound],
                squares[is_within_bound],
            )
            best = _select_k_nearest(
                self._k, *map(np.concatenate, zip(best, candidates, strict=True))
            )
        query_index, rows, squares = best
        weights = np.ones(len(query_index))
        if self._weighted:
            has_exact_match = np.bincount(query_index, squares == 0, len(queries)) > 0
            weights = np.where(has_exact_match[query_index], squares == 0, 1 / np.sqrt(squares))
        totals = np.bincount(query_index, weights, len(queries))
        sums = np.bincount(
            query_index, weights * self._rows[rows, columns[query_index]], len(queries)
        )
        return np.where(totals > 0, sums / totals, self._mean[columns])


def _select_k_nearest(
    k: int, query_indices: np.ndarray, rows: np.ndarray, squares: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    order = np.lexsort((rows, squares, query_indices))
    kept = order[_rank_within_runs(query_indices[order]) < k]
    return query_indices[kept], rows[kept], squares[kept]


def _rank_within_runs(sorted_values: np.ndarray) -> np.ndarray:
    """Return, for each element, the number of equal elements before it."""
    return np.arange(len(sorted_values)) - np.searchsorted(sorted_values, sorted_values)


def _find_unique_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each distinct row's first occurrence, and each row's distinct id."""
    row_bytes = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    _, first_indices, inverse = np.unique(row_bytes, return_index=True, return_inverse=True)
    return first_indices, inverse
