"""Defines the `Cluster` step."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import override

import numpy as np
import polars as pl
from pydantic import Field, PositiveInt
lazy from sklearn.cluster import KMeans

from fastprep.core.options import Name, Seed
from fastprep.core.state_format import StateFormat
from fastprep.messages import Message
from fastprep.names import to_hidden_name
from fastprep.ops import Add, Compute, Note, Op
from fastprep.stats import Collect, Count, Moments, RandomRows, StatCoroutine
from fastprep.stats.arrays import to_float_array
from fastprep.stats.centroids import NearestSums, find_nearest_center
from fastprep.step import Context, Fit, State
from fastprep.steps._common.floats import is_complete, to_float, to_floats, validate_magnitude
from fastprep.steps.features._multivariate import (
    MultivariateStep,
    raise_too_few_rows,
    validate_columns_float_precision,
)

_CLUSTER = to_hidden_name("cluster")
_MAX_SAMPLE_ROWS, _MAX_SAMPLE_VALUES = 50_000, 1_000_000
_TOLERANCE, _MAX_ITERATIONS = 1e-4, 300  # As in scikit-learn.


class Cluster(MultivariateStep):
    """Add each row's k-means cluster label, an Int32 from 0.

    A row with a null or infinite value is ignored in the fit and gets a null label. Up to 50,000
    rows and a million values, the clusters match scikit-learn's `KMeans` with the same seed and
    `n_init=starts`. For a larger table, `KMeans` on a sample gives the initial centers, and
    Lloyd's algorithm iterates over all rows until they converge.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"km": [1, 2, 50, 51, None]})
    >>> fp.Recipe(fp.Cluster(k=2)).clean(raw).data["cluster"].rle_id().to_list()
    [0, 0, 1, 1, 2]
    """

    k: PositiveInt = Field(default=8, description="The number of clusters.")
    standardize: bool = Field(
        default=False, description="Divide each column by its standard deviation first."
    )
    starts: PositiveInt = Field(
        default=10, description="The number of random initializations. The best is kept."
    )
    name: Name = Field(default="cluster", min_length=1, description="The output column's name.")
    seed: Seed = 0

    state_format = StateFormat(hidden_keys=("scale",))

    @override
    def fit(self, context: Context) -> Fit:
        names, column_count = context.columns, len(context.columns)
        if context.rehearsal:
            yield Count()
            return {"centres": np.zeros((1, column_count)), "scale": np.ones(column_count)}
        if not names:
            yield from raise_too_few_rows(names, 0, 1)
        complete_mask = is_complete(names)
        row_count = yield Count(complete_mask)
        if not row_count:
            yield from raise_too_few_rows(names, 0, 1)
        max_sample_size = max(
            min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_VALUES // column_count), 20 * self.k
        )
        all_rows = Collect(to_floats(names), complete_mask)
        sampled_rows, summaries = yield (
            all_rows
            if row_count <= max_sample_size
            else RandomRows(to_floats(names), max_sample_size, self.seed),
            [
                Moments(pl.when(complete_mask).then(to_float(name)))
                for name in names
                if self.standardize
            ],
        )
        if (sample := sampled_rows.filter(complete_mask)).height < min(row_count, self.k):
            sample = yield all_rows
        validate_magnitude(names, map(to_float_array, sample))
        yield from validate_columns_float_precision(names, context.schema, sample.row(0))
        scales = np.array([summary.std or 1.0 for summary in summaries] or [1.0] * column_count)
        points = sample.to_numpy() / scales
        centers = self._compute_initial_centers(points) * scales
        if sample.height < row_count:
            centers = yield from _run_lloyd_iterations(
                names, centers, scales, points.var(axis=0).mean()
            )
        if len(centers) < self.k:
            context.add_notice(
                Message(
                    t"There are too few distinct rows, so `k` is lowered to {len(centers)}.",
                    code="cluster_count_reduced",
                )
            )
        return {"centres": centers, "scale": scales}

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        assign = partial(_assign_clusters, state["centres"], state["scale"])
        yield Compute(to_floats(context.columns), assign, {_CLUSTER: pl.Int32()})
        cluster = pl.col(_CLUSTER)
        yield Add({self.name: pl.when(cluster < len(state["centres"])).then(cluster)})
        yield Note(
            cluster == len(state["centres"]),
            Message(
                t"Rows with a null or infinite value get no cluster. Put Impute first",
                code="incomplete_rows",
            ),
        )

    def _compute_initial_centers(self, points: np.ndarray) -> np.ndarray:
        cluster_count = min(self.k, pl.DataFrame(points, orient="row").n_unique())
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Number of distinct clusters")
            model = KMeans(cluster_count, n_init=self.starts, random_state=self.seed % 2**32).fit(
                points
            )
        return model.cluster_centers_


def _run_lloyd_iterations(
    names: tuple[str, ...], centers: np.ndarray, scales: np.ndarray, variance: float
) -> StatCoroutine[np.ndarray]:
    for _ in range(_MAX_ITERATIONS):
        totals = yield NearestSums(to_floats(names), centers, scales)
        sums, counts, previous_centers = totals[:, :-1], totals[:, -1:], centers
        centers = np.where(counts > 0, sums / np.maximum(counts, 1), centers)
        if np.square((centers - previous_centers) / scales).sum() <= _TOLERANCE * variance:
            break
    return centers


def _assign_clusters(centers: np.ndarray, scales: np.ndarray, batch: pl.DataFrame) -> pl.DataFrame:
    labels = find_nearest_center(centers, scales, list(map(to_float_array, batch)))
    return pl.DataFrame({_CLUSTER: labels})
