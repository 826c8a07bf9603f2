"""Outlier detection by each row's distance to its k-th nearest neighbor."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl

from fastprep.core.expressions import get_position
from fastprep.core.frozen_dataclass import frozen_dataclass
from fastprep.errors import UsageError
from fastprep.messages import Message
from fastprep.names import to_hidden_name
from fastprep.neighbors.index import NeighborIndex
from fastprep.ops import Add, Compute, Op, Reject, Set
from fastprep.stats import Collect
from fastprep.step import Context, Fit, State
from fastprep.steps._common.floats import (
    compute_scales,
    from_column_major_array,
    to_column_major_array,
    to_float,
    to_floats,
    validate_magnitude,
)
from fastprep.steps._common.reasons import format_name_and_value, join_reasons
from fastprep.steps._common.training_rows import to_training_frame
from fastprep.steps.rows._bounds import get_rounding_tolerance

_DISTANCE = to_hidden_name("distance")


@frozen_dataclass
class KnnOutlierOptions:
    """The options of `Outliers` that apply to `method="knn"`."""

    k: int
    threshold: float
    standardize: bool
    action: str
    suffix: str


def fit_distance_bound(options: KnnOutlierOptions, context: Context) -> Fit:
    names = context.columns
    if options.action == "flag" and context.target in names:
        raise UsageError(
            "A flag computed from the target would leak it. Leave the target out of `columns`.",
            code="target_leakage",
        )
    if not names:
        return {"high": None}
    columns = to_column_major_array((yield Collect(to_floats(names), copies=8)))
    is_complete = np.isfinite(columns).all(axis=0)
    if row_count := int(np.isnan(columns).any(axis=0).sum()):
        text = t"{row_count:,} rows have a missing value, so they have no distance and are kept."
        context.add_notice(Message(text, code="incomplete_rows_kept"))
    columns = columns[:, is_complete]
    if columns.shape[1] <= options.k:
        text = t"Too few rows are complete to have k={options.k} neighbors, so all rows are kept."
        context.add_notice(Message(text, code="too_few_rows"))
        return {"high": None}
    validate_magnitude(names, columns)
    scale = compute_scales(columns) if options.standardize else np.ones(len(columns))
    neighbor_distances = (
        NeighborIndex(columns.T / scale).query_self(options.k, distances=True).distances[:, -1]
    )
    low, high = np.quantile(neighbor_distances, [0.25, 0.75]).tolist()
    if high - low <= 1e-9 * high:
        text = t"The distances to neighbors have no spread, so all finite rows are kept."
        context.add_notice(Message(text, code="no_spread"))
        return {"high": None}
    distances = np.full(len(is_complete), np.nan)
    distances[is_complete] = neighbor_distances
    return {
        "high": high + options.threshold * (high - low),
        "scale": scale,
        "rows": to_training_frame(columns),
        "_distances": pl.Series(distances, nan_to_null=True),
    }


def build_outlier_ops(options: KnnOutlierOptions, state: State, context: Context) -> Iterator[Op]:
    names = context.columns
    if not names:
        return
    infinite = {name: to_float(name).is_infinite().fill_null(False) for name in names}
    is_outlier = pl.any_horizontal(infinite.values())
    reasons: list[pl.Expr] = [
        pl.when(is_infinite).then(
            format_name_and_value(name, context.schema[name]) + " is infinite"
        )
        for name, is_infinite in infinite.items()
    ]
    if (high := state["high"]) is not None:
        if "_distances" in state:
            yield Set({_DISTANCE: pl.lit(state["_distances"]).gather(get_position().clip(0))})
        else:
            compute_distances = _KthNeighborDistance(state["rows"], state["scale"], options.k)
            yield Compute(to_floats(names), compute_distances, {_DISTANCE: pl.Float64()})
        distance = pl.col(_DISTANCE)
        is_distant = (distance > high + get_rounding_tolerance(0, high)).fill_null(False)
        description = (
            f"the distance to neighbour {options.k}, "
            + distance.round_sig_figs(6).cast(pl.String)
            + f", is above {high:g}"
        )
        is_outlier |= is_distant
        reasons.append(pl.when(is_distant).then(description))
    if options.action == "drop":
        yield Reject(is_outlier, join_reasons(reasons))
    else:
        yield Add({"knn" + (options.suffix or "_outlier"): is_outlier})


class _KthNeighborDistance:
    def __init__(self, rows: pl.DataFrame, scale: np.ndarray, k: int) -> None:
        self._rows, self._scale, self._k = rows, scale, k

    @cached_property
    def _index(self) -> NeighborIndex:
        return NeighborIndex(to_column_major_array(self._rows).T / self._scale)

    def __call__(self, batch: pl.DataFrame) -> pl.DataFrame:
        points = to_column_major_array(batch).T / self._scale
        is_complete, distances = np.isfinite(points).all(axis=1), np.full(batch.height, np.nan)
        neighbor_distances = self._index.query(
            points[is_complete], self._k + 1, distances=True
        ).distances
        # Skip a neighbor at distance 0, so that a training row gets the distance it had at fit.
        distances[is_complete] = np.where(
            neighbor_distances[:, 0] == 0, neighbor_distances[:, -1], neighbor_distances[:, -2]
        )
        return from_column_major_array([_DISTANCE], [distances])
