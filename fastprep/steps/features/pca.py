"""Defines the `PCA` step."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress
from typing import Self, override

import numpy as np
import polars as pl
from pydantic import Field, PositiveInt, model_validator

from fastprep.core.expressions import Schema
from fastprep.core.options import Name
from fastprep.core.state_format import StateFormat
from fastprep.errors import DataError, UsageError
from fastprep.messages import Message
from fastprep.names import to_hidden_name
from fastprep.ops import Add, Compute, Note, Op, Remove, Set
from fastprep.stats import Count, StatCoroutine, gather_coroutines
from fastprep.stats.arrays import to_float_array
from fastprep.stats.covariance import Covariance
from fastprep.stats.extent import Extent
from fastprep.step import Context, Fit, State
from fastprep.steps._common.floats import from_column_major_array, is_complete, to_float, to_floats
from fastprep.steps._common.precision import build_precision_error
from fastprep.steps.features._multivariate import (
    MultivariateStep,
    format_identifier_hint,
    raise_too_few_rows,
    validate_columns_float_precision,
)

_BLOCK_VALUE_COUNT = 1 << 16


class PCA(MultivariateStep):
    """Replace columns with their principal components, `pc_1`, `pc_2` and so on.

    Values and signs match scikit-learn's. A row with a null or infinite value is ignored in the
    fit and gets null components. The inverse transform reconstructs rows from the components.

    >>> import fastprep as fp
    >>> raw = pl.DataFrame({"a": [0, 3, 6], "b": [0, 4, 8]})
    >>> fp.Recipe(fp.PCA(variance=0.95)).clean(raw).data["pc_1"].round(6).to_list()
    [-5.0, 0.0, 5.0]
    """

    k: PositiveInt | None = Field(
        default=None, description="The number of components. By default, all."
    )
    variance: float | None = Field(
        default=None,
        gt=0,
        le=1,
        description="Keep the fewest components that explain this fraction of the variance.",
    )
    standardize: bool = Field(
        default=False, description="Divide each column by its standard deviation first."
    )
    whiten: bool = Field(default=False, description="Give each component a sample variance of 1.")
    prefix: Name = Field(default="pc", description="The prefix of the output column names.")
    keep_original: bool = Field(default=False, description="Keep the original columns too.")

    state_format = StateFormat(hidden_keys=("mean", "scale", "components"))

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if self.k is not None and self.variance is not None:
            raise ValueError("set `k` or `variance`, not both")
        return self

    @property
    @override
    def learns_schema(self) -> bool:
        return self.variance is not None

    @override
    def fit(self, context: Context) -> Fit:
        names, column_count = context.columns, len(context.columns)
        # Reserve first: even the planner's run on an empty table allocates a matrix of this size.
        yield Covariance.reserve_memory(column_count)
        if (self.k or 1) > column_count and not (
            context.rehearsal and context.numeric_text_candidates
        ):
            raise UsageError(
                t"There are {column_count} numeric columns, too few for {self.k or 1} components. "
                t"Lower `k`, or encode or cast more columns first."
                t"{format_identifier_hint(context)}",
                code="too_few_columns",
            )
        if context.rehearsal:  # The planner's dry run needs only the output columns.
            return _build_state(
                np.zeros(column_count),
                np.ones(column_count),
                np.eye(self.k or column_count, column_count),
                [],
            )
        moments, row_count = yield Covariance(to_floats(names)), Count()
        if moments.count.min() < row_count:
            complete_mask = is_complete(names)
            moments = yield Covariance(
                {name: pl.when(complete_mask).then(to_float(name)) for name in names}
            )
        if (row_count := int(moments.count.min())) < 2:
            yield from raise_too_few_rows(names, row_count, 2)
        if not np.isfinite(covariance := moments.covariance).all():
            raise DataError(
                t"The values are too large to compute their variance. Put Scale first.",
                code="value_too_large",
            )
        yield from validate_columns_float_precision(names, context.schema, moments.mean)
        scales = np.ones(column_count)
        if self.standardize:
            scales = np.sqrt(covariance.diagonal() * (row_count - 1) / row_count)
            # A zero variance is either underflow or a column that is constant in complete rows.
            may_underflow = (scales == 0) & (np.abs(moments.mean) < 1e-150)
            yield from gather_coroutines(
                *map(_validate_no_underflow, compress(names, may_underflow))
            )
            scales[scales == 0] = 1
        variances, components = _compute_principal_axes(covariance / np.outer(scales, scales))
        variance_ratios = variances / (variances.sum() or 1)
        component_count = self.k or column_count
        if self.variance is not None:
            is_insufficient = variance_ratios.cumsum() < self.variance - 1e-12
            component_count = int(is_insufficient.sum()) + 1 if variance_ratios[0] else 1
        state = _build_state(
            moments.mean,
            scales,
            components[:component_count],
            variance_ratios[:component_count].tolist(),
        )
        if self.whiten:
            state["deviations"] = np.sqrt(np.where(variances > 0, variances, 1))[:component_count]
        return state

    @override
    def apply(self, state: State, context: Context) -> Iterator[Op]:
        if not context.columns:
            return
        hidden_names = {name: to_hidden_name(name) for name in self._get_output_names(state)}
        weights = state["components"] / state["scale"] / _get_whitening_scales(state)[:, None]
        project = partial(
            _apply_affine_transform, state["mean"], weights, 0.0, list(hidden_names.values())
        )
        outputs = dict.fromkeys(hidden_names.values(), pl.Float64())
        yield Compute(to_floats(context.columns), project, outputs)
        yield Add({name: pl.col(hidden_name) for name, hidden_name in hidden_names.items()})
        yield Note(
            pl.col(next(iter(outputs))).is_null(),
            Message(
                t"Rows with a null or infinite value get null components. Put Impute first",
                code="incomplete_rows",
            ),
        )
        if not self.keep_original:
            yield Remove(context.columns)

    @override
    def invert(self, state: State, context: Context, present: Schema) -> Iterator[Op]:
        names = self._get_output_names(state)
        if not all(name in present for name in names):
            return
        hidden_names = {name: to_hidden_name(name) for name in context.columns}
        weights = (state["components"] * state["scale"] * _get_whitening_scales(state)[:, None]).T
        center, mean = np.zeros(len(names)), state["mean"][:, None]
        reconstruct = partial(
            _apply_affine_transform, center, weights, mean, list(hidden_names.values())
        )
        yield Compute(
            to_floats(names), reconstruct, dict.fromkeys(hidden_names.values(), pl.Float64())
        )
        yield Remove(names)
        yield Set(
            {
                name: pl.col(hidden_name)
                for name, hidden_name in hidden_names.items()
                if name not in present
            }
        )

    def _get_output_names(self, state: State) -> list[str]:
        return [f"{self.prefix}_{index + 1}" for index in range(len(state["components"]))]


def _validate_no_underflow(name: str) -> StatCoroutine[None]:
    extent = yield Extent(to_float(name))
    if 0 < extent.max - extent.min < 1e-150:
        raise build_precision_error(name, extent.min, extent.max)


def _build_state(
    mean: np.ndarray, scale: np.ndarray, components: np.ndarray, variance_ratios: list[float]
) -> State:
    return {"explained": variance_ratios, "mean": mean, "scale": scale, "components": components}


def _get_whitening_scales(state: State) -> np.ndarray:
    return state.get("deviations", np.ones(len(state["components"])))


def _compute_principal_axes(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return descending eigenvalues, and eigenvectors whose largest loading is positive."""
    variances, vectors = np.linalg.eigh(covariance)
    variances, axes = variances[::-1], vectors.T[::-1]
    # Eigenvalues below this bound are round-off error, for the columns that load on that axis.
    noise = 1e-13 * np.square(np.abs(axes) @ np.sqrt(covariance.diagonal()))
    # Round so that the first of tied loadings sets the sign, regardless of summation order.
    largest_indices = np.abs(axes).round(9).argmax(axis=1)
    signs = np.sign(axes[np.arange(len(axes)), largest_indices])
    return np.where(variances > noise, variances, 0), np.ascontiguousarray(axes * signs[:, None])


def _apply_affine_transform(
    center: np.ndarray,
    weights: np.ndarray,
    shift: np.ndarray | float,
    names: Sequence[str],
    batch: pl.DataFrame,
) -> pl.DataFrame:
    """Return `weights @ (row - center) + shift` for each row, or nulls for a non-finite row."""
    columns = list(map(to_float_array, batch))
    result = np.empty((len(weights), batch.height))
    block_size = max(_BLOCK_VALUE_COUNT // batch.width, 256)
    for start in range(0, batch.height, block_size):
        block = np.array([column[start : start + block_size] for column in columns])
        block -= center[:, None]
        with np.errstate(invalid="ignore"):
            np.add(weights @ block, shift, out=result[:, start : start + block_size])
        result[:, start + np.flatnonzero(~np.isfinite(block).all(axis=0))] = np.nan
    return from_column_major_array(names, result)
